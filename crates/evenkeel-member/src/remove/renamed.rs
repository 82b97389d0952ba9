//! The copies that a Work had before an override renamed them. They leave as in a move.

use evenkeel_api::{ObjectKey, Work, WorkStatus};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::work::removal::{self, Cause, KeepReason, Succession};
use serde_json::Value;

use super::Flow;
use super::copy::CopyRemoval;
use crate::error::MemberError;
use crate::member::{Delay, Member};
use crate::report;

/// Removes the old copy of what must never run twice.
pub(crate) async fn before_applying(member: &Member, work: &mut Work) -> Result<Flow, MemberError> {
    if Succession::of(work) != Some(Succession::EndFirst) {
        return Ok(Flow::Stays(None));
    }
    let status = work.status.clone();
    match remove(member, work, &status).await? {
        Some(why) => super::hold(member, work, &why).await,
        None => Ok(Flow::Stays(None)),
    }
}

/// Any other old copy goes once its successor, which has this `status`, has stayed up for the
/// release delay. Returns why an old copy is still there.
pub(crate) async fn after_applying(
    member: &Member,
    work: &mut Work,
    status: &WorkStatus,
) -> Result<Option<KeepReason>, MemberError> {
    let probation = (Delay::Renaming, ObjectKey::of(&work.metadata));
    if Succession::of(work).is_none() || !report::is_up(status) {
        member.delays.clear(&probation);
        return Ok(None);
    }
    if member.delays.wait(&probation, member.surroundings().release_delay(work)).is_some() {
        let former = removal::former_copies(&work.metadata);
        return Ok(former.first().map(|copy| kept(copy, KeepReason::Unreplaced)));
    }
    remove(member, work, status).await
}

fn kept(copy: &Value, why: KeepReason) -> KeepReason {
    KeepReason::Former(Identity::of(copy).name.into(), Box::new(why))
}

async fn remove(
    member: &Member,
    work: &mut Work,
    status: &WorkStatus,
) -> Result<Option<KeepReason>, MemberError> {
    let successor = Work { status: status.clone(), ..work.clone() };
    let removal = CopyRemoval { member, work: &successor, cause: Cause::Renamed };
    let (mut left, mut first) = (Vec::new(), None);
    for copy in removal::former_copies(&work.metadata) {
        if let Some(why) = removal.run(&copy).await? {
            first.get_or_insert(kept(&copy, why));
            left.push(copy);
        }
    }
    let mut metadata = work.metadata.clone();
    removal::set_former_copies(&mut metadata, &left);
    if let Some(stored) = member.hub.works().store_metadata(&work.metadata, &metadata).await? {
        work.metadata = stored;
    }
    Ok(first)
}
