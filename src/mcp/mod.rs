//! The MCP server: one long-lived sandbox, offered to a model as tools. No tool changes its policy.

mod capture;
mod diff;
mod job;
mod server;
mod shell;
mod tools;
mod workshop;

pub use server::serve;
pub use shell::shell_argv;
pub use workshop::Workshop;
