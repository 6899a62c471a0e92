//! Installing runsc, and the verbs that look after the machine.

mod doctor;
mod gc;
mod release;
pub mod server;
mod setup;
