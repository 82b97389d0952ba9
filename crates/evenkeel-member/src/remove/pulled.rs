//! The gate under Karmada's agent. The hub cannot look there, so it goes by the member's Works.

use evenkeel_api::keys::finalizer;
use evenkeel_api::{ObjectKey, Work};
use evenkeel_core::object::meta;
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::removal::{self, Cause, Fate, Findings, GateRequest, KeepReason};
use evenkeel_runtime::Next;
use serde_json::Value;

use super::Flow;
use crate::error::MemberError;
use crate::member::{Delay, Member};

/// Deletes a spare Work, which has the agent remove its copy, unless the gate keeps that.
pub(crate) async fn judge(member: &Member, work: &Work) -> Result<Flow, MemberError> {
    let mut object = work.spec.workload.manifests.first().cloned().unwrap_or_default();
    if let Some(fields) = object.as_object_mut() {
        fields.extend(Holding::of(work).status.map(|status| ("status".into(), status)));
    }
    let is_preserved = work.spec.preserve_resources_on_deletion == Some(true);
    let found =
        Findings { user: member.surroundings().presumed_user(&object), ..Findings::default() };
    let request = GateRequest {
        object: &object,
        writers: &Value::Null,
        cause: Cause::Unplaced,
        is_preserved,
    };
    match removal::decide(request, &found) {
        Fate::Keep(why) => super::hold(member, work, &why).await,
        // For a handover, deleting the Work is enough too: such a Work always has
        // `preserveResourcesOnDeletion`, so the agent leaves the copy.
        Fate::Delete | Fate::HandOver(_) => {
            member.hub.works().retire(work).await?;
            Ok(Flow::Done(Next::OnChange))
        }
    }
}

/// Keeps a Work that the agent has let go for as long as its pods may take to end.
pub(crate) async fn outlast_pods(member: &Member, work: &Work) -> Result<Flow, MemberError> {
    if !meta::has_finalizer(&work.metadata, finalizer::PODS_ENDING) {
        return Ok(Flow::Done(Next::OnChange));
    }
    let grace = removal::grace_period(work).unwrap_or_default();
    let why = KeepReason::GracePeriod(grace.as_secs());
    let is_replaced = |manifest| member.surroundings().is_replaced_in_place(work, manifest);
    if member.view().is_leaving || work.spec.workload.manifests.iter().any(is_replaced) {
        return super::release(member, work).await;
    }
    if meta::has_finalizer(&work.metadata, finalizer::WORK) {
        return Ok(Flow::Done(super::recheck(member, work, Some(&why))));
    }
    match member.delays.wait(&(Delay::GracePeriod, ObjectKey::of(&work.metadata)), grace) {
        Some(_) => super::hold(member, work, &why).await,
        None => super::release(member, work).await,
    }
}
