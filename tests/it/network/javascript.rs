//! `@npm` with the settings of pnpm, yarn and bun, against a registry of our own that wants the user's token.

use std::process::Command;

use super::presets::{SEARCH, TOKEN, registry};
use super::server::Server;
use super::tools::{BUN, NPM, PNPM, YARNS, with};
use super::{Networked, refusals};
use crate::support::{Finish, World};

/// Serves `lib` and `@me/lib` beneath `/npm/`, each with a version 1.0.0 and a far too young 1.1.0.
fn serving(world: &World) -> Server {
    for name in ["lib", "@me/lib"] {
        let versions = ["1.0.0", "1.1.0"].map(|version| {
            let (fields, file) =
                (format!(r#""name": "{name}", "version": "{version}""#), format!("{}-{version}.tgz", name.len()));
            world.write("../package/package.json", format!("{{{fields}}}"));
            let pack =
                format!("cd ..; mkdir -p served/npm; tar -czf served/npm/{file} package; sha1sum served/npm/{file}");
            let sum = &world.host(&pack).ok()[..40];
            format!(r#""{version}": {{{fields}, "dist": {{"tarball": "{{origin}}/npm/{file}", "shasum": "{sum}"}}}}"#)
        });
        let young = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(72);
        let time = format!(r#""time": {{"1.0.0": "2020-01-01T00:00:00.000Z", "1.1.0": "{young:.3}"}}"#);
        let page = format!(
            r#"{{"name": "{name}", "dist-tags": {{"latest": "1.1.0"}}, {time}, "versions": {{{}}}}}"#,
            versions.join(", ")
        );
        for slash in ["%2f", "%2F"] {
            world.write(format!("../served/npm/{}", name.replace('/', slash)), &page);
        }
    }
    world.write("package.json", r#"{"name": "app", "version": "1.0.0"}"#);
    registry(world, format!("Bearer {TOKEN}"))
}

/// As an editor on Windows would.
fn write(world: &World, path: &str, text: String) {
    world.write(path, format!("\u{feff}{}", text.replace('\n', "\r\n")));
}

fn adding(world: &World, tool: &str, command: &str) -> Command {
    let script =
        format!("{command} >&2; node -p 'Object.entries(require(`./package.json`).dependencies).join(` `)'; {SEARCH}");
    let mut run = with(tool, world.networked(&["--allow=@npm"], &script));
    run.env("MY_TOKEN", TOKEN);
    run
}

#[track_caller]
fn adds(run: &mut Command, dependencies: &str) {
    let done = run.done();
    assert!(refusals(&done).is_empty(), "{done:?}");
    assert_eq!(done.ok().trim_end(), dependencies);
}

#[test]
fn pnpm_has_what_its_config_command_has_set() {
    let world = World::new();
    let server = serving(&world);
    let (url, port) = (server.url(), server.port);
    let settings = [
        format!("registry {url}/npm/"),
        format!("//ok.test:{port}/npm/:_authToken {TOKEN}"),
        "ignoreScripts true".into(),
        "minimumReleaseAge 10000".into(),
        r#"--json minimumReleaseAgeExclude '["@me/*"]'"#.into(),
        "savePrefix '~'".into(),
    ];
    let script = settings.map(|setting| format!("pnpm config set {setting};")).concat();
    with(PNPM, world.command("sh")).args(["-ec", &script]).done().ok();
    world.write("package.json", r#"{"scripts": {"preinstall": "false"}}"#);
    adds(&mut adding(&world, PNPM, "pnpm install >&2; pnpm add lib @me/lib"), "@me/lib,~1.1.0 lib,~1.0.0");
}

#[test]
fn pnpm_has_its_routes_and_logins_in_each_of_their_forms() {
    let forms = [
        ("", "@me:registry=URL\nPLACE:@me:_authToken=${MY_TOKEN}\n"),
        ("registries:\n  URL:\n    scopes: ['@me']\n", "PLACE:_authToken=${MY_TOKEN}\n"),
        ("registries:\n  '@me': URL\n", "PLACE:_authToken=${MY_TOKEN}\n"),
        ("_auth:\n  URL:\n    '@me': {authToken: '${MY_TOKEN}'}\n", ""),
    ];
    for (config, auth) in forms {
        let world = World::new();
        let server = serving(&world);
        let place = format!("//ok.test:{}/npm/", server.port);
        let filled = |text: &str| text.replace("URL", &format!("https:{place}")).replace("PLACE", &place);
        write(&world, "../.config/pnpm/config.yaml", filled(config));
        write(&world, "../.config/pnpm/auth.ini", filled(auth));
        adds(adding(&world, PNPM, "pnpm add @me/lib").env("PNPM_CONFIG_SAVE_EXACT", "true"), "@me/lib,1.1.0");
    }
}

#[test]
fn npm_has_its_lists_and_its_rules_for_scripts() {
    let world = World::new();
    let server = serving(&world);
    let rules = "min-release-age=7\nmin-release-age-exclude[]=@me/*\nmin-release-age-exclude[]=other\n\
        strict-allow-scripts\nallow-scripts=one,two\nallow-git=root\nallow-remote=root\n";
    let login = format!("registry={}/npm/\n//ok.test:{}/npm/:_authToken={TOKEN}\n", server.url(), server.port);
    write(&world, "../.npmrc", login + rules);
    adds(&mut adding(&world, NPM, "npm install --no-audit lib @me/lib"), "@me/lib,^1.1.0 lib,^1.0.0");
    let script = "npm config get min-release-age-exclude strict-allow-scripts allow-scripts allow-git allow-remote";
    let on_host = with(NPM, world.command("sh")).args(["-c", script]).done().ok();
    assert_eq!(with(NPM, world.networked(&[], script)).done().ok(), on_host);
}

#[test]
fn bun_has_its_own_registry_scopes_and_release_age() {
    for (registries, added, found) in [
        ("registry = { url = 'URL', token = '$MY_TOKEN' }", "lib @me/lib", "@me/lib,1.1.0 lib,1.0.0"),
        ("[install.scopes]\nme = { url = 'URL', token = '$MY_TOKEN' }", "@me/lib", "@me/lib,1.1.0"),
    ] {
        let world = World::new();
        let server = serving(&world);
        let rules = "[install]\nexact = true\nminimumReleaseAge = 600000\nminimumReleaseAgeExcludes = ['@me/lib']\n";
        write(&world, "../.bunfig.toml", format!("{rules}{}\n", registries.replace("URL", &(server.url() + "/npm/"))));
        adds(&mut adding(&world, BUN, &format!("bun add {added}")), found);
    }
}

#[test]
fn yarn_1_has_its_own_registry() {
    let world = World::new();
    let server = serving(&world);
    write(
        &world,
        "../.yarnrc",
        format!("# yarn\nregistry \"{}/npm/\"\nsave-prefix \"~\"\n--ignore-scripts true\n", server.url()),
    );
    world.write("../.npmrc", format!("//ok.test:{}/npm/:_authToken={TOKEN}\n", server.port));
    world.write("package.json", r#"{"scripts": {"preinstall": "false"}}"#);
    adds(&mut adding(&world, YARNS[0], "yarn install >&2; yarn add lib"), "lib,~1.1.0");
}

#[test]
fn yarn_4_has_its_own_registry_scopes_and_age_gate() {
    for (registries, added, found) in [
        (
            "npmRegistryServer: URL\nnpmAuthToken: ${MY_TOKEN:-none}\nnpmAlwaysAuth: true",
            "lib @me/lib",
            "@me/lib,1.1.0 lib,1.0.0",
        ),
        (
            "npmScopes:\n  me:\n    npmRegistryServer: URL\nnpmRegistries:\n  URL:\n    npmAuthToken: ${MY_TOKEN}",
            "@me/lib",
            "@me/lib,1.1.0",
        ),
    ] {
        let world = World::new();
        let server = serving(&world);
        let rules = "defaultSemverRangePrefix: ''\nnpmMinimalAgeGate: 7d\nnpmPreapprovedPackages: ['@me/*']\n";
        write(&world, "../.yarnrc.yml", format!("{rules}{}\n", registries.replace("URL", &(server.url() + "/npm"))));
        adds(&mut adding(&world, YARNS[1], &format!("yarn add {added}")), found);
    }
}

#[test]
fn a_yarn_that_gives_no_answer_stops_nothing_and_is_not_asked_again() {
    let world = World::new();
    world.write("../bin/yarn", "#!/bin/sh\necho $COREPACK_ENABLE_NETWORK >> ~/asked; exit 1\n");
    world.write("../.npmrc", "registry=https://ok.test/\n");
    let run = |flags| world.host(&format!("PATH=~/bin:$PATH sandbox run {flags} -- true")).ok();
    world.host("chmod +x ~/bin/yarn").ok();
    run("");
    assert!(!world.exists("../asked"));
    run("--allow @npm");
    run("--allow @npm");
    assert_eq!(world.read("../asked"), "0\n0\n");
}

#[test]
fn a_token_in_an_address_of_pnpm_yarn_or_bun_stays_on_the_host() {
    let (world, url) = (World::new(), format!("https://ok.test/{TOKEN}/"));
    let routes = format!("registries:\n  {url}a: {{scopes: ['@a']}}\n  {url}b: {{scopes: ['@b']}}\n");
    world.write("../.config/pnpm/config.yaml", format!("registry: {url}\n{routes}httpsProxy: {url}\n"));
    world.write("../.config/pnpm/auth.ini", format!("@me:registry={url}\n"));
    world.write("../.yarnrc", format!("registry \"{url}\"\n"));
    let git = format!("approvedGitRepositories: ['https://{TOKEN}@ok.test/*']");
    world.write("../.yarnrc.yml", format!("npmScopes: {{me: {{npmRegistryServer: '{url}'}}}}\n{git}\n"));
    world.write("../.bunfig.toml", format!("[install.scopes]\nme = '{url}'\n"));
    for flags in [&[][..], &["--allow=@npm"]] {
        let mut run = world.networked(flags, "env; cat ~/.npmrc ~/.config/pnpm/* ~/.yarnrc* ~/.bunfig.toml || true");
        let names = ["pnpm_config_registry", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "BUN_CONFIG_REGISTRY"];
        let done = run.envs(names.map(|name| (name, &url))).done();
        assert!(!format!("{done:?}").contains(TOKEN), "{done:?}");
        assert_eq!(done.ok().matches("withheld.invalid").count(), 11);
    }
}

#[test]
fn one_tools_broken_settings_leave_those_of_the_others() {
    let world = World::new();
    world.write("../.npmrc", "ignore-scripts=true\n");
    world.write("../.config/pnpm/config.yaml", format!("a: b\nc: {TOKEN}: d\n"));
    assert!(world.net(&[], "cat ~/.npmrc").ok().starts_with("ignore-scripts=true\n"));
    let broken = world.net(&["--allow=@npm"], "true").exits(125).says("config.yaml:2 is not YAML");
    assert!(!broken.stderr.contains(TOKEN));
}
