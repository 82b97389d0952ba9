//! What a binding stores besides Karmada's fields, as types, and what its spec means.
//!
//! A binding ties one template to the clusters that it is placed on. What belongs here reads and
//! writes a binding's stored state. The decisions that change it are in `place` and `moves`.

pub mod conditions;
pub mod dependencies;
pub mod history;
pub mod record;
pub mod resize;
pub mod scope;
pub mod shape;
pub mod suspension;
pub mod traits;
