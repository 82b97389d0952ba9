//! What the operator's commands share: reading the hub, naming workloads, and printing.

pub(crate) mod hub;
pub(crate) mod kinds;
pub(crate) mod leader;
pub(crate) mod output;
pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod selection;
