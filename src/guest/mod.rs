//! The first process inside the sandbox.

pub mod net;
