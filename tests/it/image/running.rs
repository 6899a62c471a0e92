//! Running commands with an image as the root.

use std::process::Stdio;

use serde_json::json;
use tar::EntryType;

use super::build::{Layer, Layout};
use super::servers::{Access, Registry};
use super::{pull, stored_layers};
use crate::support::{Finish, World, as_each_user};

#[test]
fn a_pulled_image_starts_again_without_its_registry_and_its_digest_is_reported() {
    as_each_user(|world| {
        let registry = Registry::start(world, Access::Open);
        let reference = registry.push(world, &Layout::new(world).add("x", &[Layer::busybox()]), "busybox:1", &[]);
        assert_eq!(world.guest_with(&["--image", &reference], "cat README.md; echo made >new").ok(), "hello\n");
        let digest = world.sandbox(["pull", &reference]).done().ok();
        drop(registry);

        let report = world.home.join("report.json");
        let flags = ["--image", &reference, "--report", report.to_str().unwrap()];
        assert_eq!(world.guest_with(&flags, "cat new").ok(), "made\n");
        assert!(!world.exists("new"), "writes are held in the draft");
        assert!(world.read(&report).contains(digest.trim()));
        assert!(world.sandbox(["log", "--json"]).done().ok().contains(digest.trim()));
    });
}

#[test]
fn the_image_is_read_only_and_shows_no_host_toolchain() {
    as_each_user(|world| {
        let image = Layout::new(world).add("x", &[Layer::busybox().file("etc/motd", "image")]);
        world.guest("test -e /usr/bin/git").ok();
        world.guest_with(&["--image", &image], "test ! -e /usr/bin/git; test $(id -u) != 0; touch /tmp/x ~/x").ok();
        for write in ["echo >/etc/motd", "touch /new", "rm /bin/ls"] {
            world.guest_with(&["--image", &image], write).fails().says("Read-only");
        }
        assert_eq!(world.guest_with(&["--image", &image], "cat /etc/motd").ok(), "image");
    });
}

#[test]
fn the_guests_home_starts_with_what_the_image_has_in_its_own() {
    as_each_user(|world| {
        let own = format!("{}/own", &world.home.to_str().unwrap()[1..]);
        let files = ["root/.nvm/old", "root/.rustup/gone", "root/.rustup/kept", "root/.cargo/registry/image", &own];
        let lower = files.iter().fold(Layer::busybox(), |layer, name| layer.file(name, "image"));
        let upper = Layer::default().file("root/.rustup/.wh.gone", "").file("root/.nvm/.wh..wh..opq", "");
        let mut layout = Layout::new(world);
        let image = layout.add("x", &[lower.clone(), upper]);
        world.write("../.cargo/registry/host", "");
        let list = "cd; echo $(find own .nvm .rustup .cargo -type f 2>/dev/null | sort)";
        let seen = world.guest_with(&["--image", &image], &format!("{list}; echo changed > .rustup/kept")).ok();
        assert_eq!(seen, ".cargo/registry/host .cargo/registry/image .rustup/kept own\n");
        assert_eq!(world.guest_with(&["--image", &image], "cat ~/.rustup/kept").ok(), "image");
        let emptied = layout.add("emptied", &[lower, Layer::default().file(".wh.root", "")]);
        assert_eq!(world.guest_with(&["--image", &emptied], list).ok(), ".cargo/registry/host own\n");
    });
}

#[test]
fn layers_stack_as_the_specification_says() {
    as_each_user(|world| {
        let files = ["gone", "kept", "opaque/old", "remade/old", "late/old", "to-file/old", "to-dir", "target"];
        let lower = files.iter().fold(Layer::default(), |layer, name| layer.file(&format!("t/{name}"), name));
        let upper = Layer::default()
            .file("t/.wh.gone", "")
            .file("t/opaque/new", "")
            .file("t/opaque/.wh..wh..opq", "")
            .file("t/opaque/.wh.old", "")
            .file("t/.wh.remade", "")
            .file("t/remade/new", "")
            .file("t/late/new", "")
            .file("t/.wh.late", "")
            .file("t/fresh/.wh.never", "")
            .file("t/to-file", "")
            .dir("t/to-dir")
            .hard_link("t/linked", "t/target")
            .entry(EntryType::Regular, "t/shadow", 0, "", b" unreadable");
        let mut layout = Layout::new(world);
        let image = layout.add("x", &[Layer::busybox(), lower.clone(), upper]);
        let listing = world.guest_with(&["--image", &image], "cd /t; echo $(find * | sort); cat linked shadow").ok();
        let expected =
            "fresh kept late late/new linked opaque opaque/new remade remade/new shadow target to-dir to-file";
        assert_eq!(listing, format!("{expected}\ntarget unreadable"));

        let anew = layout.add("anew", &[lower, Layer::busybox().file(".wh..wh..opq", "")]);
        world.guest_with(&["--image", &anew], "test ! -e /t").ok();
    });
}

#[test]
fn an_image_with_as_many_layers_as_allowed_runs() {
    let world = World::ordinary();
    let mut layers: Vec<_> = (1..128).map(|n| Layer::default().file(&format!("n/{n}"), "x")).collect();
    layers.push(Layer::busybox());
    let image = Layout::new(&world).add("x", &layers);
    assert_eq!(world.guest_with(&["--image", &image], "cat /n/*").ok().len(), 127);
}

#[test]
fn the_environment_and_entrypoint_are_honoured_with_no_shell_and_no_libc() {
    let world = World::new();
    let mut layout = Layout::new(&world);
    let binary = std::fs::read("/bin/busybox").unwrap();
    let alone = Layer::default().entry(EntryType::Regular, "opt/busybox", 0o755, "", &binary);
    let process = json!({ "Env": ["PATH=/opt", "A=b=c", "B=image"], "Entrypoint": ["busybox", "echo"], "Cmd": ["hi"] });
    let image = layout.tag("x", &layout.image(&[alone], json!({ "config": process })));
    assert_eq!(world.sandbox(["run", "--image", &image]).done().ok(), "hi\n");
    let env = world.sandbox(["run", "--image", &image, "--env", "B=flag", "--", "busybox", "env"]).done().ok();
    for line in ["PATH=/opt", "A=b=c", "B=flag"] {
        assert!(env.lines().any(|set| set == line), "{line} in {env}");
    }
    world.sandbox(["run", "--image", &image, "--", "sh"]).done().exits(127);
}

#[test]
fn a_program_linked_against_musl_runs() {
    let (world, loader) = (World::new(), format!("lib/ld-musl-{}.so.1", std::env::consts::ARCH));
    world.write("main.c", "#include <stdio.h>\nint main(void) { puts(\"musl\"); }\n");
    world.host("musl-gcc main.c -o ../program").ok();
    let copy = |layer: Layer, path: &str, from| {
        layer.entry(EntryType::Regular, path, 0o755, "", &std::fs::read(from).unwrap())
    };
    let layer =
        copy(copy(Layer::default(), &loader, format!("/{loader}").into()), "program", world.home.join("program"));
    let image = Layout::new(&world).add("x", &[layer]);
    assert_eq!(world.sandbox(["run", "--image", &image, "--", "/program"]).done().ok(), "musl\n");
}

#[test]
fn links_where_the_sandbox_mounts_things_lead_nowhere_on_the_host() {
    as_each_user(|world| {
        let outside = world.home.join("outside");
        world.write(outside.join("canary"), "");
        let plant = |layer: Layer, name| layer.symlink(name, outside.to_str().unwrap());
        let whole = ["etc", "tmp", "var", "home", "proc", "dev", "sys", "run", "root"]
            .into_iter()
            .fold(Layer::busybox(), plant);
        let inner = ["etc/passwd", "etc/hosts", "etc/resolv.conf", "etc/ssl", "var/tmp"]
            .into_iter()
            .fold(Layer::busybox(), plant);
        for layer in [whole, inner] {
            let image = Layout::new(world).add("x", &[layer]);
            let script =
                format!("test ! -e /etc/canary; test ! -e {}/canary; touch /tmp/x; cat README.md", outside.display());
            assert_eq!(world.guest_with(&["--image", &image], &script).ok(), "hello\n");
            assert_eq!(outside.read_dir().unwrap().count(), 1);
        }
    });
}

#[test]
fn a_layout_that_has_changed_is_read_again() {
    let world = World::new();
    let mut layout = Layout::new(&world);
    for word in ["old", "new"] {
        let image = layout.add("x", &[Layer::busybox(), Layer::default().file("word", word)]);
        assert_eq!(world.guest_with(&["--image", &image], "cat /word").ok(), word);
    }
}

#[test]
fn gc_spares_an_image_that_is_recent_or_in_use() {
    as_each_user(|world| {
        let mut layout = Layout::new(world);
        let mut with = |word| layout.add(word, &[Layer::busybox(), Layer::default().file("word", word)]);
        let (idle, used) = (with("idle"), with("used"));
        pull(world, &idle).ok();
        let mut run = world.sandbox(["run", "--image", &used, "--", "sh", "-c", "echo; read _; cat /word"]);
        let mut live = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        std::io::Read::read_exact(live.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let removed =
            |flags: &[&str]| world.sandbox(["gc", "--json"]).args(flags).done().json()["removed"]["images"].take();
        assert_eq!((removed(&[]), stored_layers(world)), (json!(0), 3));
        assert_eq!((removed(&["--images", "--dry-run"]), stored_layers(world)), (json!(1), 3));
        assert_eq!((removed(&["--images"]), stored_layers(world)), (json!(1), 2));
        drop(live.stdin.take());
        assert_eq!(live.wait_with_output().unwrap().stdout, b"used");
        crate::support::eventually("the image is free", || removed(&["--images"]) == 1);
        assert_eq!(stored_layers(world), 0);
    });
}

#[test]
fn kvm_works_or_is_refused_and_never_falls_back() {
    as_each_user(|world| {
        let checks = world.sandbox(["doctor", "--json"]).done().json()["checks"].take();
        let kvm = checks.as_array().unwrap().iter().find(|check| check["name"] == "KVM").unwrap();
        let run = world.guest_with(&["--platform", "kvm"], "echo ran");
        if kvm["status"] == "ok" {
            assert_eq!(run.ok(), "ran\n");
        } else {
            assert_eq!(run.exits(125).says("cannot use the KVM platform").stdout, "");
        }
        assert_eq!(world.guest_with(&["--platform", "systrap"], "echo ran").ok(), "ran\n");
    });
}
