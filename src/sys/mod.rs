//! System calls that no safe wrapper covers. This is the only unsafe code in the binary.
#![allow(unsafe_code)]

mod fd;
mod mount;
mod net;
mod process;
mod terminal;
mod xattr;

pub use fd::*;
pub use mount::*;
pub use net::*;
pub use process::*;
pub use terminal::*;
pub use xattr::*;
