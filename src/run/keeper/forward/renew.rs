//! Giving a long-lived sandbox an ignored tree afresh.
//!
//! Such trees are too large to forward file by file. Once one has changed, the next command finds it under a name
//! that neither gVisor nor the overlay remembers, with the draft's part as a new run would have it. Only where the
//! overlay does not reach the host's tree is that copied.

use std::fs::File;

use anyhow::Result;

use super::files::is_folder;
use super::ignored::Listing;
use crate::draft::now;
use crate::policy::WriteMode;
use crate::run::Notice;
use crate::run::keeper::line::Line;
use crate::run::keeper::workspace::Workspace;
use crate::tree::{Kind, RelPath, Stamp};
use crate::wire::edit::Change;

const MOST_COPIED: usize = 50_000;
const MOST_BYTES_COPIED: u64 = 1 << 30;

type Entries = Vec<(RelPath, Stamp)>;

impl Workspace {
    /// What cannot be renewed is named, and tried again before the next command.
    pub(super) fn renew_ignored(&mut self) {
        for top in std::mem::take(&mut self.ignored.stale) {
            let is_busy = self.send(&top, Change::CheckIdle, None::<File>, 0).is_ok_and(|is_idle| !is_idle);
            let is_renewed = if is_busy { self.look(&top).map(|_| false) } else { self.renew(&top) };
            if !is_renewed.unwrap_or(false) {
                self.notices.push(if is_busy { Notice::Busy } else { Notice::Outdated }(top.clone()));
                self.ignored.stale.insert(top);
            }
        }
    }

    fn renew(&mut self, top: &RelPath) -> Result<bool> {
        for step in top.parent().unwrap_or_default().lineage() {
            if self.layer().version(&step)?.is_some_and(|own| own.kind != Kind::Dir) {
                return Ok(true);
            }
        }
        let is_unkept = self.write == WriteMode::Discard && self.upper.is_dir(top)?;
        self.look(top)?;
        let is_copied =
            self.veil.stands_alone || self.survey.foreign_trees.contains(top) || self.layer().is_cut_off(top)?;
        if is_unkept
            || self.is_hidden(top)
            || self.layer().is_drafted(top)? && self.layer().claim_generation()?.is_none()
        {
            return Ok(false);
        }
        let since = now();
        let Some(host) = self.watch_whole(top)? else { return Ok(false) };
        let files = self.stamp_shown(host.files.iter().filter(|_| is_copied).take(MOST_COPIED + 1))?;
        let folders = host.folders.iter().filter(|(folder, _)| is_copied && !self.is_hidden(folder));
        let copies = Vec::from_iter(folders.cloned().chain(files));
        if is_too_much(&copies) {
            return Ok(false);
        }
        copies.iter().for_each(|(path, entry)| self.excuse(path, entry.size));
        let mut is_renewed = self.replace(top, &host, &[], &copies, since)?;
        let mistaken = if is_copied { Vec::new() } else { self.mistaken(&host)? };
        if !mistaken.is_empty() {
            is_renewed &= !is_too_much(&mistaken) && self.replace(top, &host, &mistaken, &[], since)?;
        }
        self.ignored.note_renewed(top, since);
        let is_hosts = self.survey.tree.stamp(top)?.is_some();
        let is_there = self.layer().version(top)?.map_or(is_hosts, |own| own.kind != Kind::Whiteout);
        Ok(is_renewed && (!is_there || self.send(top, Change::Reveal, None::<File>, since)?))
    }

    /// Takes `top` from the guest and lays it out anew, with copies of the host's entries among the twins and in
    /// the upper layer. False if the guest keeps the old one.
    fn replace(
        &mut self,
        top: &RelPath,
        host: &Listing,
        twinned: &[(RelPath, Stamp)],
        copied: &[(RelPath, Stamp)],
        since: i64,
    ) -> Result<bool> {
        self.layer().begin_edit(top)?;
        if let Some(Line { merged, .. }) =
            self.line.as_ref().filter(|line| !is_folder(line.merged.stamp(top).unwrap_or(None)))
        {
            merged.remove_all(top)?;
            merged.create_dirs(top)?;
        }
        let is_removed = self.remove_ghost(top)?;
        // With a new twin, no folder is taken for one that the overlay has cached.
        let secrets: Vec<_> = self.survey.hidden.iter().filter(|path| path.is_within(top)).cloned().collect();
        self.twins.mirror(&host.folders, &secrets)?;
        twinned.iter().try_for_each(|(path, _)| self.twins.copy(&self.survey.tree, path))?;
        self.upper.remove(top)?;
        self.layer().renew_tree(top, copied, since).map(|()| is_removed)
    }

    /// The host's files in whose place the overlay shows a copy that the guest has once made. It pairs
    /// the two for as long as gVisor remembers the file, under whatever name.
    fn mistaken(&mut self, host: &Listing) -> Result<Entries> {
        let is_suspect = |path: &&RelPath| path.names().any(|name| self.ignored.written_names.contains(name));
        let mut mistaken = Vec::new();
        for (path, file) in self.stamp_shown(host.files.iter().filter(is_suspect))? {
            let shape = |file: Stamp| (file.mode, file.size, file.ctime);
            let shown = self.line.as_ref().and_then(|line| line.merged.stamp(&path).ok().flatten());
            if shown.map(shape) != Some(shape(file)) && self.layer().looks_through(&path)? {
                mistaken.push((path, file));
            }
        }
        Ok(mistaken)
    }

    /// Those of `paths` that are files or links, and no secrets.
    fn stamp_shown<'a>(&self, paths: impl Iterator<Item = &'a RelPath>) -> Result<Entries> {
        let mut found = Vec::new();
        for path in paths.filter(|path| !self.is_hidden(path)) {
            let file = self.survey.tree.stamp(path)?.filter(|file| matches!(file.kind, Kind::File | Kind::Link));
            found.extend(file.map(|file| (path.clone(), file)));
        }
        Ok(found)
    }
}

fn is_too_much(entries: &[(RelPath, Stamp)]) -> bool {
    entries.len() > MOST_COPIED || entries.iter().map(|(_, entry)| entry.size).sum::<u64>() > MOST_BYTES_COPIED
}
