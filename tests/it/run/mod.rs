//! Running a command: what it sees, how it behaves, and the sandboxes it runs in.

mod both_sides;
mod bundle;
mod dice;
mod following;
mod git;
mod git_state;
mod hidden;
mod host_edits;
mod isolation;
mod model;
mod named;
mod process;
mod same_view;
mod spare;
mod terminal;
mod tuning;
mod view;
mod write_modes;
