//! Holding a sandbox to its limits.
