//! What `evenkeel explain` and `evenkeel drain` show, as values.
//!
//! What belongs here calls the functions that made the decision that it explains, and prints
//! nothing. The rows of `evenkeel get` are in `report`, and plans are in `rebalance`.

pub mod drain;
pub mod explain;
pub mod release;
pub mod remainder;
