//! From flags to a plan. All that needs the user's own tools or network happens here, outside any namespace.

use anyhow::Result;
use indicatif::MultiProgress;

use crate::checkout::Checkout;
use crate::cli::machine::ensure_runsc;
use crate::cli::settings::Flags;
use crate::cli::{Context, say};
use crate::egress::{self, Secrets};
use crate::policy::Platform;
use crate::run::setup_layer::{self, Event};
use crate::run::{Plan, Work};
use crate::{image, runsc};

pub fn prepare(flags: &Flags, context: &Context, checkout: &Checkout) -> Result<(Plan, Secrets)> {
    let dirs = &context.dirs;
    let loaded = flags.load(context, checkout)?;
    let policy = loaded.policy;
    let network = egress::resolve(&policy.network, checkout, dirs)?;
    loaded.notices.iter().chain(&network.notices).for_each(say);
    let runsc = ensure_runsc(context, checkout)?;
    if policy.platform == Platform::Kvm {
        runsc::check_kvm(&runsc, dirs)?;
    }
    let pull = |reference: &String| image::resolve(reference, dirs, Some(&checkout.root), &MultiProgress::new());
    let image = policy.image.as_ref().map(pull).transpose()?;
    let plan = Plan::new(policy, Work::Checkout(checkout.clone()), dirs, runsc, image, network.plan)?;
    let secrets = || Ok(egress::resolve(&plan.policy.network, checkout, dirs)?.secrets);
    let image = setup_layer::apply(&plan, secrets, &mut |event| match event {
        Event::Starting => say("running the `setup` commands; later runs start from their result"),
        Event::Notice(notice) => say(notice),
    })?;
    Ok((Plan { image, ..plan }, network.secrets))
}
