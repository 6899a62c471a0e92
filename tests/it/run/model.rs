//! Random work by the user and a long-lived sandbox, held against a model of who wins where.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use sandbox::checkout::Checkout;
use sandbox::draft::Draft;
use sandbox::tree::Kind;

use super::dice::{Dice, play_each};
use super::named::Named;
use crate::support::{Finish, World};

const STEPS: usize = 40;
/// Few names, so that the two sides collide. `m` is a file or a folder.
const FOLDERS: &[&str] = &["a", "b", "m", "a/b", "a/m", "m/a"];
const FILES: &[&str] = &["x", "y", "m"];
/// As in git, a folder lasts as long as its files.
const PRUNE: &str = "find . -mindepth 1 -depth -type d -empty ! -path './.git/*' -delete";
const LIST: &str = r"find . -name .git -prune -o -type f -printf '%P %m\n' |
    while read path mode; do read text <$path; echo $path $mode $text; done";

#[derive(Clone, Debug, PartialEq)]
struct File {
    text: String,
    mode: u32,
}

type Files = BTreeMap<String, File>;

fn is_within(path: &str, top: &str) -> bool {
    Path::new(path).starts_with(top)
}

fn are_related(one: &str, other: &str) -> bool {
    is_within(one, other) || is_within(other, one)
}

fn merge_modes(base: u32, users: u32, guests: u32) -> u32 {
    guests & !(base ^ users) | users & (base ^ users)
}

impl Dice {
    fn path(&mut self) -> String {
        let name = self.pick(FILES);
        if self.roll(4) == 0 { name.into() } else { format!("{}/{name}", self.pick(FOLDERS)) }
    }

    /// Changes `files`, and gives the script that does the same. `text` has never been written before.
    fn operation(&mut self, files: &mut Files, text: &str) -> String {
        loop {
            let (path, other, folder, target) = (self.path(), self.path(), self.pick(FOLDERS), self.pick(FOLDERS));
            let is_free = |path: &str| !files.keys().any(|known| are_related(known, path));
            let has_folder = files.keys().any(|known| is_within(known, folder) && known != folder);
            let make_way = |path: &str| format!("mkdir -p $(dirname {path})");
            let new = File { text: text.into(), mode: 0o644 };
            let script = match (self.roll(12), files.get(&path).cloned()) {
                (0 | 1, None) if is_free(&path) => {
                    files.insert(path.clone(), new);
                    format!("{}; echo {text} >{path}", make_way(&path))
                }
                (0 | 1, Some(old)) => {
                    files.insert(path.clone(), File { mode: old.mode, ..new });
                    format!("echo {text} >{path}")
                }
                (2, Some(_)) => {
                    files.insert(path.clone(), new);
                    format!("echo {text} >saving; mv saving {path}")
                }
                (3, Some(old)) => {
                    let mode = old.mode ^ self.pick(&[0o100, 0o004]);
                    files.insert(path.clone(), File { mode, ..old });
                    format!("chmod {mode:o} {path}")
                }
                (4, Some(_)) => format!("touch {path}"),
                (5, Some(_)) => format!("cp {path} saving; chmod --reference {path} saving; mv saving {path}"),
                (6, Some(old)) => format!("echo {} | dd of={path} conv=notrunc status=none", old.text),
                (7, Some(_)) => {
                    files.remove(&path);
                    format!("rm {path}")
                }
                (8, Some(old)) if path != other && (is_free(&other) || files.contains_key(&other)) => {
                    files.remove(&path);
                    files.insert(other.clone(), old);
                    format!("{}; mv {path} {other}", make_way(&other))
                }
                (9, Some(_)) if has_folder => {
                    files.retain(|known, _| !is_within(known, folder));
                    format!("rm -r {folder}")
                }
                (10, _) if has_folder && is_free(target) && !is_within(target, folder) => {
                    let moved = |known: String| match is_within(&known, folder) {
                        true => known.replacen(folder, target, 1),
                        false => known,
                    };
                    *files = std::mem::take(files).into_iter().map(|(known, file)| (moved(known), file)).collect();
                    format!("{}; mv {folder} {target}", make_way(target))
                }
                (11, Some(_)) if has_folder => {
                    files.retain(|known, _| !is_within(known, folder));
                    files.insert(format!("{folder}/x"), new);
                    format!("rm -r {folder}; mkdir {folder}; echo {text} >{folder}/x")
                }
                _ => continue,
            };
            return format!("umask 22; {script}; {PRUNE}");
        }
    }
}

#[derive(Default)]
struct Model {
    host: Files,
    /// What the guest sees.
    view: Files,
    /// The guest's texts that gave way, by path.
    set_aside: BTreeSet<(String, String)>,
    /// Where a conflict is in order, be it only over a deletion.
    contested: BTreeSet<String>,
    tracked: BTreeSet<String>,
    /// The guest's versions that return once the host has again what they were made from.
    dormant: Vec<(String, File, Option<File>)>,
}

impl Model {
    fn changed(one: &Files, other: &Files) -> BTreeSet<String> {
        one.keys().chain(other.keys()).filter(|path| one.get(*path) != other.get(*path)).cloned().collect()
    }

    fn host_becomes(&mut self, new: Files) {
        let old = std::mem::replace(&mut self.host, new.clone());
        let guests = Self::changed(&old, &self.view);
        for path in Self::changed(&old, &new) {
            let (was, now) = (old.get(&path), new.get(&path));
            match (was, now, self.view.get_mut(&path)) {
                (Some(was), Some(now), Some(own)) if was.text == now.text => {
                    own.mode = merge_modes(was.mode, now.mode, own.mode);
                    continue;
                }
                (_, Some(now), Some(own)) if own == now => continue,
                _ => {}
            }
            if let Some(was) = was.filter(|_| guests.iter().filter(|own| is_within(own, &path)).eq([&path])) {
                let own = self.view.get(&path).cloned();
                self.dormant.extend((own.as_ref() != now).then(|| (path.clone(), was.clone(), own)));
            }
            // A file of the guest's in the place of a folder outlasts the removal of only some of its files.
            let loses = |own: &String| {
                is_within(own, &path)
                    || is_within(&path, own) && (now.is_some() || !new.keys().any(|left| is_within(left, own)))
            };
            for lost in guests.iter().filter(|own| loses(own)) {
                let own = self.view.get(lost).filter(|own| Some(*own) != new.get(lost)).cloned();
                self.contested.extend((own.is_some() || now.is_some()).then(|| lost.clone()));
                if let Some(own) = own {
                    self.view.remove(lost);
                    self.set_aside.insert((lost.clone(), own.text));
                }
            }
            if now.is_some() && guests.iter().any(|own| are_related(own, &path)) {
                self.contested.insert(path.clone());
            }
            match now {
                Some(now) => self.view.insert(path, now.clone()),
                None => self.view.remove(&path),
            };
        }
    }

    fn revive(&mut self) {
        for (path, base, own) in std::mem::take(&mut self.dormant).into_iter().rev() {
            let host = self.host.get(&path).filter(|host| self.view.get(&path) == Some(host)).cloned();
            let is_chmod = own.as_ref().is_some_and(|own| own.text == base.text) && self.tracked.contains(&path);
            let Some(host) = host.filter(|host| *host == base || is_chmod) else {
                self.dormant.insert(0, (path, base, own));
                continue;
            };
            self.view.remove(&path);
            if let Some(own) = own {
                self.set_aside.remove(&(path.clone(), own.text.clone()));
                let mode = merge_modes(base.mode, host.mode, own.mode);
                self.view.insert(path, File { text: if is_chmod { host.text } else { own.text }, mode });
            }
        }
    }

    fn discard(&mut self, top: &str) {
        self.dormant.retain(|(path, ..)| !is_within(path, top));
        self.view.retain(|path, _| !is_within(path, top));
        self.view.extend(self.host.clone().into_iter().filter(|(path, _)| is_within(path, top)));
        self.set_aside.retain(|(path, _)| !is_within(path, top));
        self.contested.retain(|path| !is_within(path, top));
    }

    #[track_caller]
    fn check_status(&self, world: &World) {
        let status = world.sandbox(["status", "--json"]).done().json();
        let expected = Self::changed(&self.host, &self.view);
        let changes = status["changes"].as_array().unwrap().iter();
        let listed = changes.map(|change| (change["path"].as_str().unwrap().to_owned(), change["type"] == "dir"));
        let listed = listed.filter(|(path, is_folder)| !is_folder || expected.contains(path)).map(|(path, _)| path);
        assert_eq!(listed.collect::<BTreeSet<_>>(), expected, "{status}");

        let draft = Draft::open(&world.dirs(), &Checkout::find(&world.checkout, &world.dirs()).unwrap()).unwrap();
        let mut kept = BTreeSet::new();
        for conflict in draft.lock().unwrap().conflicts().unwrap() {
            let path = conflict.path.to_string();
            let is_contested = self.contested.iter().any(|contested| are_related(contested, &path));
            assert!(is_contested || conflict.stamp.kind == Kind::Dir, "a false conflict at {path}");
            let mut list = std::process::Command::new("find");
            list.arg(conflict.dir.join("version")).args(["-type", "f", "-printf", "%P ", "-exec", "cat", "{}", ";"]);
            for (inner, text) in list.done().ok().lines().filter_map(|line| line.split_once(' ')) {
                kept.insert((format!("{path}/{inner}").trim_end_matches('/').to_owned(), text.to_owned()));
            }
        }
        assert!(self.set_aside.is_subset(&kept), "lost: {:?}", self.set_aside.difference(&kept));
    }
}

fn script_between(from: &Files, to: &Files) -> String {
    let changed = Model::changed(from, to);
    let removals = changed.iter().filter(|path| !to.contains_key(*path)).map(|path| format!("rm {path}"));
    let write = |(path, File { text, mode })| {
        format!("mkdir -p $(dirname {path}); echo {text} >saving; chmod {mode:o} saving; mv saving {path}")
    };
    let writes = changed.iter().filter_map(|path| Some((path, to.get(path)?.clone()))).map(write);
    Vec::from_iter(["umask 22".into()].into_iter().chain(removals).chain([PRUNE.into()]).chain(writes)).join("; ")
}

fn parse(listing: &str) -> Files {
    let file = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [path, mode, text] => (path.into(), File { text: text.into(), mode: u32::from_str_radix(mode, 8).unwrap() }),
        _ => panic!("a damaged file in {listing}"),
    };
    listing.lines().map(file).collect()
}

fn play(seed: u64, mut dice: Dice) {
    let (world, mut model) = (World::new(), Model::default());
    let start = "git rm -qr .; mkdir -p a/b b m; for f in x y a/x a/m a/b/x b/x b/y m/x; do echo $f >$f; done";
    model.host = parse(&world.host(&format!("umask 22; {start}; git add .; git commit -qm files; {LIST}")).ok());
    (model.view, model.tracked) = (model.host.clone(), model.host.keys().cloned().collect());
    let mut dev = Named::start(&world, &[]);
    let say = |step: &str| eprintln!("seed {seed}: {}", step.replace(PRUNE, "").replace("umask 22; ", ""));
    let apply = |model: &Model| {
        world.sandbox(["apply"]).done();
        assert_eq!(parse(&world.host(LIST).ok()), model.view, "the checkout");
    };
    for step in 0..STEPS {
        let text = format!("text{step}");
        match dice.roll(24) {
            0..=8 => {
                let script = dice.operation(&mut model.view, &text);
                say(&format!("guest: {script}"));
                assert_eq!(parse(&dev.exec(&format!("{script}; {LIST}")).ok()), model.view, "the guest's view");
                continue;
            }
            9..=16 => {
                let mut files = model.host.clone();
                let script = dice.operation(&mut files, &text);
                say(&format!("host: {script}"));
                // On a busy machine the sandbox learns of an operation piece by piece.
                world
                    .host(&if step % 2 == seed as usize % 2 { script } else { script.replace("; ", "; sleep 0.04; ") })
                    .ok();
                let before = model.host.clone();
                model.host_becomes(files);
                if step % 3 == 0 {
                    say("host: back again");
                    dev.exec("true").ok();
                    model.revive();
                    world.host(&script_between(&model.host, &before)).ok();
                    model.host_becomes(before);
                }
            }
            17 | 18 => {
                say("status");
                model.check_status(&world);
            }
            19 => {
                say("apply");
                apply(&model);
                world.host(PRUNE).ok();
                model.host = model.view.clone();
            }
            20 if model.host != model.view => {
                say("apply, undo");
                apply(&model);
                dev.exec("true").ok();
                world.sandbox(["undo"]).done().ok();
                assert_eq!(parse(&world.host(LIST).ok()), model.host, "the checkout");
            }
            21 => {
                let top = dice.pick(&["a", "b", "m", "x"]);
                say(&format!("discard {top}"));
                world.sandbox(["discard", top]).done();
                model.discard(top);
            }
            22 => {
                let script = dice.operation(&mut model.view, &text);
                say(&format!("another run: {script}"));
                world.guest(&script).ok();
            }
            _ => {
                say("restart");
                drop(dev);
                dev = Named::start(&world, &[]);
            }
        }
        model.revive();
        assert_eq!(parse(&dev.exec(&format!("{PRUNE}; {LIST}")).ok()), model.view, "the guest's view");
    }
    say("stop");
    drop(dev);
    model.check_status(&world);
    apply(&model);
}

#[test]
fn random_work_on_both_sides_loses_nothing_and_ends_as_the_model_says() {
    play_each(&[22, 32, 83, 86], play);
}
