//! `apply --pr`, with a local bare remote, and the real `gh` against a server on the loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::Gate;
use crate::support::{Done, Finish, World};

/// The one name for which `gh` speaks plain HTTP.
const HOST: &str = "github.localhost";

struct Hub {
    port: u16,
    requests: Arc<Mutex<Vec<Value>>>,
    refuses: Arc<AtomicBool>,
}

impl Hub {
    fn start(world: &World) -> Self {
        let remote = format!("http://{HOST}/owner/project.git");
        world.host(&format!("git clone -q --bare . ../remote.git; git remote add origin {remote}; git config --global url.$HOME/remote.git.insteadOf {remote}")).ok();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub =
            Self { port: listener.local_addr().unwrap().port(), requests: Arc::default(), refuses: Arc::default() };
        let (requests, refuses) = (hub.requests.clone(), hub.refuses.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = BufReader::new(stream.unwrap());
                let head: Vec<String> =
                    stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
                let mut body = vec![0; length.unwrap_or(0)];
                stream.read_exact(&mut body).unwrap();
                let mut requests = requests.lock().unwrap();
                let (status, answer) =
                    if refuses.load(Ordering::SeqCst) || !head[0].contains("/repos/owner/project/pulls") {
                        (403, json!({ "message": "refused" }))
                    } else if head[0].starts_with("POST") {
                        let mut request: Value = serde_json::from_slice(&body).unwrap();
                        request["html_url"] = format!("http://{HOST}/owner/project/pull/{}", requests.len() + 1).into();
                        requests.push(request.clone());
                        (201, request)
                    } else {
                        let query = percent_encoding::percent_decode_str(&head[0]).decode_utf8_lossy();
                        let is_asked = |request: &&Value| {
                            query.contains(&format!("head=owner:{} ", request["head"].as_str().unwrap()))
                        };
                        (200, requests.iter().filter(is_asked).cloned().collect())
                    };
                write!(
                    stream.get_mut(),
                    "HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n{answer}"
                )
                .unwrap();
            }
        });
        hub
    }

    fn host(&self, world: &World, script: &str) -> Done {
        let proxy = format!("http://127.0.0.1:{}", self.port);
        let variables =
            [("HTTP_PROXY", &*proxy), ("HTTPS_PROXY", &proxy), ("GH_TOKEN", "made-up"), ("GH_NO_UPDATE_NOTIFIER", "1")];
        world.command("sh").args(["-ec", script]).envs(variables).done()
    }
}

#[test]
fn a_pull_request_is_pushed_and_opened_once_and_says_what_ran() {
    let world = World::new();
    let hub = Hub::start(&world);
    world.guest("echo discarded > a").ok();
    world.verb("discard").ok();
    world.guest("echo a > a\n# ``` @everyone").ok();
    world.guest("exit 3").exits(3);
    let url = format!("http://{HOST}/owner/project/pull/1\n");
    assert_eq!(hub.host(&world, "sandbox apply --pr -m 'Add a'").ok(), url);
    assert_eq!(hub.host(&world, "sandbox apply --pr").ok(), url);
    let clone = "git clone -q $(git config remote.origin.url) ../clone; cd ../clone; sandbox run -- sh -c 'echo a > a'";
    assert_eq!(hub.host(&world, &format!("{clone}; sandbox apply --pr")).ok(), url);
    let requests = hub.requests.lock().unwrap();
    let [request] = &requests[..] else { panic!("{requests:?}") };
    assert_eq!((&request["title"], &request["base"]), (&json!("Add a"), &json!("main")));
    let transcript = "\n\n    $ sh -ec 'echo a > a\\n# ``` @everyone'  # exit 0\n    $ sh -ec 'exit 3'  # exit 3\n";
    assert!(request["body"].as_str().unwrap().ends_with(transcript), "{request}");
    let branch = request["head"].as_str().unwrap();
    assert_eq!(world.host(&format!("cd ../remote.git; git show {branch}:a; git branch | wc -l")).ok(), "a\n2\n");
}

#[test]
fn a_refused_pull_request_can_be_tried_again() {
    let world = World::new();
    let hub = Hub::start(&world);
    world.guest("echo a > a").ok();
    hub.refuses.store(true, Ordering::SeqCst);
    hub.host(&world, "sandbox apply --pr --branch work").exits(125).says("pushed work, but cannot open").says("403");
    hub.refuses.store(false, Ordering::SeqCst);
    hub.host(&world, "sandbox apply --pr --branch work").ok();
    assert_eq!(hub.requests.lock().unwrap().len(), 1);
}

#[test]
fn a_workflow_is_not_pushed_until_accepted_and_no_remote_branch_is_replaced() {
    let world = World::new();
    let hub = Hub::start(&world);
    world.guest("mkdir -p .github/workflows; echo x > .github/workflows/ci.yml; echo a > a").ok();
    hub.host(&world, "sandbox apply --pr --branch one").exits(1).says("CI runs it");
    hub.host(&world, "git branch -D one; sandbox apply --pr --branch one --accept").exits(125).says("exists");
    hub.host(&world, "sandbox apply --pr --branch two --accept").ok();
    assert_eq!(world.host("cd ../remote.git; git diff --name-only one two").ok(), ".github/workflows/ci.yml\n");
}

#[test]
fn a_branch_whose_large_files_the_forge_would_lack_is_left_for_the_user_to_push() {
    let world = World::new();
    let pointer = |digit| format!("printf 'version 1\\noid sha256:%064d\\nsize 1\\n' {digit} > a.bin");
    world
        .host(&format!("echo '*.bin filter=lfs' > .gitattributes; {}; git add .; git commit -qm lfs", pointer(1)))
        .ok();
    let hub = Hub::start(&world);
    world.guest("echo a > a").ok();
    hub.host(&world, "git fetch -q; sandbox apply --pr --branch plain").ok();
    world.guest(&pointer(2)).ok();
    hub.host(&world, "sandbox apply --pr --branch large").exits(125).says("a.bin is kept in Git LFS");
    hub.host(&world, "git push -q origin large; sandbox apply --pr --branch large").ok();
    assert_eq!(hub.requests.lock().unwrap().len(), 2);
}

#[test]
fn a_remote_is_known_by_its_first_address_however_short() {
    let world = World::new();
    let hub = Hub::start(&world);
    world.guest("echo a > a").ok();
    let short = format!("git config url.http://{HOST}/.insteadOf hub:; git remote set-url origin hub:owner/project");
    let others = "git remote set-url --add origin ../mirror; git config remote.origin.pushurl ~/remote.git";
    assert!(hub.host(&world, &format!("{short}; {others}; sandbox apply --pr")).ok().ends_with("/pull/1\n"));
}

#[test]
fn a_checkout_with_no_forge_gets_no_branch_and_a_hint() {
    let world = World::new();
    world.guest("echo a > a").ok();
    world.verb("apply --pr").exits(125).says("git remote add");
    world
        .host("git init -q --bare ../bare; git remote add origin ../bare; sandbox apply --pr")
        .exits(125)
        .says("--branch");
    assert_eq!(world.host("git branch").ok(), "* main\n");
}
