//! `profiles/seccomp.toml` as an OCI filter.

use anyhow::Result;
use nix::sched::CloneFlags;
use oci_spec::runtime::{
    LinuxSeccomp, LinuxSeccompAction as Action, LinuxSeccompArgBuilder, LinuxSeccompBuilder, LinuxSeccompOperator,
    LinuxSyscall, LinuxSyscallBuilder,
};
use serde::Deserialize;

#[derive(Deserialize)]
struct List {
    allow: Vec<Group>,
    refuse: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    calls: String,
}

/// With `for_init`, `unshare` stays open: init needs it once, and then forbids it with a filter of its own.
pub fn filter(for_init: bool) -> Result<LinuxSeccomp> {
    let list: List = toml::from_str(include_str!("../../profiles/seccomp.toml"))?;
    let names = |groups: &[Group]| -> Vec<String> {
        groups.iter().flat_map(|group| group.calls.split_whitespace()).map(Into::into).collect()
    };
    let (mut allowed, mut refused) = (names(&list.allow), names(&list.refuse));
    allowed.extend(refused.extract_if(.., |name| for_init && name == "unshare"));
    // The first rule that matches wins, so a clone that makes a namespace falls through to the refusal.
    refused.push("clone".into());
    let rule = |names, action| LinuxSyscallBuilder::default().names(names).action(action);
    let rules = vec![
        rule(allowed, Action::ScmpActAllow).build()?,
        plain_clone()?,
        rule(refused, Action::ScmpActErrno).build()?,
    ];
    // runsc turns every ERRNO into EPERM, and a TRACE with no tracer into ENOSYS.
    Ok(LinuxSeccompBuilder::default().default_action(Action::ScmpActTrace).syscalls(rules).build()?)
}

fn plain_clone() -> Result<LinuxSyscall> {
    let namespaces = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWCGROUP
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWNET;
    let none_of = LinuxSeccompArgBuilder::default().index(0usize).op(LinuxSeccompOperator::ScmpCmpMaskedEq);
    let none_of = none_of.value(u64::from(namespaces.bits().unsigned_abs())).value_two(0u64).build()?;
    Ok(LinuxSyscallBuilder::default()
        .names(["clone".to_owned()])
        .action(Action::ScmpActAllow)
        .args([none_of])
        .build()?)
}
