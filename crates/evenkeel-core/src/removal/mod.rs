//! Taking a copy out of a member.

mod order;

pub use self::order::{Order, is_leaving};

/// A Work's condition while the gate keeps a copy that no placement wants. It says why.
pub const KEPT: &str = "Kept";
