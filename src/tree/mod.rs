//! Folders whose content is untrusted: paths inside them, and access that never follows a link.

mod beneath;
mod rel_path;
mod spread;
mod stamp;

pub use beneath::{Entry, Tree};
pub use rel_path::RelPath;
pub use spread::spread;
pub use stamp::{Kind, Stamp};
