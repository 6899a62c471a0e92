//! What runsc is given: the OCI config and its own flags.

mod export;
mod seccomp;
mod spec;

pub use export::{Launch, export};
pub use spec::{Mount, Process, config, runsc_flags};
