//! What can go wrong between us and an API server.

use http::StatusCode;

/// A failed request. A refusal's message may quote the object, which may be a Secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Refused { code: u16, reason: String, message: String },
    /// It says nothing about the object: a proxy's 404 is not "absent", nor its 409 "exists".
    #[error("{server} answered {status}, but not as an API server does; check any proxy before it")]
    Intercepted { server: String, status: StatusCode },
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("this replica does not hold the lease")]
    Fenced,
    #[error("cannot set up the connection")]
    Setup(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("{0:?} is not a usable name")]
    InvalidName(String),
    #[error("unreadable object")]
    Json(#[from] serde_json::Error),
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { code: 404, .. })
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Refused { code: 403, .. })
    }

    /// A 404 without a `Status`, which anything may have sent.
    pub fn is_bare_not_found(&self) -> bool {
        matches!(self, Self::Intercepted { status: StatusCode::NOT_FOUND, .. })
    }

    /// The server, or something before it, is out of order. The request itself may be fine.
    pub fn is_server_fault(&self) -> bool {
        matches!(self, Self::Refused { code: 500.., .. } | Self::Intercepted { .. })
    }

    /// The object changed since it was read, or already exists.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused { code: 409, .. })
    }

    /// The write may have been made all the same.
    pub fn leaves_doubt(&self) -> bool {
        self.is_server_fault() || matches!(self, Self::Unreachable { .. } | Self::Json(_))
    }

    /// Nothing can be created in the namespace any more.
    pub fn is_namespace_terminating(&self) -> bool {
        matches!(self, Self::Refused { code: 403, message, .. } if message.ends_with("because it is being terminated"))
    }

    /// Has `reword` replace what the server said, which may quote a Secret.
    #[must_use]
    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        if let Self::Refused { message, .. } = &mut self {
            *message = reword(message);
        }
        self
    }

    pub fn setup(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Setup(Box::new(cause))
    }
}

/// An error and its causes on one line.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// The innermost cause: for a network failure, the only part that tells a user anything.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.last().unwrap_or(error).to_string()
}
