//! The copies that a Work had before an override renamed them. They leave as in a move.

use std::time::Duration;

use evenkeel_api::{MoveOptions, ObjectMeta, Work, WorkStatus};
use evenkeel_core::binding::traits;
use evenkeel_core::interpret::kinds;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::work::removal::{self, Cause, KeepReason, Nature};
use evenkeel_runtime::{Error, ObjectKey};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Flow;
use super::copy::Removal;
use crate::execution::apply::Trouble;
use crate::execution::is_up;
use crate::execution::members::Member;
use crate::hub::{Delay, Hub, MetadataOnly, claimant};

/// What must never run twice ends under its old name before it starts under the new one.
pub(in crate::execution) async fn before_applying(
    hub: &Hub,
    member: &Member,
    work: &mut Work,
) -> Result<Flow, Trouble> {
    let takes_turns = |it: &Value| traits::is_singleton(it) || Nature::of(it) == Nature::Schedule;
    if !is_renamed(work) || !work.spec.workload.manifests.iter().any(takes_turns) {
        return Ok(Flow::Stays(None));
    }
    let status = work.status.clone();
    match remove(hub, member, work, &status).await? {
        Some(why) => super::hold(hub, work, &why).await,
        None => Ok(Flow::Stays(None)),
    }
}

/// Any other goes once its successor, which has this `status`, has stayed up. Returns what keeps it.
pub(in crate::execution) async fn after_applying(
    hub: &Hub,
    member: &Member,
    work: &mut Work,
    status: &WorkStatus,
) -> Result<Option<KeepReason>, Trouble> {
    let probation = (Delay::Renaming, ObjectKey::of(&work.metadata));
    if !is_renamed(work) || !is_up(status) {
        hub.delays.clear(&probation);
        return Ok(None);
    }
    if hub.delays.wait(&probation, release_delay(hub, work)).is_some() {
        let former = removal::former_copies(&work.metadata);
        return Ok(former.first().map(|copy| kept(copy, KeepReason::Unreplaced)));
    }
    remove(hub, member, work, status).await
}

fn is_renamed(work: &Work) -> bool {
    work.spec.suspend_dispatching != Some(true)
        && !removal::former_copies(&work.metadata).is_empty()
}

fn kept(copy: &Value, why: KeepReason) -> KeepReason {
    KeepReason::Former(Identity::of(copy).name.into(), Box::new(why))
}

/// The copy's own, else its policy's, else the flag's. What runs no pods cannot crash.
fn release_delay(hub: &Hub, work: &Work) -> Duration {
    let runs_pods = |it: &&Value| kinds::of(it).pod(it).is_some();
    let Some(manifest) = work.spec.workload.manifests.iter().find(runs_pods) else {
        return Duration::ZERO;
    };
    let asked = |object: &ObjectMeta| {
        MoveOptions::from_annotations(object.annotations.as_ref()?).ok()?.release_delay
    };
    let policys = || {
        let policy = claimant(&super::binding(hub, work)?.metadata)?;
        asked(&hub.policies.get(&policy).found()?.0.metadata)
    };
    let own = MetadataOnly::deserialize(manifest).ok().and_then(|it| asked(&it.metadata));
    own.or_else(policys).unwrap_or(hub.options.release_delay)
}

async fn remove(
    hub: &Hub,
    member: &Member,
    work: &mut Work,
    status: &WorkStatus,
) -> Result<Option<KeepReason>, Trouble> {
    let successor = Work { status: status.clone(), ..work.clone() };
    let removal = Removal { hub, member, work: &successor, cause: Cause::Renamed };
    let (mut left, mut first) = (Vec::new(), None);
    for copy in removal::former_copies(&work.metadata) {
        if let Some(why) = removal.run(&copy).await? {
            first.get_or_insert(kept(&copy, why));
            left.push(copy);
        }
    }
    let mut metadata = work.metadata.clone();
    removal::set_former_copies(&mut metadata, &left);
    let [old, new] = [&work.metadata, &metadata].map(|it| json!({"metadata": it}));
    if let Some(reply) = hub.works.update(&work.metadata, (&old, &new)).await? {
        work.metadata = reply.decode::<MetadataOnly>().map_err(Error::from)?.metadata;
    }
    Ok(first)
}
