//! The guest's view of the file system: planned as data, then mounted.

mod assemble;
mod census;
mod copy;
mod environment;
pub mod git;
mod image_home;
mod overlay;
mod survey;
mod toolchains;
mod twins;
mod veil;
mod view;
mod watch;

pub use assemble::{Assembly, Base, OWN_MTIME, Stores, inside};
pub use census::Census;
pub use copy::{copy_entry, copy_tree};
pub use environment::{Variables, environment};
pub use survey::Survey;
pub use twins::Twins;
pub use veil::Veil;
pub use view::{Access, Entry, GuestUser, TOOLS, View};
pub use watch::{Batch, Touch, Watcher};
