//! What a binding stores besides Karmada's fields, as types, and what its spec means.

pub mod conditions;
pub mod dependencies;
pub mod history;
pub mod record;
pub mod resize;
pub mod scope;
pub mod shape;
pub mod suspension;
pub mod traits;
