//! Real clients, with no settings: through a tunnel with an empty environment, and through opened TLS
//! with a placeholder.

use std::process::{Command, Stdio};

use super::server::{self, Daemon, Server, answer, answer_with, header};
use super::{Networked, allow};
use crate::support::{Finish, World, eventually};

const REAL: &str = "real-value-of-the-token";

/// `script` gets a URL as `$1`, sends `$TOKEN` as a bearer token, and prints the answer.
fn works_plainly_and_with_a_placeholder(world: &World, prepare: &str, client: &str) {
    let server = Server::new(|request| match header(request, "authorization").strip_prefix("Bearer ") {
        Some(REAL) => answer(200, "welcome\n"),
        _ => answer(200, "stranger\n"),
    });
    let (port, url) = (server.port, server.url());
    let script = format!("{prepare}\nenv -i {client} http://ok.test:{port}/\n{client} {url}/");
    let mut run = world.networked(&[&allow(&server), "--secret=TOKEN@ok.test"], &script);
    assert_eq!(run.env("TOKEN", REAL).done().ok(), "stranger\nwelcome\n");
    assert_eq!(world.net(&[&allow(&server)], &script).ok(), "stranger\nstranger\n");
}

#[test]
fn curl_works() {
    let client = "/bin/sh -c 'curl -fsS --noproxy \"*\" -H \"Authorization: Bearer $TOKEN\" $0'";
    works_plainly_and_with_a_placeholder(&World::new(), "", client);
}

#[test]
fn nodes_fetch_works() {
    let world = World::new();
    let program = "const headers = { authorization: `Bearer ${process.env.TOKEN}` };
                   process.stdout.write(await (await fetch(process.argv[2], { headers })).text());";
    world.write("get.mjs", program);
    works_plainly_and_with_a_placeholder(&world, "", "$(command -v node) get.mjs");
}

#[test]
fn python_works() {
    let world = World::new();
    let program = "import os, ssl, sys, urllib.request as web\n\
                   request = web.Request(sys.argv[1], headers={'Authorization': 'Bearer ' + os.getenv('TOKEN', '')})\n\
                   print(web.urlopen(request).read().decode(), end='')\n";
    world.write("get.py", program);
    works_plainly_and_with_a_placeholder(&world, "", "$(command -v python3) get.py");
}

#[test]
fn go_works() {
    let world = World::new();
    let program = r#"package main
        import ("io"; "net/http"; "os")
        func main() {
            request, _ := http.NewRequest("GET", os.Args[1], nil)
            request.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
            response, err := http.DefaultClient.Do(request)
            if err != nil { panic(err) }
            io.Copy(os.Stdout, response.Body)
        }"#;
    world.write("get.go", program);
    world.host("go build -o get get.go").ok();
    works_plainly_and_with_a_placeholder(&world, "", "./get");
}

#[test]
fn java_works() {
    let world = World::new();
    let program = r#"public class Get {
        public static void main(String[] arguments) throws Exception {
            var connection = java.net.URI.create(arguments[0]).toURL().openConnection();
            connection.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN"));
            connection.getInputStream().transferTo(System.out);
        }
    }"#;
    world.write("Get.java", program);
    world.host("javac Get.java").ok();
    works_plainly_and_with_a_placeholder(&world, "", "$(command -v java) -Xshare:auto -XX:TieredStopAtLevel=1 Get");
}

#[test]
fn git_clones_over_https_with_a_placeholder_as_its_password() {
    let world = World::new();
    world.host("git clone -q --bare . ../served/app.git").ok();
    let git = server::git(world.home.join("served"));
    let server = Server::new(move |request| match header(request, "authorization") {
        // me:real-value-of-the-token
        "Basic bWU6cmVhbC12YWx1ZS1vZi10aGUtdG9rZW4=" => git(request),
        _ => answer_with(401, &[("www-authenticate", "Basic realm=\"git\"")], ""),
    });
    let script = format!(
        "env -i git clone -q https://me:$TOKEN@ok.test:{}/app.git /tmp/app; cat /tmp/app/README.md",
        server.port
    );
    let mut run = world.networked(&[&allow(&server), "--secret=TOKEN@ok.test"], &script);
    assert_eq!(run.env("TOKEN", REAL).done().ok(), "hello\n");
    world.net(&[&allow(&server), "--env=TOKEN=wrong"], &script).fails().says("Authentication failed");
}

#[test]
fn cargo_logs_in_with_a_placeholder() {
    let world = World::new();
    let server = Server::new(|request| match (request.uri().path(), header(request, "authorization")) {
        ("/config.json", _) => {
            answer(200, format!(r#"{{"dl": "https://{0}", "api": "https://{0}"}}"#, authority(request)))
        }
        (_, REAL) => answer(200, r#"{"users": [{"id": 1, "login": "the-owner"}]}"#),
        _ => answer(403, ""),
    });
    let index = format!("--env=CARGO_REGISTRIES_OWN_INDEX=sparse+{}/", server.url());
    let flags = [&*allow(&server), &index, "--secret=CARGO_REGISTRIES_OWN_TOKEN@ok.test"];
    let mut run = super::with_cargo(world.networked(&flags, "cargo owner --registry own --list thing"));
    assert_eq!(run.env("CARGO_REGISTRIES_OWN_TOKEN", REAL).done().ok(), "the-owner\n");
}

pub fn authority(request: &server::Asked) -> String {
    request.uri().authority().map_or(header(request, "host").into(), ToString::to_string)
}

#[test]
fn git_clones_over_ssh_on_an_allowed_port() {
    let world = World::ordinary();
    // sshd wants an account, and as root a folder in /run. In a namespace of its own it can have both.
    let (home, uid) = (world.home.display().to_string(), world.uid);
    world.write("../passwd", format!("me:*:{uid}:{uid}::{home}:/bin/sh\n"));
    let settings =
        format!("HostKey {home}/host-key\nAuthorizedKeysFile project/user-identity.pub\nStrictModes no\nUsePAM no\n");
    let port = server::free_port();
    world.write("../sshd_config", format!("{settings}ListenAddress 127.0.0.1:{port}\nPidFile none\n"));
    let mut sshd: Command = world.command("unshare");
    let start = "mount --bind ../passwd /etc/passwd
                 for key in ../host-key user-identity; do ssh-keygen -q -t ed25519 -N '' -f $key; done
                 exec setpriv --ambient-caps=-all /usr/sbin/sshd -D -f ~/sshd_config";
    sshd.args(["--map-current-user", "--keep-caps", "--mount", "sh", "-ec", start]).stdout(Stdio::null());
    let _sshd = Daemon(sshd.spawn().unwrap());
    eventually("sshd listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    world.host("git add user-identity; git commit -qm key").ok();
    let ssh = "ssh -i user-identity -o StrictHostKeyChecking=no -o LogLevel=error";
    let script = format!(
        "env -i git -c core.sshCommand='{ssh}' clone -q ssh://me@ok.test:{port}{home}/project /tmp/app; cat /tmp/app/README.md"
    );
    world.net(&[], &script).fails().says(&format!("--allow ok.test:{port}"));
    assert_eq!(world.net(&[&format!("--allow=ok.test:{port}")], &script).ok(), "hello\n");
}
