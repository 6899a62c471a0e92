//! `apply --branch`.

use super::Gate;
use crate::support::{World, as_each_user};

#[test]
fn a_branch_gets_the_draft_and_the_working_tree_and_index_stay_as_they_are() {
    as_each_user(|world| {
        world.host("echo staged > staged; git add staged; echo '*.txt text' > .gitattributes").ok();
        world.guest(r"rm README.md; printf 'a\r\n' > src/lib.txt; echo x > 'to ol'; chmod +x to*; ln -s src link; mkdir build; touch build/o").ok();
        let (before, index) = (world.listing(), world.host("md5sum .git/index .git/HEAD").ok());
        world.verb("apply --branch work -m 'Do it'").ok();
        assert_eq!((world.listing(), world.host("md5sum .git/index .git/HEAD").ok()), (before, index));
        let shown = world.host("git log --format='%s %an' work; git ls-tree -r --format='%(objectmode) %(path)' work; git show work:src/lib.txt; git fsck --strict");
        assert_eq!(
            shown.ok(),
            "Do it Test User\nfirst Test User\n100644 .gitignore\n120000 link\n100644 src/lib.txt\n100755 to ol\na\n"
        );
    });
}

#[test]
fn line_ends_on_a_branch_are_those_that_git_add_would_store() {
    let world = World::new();
    world.write("old.auto", "a\r\n");
    world.host("git add .").ok();
    world.write(".gitattributes", "*.auto text=auto\n*.text text\n*.raw -text\n*.eol eol=lf\n");
    world.host("git add .gitattributes; git commit -qm attributes").ok();
    let write = r"for k in auto text raw eol plain; do printf 'a\r\n' > a.$k; printf '\0\r\n' > b.$k
        printf 'a\rb\r\r\n' > c.$k; printf '\1\r\n' > d.$k; printf '%128s\1\r\n' > e.$k; printf 'a\r\n\32' > f.$k; done
        ln -s a.text link.text; yes 'a long enough line' | head -n 450000 | sed 's/$/\r/' > large.auto";
    world.guest(&format!(r"{write}; printf 'b\r\n' >> old.auto")).ok();
    world.host("sandbox apply --branch false; git config core.autocrlf input; sandbox apply --branch input").ok();
    world.verb("apply").ok();
    for setting in ["false", "input"] {
        let add = format!("git reset -q; git -c core.autocrlf={setting} add .; git diff --cached --stat {setting} --");
        assert_eq!(world.host(&add).ok(), "");
    }
}

#[test]
fn executable_bits_that_git_is_told_to_distrust_neither_hold_a_file_back_nor_reach_the_branch() {
    let world = World::new();
    world.host("chmod +x README.md").ok();
    world.guest("echo x >> README.md; chmod +x src/lib.txt").ok();
    world.verb("apply --branch trusting").exits(1).says("held back README.md");
    let modes = "git config core.fileMode false; sandbox apply --branch out; git ls-tree -r out | cut -c 4-6";
    assert_eq!(world.host(modes).ok(), "644\n644\n755\n");
}

#[test]
fn a_committed_link_is_held_back_only_if_it_leads_out() {
    let world = World::new();
    world.guest("ln -s src a; ln -s ../x b; ln -s README.md c; git add .; git commit -qm links").ok();
    let held = world.verb("apply --branch out --json").exits(1).stdout;
    assert!(held.contains("\"b\"") && held.matches("leads out").count() == 1, "{held}");
}

#[test]
fn commits_come_out_of_a_repository_that_keeps_its_refs_in_a_table() {
    let world = World::new();
    world.host("git init -q --ref-format=reftable ../table; cd ../table; git commit -q --allow-empty -m first").ok();
    let run = "cd ../table; sandbox run -- sh -c 'echo a > a; git add a; git commit -qm a'; sandbox apply --branch out";
    assert_eq!(world.host(&format!("{run}; git log --format=%s out")).ok(), "a\nfirst\n");
}

#[test]
fn commits_made_inside_come_out_with_their_messages_and_authors() {
    let world = World::new();
    world.guest("echo a > a; git add a; git commit -qm 'Add a'; git checkout -qb topic; git repack -qd").ok();
    let tip = world.guest("echo b > b; git add b; git commit -qm 'Add b' --author 'Other <o@example.test>'; git rev-parse HEAD; echo c > c").ok();
    assert!(world.status().contains("## 2 commits on topic: sandbox apply --branch NAME\n"));
    assert_eq!(world.verb("status --json").json()["branches"][0]["commits"][0]["subject"], "Add b");
    world.verb("apply --branch out -m Rest").ok();
    assert_eq!(
        world.host("git log --format='%s, %an' out").ok(),
        "Rest, Test User\nAdd b, Other\nAdd a, Test User\nfirst, Test User\n"
    );
    assert_eq!(world.host("git rev-parse out^").ok(), tip);
    assert_eq!(world.host("git for-each-ref --format='%(refname)'").ok(), "refs/heads/main\nrefs/heads/out\n");
    assert!(!world.status().contains("##"));
}

#[test]
fn commits_can_still_come_out_after_the_host_has_moved_on() {
    let world = World::new();
    let tip = world.guest("echo a > a; git add a; git commit -qm 'Add a'; git rev-parse HEAD").ok();
    world.host("git commit -q --allow-empty -m second").ok();
    world.guest("true").ok();
    let status = world.verb("status --json").json();
    let name = status["branches"][0]["name"].as_str().unwrap();
    world.verb(&format!("apply --branch out --from {name}")).ok();
    assert_eq!(world.host("git rev-parse out").ok(), tip);
    world.verb("apply --branch other --from typo").exits(125).says("no commits on `typo`");
}

#[test]
fn a_second_call_changes_nothing_and_no_other_branch_is_moved() {
    let world = World::new();
    world.verb("apply --branch out").exits(1).says("nothing to commit");
    world.guest("echo a > a").ok();
    let first = world.verb("apply --branch out --json").json();
    assert_eq!(world.verb("apply --branch out --json -m other").json(), first);
    assert!(world.host("git log -1 --format=%B out").ok().contains("$ sh -ec 'echo a > a'  # exit 0"));
    world.verb("apply --branch main").exits(125).says("exists");
    world.verb("apply --branch main/below").exits(125).says("pick another name");
    for name in ["a..b", "-x", "HEAD", "'a b'"] {
        world.verb(&format!("apply --branch={name}")).exits(125).says("not a valid branch name");
    }
    assert_eq!(world.host("git log --format=%s main").ok(), "first\n");
}

#[test]
fn guarded_files_stay_off_the_branch_until_accepted() {
    let world = World::new();
    world.guest("echo a > a; echo x > .envrc").ok();
    world.verb("apply --branch loose").exits(1).says("held back .envrc");
    assert!(!world.host("git ls-tree loose").ok().contains(".envrc"));
    world.guest("git add .; git commit -qm add; git rm -q .envrc; git commit -qm remove").ok();
    world.verb("apply --branch committed").exits(1).says("no branch was made").says("held back .envrc");
    world.host("git rev-parse --verify committed").fails();
    world.verb("apply --branch committed --accept").ok();
}

#[test]
fn a_commit_that_fails_gits_checks_is_refused() {
    let world = World::new();
    let forge = r#"blob=$(echo x | git hash-object -w --stdin); inner=$(printf '100644 blob %s\tconfig\n' $blob | git mktree)
        tree=$(printf '040000 tree %s\t.git\n' $inner | git mktree); git update-ref HEAD $(git commit-tree -p HEAD -m sly $tree)"#;
    world.guest(forge).ok();
    world.verb("apply --branch out --accept").exits(125).says("refuses the commits");
    world.host("git fsck --strict; ! git rev-parse -q --verify out").ok();
}

#[test]
fn a_repository_with_no_commit_and_a_linked_worktree_get_branches_too() {
    let world = World::new();
    world.host("git worktree add -q ../linked; git init -q ../fresh").ok();
    for (folder, log) in [("linked", "rest\na\nfirst\n"), ("fresh", "rest\na\n")] {
        let run = "sandbox run -- sh -c 'echo a > a; git add a; git commit -qm a; echo b > b'";
        assert_eq!(
            world
                .host(&format!("cd ../{folder}; {run}; sandbox apply --branch out -m rest; git log --format=%s out"))
                .ok(),
            log
        );
    }
    world.host("mkdir ../plain; cd ../plain; sandbox apply --branch out").exits(125).says("not a git checkout");
}

#[test]
fn the_users_uncommitted_edits_and_unknown_submodule_commits_stay_off_the_branch_until_accepted() {
    let world = World::new();
    world.write("README.md", "private\n");
    world.guest("echo x | tee -a README.md src/lib.txt").ok();
    world.verb("apply --branch one").exits(1).says("held back README.md: your own uncommitted");
    assert_eq!(world.host("git diff --name-only main one").ok(), "src/lib.txt\n");
    world.guest("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git add README.md; git commit -qm both").ok();
    world.verb("apply --branch two").exits(1).says("no branch").says("uncommitted").says("submodule commit");
    world.verb("apply --branch two --accept").ok();
}
