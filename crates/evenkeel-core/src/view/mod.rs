//! What the commands and the web page show, as values.
//!
//! What belongs here calls the functions that made the decision that it explains, and prints
//! nothing. The rows of `evenkeel get` are in `report`, and plans are made in `rebalance`.

pub mod diff;
pub mod drain;
pub mod explain;
pub mod floor;
pub mod logs;
pub mod namespace;
pub mod plan;
pub mod rebalancer;
pub mod release;
pub mod remainder;
pub mod text;
pub mod triggered;
