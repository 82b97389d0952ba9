//! Evenkeel's API types, CRDs, keys, names and quantities.
//!
//! Internal to the `evenkeel` binary: not an interface for other programs.
#![doc(hidden)]

pub mod keys;
pub mod names;
mod quantity;
mod resources;

pub use quantity::{InvalidQuantity, Quantity};
pub use resources::Resources;
