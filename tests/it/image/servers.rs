//! Debian's docker-registry on loopback.

use std::process::{Child, Command, Stdio};

use crate::support::{Finish, World, eventually};

pub const USER: &str = "reader";
pub const PASSWORD: &str = "pass:word";

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Open,
    Password,
    /// Open, with a certificate that is in `~/registry/tls.pem`.
    Tls,
}

pub struct Registry {
    /// `127.0.0.1:PORT`.
    pub address: String,
    process: Child,
}

impl Registry {
    pub fn start(world: &World, access: Access) -> Self {
        let folder = world.home.join("registry");
        let mut config = String::from("version: 0.1\nstorage: {filesystem: {rootdirectory: data}}\n");
        config += "http:\n  addr: 127.0.0.1:0\n";
        match access {
            Access::Open => {}
            Access::Password => {
                world.write(folder.join("users"), Command::new("htpasswd").args(["-nbB", USER, PASSWORD]).done().ok());
                config += "auth: {htpasswd: {realm: test, path: users}}\n";
            }
            Access::Tls => {
                let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
                world.write(folder.join("tls.pem"), made.cert.pem());
                world.write(folder.join("tls.key"), made.signing_key.serialize_pem());
                config += "  tls: {certificate: tls.pem, key: tls.key}\n";
            }
        }
        world.write(folder.join("config.yml"), config);
        let mut serve = world.command("docker-registry");
        serve.args(["serve", "config.yml"]).current_dir(&folder).stdout(Stdio::null());
        let process = serve.stderr(std::fs::File::create(folder.join("log")).unwrap()).spawn();
        let mut registry = Self { address: String::new(), process: process.expect("install docker-registry") };
        eventually("the registry listens", || {
            let log = world.read(folder.join("log"));
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once(['"', ',']));
            address.map(|(address, _)| registry.address = address.into()).is_some()
        });
        registry
    }

    /// Copies an image here with skopeo, and gives its reference.
    pub fn push(&self, world: &World, from: &str, name: &str, flags: &[&str]) -> String {
        let reference = format!("{}/{name}", self.address);
        let mut copy = skopeo_copy(world);
        copy.args(["--dest-tls-verify=false", "--dest-creds", &format!("{USER}:{PASSWORD}")]).args(flags);
        copy.args([from, &format!("docker://{reference}")]).done().ok();
        reference
    }
}

pub fn skopeo_copy(world: &World) -> Command {
    let mut copy = world.command("skopeo");
    copy.env("XDG_RUNTIME_DIR", &world.home).args(["--insecure-policy", "copy", "-q"]);
    copy
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
