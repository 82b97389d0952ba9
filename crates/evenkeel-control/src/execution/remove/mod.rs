//! The end of a Work: why its copy is to go, and the Work's release once it has.

mod claims;
mod copy;
mod findings;
mod pulled;
pub(super) mod renamed;

use std::time::Duration;

use evenkeel_api::keys::finalizer;
use evenkeel_api::{Binding, Kind, Work, condition};
use evenkeel_core::binding::conditions::SCHEDULED;
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::binding::traits;
use evenkeel_core::moves;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::place::{placing, runs};
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::owner;
use evenkeel_core::work::removal::{self, Cause, KeepReason, RemovalOrder};
use evenkeel_runtime::{Error, Next, ObjectKey, Severity};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use self::copy::Removal;
use super::apply::Trouble;
use super::members::Member;
use crate::hub::{Delay, Hub, MetadataOnly, Subject};
use crate::{setup, works};

const RECHECK_SOONEST: Duration = Duration::from_millis(250);
const RECHECK_LATEST: Duration = Duration::from_secs(15);
/// Most copies are gone by then, and cost no report.
const REPORT_AFTER: Duration = Duration::from_secs(2);

pub(super) enum Flow {
    /// There is nothing to apply.
    Done(Next),
    /// The copy stays, for this reason if no placement wants it.
    Stays(Option<KeepReason>),
}

/// Removes a Work's copy if that is due and the gate allows it.
pub(super) async fn attend(hub: &Hub, member: &Member, work: &Work) -> Result<Flow, Trouble> {
    let (is_going, is_spare) = (
        meta::is_terminating(&work.metadata),
        RemovalOrder::on(&work.metadata) == Some(RemovalOrder::Spare),
    );
    if !is_going && !is_spare {
        return Ok(Flow::Stays(None));
    }
    if !is_going && work.spec.suspend_dispatching == Some(true) {
        return Ok(Flow::Done(Next::OnChange));
    }
    let is_unjoining = is_going && hub.fleet.is_leaving(&member.name);
    let cause = match (RemovalOrder::on(&work.metadata), is_unjoining) {
        (Some(RemovalOrder::Deleted), _) => Cause::Deleted,
        (Some(RemovalOrder::Unplaced), _) | (Some(RemovalOrder::Spare), false) => Cause::Unplaced,
        (_, true) if empties(hub, member) => Cause::Emptied,
        (_, true) => Cause::Unjoined,
        // The binding's controller makes it again, or says what is to become of the copy.
        (None, false) if owner::binding_of(&work.metadata).is_some() => {
            return Ok(Flow::Stays(None));
        }
        (None, false)
            if has_its_namespace(hub, work).await? && !hub.fleet.is_pulled(&member.name) =>
        {
            return release(hub, work).await;
        }
        (None, false) => Cause::Deleted,
    };
    // Nothing that a member does, or fails to do, keeps it in the fleet, unless it is to be emptied.
    let may_give_up = is_unjoining && !empties(hub, member);
    if may_give_up && hub.is_down(&member.name) {
        tell_left_behind(hub, member, work, &Trouble::NoConnection);
        return release(hub, work).await;
    }
    if hub.fleet.is_pulled(&member.name) {
        return if is_spare && !is_going {
            pulled::judge(hub, work).await
        } else {
            pulled::outlast_pods(hub, member, work).await
        };
    }
    if !hub.fleet.is_reachable(&member.name) {
        let why = KeepReason::Failed(Trouble::NoConnection.to_string());
        return if is_going { hold(hub, work, &why).await } else { Ok(Flow::Stays(None)) };
    }
    if cause == Cause::Emptied
        && let Some(why) = awaited(hub, member, work)
    {
        return Ok(Flow::Stays(Some(why)));
    }
    let removal = Removal { hub, member, work, cause };
    let copies = [work.spec.workload.manifests.clone(), removal::former_copies(&work.metadata)];
    let mut kept = None;
    for copy in copies.iter().flatten() {
        kept = kept.or(match removal.run(copy).await {
            Ok(kept) => kept,
            Err(trouble) if trouble.is_passing() => return Err(trouble),
            Err(trouble) if may_give_up && !trouble.is_server_fault() => {
                tell_left_behind(hub, member, work, &trouble);
                None
            }
            Err(trouble) => Some(KeepReason::Failed(trouble.to_string())),
        });
    }
    match kept {
        None => release(hub, work).await,
        Some(_) if may_give_up => release(hub, work).await,
        Some(why @ (KeepReason::Finalizer(_) | KeepReason::Ending(_))) => {
            hold(hub, work, &why).await
        }
        Some(why) if is_spare => Ok(Flow::Stays(Some(why))),
        Some(why) => hold(hub, work, &why).await,
    }
}

/// When to ask the gate again. No watch tells when the last pod has ended.
pub(super) fn recheck(hub: &Hub, work: &Work, kept: Option<&KeepReason>) -> Next {
    match kept {
        None => {
            hub.delays.clear(&(Delay::Removal, ObjectKey::of(&work.metadata)));
            Next::OnChange
        }
        Some(KeepReason::HoldsData) => Next::OnChange,
        Some(_) => Next::After((waited(hub, work) / 4).clamp(RECHECK_SOONEST, RECHECK_LATEST)),
    }
}

fn waited(hub: &Hub, work: &Work) -> Duration {
    let delay = (Delay::Removal, ObjectKey::of(&work.metadata));
    Duration::MAX - hub.delays.wait(&delay, Duration::MAX).unwrap_or_default()
}

/// Says what the Work waits for, if that lasts.
async fn hold(hub: &Hub, work: &Work, why: &KeepReason) -> Result<Flow, Trouble> {
    if waited(hub, work) >= REPORT_AFTER {
        let mut status = work.status.clone();
        removal::report(&mut status, Some(why), Timestamp::now());
        let written = hub.works.update_status(&work.metadata, (&work.status, &status)).await?;
        if written.is_some() && matches!(why, KeepReason::Finalizer(_) | KeepReason::Failed(_)) {
            copy::tell(hub, work, Severity::Warning, "RemovalHeld", &format!("stays, as {why}"));
        }
    }
    Ok(Flow::Done(recheck(hub, work, Some(why))))
}

async fn release(hub: &Hub, work: &Work) -> Result<Flow, Trouble> {
    if !meta::is_terminating(&work.metadata) {
        works::retire(hub, work, None, RemovalOrder::Unplaced).await?;
    } else if meta::has_finalizer(&work.metadata, finalizer::PODS_ENDING) {
        hub.works.release(&work.metadata, finalizer::PODS_ENDING).await?;
        hub.delays.clear(&(Delay::GracePeriod, ObjectKey::of(&work.metadata)));
        return Ok(Flow::Done(Next::After(Duration::ZERO)));
    } else {
        hub.works.release(&work.metadata, finalizer::WORK).await?;
    }
    Ok(Flow::Done(Next::OnChange))
}

fn empties(hub: &Hub, member: &Member) -> bool {
    hub.fleet.cluster(&member.name).is_some_and(|it| removal::empties(&it))
}

fn binding(hub: &Hub, work: &Work) -> Option<Binding> {
    let (namespace, name) = owner::binding_of(&work.metadata)?;
    hub.bindings.get(&ObjectKey::new(namespace, name)).found()?.packed.unpack().ok()
}

/// Whether a new copy is waiting for this Work's name, and may start beside the last one's pods.
fn is_replaced_in_place(hub: &Hub, member: &Member, work: &Work, manifest: &Value) -> bool {
    let is_wanted =
        |it: Binding| !meta::is_terminating(&it.metadata) && it.spec.is_placed_on(&member.name);
    // A Job that has come back by a move is the same one, unlike one that was created again.
    let takes_turns = |it: &Binding| {
        RemovalOrder::on(&work.metadata) == Some(RemovalOrder::Unplaced) && moves::is_exclusive(it)
    };
    binding(hub, work).filter(|it| !takes_turns(it)).is_some_and(is_wanted)
        && !traits::is_singleton(manifest)
}

/// What a copy waits for while its member is emptied. A workload that has somewhere else to go
/// leaves by a safe move, which ends with an order, and the objects beside it leave after it.
fn awaited(hub: &Hub, member: &Member, work: &Work) -> Option<KeepReason> {
    let binding = binding(hub, work)?;
    if runs::is_under_way(&binding, &Holding::of(work)) {
        return work.spec.workload.manifests.first().map(findings::title).map(KeepReason::Ending);
    }
    let scheduled = condition::find(&binding.status.conditions, SCHEDULED);
    let may_be_placed =
        placing::tie(&binding).is_none() && scheduled.is_none_or(|it| it.status == "True");
    let is_moving = if binding.spec.is_placed_on(&member.name) {
        may_be_placed
    } else {
        // A spare copy has had its order, and its replacement may be waiting for it to go.
        MoveRecord::of(&binding).is_some() && RemovalOrder::on(&work.metadata).is_none()
    };
    let key = ObjectKey::of(&binding.metadata);
    if is_moving || hub.runs_pods(&key) {
        return is_moving.then_some(KeepReason::Unreplaced);
    }
    findings::workload_in(hub, member, &key.namespace)
        .map(|it| KeepReason::InUse(format!("the binding {}", it.name)))
}

/// Whether the Work propagates a namespace that the hub still has. Asks the hub itself.
async fn has_its_namespace(hub: &Hub, work: &Work) -> Result<bool, Error> {
    let mut owners = work.metadata.owner_references.iter().flatten();
    let Some(owner) = owners.find(|owner| owner.kind == "Namespace") else { return Ok(false) };
    let key = ObjectKey::cluster_scoped(&owner.name);
    let found: Option<MetadataOnly> =
        setup::read(&setup::global::<Namespace>(&hub.client), &key).await?;
    Ok(found.is_some_and(|it| {
        meta::uid(&it.metadata) == owner.uid && !meta::is_terminating(&it.metadata)
    }))
}

fn tell_left_behind(hub: &Hub, member: &Member, work: &Work, trouble: &Trouble) {
    for Identity { kind, namespace, name, .. } in
        work.spec.workload.manifests.iter().map(Identity::of)
    {
        let object = ObjectKey::new(namespace, name);
        let message = format!("{kind} {object} is left behind in {}: {trouble}", member.name);
        tracing::warn!("{message}");
        if let Some(cluster) = hub.fleet.cluster(&member.name) {
            let about = Subject::new(Kind::Cluster, &cluster.metadata);
            hub.tell(about, Severity::Warning, "LeftBehind", message);
        }
    }
}
