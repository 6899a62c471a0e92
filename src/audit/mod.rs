//! The record of each run.
