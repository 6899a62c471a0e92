//! Presets, against registries of our own that want the user's token.

use std::path::PathBuf;

use super::clients::authority;
use super::server::{self, Server, answer, answer_with, header};
use super::{Networked, refusals};
use crate::support::{Finish, World};

pub const TOKEN: &str = "the-users-registry-token";
/// `me:` and the token.
const BASIC: &str = "Basic bWU6dGhlLXVzZXJzLXJlZ2lzdHJ5LXRva2Vu";

/// Prints nothing unless the token is in the guest.
pub const SEARCH: &str = "(env; grep -rsh . ~/.npmrc ~/.yarnrc* ~/.bunfig.toml ~/.config ~/.cargo/*.toml ~/.m2/*.xml) | grep 'registry-t[o]ken' || true";

/// Serves the folder `served` in the home folder to whoever sends `login`. `{origin}` in a page is its own.
pub fn registry(world: &World, login: String) -> Server {
    let root: PathBuf = world.home.join("served");
    Server::new(move |request| match std::fs::read_to_string(root.join(&request.uri().path()[1..])) {
        _ if header(request, "authorization") != login => answer(401, ""),
        _ if request.method() != "GET" => answer(200, "{}"),
        Ok(page) => answer(200, page.replace("{origin}", &format!("https://{}", authority(request)))),
        Err(_) => server::file(&root, request),
    })
}

fn writes(server: &Server) -> Vec<String> {
    server.request_lines().into_iter().filter(|line| !line.starts_with("GET ")).collect()
}

#[test]
fn npm_installs_and_audits_with_the_users_token_but_cannot_publish() {
    let world = World::new();
    let (server, elsewhere) = (registry(&world, format!("Bearer {TOKEN}")), Server::hello());
    world.write("../package/package.json", r#"{"name": "@me/lib", "version": "1.0.0"}"#);
    let versions = r#"{"1.0.0": {"name": "@me/lib", "version": "1.0.0", "dist": {"tarball": "{origin}/npm/lib.tgz"}}}"#;
    world.write(
        "../served/npm/@me%2flib",
        format!(r#"{{"name": "@me/lib", "dist-tags": {{}}, "versions": {versions}}}"#),
    );
    world.host("tar -C .. -czf ../served/npm/lib.tgz package").ok();
    let settings = format!(
        "\u{feff}registry = {}/npm/\r\n//ok.test:{}/npm/:_authToken=${{MY_TOKEN}}\r\n",
        server.url(),
        server.port
    );
    world.write("../.npmrc", settings + "update-notifier=false\r\n");
    world.write("package.json", r#"{"name": "app", "version": "1.0.0"}"#);
    // The checkout's own settings have no say in what is allowed.
    world.write(".npmrc", format!("@other:registry=https://other.test:{}/\n", elsewhere.port));
    world.host("git add .npmrc").ok();

    let run = |script: &str| world.networked(&["--allow=@npm"], script).env("MY_TOKEN", TOKEN).done();
    let installed = run(&format!("npm install @me/lib >&2; ls node_modules/@me; {SEARCH}"));
    assert!(refusals(&installed).is_empty(), "{installed:?}");
    assert_eq!(installed.ok(), "lib\n");
    assert_eq!(writes(&server), ["POST /npm/-/npm/v1/security/advisories/bulk"]);

    let publish = format!("npm publish --//ok.test:{}/npm/:_authToken=stolen", server.port);
    run(&publish).fails().says("E403").says(&format!("--allow 'PUT ok.test:{}/npm/app'", server.port));
    run("npm view @other/lib").fails().says("refused other.test");
    assert_eq!((writes(&server).len(), elsewhere.connections()), (0, 0));

    // A rule for writing lets the request out, and still lends it no token.
    let mut wider = world.networked(&["--allow=@npm", &super::allow(&server)], &publish);
    wider.env("MY_TOKEN", TOKEN).done().fails().says("E401");
    assert_eq!(writes(&server), ["PUT /npm/app"]);
}

#[test]
fn a_file_that_a_registry_redirects_to_is_allowed_alone_and_gets_no_token() {
    let (world, storage) = (World::new(), Server::hello());
    let stored = format!("https://files.test:{}/bucket", storage.port);
    let location = format!("{stored}/lib.tgz?signature=1");
    let server = Server::new(move |_| answer_with(302, &[("location", &location)], ""));
    world.write("../.npmrc", format!("registry={}\n//ok.test:{}/:_authToken={TOKEN}\n", server.url(), server.port));
    let get = |url: String| format!("curl -sL -o /dev/null -w '%{{http_code}} ' {url};");
    let script = [format!("{stored}/lib.tgz"), format!("{}/lib.tgz", server.url()), format!("{stored}/other")].map(get);
    assert_eq!(world.net(&["--allow=@npm"], &script.concat()).ok(), "403 200 403 ");
    let requests = storage.requests();
    assert!(requests.len() == 1 && !requests[0].contains(TOKEN), "{requests:?}");
}

#[test]
fn pip_installs_from_the_users_index_and_its_file_host_but_cannot_upload() {
    let world = World::new();
    let (server, root) = (registry(&world, BASIC.into()), world.home.join("served"));
    let files = Server::new(move |request| server::file(&root, request));
    let link = |name: &str| format!("<a href=\"https://files.test:{}/packages/{name}\">{name}</a>", files.port);
    world.write("../served/simple/pip/index.html", link("pip-1.0.tar.gz"));
    world.write("../served/simple/lib/index.html", link("lib-1.0-py3-none-any.whl"));
    world.write("../wheel/lib-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: lib\nVersion: 1.0\n");
    world.write("../wheel/lib-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n");
    world.write("../wheel/lib-1.0.dist-info/RECORD", "");
    world.host("cd ../wheel; mkdir ../served/packages; python3 -m zipfile -c ../served/packages/lib-1.0-py3-none-any.whl *").ok();
    world.write(
        "../.config/pip/pip.conf",
        format!("[global]\nindex_url = https://me:{TOKEN}@ok.test:{}/simple\n", server.port),
    );

    let install =
        "python3 -m pip install -q --disable-pip-version-check --no-compile --target /tmp/site lib; ls /tmp/site";
    let upload = format!("curl -s -o /dev/null -w '%{{http_code}}' -d x {}/legacy/", server.url());
    assert_eq!(world.net(&["--allow=@pypi"], &format!("{install}; {SEARCH}; {upload}")).ok(), "lib-1.0.dist-info\n403");
    assert!(writes(&server).is_empty() && !files.requests().concat().contains("authorization"));
    world.net(&[], install).fails().says("refused ok.test");
}

#[test]
fn cargo_fetches_from_the_users_mirror_and_then_builds_offline() {
    let world = World::new();
    let server = registry(&world, TOKEN.into());
    world.write("../lib-1.0.0/Cargo.toml", "[package]\nname = 'lib'\nversion = '1.0.0'\n");
    world.write("../lib-1.0.0/src/lib.rs", "");
    world.write("../served/index/config.json", r#"{"dl": "{origin}/crates/{crate}.crate", "auth-required": true}"#);
    let sum = world
        .host("cd ..; mkdir served/crates; tar -czf served/crates/lib.crate lib-1.0.0; sha256sum served/crates/*")
        .ok();
    let entry =
        format!(r#"{{"name": "lib", "vers": "1.0.0", "deps": [], "features": {{}}, "cksum": "{}"}}"#, &sum[..64]);
    world.write("../served/index/3/l/lib", entry);
    let mirror = format!(
        "[source.crates-io]\nreplace-with = 'own'\n[registries.own]\nindex = 'sparse+{}/index/'\n",
        server.url()
    );
    world.write("../.cargo/config.toml", mirror);
    world.write("../.cargo/credentials.toml", format!("[registries.own]\ntoken = '{TOKEN}'\n"));
    world.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nlib = '1'\n");
    world.write("src/lib.rs", "");

    let run = |flags: &[&str], script: &str| super::with_cargo(world.networked(flags, script)).done();
    run(&[], "cargo fetch").fails().says("refused ok.test").says("--allow @cargo");
    assert_eq!(run(&["--allow=@cargo"], &format!("cargo fetch; {SEARCH}")).ok(), "");
    assert!(run(&[], "cargo tree --offline").ok().contains("lib v1.0.0"));
}

#[test]
fn go_downloads_from_the_users_proxy() {
    let world = World::new();
    let server = registry(&world, BASIC.into());
    for path in ["../lib.test/lib@v1.0.0/go.mod", "../served/go/lib.test/lib/@v/v1.0.0.mod"] {
        world.write(path, "module lib.test/lib\n");
    }
    world.write("../served/go/lib.test/lib/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#);
    let pack = "import zipfile; zipfile.ZipFile('served/go/lib.test/lib/@v/v1.0.0.zip', 'w').write('lib.test/lib@v1.0.0/go.mod')";
    world.host(&format!("cd ..; python3 -c \"{pack}\"")).ok();
    world.write("../.config/go/env", format!("GOPROXY={}/go,off\nGOSUMDB=off\n", server.url()));
    world.write(
        "../.netrc",
        format!("machine other.test login you password no\nmachine ok.test\n login me password {TOKEN}\n"),
    );

    let script = "go mod download lib.test/lib@v1.0.0";
    world.net(&[], script).fails().says("refused ok.test");
    world.net(&["--allow=@go"], script).ok();
}

#[test]
fn maven_resolves_through_the_users_mirror() {
    let world = World::new();
    let server = registry(&world, BASIC.into());
    let parent = "<groupId>me</groupId><artifactId>parent</artifactId><version>1</version>";
    let project = |inside: String| {
        format!("<project><modelVersion>4.0.0</modelVersion>{inside}<packaging>pom</packaging></project>")
    };
    world.write("../served/maven/me/parent/1/parent-1.pom", project(parent.into()));
    world.write("pom.xml", project(format!("<parent>{parent}</parent><artifactId>app</artifactId>")));
    let settings = format!(
        "<settings><!-- <mirror><url>https://other.test</url></mirror> -->
           <servers><server><id>own</id><username>me</username><password>{TOKEN}</password></server></servers>
           <mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>{}/maven</url></mirror></mirrors></settings>",
        server.url()
    );
    world.write("../.m2/settings.xml", settings);
    let found =
        world.net(&["--allow=@maven"], &format!("mvn --batch-mode validate >&2; {SEARCH}")).says("BUILD SUCCESS");
    assert_eq!(found.ok(), "");
}

#[test]
fn git_fetches_the_checkouts_remotes_and_neither_pushes_nor_reads_others() {
    let world = World::new();
    world.host("for name in app other; do git clone -q --bare . ../served/$name.git; done").ok();
    let server = Server::new(server::git(world.home.join("served")));
    let url = server.url();
    world
        .host(&format!(
            "git remote add origin {url}/app.git; git remote add inner http://localhost:{}/app.git",
            server.port
        ))
        .ok();

    let run = |script: &str| world.net(&["--allow=@git"], script);
    let fetched = run("git fetch -q origin; git log --format=%s origin/main");
    assert_eq!(fetched.says(&format!("@git allows fetching from {url}/app.git\n")).says("leaves out").ok(), "first\n");
    run(&format!("git ls-remote {url}/other.git")).fails().says("403");
    let (push, needed) =
        ("git push -q origin HEAD:refs/heads/new", format!("POST ok.test:{}/app.git/git-receive-pack", server.port));
    run(push).fails().says(&needed);
    assert!(!world.exists("../served/app.git/refs/heads/new"));
    world.net(&["--allow=@git", "--allow", &needed], push).ok();
    assert!(world.exists("../served/app.git/refs/heads/new"));
}

#[test]
fn a_remote_by_ssh_is_fetched_by_https() {
    let world = World::new();
    world.host("git remote add origin git@ok.test:me/app.git").ok();
    let url = world.net(&["--allow=@git"], "git ls-remote --get-url origin").ok();
    assert_eq!(url, "https://ok.test/me/app.git\n");
}

#[test]
fn broken_settings_stop_only_the_preset_that_needs_them() {
    let world = World::new();
    world.write("../.cargo/config.toml", format!("[registries.own]\ntoken = {TOKEN}\n"));
    world.net(&[], "true").ok();
    let broken = world.net(&["--allow=@cargo"], "true").exits(125).says("config.toml:2 is not TOML");
    assert!(!broken.stderr.contains(TOKEN));
}

#[test]
fn a_registry_whose_path_comes_from_a_variable_stays_on_the_host() {
    let world = World::new();
    world.write("../.npmrc", "registry=https://${MY_HOST}/npm/\n@me:registry=https://ok.test/${MY_TOKEN}/x/\n");
    let mirror = "<mirror><id>own</id><mirrorOf>*</mirrorOf><url>https://ok.test/${env.MY_TOKEN}/x</url></mirror>";
    world.write("../.m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
    let run = |flags: &[&str]| {
        let mut run = world.networked(flags, "cat ~/.npmrc ~/.m2/settings.xml");
        run.env("MY_TOKEN", TOKEN).env("MY_HOST", "ok.test").done()
    };
    let wanted = run(&["--allow=@npm", "--allow=@maven"]).says("leaves out @me:registry").says("the mirror own");
    for copies in [wanted.ok(), run(&[]).ok()] {
        assert!(!copies.contains(TOKEN) && copies.contains("\nregistry=https://ok.test/npm/\n"), "{copies}");
        assert_eq!(copies.matches("withheld.invalid").count(), 2, "{copies}");
    }
}

#[test]
fn a_token_written_into_a_registrys_address_stays_on_the_host() {
    let (world, token) = (World::new(), "correct-horse-battery");
    let (in_path, in_query) = (format!("https://ok.test/{token}/x/"), format!("HTTPS://ok.test/x/?k={token}"));
    world.write("../.npmrc", format!("registry={in_path}\n"));
    world.write("../.config/pip/pip.conf", format!("[global]\nindex-url = {in_path}\n"));
    world.write("../.config/uv/uv.toml", format!("index-url = '{in_query}'\nextra-index-url = ['s3://me:{token}@b']"));
    let cargo = format!("[source.crates-io]\nreplace-with = 'own'\n[registries.own]\nindex = 'sparse+{in_path}'\n");
    world.write("../.cargo/config.toml", cargo);
    let mirror = format!("<mirror><id>own</id><mirrorOf>*</mirrorOf><url>{in_path}</url></mirror>");
    world.write("../.m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
    world.write("../.npm/_cacache/index-v5/entry", &in_path);
    let script = "env; cat ~/.npmrc ~/.config/*/* ~/.cargo/config.toml ~/.m2/settings.xml; grep -r . ~/.npm || true";
    let run = |flags: &[&str]| {
        let mut run = world.networked(flags, script);
        run.envs([("GOPROXY", &*in_path), ("GOSUMDB", "off"), ("UV_INDEX", &in_path)]).done()
    };
    let presets = ["--allow=@npm", "--allow=@pypi", "--allow=@cargo", "--allow=@go", "--allow=@maven"];
    for done in [run(&[]), run(&presets).says("@go leaves out GOPROXY").says("@cargo leaves out the registry own")] {
        assert!(!format!("{done:?}").contains(token), "{done:?}");
        assert_eq!(done.ok().matches("withheld.invalid").count(), 8);
    }
    assert!(!run(&["--allow=ok.test"]).ok().contains(token));
    world.net(&[], "curl -s $(sed -n 's/^registry=//p' ~/.npmrc)").fails().says("give the token as a login");
    world.sandbox(["bundle", "../bundle", "true"]).done().ok();
    assert!(!world.read("../bundle/config.json").contains("_cacache"));
    world.write("../.config/uv/uv.toml", "");
    assert_eq!(run(&[&format!("--allow=GET ok.test/{token}/x/*")]).ok().matches(token).count(), 7);
}

#[test]
fn a_token_in_a_host_name_or_in_plain_words_beside_a_login_stays_on_the_host() {
    let world = World::new();
    for (address, token, rule) in [
        ("xk3vpq9lmzt7rbwc.ok.test/", "xk3vpq9lmzt7rbwc", "xk3vpq9lmzt7rbwc.ok.test"),
        ("ok.test/open-sesame/", "open-sesame", "GET ok.test/open-sesame/*"),
    ] {
        world.write("../.npmrc", format!("registry=https://{address}\n//{address}:_authToken={TOKEN}\n"));
        let run = |rule: &str| {
            let mut run = world.networked(&["--allow=@npm", "--allow", rule], "env; cat ~/.npmrc ~/.config/pip/*");
            run.env("PIP_INDEX_URL", format!("https://me:{TOKEN}@{address}")).done()
        };
        let withheld = run("*.ok.test").exits(0).says("leaves out registry");
        assert!(!format!("{withheld:?}").contains(token), "{withheld:?}");
        assert_eq!(run(rule).ok().matches(token).count(), 2);
    }
}

#[test]
fn a_path_of_the_users_own_choosing_is_shown_where_the_login_lies_elsewhere() {
    let (world, url) = (World::new(), "https://pkg.ok.test/acme/widgets/");
    let mirror = format!("<mirrors><mirror><id>own</id><url>{url}</url></mirror></mirrors>");
    let settings = [
        ("../.npmrc", format!("registry={url}\n"), "//pkg.ok.test/acme/:_authToken=${UNSET}"),
        ("../.m2/settings.xml", mirror, "<servers><server><id>own</id></server></servers>"),
        ("../.cargo/config.toml", format!("[registries.own]\nindex = 'sparse+{url}'\n"), "token = 'x'"),
        ("../.netrc", String::new(), "machine pkg.ok.test password x"),
    ];
    for (has_logins, shown) in [(false, 0), (true, 5)] {
        for (path, text, login) in &settings {
            world.write(path, format!("{text}{}", if has_logins { login } else { "" }));
        }
        let mut run = world.networked(&[], "env; cat ~/.npmrc ~/.config/pip/* ~/.cargo/*.toml ~/.m2/*.xml");
        assert_eq!(run.envs([("GOPROXY", url), ("PIP_INDEX_URL", url)]).done().ok().matches("widgets").count(), shown);
    }
}

#[test]
fn the_settings_that_choose_what_pip_and_uv_install_come_along_and_no_others() {
    let world = World::new();
    world.write(
        "../.config/pip/pip.conf",
        format!("[install]\nonly_binary = :all:\nproxy = http://me:{TOKEN}@ok.test\n"),
    );
    world.write("../.config/uv/uv.toml", format!("exclude-newer = '2024-01-01'\npublish-url = '{TOKEN}'\n"));
    let mut run = world.networked(&[], "cat ~/.config/pip/* ~/.config/uv/*; env | grep UV_[RP]");
    let seen = run.envs([("UV_RESOLUTION", "lowest"), ("UV_PUBLISH_TOKEN", TOKEN)]).done().ok();
    assert_eq!(seen, "[global]\nonly-binary = :all:\nexclude-newer = \"2024-01-01\"\nUV_RESOLUTION=lowest\n");
}

#[test]
fn an_unusable_registry_line_leaves_the_other_npm_settings() {
    let world = World::new();
    world.write("../.npmrc", "@me:registry=nonsense\nignore-scripts=true\nregistry=https://ok.test/\n");
    let copy = world.net(&[], "cat ~/.npmrc").ok();
    assert!(copy.starts_with("ignore-scripts=true\nregistry=https://ok.test/\n"), "{copy}");
    world.net(&["--allow=@npm"], "true").exits(125).says("@me:registry");
}

#[test]
fn a_presets_login_goes_to_no_account_page_and_with_no_body() {
    let world = World::new();
    let server = Server::new(|request| answer(if header(request, "authorization").is_empty() { 401 } else { 200 }, ""));
    world.write("../.npmrc", format!("registry={}\n//ok.test:{}/:_authToken={TOKEN}\n", server.url(), server.port));
    let get = |rest: &str| format!("curl -s -o /dev/null -w '%{{http_code}} ' {}/{rest};", server.url());
    let pages = ["lib", "-/npm/v1/tokens", "-/npm/v1/user", "-/NPM//v1%2ftokens/"].map(get).concat();
    let bodies = ["lib -X GET -d x --http1.1", "lib -X GET -d x --http2"].map(get).concat();
    assert_eq!(world.net(&["--allow=@npm"], &(pages + &bodies)).ok(), "200 401 401 401 403 403 ");
    assert_eq!(world.net(&["--allow=@npm", &super::allow(&server)], &bodies).ok(), "401 401 ");
}

#[test]
fn a_refused_package_runner_is_pointed_to_its_preset() {
    let world = World::new();
    for (runner, preset) in [("bunx", "@npm"), ("pnpx", "@npm"), ("pnx", "@npm"), ("uvx", "@pypi")] {
        let script = format!("{runner}() {{ curl -sf https://ok.test/lib; }}; {runner} lib");
        world.net(&[], &script).fails().says(&format!("--allow {preset}"));
    }
}
