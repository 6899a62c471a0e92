//! Images in folders and archives, and references that name none.

use serde_json::json;

use super::build::{Layer, Layout};
use super::servers::skopeo_copy;
use super::{layers_of, pull, store};
use crate::support::{Finish, World};

#[test]
fn archives_are_read_plain_or_compressed_and_with_a_repeated_layer() {
    let world = World::ordinary();
    let (a, b) = (Layer::default().file("word", "a"), Layer::default().file("word", "b"));
    let source = Layout::new(&world).add("x", &[a.clone(), b, a]);
    for archive in ["docker-archive:saved.tar:r.test/app:1", "oci-archive:oci.tar:x"] {
        skopeo_copy(&world).args([&source, archive]).done().ok();
    }
    world.host("gzip -k saved.tar; zstd -q oci.tar").ok();
    for reference in [
        "docker-archive:saved.tar",
        "docker-archive:saved.tar:r.test/app:1",
        "docker-archive:saved.tar.gz",
        "oci-archive:oci.tar:x",
        "oci-archive:oci.tar.zst",
        "oci:../layout",
    ] {
        let layers = layers_of(pull(&world, reference));
        assert_eq!(layers.iter().map(|layer| world.read(layer.join("word"))).collect::<String>(), "aba", "{reference}");
        assert_ne!(layers[0], layers[2], "overlayfs refuses one folder twice");
        sandbox::state::remove_tree(&store(&world)).unwrap();
    }
    pull(&world, "docker-archive:saved.tar:other").exits(125).says("one of r.test/app:1");
    pull(&world, "oci-archive:saved.tar").exits(125).says("holds no index.json");
    pull(&world, "docker-archive:README.md").exits(125).says("as a tar archive");
}

#[test]
fn a_reference_that_names_no_one_image_says_what_would() {
    let world = World::new();
    let mut layout = Layout::new(&world);
    layout.add("one", &[Layer::default()]);
    pull(&world, &layout.add("two", &[Layer::default()])).ok();
    pull(&world, "oci:../layout").exits(125).says("one of one, two");
    pull(&world, "oci:../layout:three").exits(125).says("holds no `three`");
    pull(&world, "oci:absent:x").exits(125).says("cannot find `absent`");
    pull(&world, "./saved.tar").exits(125).says("docker-archive:FILE");
    pull(&world, "127.0.0.1:1/Upper Case").exits(125).says("lower case");
    world.host("mkfifo pipe").ok();
    pull(&world, "docker-archive:pipe").exits(125).says("not a regular file");
}

#[test]
fn an_image_cannot_pass_its_layer_off_as_another() {
    let world = World::new();
    let mut layout = Layout::new(&world);
    let honest = layout.image(&[Layer::default().file("word", "honest")], json!({}));
    let claim = layout.read(&layout.read(&honest)["config"])["rootfs"].clone();
    let forged = layout.image(&[Layer::default().file("word", "forged")], json!({ "rootfs": claim }));
    pull(&world, &layout.tag("forged", &forged)).exits(125).says("does not match its digest");
    assert_eq!(world.read(layers_of(pull(&world, &layout.tag("honest", &honest)))[0].join("word")), "honest");
}

#[test]
fn a_layer_that_umoci_ends_without_padding_is_whole() {
    let world = World::ordinary();
    world
        .host("umoci init --layout L; umoci new --image L:x; umoci insert --rootless --image L:x README.md /file")
        .ok();
    assert_eq!(world.read(layers_of(pull(&world, "oci:L:x"))[0].join("file")), "hello\n");
}
