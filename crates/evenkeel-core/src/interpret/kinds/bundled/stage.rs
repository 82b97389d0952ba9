//! How far a copy has come, in words that fit every project's phases and conditions.

use serde_json::Value;

use crate::interpret::kinds::{Run, condition};

/// From the worst to the best. A template shows the status of the member that is lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Failed,
    /// It does not serve, or has yet to begin its work.
    Starting,
    /// It has begun its work, and does none at the moment.
    Restarting,
    /// It serves in full while a new revision is let in.
    Updating,
    /// Someone has suspended it.
    Resting,
    Running,
    Succeeded,
}

impl Stage {
    pub(super) fn running_if(is_up: bool) -> Self {
        if is_up { Self::Running } else { Self::Starting }
    }

    /// By the `Ready` condition.
    pub(super) fn of_readiness(status: &Value) -> Self {
        match condition(status, "Ready")["status"].as_str() {
            Some("True") => Self::Running,
            Some("False") => Self::Failed,
            _ => Self::Starting,
        }
    }

    pub(super) fn is_healthy(self) -> bool {
        self >= Self::Updating
    }

    /// For a job.
    pub(super) fn run(self) -> Run {
        match self {
            Self::Failed | Self::Succeeded => Run::Finished,
            Self::Starting | Self::Resting => Run::NothingDone,
            Self::Restarting | Self::Updating | Self::Running => Run::Begun,
        }
    }
}
