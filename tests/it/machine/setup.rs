//! `sandbox setup`, against a mirror on loopback and against the machine's apt.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use super::server::{Ending, Reply, Server};
use crate::support::{Finish, World, as_each_user, eventually};

/// The real runsc under another release's name.
pub fn runsc_calling_itself(world: &World, release: &str) -> String {
    let real = world.home.join(".local/share/sandbox/runsc/current/runsc").canonicalize().unwrap();
    format!("#!/bin/sh\n[ \"$1\" = --version ] && exec echo runsc version {release}\nexec {} \"$@\"\n", real.display())
}

#[derive(Clone, Default)]
struct Release {
    archive: Vec<u8>,
    checksum: String,
    stalls: bool,
}

pub struct Mirror {
    server: Server,
    release: Arc<Mutex<Option<Release>>>,
}

impl Mirror {
    /// It has nothing until a release is published.
    pub fn start() -> Self {
        let release = Arc::new(Mutex::new(None::<Release>));
        let served = release.clone();
        let server = Server::start(move |request| {
            let file = request.path.strip_prefix(&format!("/{}/", std::env::consts::ARCH));
            match (file, served.lock().unwrap().clone()) {
                (Some("gvisor.tar.bz2.sha512"), Some(release)) => {
                    Reply::new(200, release.checksum + "  gvisor.tar.bz2\n")
                }
                (Some("gvisor.tar.bz2"), Some(Release { archive, stalls, .. })) => {
                    Reply { ending: if stalls { Ending::Stall(50) } else { Ending::Whole }, ..Reply::new(200, archive) }
                }
                _ => Reply::new(404, ""),
            }
        });
        Self { server, release }
    }

    pub fn publish(&self, world: &World, name: &str) {
        let runsc = runsc_calling_itself(world, name);
        let mut builder = tar::Builder::new(Vec::new());
        for (path, content) in [("./runsc", &*runsc), ("gvisor-bin/sidecar", "x"), ("containerd-shim-runsc-v1", "x")] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            builder.append_data(&mut header, path, content.as_bytes()).unwrap();
        }
        let mut packer = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        packer.write_all(&builder.into_inner().unwrap()).unwrap();
        let archive = packer.finish().unwrap();
        let checksum = hex::encode(ring::digest::digest(&ring::digest::SHA512, &archive));
        *self.release.lock().unwrap() = Some(Release { archive, checksum, stalls: false });
    }

    fn spoil(&self, change: impl FnOnce(&mut Release)) {
        change(self.release.lock().unwrap().as_mut().unwrap());
    }

    fn downloads(&self) -> usize {
        self.server.asked(".bz2").len() - self.server.asked(".sha512").len()
    }

    /// The binary, for a user who has no runsc yet and gets it from here.
    pub fn sandbox(&self, world: &World, args: &[&str]) -> Command {
        let mut command = world.sandbox(args);
        command.env("XDG_DATA_HOME", world.home.join("fresh")).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("SANDBOX_RUNSC_MIRROR", format!("http://{}/", self.server.address));
        command
    }
}

const UPSTREAM: &[&str] = &["setup", "--from", "upstream", "--json"];

fn managed(world: &World) -> PathBuf {
    world.home.join("fresh/sandbox/runsc")
}

fn version_of(runsc: impl AsRef<Path>) -> String {
    Command::new(runsc.as_ref()).arg("--version").done().ok()
}

#[test]
fn upstreams_release_is_installed_with_its_sidecars_and_updated_when_there_is_a_new_one() {
    as_each_user(|world| {
        let mirror = Mirror::start();
        mirror.publish(world, "release-20240729.0");
        let first = mirror.sandbox(world, UPSTREAM).done().json();
        assert_eq!([&first["outcome"], &first["version"]["released"]], ["installed", "2024-07-29"]);
        assert!(managed(world).join("current/gvisor-bin/sidecar").exists());
        assert!(!managed(world).join("current/containerd-shim-runsc-v1").exists());

        assert_eq!(mirror.sandbox(world, UPSTREAM).done().json()["outcome"], "unchanged");
        assert_eq!(mirror.downloads(), 1);

        mirror.publish(world, "release-20240729.1");
        mirror.sandbox(world, UPSTREAM).done().says("installed runsc release-20240729.1").ok();
        assert!(version_of(managed(world).join("current/runsc")).contains("20240729.1"));
        assert!(version_of(first["path"].as_str().unwrap()).contains("20240729.0"), "a sandbox may be booting from it");
    });
}

#[test]
fn a_download_that_is_altered_or_too_old_leaves_the_installed_copy_alone() {
    let (world, mirror) = (World::new(), Mirror::start());
    mirror.publish(&world, "release-20240729.0");
    mirror.sandbox(&world, UPSTREAM).done().ok();
    mirror.publish(&world, "release-20240729.1");
    mirror.spoil(|release| release.archive.push(0));
    mirror.sandbox(&world, UPSTREAM).done().exits(125).says("does not match its published checksum");
    mirror.spoil(|release| release.checksum = "<html>".into());
    mirror.sandbox(&world, UPSTREAM).done().exits(125).says("not a SHA-512");
    mirror.publish(&world, "release-20221219.0");
    mirror.sandbox(&world, UPSTREAM).done().exits(125).says("2024-07-29 or later");
    assert!(version_of(managed(&world).join("current/runsc")).contains("20240729.0"));
    assert_eq!(managed(&world).read_dir().unwrap().count(), 2);
}

#[test]
fn a_killed_setup_installs_nothing_and_several_at_once_download_once() {
    let (world, mirror) = (World::new(), Mirror::start());
    mirror.publish(&world, "release-20240729.0");
    mirror.spoil(|release| release.stalls = true);
    let start = || mirror.sandbox(&world, UPSTREAM).stdout(Stdio::null()).spawn().unwrap();
    let mut stalled = start();
    eventually("the download starts", || mirror.downloads() == 1);
    stalled.kill().and_then(|()| stalled.wait()).unwrap();
    assert!(!managed(&world).join("current").exists());

    mirror.spoil(|release| release.stalls = false);
    for mut setup in [start(), start(), start()] {
        assert!(setup.wait().unwrap().success());
    }
    assert_eq!(mirror.downloads(), 2);
    assert_eq!(managed(&world).read_dir().unwrap().count(), 2, "the interrupted download is gone");
}

#[test]
fn a_broken_copy_is_replaced() {
    let (world, mirror) = (World::new(), Mirror::start());
    mirror.publish(&world, "release-20240729.0");
    mirror.sandbox(&world, UPSTREAM).done().ok();
    std::fs::write(managed(&world).join("current/runsc"), "").unwrap();
    assert_eq!(mirror.sandbox(&world, UPSTREAM).done().json()["outcome"], "installed");
    assert!(version_of(managed(&world).join("current/runsc")).contains("20240729.0"));
}

#[test]
fn a_mirror_that_refuses_the_connection_is_named_and_nothing_is_installed() {
    let (world, mirror) = (World::new(), Mirror::start());
    mirror.publish(&world, "release-20240729.0");
    let closed = format!("127.0.0.1:{}", crate::network::server::free_port());
    let mut setup = mirror.sandbox(&world, UPSTREAM);
    setup.env("SANDBOX_RUNSC_MIRROR", format!("http://{closed}"));
    setup.done().exits(125).says(&closed).says("Connection refused").says("hint: ");
    assert!(!managed(&world).join("current").exists());
    assert_eq!(mirror.sandbox(&world, UPSTREAM).done().json()["outcome"], "installed");
}

#[test]
fn apt_serves_an_ordinary_user_when_upstream_does_not() {
    let (world, mirror) = (World::ordinary(), Mirror::start());
    let installed = mirror.sandbox(&world, &["setup", "--json"]).done().says("passed over upstream").json();
    assert_eq!(installed["source"], "apt");
    assert!(version_of(installed["path"].as_str().unwrap()).starts_with("runsc version"));
}

#[test]
fn apt_keeps_checking_signatures_on_a_machine_that_turned_that_off() {
    let (world, mirror) = (World::ordinary(), Mirror::start());
    let archive = world.home.join("archive");
    world.write(archive.join("package/usr/bin/runsc"), runsc_calling_itself(&world, "release-20240729.7"));
    let control = "Package: runsc\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n";
    world.write(archive.join("package/DEBIAN/control"), control);
    let settings = format!(
        "Dir::Etc::sourcelist \"{0}/list\"; Dir::Etc::sourceparts \"-\"; Dir::State::lists \"{0}/lists\";\n\
         Dir::Cache \"{0}/cache\"; Acquire::AllowInsecureRepositories true; APT::Get::AllowUnauthenticated true;\n",
        archive.display()
    );
    world.write(archive.join("apt.conf"), settings);
    let unsigned = r#"cd ~/archive; dpkg-deb -b package runsc.deb; mkdir -p lists/partial cache got
        index=dists/stable/main/binary-$(dpkg --print-architecture); mkdir -p $index
        { cat package/DEBIAN/control; echo Filename: runsc.deb; echo Size: $(stat -c %s runsc.deb)
          echo SHA256: $(sha256sum <runsc.deb | cut -c-64); } >$index/Packages
        echo "deb copy:$PWD stable main" >list
        export APT_CONFIG=$PWD/apt.conf; cd got; apt-get update; apt-get download runsc; ls"#;
    assert!(world.host(unsigned).ok().contains("runsc_1_all.deb"), "apt itself accepts it");
    let mut setup = mirror.sandbox(&world, &["setup", "--from", "apt"]);
    setup.env("APT_CONFIG", archive.join("apt.conf")).done().exits(125).says("does not have a Release file");
    assert!(!managed(&world).join("current").exists());
}

#[test]
fn a_mirror_must_be_a_web_address() {
    let (world, mirror) = (World::new(), Mirror::start());
    let mut setup = mirror.sandbox(&world, UPSTREAM);
    setup.env("SANDBOX_RUNSC_MIRROR", "ftp://127.0.0.1:1").done().exits(125).says("is not an https URL");
}
