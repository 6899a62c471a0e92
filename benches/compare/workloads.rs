//! The work that is timed, at a usual size and at ten times that.

pub struct Workload {
    pub name: String,
    /// A shell script that makes the project.
    pub make: String,
    pub argv: Vec<String>,
    pub rounds: usize,
    /// How many runs follow each other with no pause.
    pub burst: u32,
}

pub const COMMIT: &str =
    "printf 'node_modules/\\ntarget/\\nout/\\n__pycache__/\\n' >> .gitignore; git init -q; git add .
    git -c user.name=Bench -c user.email=bench@example.test -c gc.auto=0 commit -qm first";

/// `count` files of 40 lines, a hundred to a folder.
pub fn files(top: &str, count: usize) -> String {
    format!(
        r#"seq 0 $((({count} - 1) / 100)) | awk '{{ print "{top}/" $1 % 30 "/" $1 }}' | xargs mkdir -p
        awk 'BEGIN {{ for (n = 0; n < {count}; n++) {{ d = int(n / 100); name = "{top}/" d % 30 "/" d "/" n ".txt"
            for (line = 0; line < 40; line++) print "line", line, "of file", n > name; close(name) }} }}'"#
    )
}

fn npm_project(packages: &str) -> String {
    format!(
        "echo '{{}}' > package.json; npm install --ignore-scripts --prefer-offline --omit-lockfile-registry-resolved=false {packages} >&2"
    )
}

fn node_tests(count: usize) -> String {
    let test = r#"const app = require('express')(), request = require('supertest');
        app.get('/:n', (req, res) => res.json(req.params));
        for (let n = 0; n < 20; n++) it('serves ' + n, () => request(app).get('/' + n).expect({ n: String(n) }));"#;
    format!(
        "{}; mkdir test; for n in $(seq {count}); do echo \"{test}\" > test/$n.js; done",
        npm_project("express@5 mocha@12 supertest@7")
    )
}

fn python_tests(count: usize) -> String {
    let test = "import json, pathlib, tempfile, unittest
class Test(unittest.TestCase):
    def test_round_trip(self):
        for n in range(20):
            with tempfile.TemporaryDirectory() as folder:
                path = pathlib.Path(folder, 'data.json')
                path.write_text(json.dumps(list(range(2000))))
                self.assertEqual(len(json.loads(path.read_text())), 2000)";
    format!("for n in $(seq {count}); do echo \"{test}\" > test_$n.py; done")
}

fn rust_tests(count: usize) -> String {
    let module = "pub fn sorted(n: u32) -> Vec<String> { let mut all: Vec<_> = (0..n).map(|n| format!(\\\"{n} $n\\\")).collect(); all.sort(); all }
        #[test] fn sorts() { assert_eq!(sorted(1000).len(), 1000) }";
    format!(
        "mkdir src; printf '[package]\\nname = \"work\"\\nedition = \"2021\"\\n' > Cargo.toml
        for n in $(seq {count}); do echo \"pub mod m$n;\" >> src/lib.rs; echo \"{module}\" > src/m$n.rs; done; cargo generate-lockfile -q"
    )
}

fn c_project(count: usize) -> String {
    format!(
        r#"for n in $(seq {count}); do printf '#include <stdio.h>\n#include <string.h>\nint f%s(char *s) {{ return puts(s) + strlen(s); }}\n' $n > f$n.c; done
        echo 'int main(void) {{ return 0; }}' > main.c
        printf 'out/app: $(patsubst %%.c,out/%%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\nout/%%.o: %%.c\n\t$(CC) -O2 -c -o $@ $<\n' > Makefile"#
    )
}

pub fn all() -> Vec<Workload> {
    let work = |name: &str, make: String, script: &str, rounds| Workload {
        name: name.into(),
        make: format!("{make}\n{COMMIT}"),
        argv: if script == "true" { vec![script.into()] } else { ["sh", "-ec", script].map(String::from).into() },
        rounds,
        burst: 1,
    };
    let install = "npm ci --offline --ignore-scripts --no-audit --logs-max=0";
    let many = "express@5 mocha@12 eslint@10 supertest@7";
    let python = "/usr/bin/python3 -m unittest -q";
    let (cargo, make) = ("rm -rf target; cargo test --offline -q --lib", "rm -rf out; mkdir out; make -s -j2");
    let read = "grep -rc needle files > /dev/null || true";
    let mut all = vec![
        work("start", files("files", 500), "true", 15),
        Workload { burst: 10, ..work("start, back to back", files("files", 500), "true", 3) },
        work("npm ci, 70 packages", npm_project("express@5"), install, 3),
        work("npm ci, 180 packages", npm_project(many), install, 3),
        work("Node, 200 tests", node_tests(10), "node_modules/.bin/mocha -R dot", 3),
        work("Node, 2,000 tests", node_tests(100), "node_modules/.bin/mocha -R dot", 3),
        work("Python, 30 modules", python_tests(30), python, 3),
        work("Python, 300 modules", python_tests(300), python, 3),
        work("Rust, 20 modules", rust_tests(20), cargo, 3),
        work("Rust, 200 modules", rust_tests(200), cargo, 3),
        work("C, 10 files", c_project(10), make, 3),
        work("C, 100 files", c_project(100), make, 3),
        work("git status, 2,000 files", files("files", 2000), "git status", 3),
        work("git status, 20,000 files", files("files", 20_000), "git status", 3),
        work("read 2,000 files", files("files", 2000), read, 3),
        work("read 20,000 files", files("files", 20_000), read, 3),
    ];
    all.extend(std::env::var("BENCH_PROJECT").map(|folder| {
        let name = format!("npm test in {}", folder.rsplit('/').next().unwrap_or_default());
        Workload { make: format!("cp -a '{folder}/.' ."), ..work(&name, String::new(), "npm test", 3) }
    }));
    all
}
