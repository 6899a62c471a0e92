//! Pulling from a registry that wants tokens, fails, hangs up or lies.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use super::build::{Layer, Layout};
use super::{layers_of, pull, store, stored_layers};
use crate::machine::server::{Ending, Reply, Request, Server};
use crate::support::{World, eventually};

struct Served {
    server: Server,
    reference: String,
    /// The digest of the top layer.
    top: String,
}

fn content() -> String {
    (0..20_000).map(|line| format!("{line}\n")).collect()
}

/// Serves a two-layer image. `meddle` gets each honest reply, and whether it is the top layer.
fn serve(world: &World, meddle: impl Fn(&Request, Reply, bool) -> Reply + Send + Sync + 'static) -> Served {
    let layout = Layout::new(world);
    let image =
        layout.image(&[Layer::default().file("base", ""), Layer::default().file("data", &content())], json!({}));
    let top = layout.read(&image)["layers"][1]["digest"].as_str().unwrap().to_owned();
    let (manifest, blobs, top_digest) = (layout.blob_path(&image), layout.path.join("blobs/sha256"), top.clone());
    let server = Server::start(move |request| {
        let reply = match request.path.split_once("/blobs/sha256:") {
            Some((_, hex)) => Reply::new(200, std::fs::read(blobs.join(hex)).unwrap()),
            None if request.path.contains("/manifests/") => Reply::new(200, std::fs::read(&manifest).unwrap()),
            None => Reply::new(200, "{}"),
        };
        meddle(request, reply, request.path.ends_with(&top_digest))
    });
    Served { reference: format!("{}/app:1", server.address), server, top }
}

#[track_caller]
fn assert_pulls(world: &World, served: &Served) {
    assert!(world.read(layers_of(pull(world, &served.reference))[0].join("data")) == content());
}

#[test]
fn a_token_is_fetched_with_the_login_and_does_not_follow_a_redirect_to_another_server() {
    let world = World::new();
    let storage = serve(&world, |_, reply, _| reply);
    let elsewhere = storage.server.address.clone();
    let served = serve(&world, move |request, reply, is_top| {
        let authorization = request.headers.get("authorization").map(String::as_str);
        match (request.path.starts_with("/token"), authorization) {
            (true, Some("Basic YTpi")) => Reply::new(200, r#"{"token": "granted"}"#),
            (false, Some("Bearer granted")) if is_top => {
                Reply::new(307, "").header(format!("location: http://{elsewhere}{}", request.path))
            }
            (false, Some("Bearer granted")) => reply,
            _ => Reply::new(401, "").header(format!(
                "www-authenticate: Bearer realm=\"http://{}/token\",service=\"s\"",
                request.headers["host"]
            )),
        }
    });
    pull(&world, &served.reference).exits(125).says("wants a login");
    let config = json!({ "auths": { &served.server.address: { "auth": "YTpi" } } });
    world.write(world.home.join(".docker/config.json"), config.to_string());
    assert_pulls(&world, &served);
    assert!(served.server.asked("/token")[0].path.contains("scope=repository%3Aapp%3Apull"));
    assert!(!storage.server.asked(&served.top)[0].headers.contains_key("authorization"));
}

#[test]
fn a_failure_is_retried_and_a_broken_download_resumes_whether_or_not_the_server_takes_ranges() {
    for takes_ranges in [true, false] {
        let (world, attempts) = (World::new(), AtomicUsize::new(0));
        let served =
            serve(&world, move |request, reply, is_top| match is_top.then(|| attempts.fetch_add(1, Relaxed)) {
                Some(0) => Reply::new(503, "busy"),
                Some(1) => Reply { ending: Ending::Cut(30_000), ..reply },
                Some(_) if takes_ranges => {
                    let from: usize =
                        request.headers["range"].trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
                    Reply::new(206, &reply.body[from..])
                }
                _ => reply,
            });
        assert_pulls(&world, &served);
        assert_eq!(served.server.asked(&served.top)[2].headers["range"], "bytes=30000-");
    }
}

#[test]
fn an_altered_layer_configuration_or_pinned_manifest_is_refused() {
    let world = World::new();
    // Byte 4 of a gzip stream is a time, so only the blob's own digest can tell.
    let layer = serve(&world, |_, mut reply, is_top| {
        reply.body.iter_mut().skip(4).take(is_top.into()).for_each(|byte| *byte ^= 1);
        reply
    });
    pull(&world, &layer.reference).exits(125).says(&format!("does not match its digest {}", layer.top));
    assert!(stored_layers(&world) < 2);
    let configuration = serve(&world, |_, reply, _| match serde_json::from_slice::<Value>(&reply.body) {
        Ok(document) if document["os"].is_string() => Reply::new(200, document.to_string().replace("config", "Config")),
        _ => reply,
    });
    pull(&world, &configuration.reference).exits(125).says("does not match its digest");
    let honest = serve(&world, |_, reply, _| reply);
    pull(&world, &format!("{}@{}", honest.reference, honest.top)).exits(125).says("igest");
    assert_pulls(&world, &honest);
}

#[test]
fn a_killed_pull_keeps_its_whole_layers_and_several_pulls_at_once_agree() {
    let (world, stalls) = (World::new(), Arc::new(AtomicBool::new(true)));
    let stalling = stalls.clone();
    let served = serve(&world, move |_, reply, is_top| match is_top && stalling.load(Relaxed) {
        true => Reply { ending: Ending::Stall(60_000), ..reply },
        false => reply,
    });
    let start = |reference: &str| world.sandbox(["pull", reference]).stdout(Stdio::null()).spawn().unwrap();
    let mut stalled = start(&served.reference);
    eventually("one layer is in", || stored_layers(&world) == 1 && !served.server.asked(&served.top).is_empty());
    stalled.kill().and_then(|()| stalled.wait()).unwrap();
    assert_eq!(stored_layers(&world), 1);

    stalls.store(false, Relaxed);
    for mut pull in ["", "", "-alias", "-other"].map(|suffix| start(&format!("{}{suffix}", served.reference))) {
        assert!(pull.wait().unwrap().success());
    }
    assert_pulls(&world, &served);
    assert_eq!(stored_layers(&world), 2);
    let leftovers = store(&world).join("partial").read_dir().unwrap().flat_map(|turn| turn.unwrap().path().read_dir());
    assert_eq!(leftovers.flatten().count(), 0);
}

#[test]
fn what_a_registry_says_never_reaches_the_terminal_raw() {
    let world = World::new();
    let served = serve(&world, |request, reply, _| match request.path.contains("/manifests/") {
        true => Reply::new(418, "\x1b]52;c;eA==\x07 teapot"),
        false => reply,
    });
    assert!(!pull(&world, &served.reference).exits(125).says("teapot").stderr.contains('\x1b'));
}

#[test]
fn a_refusal_with_no_body_is_explained_by_its_status() {
    let world = World::new();
    for (status, words) in [(404, "check the name and the tag"), (403, "docker login")] {
        let refuse = move |request: &Request, reply, _| match request.path.contains("/manifests/") {
            true => Reply::new(status, ""),
            false => reply,
        };
        pull(&world, &serve(&world, refuse).reference).exits(125).says(words);
    }
}

#[test]
fn an_oversized_manifest_is_refused() {
    for (size, refusal) in [(5 << 20, "larger than 4 MiB"), (200 << 20, "unreasonably large")] {
        let world = World::new();
        let served = serve(&world, move |request, reply, _| match request.path.contains("/manifests/") {
            true => Reply::new(200, vec![0; size]),
            false => reply,
        });
        pull(&world, &served.reference).exits(125).says(refusal);
    }
}
