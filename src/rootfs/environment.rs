//! The guest's variables, built from an allowlist.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use super::toolchains::TABLE;
use super::view::View;
use crate::policy::Policy;

pub type Variables = Vec<(OsString, OsString)>;

const USUAL: &[(&str, &str)] = &[
    ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
    ("TMPDIR", "/tmp"),
    // The cache and the checkout are different mounts, so uv cannot link between them.
    ("UV_LINK_MODE", "copy"),
    ("npm_config_update_notifier", "false"),
];

/// Later entries win. `image` holds the variables that an image sets.
pub fn environment(policy: &Policy, view: &View, image: &[(String, String)]) -> Variables {
    let pair = |name: &str, value: &dyn AsRef<std::ffi::OsStr>| (name.into(), value.as_ref().into());
    let mut variables: Variables = USUAL.iter().map(|(name, value)| pair(name, value)).collect();
    variables.extend(image.iter().map(|(name, value)| pair(name, value)));
    variables.extend([pair("HOME", &view.home), pair("USER", &view.user.name), pair("LOGNAME", &view.user.name)]);
    if policy.image.is_none() {
        let moved = TABLE.tool.iter().filter_map(|tool| tool.variable.as_deref());
        variables.extend(
            moved.filter_map(|name| Some((name.into(), env::var_os(name).filter(|to| Path::new(to).is_dir())?))),
        );
    }
    variables.extend(granted(policy));
    variables
}

/// What the policy passes or sets.
pub(super) fn granted(policy: &Policy) -> Variables {
    let names_host_path = |name: &OsString| {
        let tools = TABLE.tool.iter().filter_map(|tool| tool.variable.as_deref());
        ["PATH", "SHELL"]
            .into_iter()
            .chain(tools)
            .chain(TABLE.variables.iter().map(|name| &**name))
            .any(|known| name == known)
    };
    let mut host: Variables =
        env::vars_os().filter(|(name, _)| policy.image.is_none() || !names_host_path(name)).collect();
    host.sort();
    let mut variables = Vec::new();
    for grant in &policy.env {
        let is_granted = |name: &OsString| match grant.name.strip_suffix('*') {
            Some(prefix) => name.as_encoded_bytes().starts_with(prefix.as_bytes()),
            None => *name == *grant.name,
        };
        match &grant.value {
            Some(value) => variables.push(((&grant.name).into(), value.into())),
            None => variables.extend(host.iter().filter(|(name, _)| is_granted(name)).cloned()),
        }
    }
    variables
}
