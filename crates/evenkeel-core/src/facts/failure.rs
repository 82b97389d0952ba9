//! A request to the hub that has failed, as far as a decision needs to know.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RequestError {
    pub fault: RequestFault,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestFault {
    /// The object has changed since it was read, or already exists. A retry mends that.
    Conflict,
    NotFound,
    /// Nothing can be created in the namespace any more.
    NamespaceClosing,
    /// The object does not fit its schema.
    Invalid,
    /// The hub has refused for another reason, such as a quota or a webhook.
    Refused,
    /// There was no answer, or none that could be read.
    Unanswered,
}

impl RequestError {
    pub fn unreadable(what: impl fmt::Display) -> Self {
        Self { fault: RequestFault::Unanswered, message: format!("{what} cannot be decoded") }
    }

    pub fn is_conflict(&self) -> bool {
        self.fault == RequestFault::Conflict
    }
}
