//! The end of a Work: why its copy is to go, and the Work's release once it has.

mod claims;
mod copy;
mod findings;
mod installed;
mod pulled;
pub(crate) mod renamed;

use std::time::Duration;

use evenkeel_api::keys::finalizer;
use evenkeel_api::{Kind, Lookup, ObjectKey, Work};
use evenkeel_core::event::{Event, EventReason, Involved};
use evenkeel_core::facts::{Aftermath, Approach, Parting, RemovalDue};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::work::removal::{self, Cause, KeepReason};
use evenkeel_runtime::Next;
use jiff::Timestamp;

use self::copy::CopyRemoval;
use crate::error::MemberError;
use crate::member::{Delay, Member};

const RECHECK_SOONEST: Duration = Duration::from_millis(500);
const RECHECK_LATEST: Duration = Duration::from_secs(15);
/// Most copies are gone by then, and cost no report.
const REPORT_AFTER: Duration = Duration::from_secs(2);

pub(crate) enum Flow {
    /// There is nothing to apply.
    Done(Next),
    /// The copy stays, for this reason if no placement wants it.
    Stays(Option<KeepReason>),
}

/// Removes a Work's copy if that is due and the gate allows it.
pub(crate) async fn attend(member: &Member, work: &Work) -> Result<Flow, MemberError> {
    let view = member.view();
    let cause = match RemovalDue::of(work, &view) {
        RemovalDue::No => return Ok(Flow::Stays(None)),
        RemovalDue::Suspended => return Ok(Flow::Done(Next::OnChange)),
        RemovalDue::UnlessItsNamespaceStays => match member.hub.its_namespace(work).await? {
            Lookup::Found(()) => return release(member, work).await,
            Lookup::Absent => Cause::Deleted,
            Lookup::Unknown => return Ok(Flow::Done(Next::OnChange)),
        },
        RemovalDue::Yes(cause) => cause,
    };
    let parting = Parting::of(work, &view);
    match parting.approach(&view) {
        Approach::Inspect => {}
        Approach::JudgeByWork => return pulled::judge(member, work).await,
        Approach::OutlastPods => return pulled::outlast_pods(member, work).await,
        Approach::LeaveBehind => {
            tell_left_behind(member, work, &MemberError::NoConnection);
            return release(member, work).await;
        }
        Approach::AwaitMember => {
            return hold(member, work, &KeepReason::Failed(MemberError::NoConnection.to_string()))
                .await;
        }
        Approach::Postpone => return Ok(Flow::Stays(None)),
    }
    if cause == Cause::Emptied
        && let Some(why) = member.surroundings().awaited(work)
    {
        return Ok(Flow::Stays(Some(why)));
    }
    let removal = CopyRemoval { member, work, cause };
    let copies = [work.spec.workload.manifests.clone(), removal::former_copies(&work.metadata)];
    let mut kept = None;
    for copy in copies.iter().flatten() {
        kept = kept.or(match removal.run(copy).await {
            Ok(kept) => kept,
            Err(error) if error.is_passing() => return Err(error),
            Err(error) if parting.may_give_up && !error.is_server_fault() => {
                tell_left_behind(member, work, &error);
                None
            }
            Err(error) => Some(KeepReason::Failed(error.to_string())),
        });
    }
    match parting.aftermath(kept) {
        Aftermath::Release => release(member, work).await,
        Aftermath::Hold(why) => hold(member, work, &why).await,
        Aftermath::Stay(why) => Ok(Flow::Stays(Some(why))),
    }
}

/// When to ask the gate again. No watch tells when the last pod has ended.
pub(crate) fn recheck(member: &Member, work: &Work, kept: Option<&KeepReason>) -> Next {
    match kept {
        None => {
            member.delays.clear(&(Delay::Removal, ObjectKey::of(&work.metadata)));
            Next::OnChange
        }
        Some(KeepReason::HoldsData) => Next::OnChange,
        Some(_) => Next::After((waited(member, work) / 4).clamp(RECHECK_SOONEST, RECHECK_LATEST)),
    }
}

fn waited(member: &Member, work: &Work) -> Duration {
    let delay = (Delay::Removal, ObjectKey::of(&work.metadata));
    Duration::MAX - member.delays.wait(&delay, Duration::MAX).unwrap_or_default()
}

/// Keeps the Work, and looks again later. If the wait lasts, its reason goes into the Work's
/// status.
async fn hold(member: &Member, work: &Work, why: &KeepReason) -> Result<Flow, MemberError> {
    if waited(member, work) >= REPORT_AFTER {
        let mut status = work.status.clone();
        removal::report(&mut status, Some(why), Timestamp::now());
        let is_news = member.hub.works().store_status(work, &status).await?;
        if is_news && matches!(why, KeepReason::Finalizer(_) | KeepReason::Failed(_)) {
            copy::tell(member, work, EventReason::RemovalHeld, &format!("stays, as {why}"));
        }
    }
    Ok(Flow::Done(recheck(member, work, Some(why))))
}

pub(crate) async fn release(member: &Member, work: &Work) -> Result<Flow, MemberError> {
    if !meta::is_terminating(&work.metadata) {
        member.hub.works().retire(work).await?;
    } else if meta::has_finalizer(&work.metadata, finalizer::PODS_ENDING) {
        member.hub.works().works.release(&work.metadata, finalizer::PODS_ENDING).await?;
        member.delays.clear(&(Delay::GracePeriod, ObjectKey::of(&work.metadata)));
        return Ok(Flow::Done(Next::After(Duration::ZERO)));
    } else {
        member.hub.works().works.release(&work.metadata, finalizer::WORK).await?;
    }
    Ok(Flow::Done(Next::OnChange))
}

fn tell_left_behind(member: &Member, work: &Work, error: &MemberError) {
    for Identity { kind, namespace, name, .. } in
        work.spec.workload.manifests.iter().map(Identity::of)
    {
        let object = ObjectKey::new(namespace, name);
        let message = format!("{kind} {object} is left behind in {}: {error}", member.name);
        tracing::warn!("{message}");
        if let Some(cluster) = member.view().cluster {
            let about = Involved::ours(Kind::Cluster, &cluster.metadata);
            member.hub.tell(Event::new(about, EventReason::LeftBehind, message));
        }
    }
}
