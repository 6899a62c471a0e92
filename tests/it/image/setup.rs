//! Set-up commands, and the layer that they leave.

use serde_json::json;

use super::build::{Layer, Layout};
use super::stored_layers;
use crate::machine::server::{Reply, Server};
use crate::support::{Finish, World, as_each_user};

/// Puts a busybox image and `commands` in the checkout's trusted settings.
fn configure(world: &World, commands: &[&str]) {
    let image = Layout::new(world).add("x", &[Layer::busybox().file("etc/hosts", "image").file("old", "")]);
    world.write("sandbox.toml", format!("image = {}\nsetup = {}\n", json!(image), json!(commands)));
    world.sandbox(["trust"]).done().ok();
}

const RAN: &str = "running the `setup` commands";

#[test]
fn commands_run_once_as_root_and_later_runs_start_from_their_result() {
    as_each_user(|world| {
        let install = "id -u >/opt/who; chown 7:7 /opt/who; rm /old; echo said";
        configure(world, &["mkdir /opt; cd /opt", "test $PWD = /", install]);
        let check = "cat /opt/who; test ! -e /old; test $(id -u) != 0; if touch /opt/who; then exit 1; fi";
        assert_eq!(world.guest(check).says(RAN).says("\nsaid\n").ok(), "0\n");
        assert!(!world.guest(check).exits(0).stderr.contains(RAN));

        configure(world, &["echo changed >/new"]);
        assert_eq!(world.guest("cat /new; test ! -e /opt").says(RAN).ok(), "changed\n");
    });
}

#[test]
fn commands_see_no_checkout_mount_or_variable_so_another_checkout_can_share_their_layer() {
    let world = World::ordinary();
    let shared = world.home.join("shared");
    world.write(shared.join("file"), "");
    let look = format!("ls {} {} || true; echo \"[$PRIVATE]\"", world.checkout.display(), shared.display());
    configure(&world, &[&format!("({look}) >/seen 2>/dev/null")]);
    let flags = ["--mount", shared.to_str().unwrap(), "--env", "PRIVATE=value"];
    let inside = world.guest_with(&flags, &look).says(RAN).ok();
    assert!(["README.md", "file", "[value]"].iter().all(|seen| inside.contains(seen)), "{inside}");

    let other = "mkdir -p ../other; cp sandbox.toml ../other; cd ../other; sandbox trust >&2; sandbox run";
    let done = world.host(&format!("{other} -- cat /seen")).exits(0);
    assert_eq!((&*done.stdout, done.stderr.contains(RAN)), ("[]\n", false));
    world.host(&format!("{other} --add-host a.test:127.0.0.1 -- true")).says(RAN).ok();
}

#[test]
fn commands_keep_to_the_network_rules_and_a_failure_keeps_nothing_and_runs_nothing() {
    let (world, server) = (World::new(), Server::start(|_| Reply::new(200, "fetched")));
    let rule = server.address.replace("127.0.0.1", "localhost");
    configure(&world, &["touch /early", &format!("wget -q -O /package http://{}/file", server.address)]);
    assert_eq!(world.guest("echo ran").exits(125).says("a `setup` command exited with 1").stdout, "");
    assert_eq!((stored_layers(&world), server.asked("/file").len()), (1, 0));
    assert_eq!(world.guest_with(&["--allow", &rule], "cat /package").ok(), "fetched");
    let runs = world.sandbox(["log", "--list", "--json"]).done().json();
    let logged = world.sandbox(["log", "--full", runs[1]["run"].as_str().unwrap()]).done().ok();
    assert!(logged.contains(&rule) && logged.contains("wget"), "{logged}");
    assert_eq!(world.guest("cat /package").ok(), "fetched");
}

#[test]
fn the_layer_holds_only_what_the_commands_wrote_even_in_place_of_a_file_that_the_sandbox_provides() {
    let world = World::ordinary();
    configure(&world, &["rm /etc/resolv.conf; echo own >/etc/resolv.conf"]);
    world.guest("true").ok();
    let files = "cd ~/.local/share/sandbox/images/layers; for layer in *; do test -e $layer/bin || find $layer -type f -printf '%P\\n'; done";
    assert_eq!(world.host(files).ok(), "etc/resolv.conf\n");
}
