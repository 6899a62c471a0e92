//! `@git`: fetching from the checkout's own remotes.
//!
//! The checkout chooses these, so they are shown on every run, get none of the user's logins, and
//! cannot name an address of the user's machine or network.

use anyhow::{Context, Result};
use url::Url;

use super::Study;
use super::registry::Registry;
use crate::checkout::output;
use crate::policy::network::{AddressClass, Endpoint, Host};
use crate::state;
use crate::text::GuestText;
use crate::tree::Stamp;

const MOST_REMOTES: usize = 256;

#[derive(serde::Serialize, serde::Deserialize)]
struct Remote {
    /// Without a login.
    web: String,
    /// How the checkout spells it, where that is by SSH.
    ssh: Option<String>,
}

pub fn learn(study: &mut Study) -> Result<()> {
    if !study.is_wanted {
        return Ok(());
    }
    let (mut shown, mut rewrites) = (Vec::new(), String::new());
    for remote in remotes(study)? {
        let repository = Registry::parse(&remote.web)?;
        let Endpoint { host, .. } = repository.endpoint()?;
        let is_inner = matches!(host, Host::Address(address) if AddressClass::of(address) != AddressClass::Public);
        if is_inner || host.is_localhost() {
            let notice =
                format!("@git leaves out {}: a checkout cannot name a local address", GuestText::new(&remote.web));
            study.learned.notices.push(notice);
            continue;
        }
        allow_fetching(study, &repository)?;
        // SSH could push as well, and the guest has no key. The same repository is fetched by HTTPS.
        if let Some(ssh) = remote.ssh.filter(|_| study.access.connection(&Endpoint { host, port: 22 }).is_err()) {
            rewrites += &format!("[url \"{}\"]\n\tinsteadOf = \"{ssh}\"\n", remote.web);
        }
        if !shown.contains(&remote.web) {
            shown.push(remote.web);
        }
    }
    study.give_file(study.user.config_folder().join("git/config"), rewrites);
    study.learned.notices.push(match &shown[..] {
        [] => "@git allows nothing: the checkout has no remote on the network".into(),
        all => format!("@git allows fetching from {}", GuestText::new(&all.join(", "))),
    });
    Ok(())
}

/// The two requests of a fetch, with and without `.git`.
pub(super) fn allow_fetching(study: &mut Study, repository: &Registry) -> Result<()> {
    let name = repository.url.path().trim_end_matches('/').trim_end_matches(".git");
    for path in [name.to_owned(), format!("{name}.git")] {
        let mut spelling = repository.clone();
        spelling.url.set_path(&path);
        study.allow(spelling.target("GET", "info/refs")?)?;
        study.allow(spelling.target("POST", "git-upload-pack")?)?;
    }
    Ok(())
}

/// With those of the submodules that have been set up.
fn remotes(study: &Study) -> Result<Vec<Remote>> {
    let checkout = study.user.checkout;
    let git = checkout.git()?;
    let key = Stamp::of(&checkout.git.as_ref().context("no git folder")?.common.join("config"));
    state::cached(&study.user.dirs.cache.join("presets").join(format!("git-{}", checkout.id())), &key, || {
        let listing = output(&mut git.reader(["config", "--local", "--list", "-z"])?)?;
        let listing = String::from_utf8_lossy(&listing);
        let is_url = |key: &str| (key.starts_with("remote.") || key.starts_with("submodule.")) && key.ends_with(".url");
        let urls = listing.split('\0').filter_map(|entry| entry.split_once('\n')).filter(|(key, _)| is_url(key));
        Ok(urls.filter_map(|(_, url)| remote(url)).take(MOST_REMOTES).collect())
    })
}

fn remote(url: &str) -> Option<Remote> {
    let web = |url: &str| Some(Registry::parse(url).ok().filter(|web| web.target("GET", "").is_ok())?.url.into());
    let ssh = match url.split_once("://") {
        Some(("http" | "https", _)) => return Some(Remote { web: web(url)?, ssh: None }),
        Some(("ssh", _)) => Url::parse(url).ok()?,
        Some(_) => return None,
        // `user@host:path`
        None => {
            let (place, path) = url.split_once(':').filter(|(place, _)| !place.contains('/'))?;
            Url::parse(&format!("ssh://{place}/{}", path.trim_start_matches('/'))).ok()?
        }
    };
    let is_plain = ssh.password().is_none() && url.chars().all(|c| c.is_ascii_graphic() && !"\"\\".contains(c));
    is_plain
        .then_some(Remote { web: web(&format!("https://{}{}", ssh.host_str()?, ssh.path()))?, ssh: Some(url.into()) })
}
