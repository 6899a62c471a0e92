//! How a git folder names commits, and the refs that this tool makes.

pub const STASH: &str = "refs/stash";
/// Only the newest stash is a ref. The others are lines of this file.
pub const STASH_LOG: &str = "logs/refs/stash";
/// Where a merge or rebase keeps the uncommitted edits that it has put away.
pub const AUTOSTASHES: &[&str] = &["MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"];
/// The files and folders by which git knows that a merge, a rebase or the like has stopped halfway.
pub const OPERATIONS: &[&str] =
    &["MERGE_HEAD", "MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", "sequencer"];

pub fn is_object_id(text: &[u8]) -> bool {
    matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)
}

/// The ref that keeps a guest's commit `id` when it loses its `name`. `None` if there is nothing to keep.
pub fn set_aside_name(name: &str, id: &str) -> Option<String> {
    let last = name.rsplit('/').next().unwrap_or(name);
    let short = last.split_once("@{").map_or(last, |(stash, _)| stash);
    let is_work = is_object_id(id.as_bytes()) && !name.starts_with("refs/remotes/");
    is_work.then(|| format!("refs/sandbox/set-aside/{short}-{}", &id[..8]))
}

/// Each commit that `file` of a git folder keeps from being lost, with the name that it has there.
pub fn tips_in<'a>(file: &str, text: &'a str) -> Vec<(String, &'a str)> {
    let mut tips: Vec<(String, &str)> = match file {
        "packed-refs" => {
            text.lines().filter_map(|line| line.split_once(' ')).map(|(id, name)| (name.into(), id)).collect()
        }
        STASH_LOG => {
            let ids = text.lines().rev().filter_map(|line| line.split(' ').nth(1));
            ids.enumerate()
                .map(|(age, id)| (if age == 0 { STASH.into() } else { format!("{STASH}@{{{age}}}") }, id))
                .collect()
        }
        _ if AUTOSTASHES.contains(&file) => vec![("refs/autostash".into(), text.trim())],
        _ if file.starts_with("refs/")
            || file == "HEAD"
            || file.ends_with("/HEAD") && file.starts_with("worktrees/") =>
        {
            vec![(file.into(), text.trim())]
        }
        _ => Vec::new(),
    };
    tips.retain(|(_, id)| is_object_id(id.as_bytes()));
    tips
}
