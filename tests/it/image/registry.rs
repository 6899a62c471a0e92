//! Pulling from a real registry.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::build::{Layer, Layout, OURS};
use super::servers::{Access, PASSWORD, Registry, USER};
use super::{layers_of, pull, stored_layers};
use crate::support::{Finish, World, as_each_user};

fn saying(word: &str) -> Layer {
    Layer::default().file("word", word)
}

#[test]
fn tags_digests_indexes_and_each_format_give_the_same_files() {
    as_each_user(|world| {
        let (registry, mut layout) = (Registry::start(world, Access::Open), Layout::new(world));
        let ours = layout.image(&[saying("ours")], json!({}));
        let foreign = layout.image(&[saying("foreign")], json!({ "architecture": "s390x" }));
        let index = layout.index(&[("s390x", &foreign), (OURS, &ours)]);
        let source = layout.tag("both", &index);
        let by_tag = registry.push(world, &source, "app:both", &["--all"]);
        let digest = index["digest"].as_str().unwrap();
        assert_eq!(world.sandbox(["pull", &by_tag]).done().ok(), format!("{digest}\n"));
        for reference in [
            by_tag,
            format!("{}/app@{digest}", registry.address),
            registry.push(world, &source, "docker:list", &["--all", "--format", "v2s2"]),
            registry.push(world, &layout.add("z", &[saying("ours")]), "z", &["--dest-compress-format", "zstd"]),
        ] {
            assert_eq!(world.read(layers_of(pull(world, &reference))[0].join("word")), "ours");
            sandbox::state::remove_tree(&super::store(world)).unwrap();
        }
        let alone = registry.push(world, &layout.tag("foreign", &foreign), "app:foreign", &[]);
        pull(world, &alone).exits(125).says("it is for linux/s390x");
        pull(world, &format!("{}/app:absent", registry.address)).exits(125).says("has no such image");
    });
}

#[test]
fn images_share_their_common_layers_and_pull_follows_a_moved_tag() {
    let world = World::new();
    let (registry, mut layout) = (Registry::start(&world, Access::Open), Layout::new(&world));
    let mut publish = |word| registry.push(&world, &layout.add("x", &[saying("base"), saying(word)]), "app:1", &[]);
    let old = layers_of(pull(&world, &publish("old")));
    let new = layers_of(pull(&world, &publish("new")));
    assert_eq!(world.read(new[0].join("word")), "new");
    assert_eq!((&old[1], stored_layers(&world)), (&new[1], 3));
}

#[test]
fn a_login_comes_from_dockers_config_or_its_helper_but_never_from_a_helper_in_the_checkout() {
    let world = World::ordinary();
    let (registry, mut layout) = (Registry::start(&world, Access::Password), Layout::new(&world));
    let (reference, host) = (registry.push(&world, &layout.add("x", &[saying("a")]), "app", &[]), &registry.address);
    let configure = |config: serde_json::Value| world.write(world.home.join(".docker/config.json"), config.to_string());
    pull(&world, &reference).exits(125).says("wants a login").says(&format!("docker login {host}"));

    let login =
        |password| json!({ "auths": { host: { "auth": BASE64_STANDARD.encode(format!("{USER}:{password}")) } } });
    configure(login("mistaken"));
    assert!(!pull(&world, &reference).exits(125).says("refused your login").stderr.contains("mistaken"));
    configure(login(PASSWORD));
    pull(&world, &reference).ok();

    let answer = json!({ "Username": USER, "Secret": PASSWORD });
    let helper = format!("#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}'\n");
    let with_helper_in = |folder: std::path::PathBuf| {
        world.write(folder.join("docker-credential-test"), &helper);
        world.command("chmod").arg("-R").arg("+x").arg(&folder).done().ok();
        world.sandbox(["pull", &reference]).env("PATH", format!("{}:/usr/bin", folder.display())).done()
    };
    for config in [json!({ "credsStore": "test" }), json!({ "credsStore": "other", "credHelpers": { host: "test" } })] {
        configure(config);
        with_helper_in(world.home.join("bin")).ok();
        with_helper_in(world.checkout.join("bin")).exits(125).says("cannot find `docker-credential-test`");
    }
}

#[test]
fn a_registrys_certificate_must_be_trusted() {
    let world = World::new();
    let (registry, mut layout) = (Registry::start(&world, Access::Tls), Layout::new(&world));
    let reference = registry.push(&world, &layout.add("x", &[saying("a")]), "app", &[]);
    pull(&world, &reference).exits(125).says("certificate").says("SSL_CERT_FILE");
    world.sandbox(["pull", &reference]).env("SSL_CERT_FILE", world.home.join("registry/tls.pem")).done().ok();
}
