//! Copying parts of the checkout, where an overlay cannot serve them.

use std::io::{self, ErrorKind};

use crate::tree::{Kind, RelPath, Stamp, Tree};

/// Copies one entry with its mode and time; a folder comes without its content. Returns what it was.
pub fn copy_entry(from: &Tree, to: &Tree, path: &RelPath) -> io::Result<Option<Stamp>> {
    let Some(stamp) = from.stamp(path)? else { return Ok(None) };
    let mode = stamp.mode & 0o777;
    match stamp.kind {
        _ if to.stamp(path)?.is_some() => return Ok(Some(stamp)),
        Kind::Dir => to.create_dirs(path).and_then(|()| to.set_mode(path, mode))?,
        Kind::Link => to.create_link(path, &from.read_link(path)?)?,
        Kind::File => drop(io::copy(&mut from.open_file(path)?, &mut to.create_file(path, mode)?)?),
        Kind::Whiteout | Kind::Special => return Ok(None),
    }
    to.set_mtime(path, stamp.mtime)?;
    Ok(Some(stamp))
}

/// Copies `top` and all beneath it that `wanted` picks. What the user cannot read is left out.
pub fn copy_tree(from: &Tree, to: &Tree, top: &RelPath, wanted: impl Fn(&RelPath) -> bool) -> io::Result<()> {
    let mut pending = vec![top.clone()];
    while let Some(path) = pending.pop() {
        let copied = copy_entry(from, to, &path).and_then(|stamp| match stamp {
            Some(stamp) if stamp.kind == Kind::Dir => from.list(&path),
            _ => Ok(Vec::new()),
        });
        match copied {
            Ok(entries) => pending.extend(entries.iter().map(|entry| path.join(&entry.name)).filter(&wanted)),
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
