//! Ending conflicts: by a three-way merge, or in favour of the version that was set aside.

use anyhow::Result;
use similar::TextMerge;

use super::Pending;
use super::patch::is_text;
use crate::draft::{Cause, Conflict, LARGEST_BASE, PERMISSIONS, Reinstatement, Session, Store};
use crate::tree::{Kind, RelPath, Stamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resolution {
    #[default]
    Keep,
    Merge,
    Overwrite,
}

/// Puts each conflict that `how` can end back into the draft. Gives the files left with conflict markers.
pub fn resolve(session: &mut Session, pending: &Pending, how: Resolution) -> Result<Vec<RelPath>> {
    let (mut layer, mut marked) = (Reinstatement::begin(session)?, Vec::new());
    // Ignored output that was not asked for must not be lost beneath a file.
    let unasked = RelPath::with_folders(pending.ignored.iter().map(|tree| &tree.path));
    let would_bury = |Conflict { path, stamp, .. }: &Conflict| {
        stamp.kind != Kind::Dir && unasked.contains(path) && !pending.reworked.contains(path)
    };
    let mut conflicts =
        Vec::from_iter(pending.conflicts.iter().filter(|one| one.cause != Cause::TooDeep && !would_bury(one)));
    // A folder must be back before what is in it has a place.
    conflicts.sort_by_key(|conflict| conflict.path.names().count());
    for conflict in conflicts {
        if layer.overlaps(&conflict.path)? {
            layer.finish(session)?;
            layer = Reinstatement::begin(session)?;
        }
        if how == Resolution::Overwrite && conflict.cause == Cause::Edited && pending.reworked.contains(&conflict.path)
        {
            // The sandbox's version is the later one, which `diff` shows.
            conflict.remove()?;
        } else if how == Resolution::Overwrite {
            layer.add(session, conflict, None)?;
        } else if let Some(Merged { content, mode, has_markers }) = merge(session, conflict)?
            && layer.add(session, conflict, Some((&content, mode)))?
            && has_markers
        {
            marked.push(conflict.path.clone());
        }
    }
    layer.finish(session)?;
    Ok(marked)
}

struct Merged {
    content: Vec<u8>,
    mode: u32,
    has_markers: bool,
}

/// `None` unless both sides are text files.
fn merge(session: &mut Session, conflict: &Conflict) -> Result<Option<Merged>> {
    let text = |store: &Store, path: &RelPath, stamp: Stamp| -> Result<Option<Vec<u8>>> {
        Ok(store.read(path, &stamp, LARGEST_BASE)?.filter(|bytes| stamp.kind == Kind::File && is_text(bytes)))
    };
    let (path, kept) = (&conflict.path, Store::ours(&conflict.dir)?);
    let base = match kept.stamp(&Conflict::base())? {
        Some(stamp) => text(&kept, &Conflict::base(), stamp)?,
        // The result goes through the draft, so an untracked file, which may be a secret, is not blended in.
        None => (session.host().stamp(path)?.is_none() || session.classifier().is_tracked(path)?).then(Vec::new),
    };
    let Some((store, current)) = session.view(path)? else { return Ok(None) };
    let (Some(base), Some(ours), Some(theirs)) =
        (base, text(store, path, current)?, text(&kept, &Conflict::version(), conflict.stamp)?)
    else {
        return Ok(None);
    };
    let mut merge = TextMerge::from_lines(&base[..], &ours[..], &theirs[..]);
    let (ours, theirs) =
        if conflict.cause == Cause::OtherRun { ("later run", "earlier run") } else { ("yours", "sandbox") };
    merge.labels("base", ours, theirs);
    let mut content = Vec::new();
    merge.to_writer(&mut content)?;
    let mode = if conflict.base_mode() == Some(current.mode) { conflict.stamp.mode } else { current.mode };
    Ok(Some(Merged { content, mode: mode & PERMISSIONS, has_markers: merge.is_conflicted() }))
}
