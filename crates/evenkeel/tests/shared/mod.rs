//! What both the end-to-end tests and the benchmark read of a running program, and disturb it with.

pub(crate) mod broken_webhook;
pub(crate) mod browser;
pub(crate) mod hanging_reads;
pub(crate) mod holds;
pub(crate) mod page;
pub(crate) mod process;
pub(crate) mod prometheus;
pub(crate) mod tls;
