//! Why something could not be done in a member.

use evenkeel_api::KindName;
use evenkeel_core::work::member::UpdateError;
use evenkeel_runtime::Error;

#[derive(Debug, thiserror::Error)]
pub(crate) enum MemberError {
    #[error(transparent)]
    Request(#[from] Error),
    #[error(transparent)]
    Update(#[from] UpdateError),
    #[error("the member does not serve {0}")]
    NotServed(KindName),
    #[error("its copy's scale subresource gives no selector for its pods")]
    NoSelector,
    #[error("the member is unreachable")]
    NoConnection,
    #[error("it is being deleted in the member, and is made again once it has gone")]
    Terminating,
    #[error(
        "it was deleted in the member and may have done its work, so it is not made again; to run it anew, delete it on the hub and create it again"
    )]
    MayHaveRun,
    #[error(
        "an override renames it after it has started, so it is not made again; remove that override"
    )]
    RanUnderAnotherName,
}

impl MemberError {
    /// Whether it is transient, such as a conflict or a lost connection. Such an error says nothing
    /// about the manifest, so it is retried and not reported.
    pub(crate) fn is_passing(&self) -> bool {
        use Error::{Fenced, Refused, Unreachable};
        matches!(self, Self::Request(Refused { code: 409 | 429, .. } | Unreachable { .. } | Fenced))
    }

    /// Whether another writer, or another leader, has only come first.
    pub(crate) fn is_race(&self) -> bool {
        matches!(self, Self::Request(Error::Refused { code: 409, .. } | Error::Fenced))
    }

    /// Whether it only waits for a webhook, whose answer queues the Work again.
    pub(crate) fn is_pending(&self) -> bool {
        matches!(self, Self::Update(error) if error.is_pending())
    }

    pub(crate) fn is_server_fault(&self) -> bool {
        matches!(self, Self::Request(error) if error.is_server_fault())
    }

    /// Whether the failure usually ends within a moment, so that its report can wait. A namespace
    /// may arrive just after the objects in it, and most deletions are quick.
    pub(crate) fn may_end_soon(&self) -> bool {
        matches!(self, Self::Terminating)
            || matches!(self, Self::Request(error) if error.is_not_found())
    }
}
