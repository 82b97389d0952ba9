//! What `evenkeel explain`, `diff` and `drain` show, as values.
//!
//! What belongs here calls the functions that made the decision that it explains, and prints
//! nothing. The rows of `evenkeel get` are in `report`, and plans are in `rebalance`.

pub mod diff;
pub mod drain;
pub mod explain;
pub mod logs;
pub mod namespace;
pub mod release;
pub mod remainder;
pub mod triggered;
