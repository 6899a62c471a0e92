//! System calls that no safe wrapper covers. This is the only unsafe code in the binary.
#![allow(unsafe_code)]

mod fd;
mod loader;
mod mount;
mod net;
mod process;
mod seccomp;
mod spawn;
mod terminal;
mod xattr;

pub use fd::*;
pub use loader::*;
pub use mount::*;
pub use net::*;
pub use process::*;
pub use seccomp::*;
pub use spawn::*;
pub use terminal::*;
pub use xattr::*;

/// `rename_shim.rs`, which `build.rs` compiles on its own into a library for the guest's programs.
pub const RENAME_SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/rename.so"));
