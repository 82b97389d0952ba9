//! Printing for people: tables, plans, live progress and warnings.

pub(crate) mod leader;
pub(crate) mod listing;
pub(crate) mod output;
pub(crate) mod plan;
pub(crate) mod progress;
