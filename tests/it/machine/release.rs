//! `scripts/release`: what it packages can be unpacked and used.

use std::process::Command;

use crate::support::{Finish, World, binary};

#[test]
fn the_tarball_and_the_deb_hold_a_working_binary_with_its_manual_completions_and_profile() {
    let world = World::new();
    let mut release = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/release"));
    release.env("DEB_MAINTAINER", "Test <test@example.test>").env("DPKG_DEB_COMPRESSOR_LEVEL", "0");
    release.arg("--binary").arg(binary()).arg("--out").arg(world.home.join("dist")).done().ok();
    let unpack = "cd ~/dist; sha256sum -c SHA256SUMS; mkdir tar; tar -xzf *.tar.gz --strip-components=1 -C tar
        dpkg-deb -x *.deb deb; dpkg-deb -e *.deb scripts; dpkg-deb -f *.deb Depends";
    assert!(world.host(unpack).ok().contains("libc6 (>="));
    for prefix in ["dist/tar", "dist/deb/usr"].map(|prefix| world.home.join(prefix)) {
        let packaged = || world.command(prefix.join("bin/sandbox"));
        assert_eq!(packaged().args(["run", "--", "echo", "ran"]).done().ok(), "ran\n");
        let completions = packaged().args(["completions", "bash"]).done().ok();
        assert!(completions == world.read(prefix.join("share/bash-completion/completions/sandbox")));
        assert!(prefix.join("share/man/man1/sandbox-run.1.gz").exists());
        assert!(world.read(prefix.join("share/sandbox/apparmor/sandbox")).contains("userns,"));
    }

    let profile_after = |script: &str| {
        world
            .host(&format!("cd ~/dist; export DPKG_ROOT=$PWD/deb; {script}; ls deb/etc/apparmor.d"))
            .ok()
            .contains("sandbox")
    };
    assert!(
        !profile_after("mkdir -p deb/etc/apparmor.d/abi; scripts/postinst configure"),
        "AppArmor 3 cannot parse it"
    );
    assert!(profile_after("touch deb/etc/apparmor.d/abi/4.0; scripts/postinst configure"));
    assert!(profile_after("scripts/prerm upgrade; scripts/postinst configure"));
    assert!(!profile_after("scripts/prerm remove"));
}
