//! The draft as a patch, for a model.

use std::path::PathBuf;

use anyhow::Result;

use super::capture::Capture;
use super::tools::Answer;
use super::workshop::Workshop;
use crate::draft::Draft;
use crate::policy::WriteMode;
use crate::review::{PatchStyle, Patches, Pending, Scope};
use crate::run::live;
use crate::text::count;

const MOST_NAMED: usize = 200;

impl Workshop {
    pub(super) fn diff(&self, paths: &[PathBuf]) -> Result<Answer> {
        let paths = paths.iter().map(|path| self.checkout.relative(self.cwd(), path)).collect::<Result<_>>()?;
        live::checkpoint(&self.plan.dirs, &self.checkout)?;
        let draft = Draft::open(&self.plan.dirs, &self.checkout)?;
        let mut session = draft.lock()?;
        let pending = Pending::find(&mut session, &Scope { paths, ..Scope::default() })?;
        let snapshot = session.into_snapshot()?;
        let (patches, mut patch) =
            (Patches::new(&snapshot, PatchStyle::Readable { colour: false }), Capture::default());
        pending.listed().try_for_each(|item| patches.write_change(&item.change, &mut patch).map(drop))?;

        let mut notes = vec![format!("{} changed", count(pending.listed().count(), "file"))];
        if patch.is_cut() {
            let names: Vec<_> = pending.listed().take(MOST_NAMED).map(|item| item.change.path.to_string()).collect();
            notes.push(format!("the patch is cut; ask for some of these paths: {}", names.join(", ")));
        }
        let held = pending.held().into_iter().take(MOST_NAMED);
        notes.extend(held.map(|held| format!("{} needs the user's word: {}", held.path, held.why)));
        if self.plan.policy.write != WriteMode::Review {
            let mode = self.plan.policy.write;
            notes.push(format!("this shows only what is held for review; under --write {mode}, run `git diff`"));
        }
        Ok(Answer { output: patch.into_text(), notes, ..Answer::default() })
    }
}
