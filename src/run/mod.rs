//! The steps of a run, as the caller's process takes them. `keeper` has the other side.
//!
//! ```text
//! Plan::new -> Session::open -> Session::attend -> Outcome
//!              a spare, or a    stdio, signals
//!              new keeper       and notices
//! ```

mod attend;
pub mod keeper;
pub mod live;
mod plan;
mod protocol;
mod remarks;
mod session;
mod settle;
pub mod setup_layer;
mod stdio;

pub use attend::interrupt_calling_script;
pub use plan::{Plan, Work};
pub use protocol::{Description, Ending, Invocation, Notice, Outcome, Reply, Tenure};
pub use session::{Grant, Session};
pub use settle::{LetOut, Settled};
pub use stdio::{Stdio, guard_job_log};
