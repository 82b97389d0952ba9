//! What both the end-to-end tests and the benchmark read of a running program.

pub(crate) mod process;
pub(crate) mod prometheus;
