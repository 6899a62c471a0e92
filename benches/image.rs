//! Pulling an image against skopeo plus umoci, and starting from a cached one against starting without.
//!
//! `cargo bench --bench image [-- oci:DIR:TAG]`. Without an argument, the image is made of busybox and some of
//! this machine's folders. `SANDBOX_BINARY` names another build to measure.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

const PULLS: usize = 5;
const STARTS: usize = 41;

const MAKE_IMAGE: &str = "
    umoci init --layout made; umoci new --image made:x; mkdir bin; cp /bin/busybox bin/true
    for folder in /usr/include /usr/sbin /usr/lib/git-core /usr/share/perl; do
        umoci insert --rootless --image made:x $folder $folder
    done
    umoci insert --rootless --image made:x bin /bin";

struct Registry(Child);

impl Drop for Registry {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn start_registry(work: &Path) -> (Registry, String) {
    let config = "version: 0.1\nstorage: {filesystem: {rootdirectory: registry}}\nhttp: {addr: '127.0.0.1:0'}\n";
    fs::write(work.join("registry.yml"), config).unwrap();
    let mut serve = Command::new("docker-registry");
    serve.args(["serve", "registry.yml"]).current_dir(work).stdout(Stdio::null());
    let log = work.join("registry.log");
    let registry = Registry(serve.stderr(fs::File::create(&log).unwrap()).spawn().expect("install docker-registry"));
    for _ in 0..500 {
        let text = fs::read_to_string(&log).unwrap();
        if let Some((address, _)) = text.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"')) {
            return (registry, address.into());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("the registry did not start");
}

fn timed(command: &mut Command) -> Duration {
    let start = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    start.elapsed()
}

/// The median of each side in milliseconds, taken in turns so that both meet the same load.
fn race(rounds: usize, mut a: impl FnMut(usize) -> Duration, mut b: impl FnMut(usize) -> Duration) -> [f64; 2] {
    let (a, b): (Vec<_>, Vec<_>) = (0..rounds).map(|round| (a(round), b(round))).unzip();
    [a, b].map(|mut times| {
        times.sort();
        times[rounds / 2].as_secs_f64() * 1000.0
    })
}

fn main() {
    let work = tempfile::tempdir_in("/var/tmp").unwrap();
    let work = work.path();
    let binary = env::var("SANDBOX_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_sandbox").into());
    let shell = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(work).env("SANDBOX", &binary);
        command
    };
    let source = env::args().find(|argument| argument.starts_with("oci:")).unwrap_or_else(|| {
        timed(&mut shell(MAKE_IMAGE));
        format!("oci:{}/made:x", work.display())
    });
    let (_registry, address) = start_registry(work);
    let image = format!("{address}/bench:x");
    let skopeo = "skopeo --insecure-policy copy -q --src-tls-verify=false --dest-tls-verify=false";
    timed(shell(&format!("{skopeo} \"$SOURCE\" docker://{image}")).env("SOURCE", source).current_dir("."));

    // We flush each layer to disk and they do not, so neither may inherit the other's unwritten pages.
    let from_rest = |script: String| {
        timed(&mut shell("sync -f ."));
        timed(&mut shell(&script))
    };
    let pull =
        |round| format!("XDG_DATA_HOME=$PWD/data{round} /usr/bin/time -a -o peaks -f %M \"$SANDBOX\" pull {image}");
    let copy = |round| {
        format!(
            "{skopeo} docker://{image} oci:oci{round}:x; umoci raw unpack --rootless --image oci{round}:x root{round}"
        )
    };
    let [ours, theirs] = race(PULLS, |round| from_rest(pull(round)), |round| from_rest(copy(round)));
    let peak = fs::read_to_string(work.join("peaks")).unwrap().lines().map(|kib| kib.parse::<u64>().unwrap()).max();
    println!("pull and unpack: {ours:.0} ms, skopeo plus umoci {theirs:.0} ms: {:.2}x as fast", theirs / ours);
    println!("peak memory of a pull: {} MiB", peak.unwrap() / 1024);

    fs::create_dir(work.join("project")).unwrap();
    let sandbox = |arguments: &[&str]| {
        let mut command = Command::new(&binary);
        command.env("XDG_DATA_HOME", work.join("data0")).env("XDG_STATE_HOME", work.join("state"));
        timed(command.env("XDG_CACHE_HOME", work.join("cache")).current_dir(work.join("project")).args(arguments))
    };
    sandbox(&["setup", "--from", "apt"]);
    let with_image = |_| sandbox(&["run", "--cold", "--image", &image, "--", "true"]);
    let [with, without] = race(STARTS, with_image, |_| sandbox(&["run", "--cold", "--", "true"]));
    println!("cold start: {with:.1} ms from a cached image, {without:.1} ms without: {:.2}x", with / without);
    sandbox::state::remove_tree(work).unwrap();
}
