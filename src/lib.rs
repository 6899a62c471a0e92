//! Runs code nobody reviewed under gVisor. `docs/architecture.md` is the map.

pub mod audit;
pub mod batch;
pub mod bundle;
pub mod checkout;
pub mod cli;
pub mod config;
pub mod draft;
pub mod egress;
pub mod error;
pub mod guest;
pub mod image;
pub mod limits;
pub mod mcp;
pub mod policy;
pub mod review;
pub mod rootfs;
pub mod run;
pub mod runsc;
pub mod state;
pub mod sys;
pub mod text;
pub mod tree;
pub mod wire;
