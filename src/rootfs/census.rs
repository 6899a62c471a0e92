//! The host's entries as the guest has been told of them, by which a change is known without its event.

use std::collections::BTreeMap;

use crate::tree::{RelPath, Stamp};

#[derive(Default)]
pub struct Census {
    entries: BTreeMap<RelPath, Stamp>,
    /// Most runs never ask, so walks are sorted in only when one does.
    walks: Vec<(RelPath, Vec<(RelPath, Stamp)>)>,
}

impl Census {
    /// `found` is all that there is at and beneath `top`.
    pub fn replace(&mut self, top: &RelPath, found: Vec<(RelPath, Stamp)>) {
        if top.is_root() {
            *self = Self::default();
        }
        self.walks.push((top.clone(), found));
    }

    pub fn entries(&mut self) -> &mut BTreeMap<RelPath, Stamp> {
        for (top, found) in self.walks.drain(..) {
            top.take_from(&mut self.entries);
            self.entries.extend(found);
        }
        &mut self.entries
    }
}
