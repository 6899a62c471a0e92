//! Messages between the host and the guest's init, and the channel that carries them.

mod channel;
pub mod control;
pub mod edit;
pub mod net;

pub use channel::Channel;
