//! Caps on memory, CPU, processes and disk, and the means by which this machine can hold them.

mod machine;

pub use machine::defaults;
