//! The gate for a Pull member. The hub cannot look there, so it goes by the member's Works.

use evenkeel_api::keys::finalizer;
use evenkeel_api::{Health, Work};
use evenkeel_core::interpret::{kinds, pods};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::removal::{
    self, Cause, Fate, Findings, GateRequest, KeepReason, Nature, RemovalOrder,
};
use evenkeel_runtime::{Next, ObjectKey};
use serde_json::Value;

use super::{Flow, findings};
use crate::execution::apply::Trouble;
use crate::execution::members::Member;
use crate::hub::{Delay, Hub};
use crate::works;

/// Deletes a spare Work, which has the agent remove its copy, unless the gate keeps that.
pub(super) async fn judge(hub: &Hub, work: &Work) -> Result<Flow, Trouble> {
    let mut object = work.spec.workload.manifests.first().cloned().unwrap_or_default();
    if let Some(fields) = object.as_object_mut() {
        fields.extend(Holding::of(work).status.map(|status| ("status".into(), status)));
    }
    let is_preserved = work.spec.preserve_resources_on_deletion == Some(true);
    let found = Findings { user: user(hub, work, &object), ..Findings::default() };
    let request = GateRequest {
        object: &object,
        writers: &Value::Null,
        cause: Cause::Unplaced,
        is_preserved,
    };
    match removal::decide(request, &found) {
        Fate::Keep(why) => super::hold(hub, work, &why).await,
        // The Work is preserved in every case in which the gate hands over.
        Fate::Delete | Fate::HandOver(_) => {
            works::retire(hub, work, None, RemovalOrder::Unplaced).await?;
            Ok(Flow::Done(Next::OnChange))
        }
    }
}

/// Keeps a Work that the agent has let go for as long as its pods may take to end.
pub(super) async fn outlast_pods(hub: &Hub, member: &Member, work: &Work) -> Result<Flow, Trouble> {
    if !meta::has_finalizer(&work.metadata, finalizer::PODS_ENDING) {
        return Ok(Flow::Done(Next::OnChange));
    }
    let grace = removal::grace_period(work).unwrap_or_default();
    let why = KeepReason::GracePeriod(grace.as_secs());
    let is_replaced = |manifest| super::is_replaced_in_place(hub, member, work, manifest);
    if hub.fleet.is_leaving(&member.name) || work.spec.workload.manifests.iter().any(is_replaced) {
        return super::release(hub, work).await;
    }
    if meta::has_finalizer(&work.metadata, finalizer::WORK) {
        return Ok(Flow::Done(super::recheck(hub, work, Some(&why))));
    }
    match hub.delays.wait(&(Delay::GracePeriod, ObjectKey::of(&work.metadata)), grace) {
        Some(_) => super::hold(hub, work, &why).await,
        None => super::release(hub, work).await,
    }
}

fn user(hub: &Hub, work: &Work, object: &Value) -> Option<String> {
    if Nature::of(object) == Nature::Schedule {
        return object
            .pointer("/status/active/0")
            .map(|run| format!("Job {}", run["name"].as_str().unwrap_or_default()));
    }
    let Identity { namespace, kind, .. } = Identity::of(object);
    let neighbours = hub.works.in_namespace(meta::namespace(&work.metadata));
    let near = neighbours
        .iter()
        .filter(|(_, it)| it.binding.as_ref().is_some_and(|key| key.namespace == namespace));
    near.filter_map(|(_, stored)| stored.packed.unpack().ok()).find_map(|neighbour| {
        let manifest = neighbour.spec.workload.manifests.first()?;
        let held = Holding::of(&neighbour);
        // Until a release is over, pods of the last revision may name anything.
        let is_rolling = held.health != Health::Healthy
            || held.current_counts().is_none_or(|it| it.pods > it.desired);
        let pod = kinds::of(manifest).pod(manifest)?;
        (pods::needs(pod, object) || is_rolling && kind != "Service")
            .then(|| findings::title(manifest))
    })
}
