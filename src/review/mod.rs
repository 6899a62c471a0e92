//! The gate: showing the draft, and letting it out as files, a patch, a branch or a pull request.

mod apply;
mod binary_patch;
mod blobs;
mod branch;
mod commits;
mod conversion;
mod forge;
mod guard;
mod guest_objects;
mod objects;
mod patch;
mod pending;
mod remote;
mod resolve;
mod story;
mod submodules;

pub use apply::{Applied, ApplyOptions, Held, apply, apply_run};
pub use branch::{Publication, Published, advance_branch, check_branch_name, publish};
pub use commits::{Commit, Line, before_discard, guest_commits};
pub use forge::{Forge, RetryAfter};
pub use guard::Guard;
pub use patch::{FileStat, PatchStyle, Patches};
pub use pending::{Hold, Item, Pending, Scope};
pub use remote::Remote;
pub use resolve::Resolution;
pub use story::Story;
