//! Why a machine refuses the namespaces that runsc is started in, and what fixes it.

use std::path::Path;

use nix::errno::Errno;

use crate::error::{Hinted, hinted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum NamespaceStep {
    /// `clone` or `unshare`.
    Create,
    /// Writing `uid_map` and `gid_map`.
    MapIds,
    /// The first mount in the new namespace.
    Mount,
    /// Mounting an overlay whose upper layer is in the state folder.
    Overlay,
}

/// The settings of a machine that are known to stand in the way.
#[derive(Clone, Copy, Debug, Default)]
struct Machine {
    apparmor_restricts: bool,
    switched_off: bool,
    none_allowed: bool,
    container: bool,
    wsl1: bool,
}

impl Machine {
    fn observe() -> Self {
        let setting = |name| std::fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default();
        let is_root = nix::unistd::geteuid().is_root();
        Self {
            apparmor_restricts: setting("kernel/apparmor_restrict_unprivileged_userns").trim() == "1",
            switched_off: !is_root && setting("kernel/unprivileged_userns_clone").trim() == "0",
            none_allowed: setting("user/max_user_namespaces").trim() == "0",
            container: ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists())
                || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
            // WSL 2 runs a real kernel, which spells it in lower case.
            wsl1: setting("kernel/osrelease").contains("Microsoft"),
        }
    }
}

pub fn explain_namespace_failure(step: NamespaceStep, errno: Errno) -> Hinted {
    let what = match step {
        NamespaceStep::Create => "cannot create a user namespace",
        NamespaceStep::MapIds => "cannot map ids in a user namespace",
        NamespaceStep::Mount => "cannot mount in a user namespace",
        NamespaceStep::Overlay => "cannot mount an overlay on the state folder",
    };
    let (why, fix) = cause(step, errno, Machine::observe());
    hinted(format!("{what}: {why}"), fix)
}

fn cause(step: NamespaceStep, errno: Errno, machine: Machine) -> (&'static str, String) {
    let refused = matches!(errno, Errno::EPERM | Errno::EACCES);
    let sysctl = |setting| format!("echo {setting} | sudo tee /etc/sysctl.d/60-sandbox.conf && sudo sysctl --system");
    match step {
        _ if machine.wsl1 => ("WSL 1 has no Linux kernel", "in Windows, run `wsl --set-version DISTRO 2`".into()),
        NamespaceStep::Overlay => (
            errno.desc(),
            "set XDG_STATE_HOME to a folder on ext4, XFS or btrfs: not NFS, a Windows drive, or a container's \
             own root (mount a volume there); an ordinary user also needs Linux 5.12"
                .into(),
        ),
        _ if machine.container && refused => (
            "the container's seccomp or AppArmor profile forbids it",
            "start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`; \
             in a pod, set `seccompProfile` and `appArmorProfile` to `Unconfined`"
                .into(),
        ),
        _ if machine.switched_off => ("they are switched off", sysctl("kernel.unprivileged_userns_clone=1")),
        _ if machine.none_allowed => ("none are allowed", sysctl("user.max_user_namespaces=15000")),
        _ if machine.apparmor_restricts && refused => ("AppArmor restricts them on this system", apparmor_fix()),
        NamespaceStep::Create if errno == Errno::ENOSPC => (
            "the limit on their number or nesting is reached",
            "end some sandboxes (`sandbox ps`), or raise user.max_user_namespaces".into(),
        ),
        _ if refused => (
            "something around this process forbids it",
            "run it outside any chroot, other sandbox, or service with RestrictNamespaces".into(),
        ),
        _ => (errno.desc(), "`sandbox doctor` tries each requirement".into()),
    }
}

/// The packaged profile, for wherever this binary is.
fn apparmor_fix() -> String {
    let binary = std::env::current_exe().unwrap_or_else(|_| "/usr/bin/sandbox".into());
    // Anything that AppArmor would read as syntax is matched by its one-character wildcard.
    let literal =
        |&byte: &u8| if byte.is_ascii_alphanumeric() || b"/._- ".contains(&byte) { char::from(byte) } else { '?' };
    let pattern: String = binary.as_os_str().as_encoded_bytes().iter().map(literal).collect();
    let profile = include_str!("../../packaging/apparmor/sandbox");
    let profile = profile.replace("sandbox \"/usr/bin/sandbox", &format!("sandbox-local \"{pattern}"));
    let profile: Vec<_> = profile.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    format!(
        "allow them for this program alone:\nsudo tee /etc/apparmor.d/sandbox-local <<'EOF'\n{}\nEOF\n\
         sudo apparmor_parser -r /etc/apparmor.d/sandbox-local",
        profile.join("\n")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_obstacle_gets_its_own_fix() {
        let plain = Machine::default();
        let fix = |step, errno, machine| cause(step, errno, machine).1;
        let ubuntu = Machine { apparmor_restricts: true, ..plain };
        assert!(fix(NamespaceStep::MapIds, Errno::EPERM, ubuntu).contains("  userns,"));
        assert!(fix(NamespaceStep::Create, Errno::EPERM, Machine { container: true, ..ubuntu }).contains("seccomp="));
        assert!(fix(NamespaceStep::Create, Errno::EINVAL, Machine { wsl1: true, ..plain }).contains("--set-version"));
        assert!(fix(NamespaceStep::Create, Errno::ENOSPC, Machine { none_allowed: true, ..plain }).contains("=15000"));
        assert!(fix(NamespaceStep::Overlay, Errno::EINVAL, ubuntu).contains("XDG_STATE_HOME"));
        assert!(!fix(NamespaceStep::Create, Errno::ENOMEM, ubuntu).contains("userns"));
    }
}
