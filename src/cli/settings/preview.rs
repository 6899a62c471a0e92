//! What a run would be given, for the verbs that start none.

use anyhow::Result;

use super::Flags;
use crate::checkout::Checkout;
use crate::cli::Context;
use crate::config::Loaded;
use crate::egress::{NetPlan, Resolved};
use crate::rootfs::View;

pub struct Preview {
    pub checkout: Checkout,
    pub loaded: Loaded,
    pub network: NetPlan,
    pub view: View,
}

impl Preview {
    /// Made by the code that plans a run. It pulls no image and reads no granted secret.
    pub fn of(flags: &Flags, context: &Context) -> Result<Self> {
        let checkout = context.checkout()?;
        let mut loaded = flags.load(context, &checkout)?;
        let Resolved { plan: network, notices, .. } =
            NetPlan::preview(&loaded.policy.network, &checkout, &context.dirs)?;
        loaded.notices.extend(notices);
        loaded.policy.caches &= !network.hides_caches;
        let view = View::new(&loaded.policy, &checkout, &context.dirs)?;
        Ok(Self { checkout, loaded, network, view })
    }
}
