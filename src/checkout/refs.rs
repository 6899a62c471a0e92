//! The spelling of git's ids, and of the refs that this tool makes.

pub fn is_object_id(text: &[u8]) -> bool {
    matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)
}

/// The ref that keeps a guest's commit `id` when it loses its `name`. `None` if there is nothing to keep.
pub fn set_aside_name(name: &str, id: &str) -> Option<String> {
    let short = name.rsplit('/').next().unwrap_or(name);
    let is_work = is_object_id(id.as_bytes()) && !name.starts_with("refs/remotes/");
    is_work.then(|| format!("refs/sandbox/set-aside/{short}-{}", &id[..8]))
}
