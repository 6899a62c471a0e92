//! File operations inside the guest, for roots that have no shell.

/// The argument that makes the binary do one.
pub const FILES_ROLE: &str = "__files";

pub fn main() -> anyhow::Result<()> {
    anyhow::bail!("unknown file operation")
}
