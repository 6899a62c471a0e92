//! The record of what a run executed, reached and changed: one hash-chained JSONL file, written by the host.

mod chain;
mod conceal;
mod event;
mod flood;
mod hosts;
mod points;
mod report;
mod store;
mod suggest;
mod tracer;
mod trail;

pub use chain::{Line, Verdict};
pub use conceal::own_credentials;
pub use event::{Ended, Ending, Event, Exec, Omitted, Record};
pub use hosts::{HostCount, Hosts};
pub use report::Report;
pub use store::{Run, State, Summary, find, gc, runs};
pub use suggest::{Suggestion, suggest};
pub use tracer::Tracer;
pub use trail::{Opening, Trail};
