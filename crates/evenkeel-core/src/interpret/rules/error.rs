//! Why a script or a webhook gave no answer that can be used.

use std::fmt;

use super::{Operation, Origin};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The webhook has been asked, and its answer will bring on another try.
    #[error("it has yet to answer")]
    Pending,
    /// The webhook is out of order, which says nothing about the object.
    #[error("{0}")]
    Unanswered(String),
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ScriptError {
    pub operation: Operation,
    pub origin: Origin,
    pub cause: Fault,
}

impl ScriptError {
    /// Whether it is no failure yet, and so is not to be shown.
    pub fn is_pending(&self) -> bool {
        self.cause == Fault::Pending
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operation, origin, cause } = self;
        let is_script = matches!(origin, Origin::Customization(_));
        let name = if is_script { operation.function() } else { operation.name() };
        write!(f, "{name} of the {origin} failed: {cause}")
    }
}
