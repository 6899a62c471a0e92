//! The draft's verbs: against git's in a large repository, and on large changes of several shapes.
//!
//! `cargo bench --bench review [-- PART...]`, where a part is `git` or the name of a shape. It needs runsc.
//! `SANDBOX_BINARY` names another build to measure.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// `files N` writes 200 folders of N small files, with `$END` before each line feed.
const PRELUDE: &str = r#"files() { mkdir -p $(seq -f s/%g 200); awk -v n=$1 -v end="${END-}" 'BEGIN {
    for (d = 1; d <= 200; d++) for (f = 1; f <= n; f++) {
        name = "s/" d "/" f; for (i = 0; i < 20; i++) print "line", i, "of", name end > name; close(name) } }'; }
    append() { awk 'FNR == 1 { print "more" >> FILENAME; close(FILENAME) }' "$@"; }
"#;

/// A name, what is committed, and what the guest then does.
const SHAPES: [(&str, &str, &str); 9] = [
    ("one", ":", "echo x > new"),
    ("new", ":", "files 100"),
    ("deleted", "files 100", "rm -r s"),
    ("edited", "files 50", "append s/*/*"),
    (
        "deep",
        ":",
        r#"mkdir -p $(seq -f %g$(printf /d%.0s $(seq 180)) 10); find * -type d | awk '{ print > $0 "/f"; close($0 "/f") }'"#,
    ),
    ("crlf", "echo '* text=auto' > .gitattributes", r"END='\r' files 10"),
    ("shuffled", "seq 290000 > text", "shuf -o text text"),
    ("text", "seq 6000000 > text", "echo more >> text"),
    ("random", ":", "head -c 500M /dev/urandom > data"),
];

struct Bench {
    work: PathBuf,
    binary: String,
}

impl Bench {
    fn time(&self, folder: &str, program: &str, args: &[&str]) -> Duration {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.work.join(folder)).env("XDG_STATE_HOME", self.work.join("state"));
        command.env("GIT_CONFIG_GLOBAL", self.work.join("gitconfig")).stdout(Stdio::null());
        let start = Instant::now();
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        start.elapsed()
    }

    fn shell(&self, folder: &str, script: &str) -> Duration {
        self.time(folder, "sh", &["-ec", &format!("{PRELUDE}{script}")])
    }

    fn commit(&self, name: &str, script: &str) {
        self.shell(
            "",
            &format!("git init -q {name}; cd {name}; {script}; git add .; git commit -q --allow-empty -m first"),
        );
    }

    fn guest(&self, name: &str, script: &str) {
        self.time(name, &self.binary, &["run", "--cold", "--", "sh", "-ec", &format!("{PRELUDE}{script}")]);
    }

    /// The same 1,000 changed files among 100,000.
    fn against_git(&self) {
        let change = "append s/*/10[1-5]";
        self.commit("draft", "files 500");
        self.shell("", &format!("cp -a draft bare; cd bare; {change}; sleep 1; git status"));
        self.guest("draft", change);
        for verb in ["status", "diff"] {
            let [ours, gits] =
                medians(15, || [self.time("draft", &self.binary, &[verb]), self.time("bare", "git", &[verb])]);
            println!("{verb}: {ours:.1?} against git's {gits:.1?}, {:.2}x", ours.div_duration_f64(gits));
        }
    }

    /// The last two times are those of `cp -r` with a sync, and `rm -r`, for the checkout as `apply` leaves it.
    fn shape(&self, (name, before, change): (&str, &str, &str)) {
        self.commit(name, before);
        self.guest(name, change);
        let verb = |line: &str| self.time(name, &self.binary, &line.split(' ').collect::<Vec<_>>());
        let [status, diff, branch, apply, undo, copy, remove] = medians(3, || {
            self.shell(name, "sync -f .");
            let [status, diff, branch, apply] = ["status", "diff", "apply --branch out", "apply"].map(verb);
            let copy = self.shell(name, "mkdir ../copy; find * -prune -exec cp -r -t ../copy {} + || :; sync -f .");
            let (remove, undo) = (self.shell(name, "rm -r ../copy"), verb("undo"));
            self.shell(name, "git branch -D out; git -c gc.cruftPacks=false gc -q --prune=now");
            [status, diff, branch, apply, undo, copy, remove]
        });
        let times = [status, diff, branch, apply, undo, verb("discard"), copy, remove];
        println!("| {name} | {} |", times.map(|time| time.as_millis().to_string()).join(" | "));
    }
}

fn medians<const N: usize>(rounds: usize, round: impl Fn() -> [Duration; N]) -> [Duration; N] {
    let mut all: Vec<_> = (0..rounds).map(|_| round()).collect();
    std::array::from_fn(|column| all.select_nth_unstable_by_key(rounds / 2, |times| times[column]).1[column])
}

fn main() {
    let work = tempfile::tempdir_in("/var/tmp").unwrap();
    let binary = std::env::var("SANDBOX_BINARY").unwrap_or(env!("CARGO_BIN_EXE_sandbox").into());
    let bench = Bench { work: work.path().into(), binary };
    bench.shell("", r"printf '[user]\nname = Bench\nemail = bench@example.test\n[gc]\nauto = 0\n' > gitconfig");
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |part: &str| named.is_empty() || named.iter().any(|given| given == part);
    if is_wanted("git") {
        bench.against_git();
    }
    println!("| Milliseconds | status | diff | apply --branch | apply | undo | discard | cp -r | rm -r |");
    SHAPES.into_iter().filter(|(name, ..)| is_wanted(name)).for_each(|shape| bench.shape(shape));
}
