//! Installing runsc, and the verbs that look after the machine.

pub mod server;
mod setup;
