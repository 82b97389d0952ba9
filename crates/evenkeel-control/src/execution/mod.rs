//! Carrying Works to members and reports back. Each member has its own queue and workers.

mod apply;
mod drift;
mod family;
mod members;
mod questions;
mod remove;
mod report;
mod write;

use std::sync::Arc;

use evenkeel_api::{Health, Work, WorkStatus};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::work::drift::Notices;
use evenkeel_core::work::holding::Delivery;
use evenkeel_core::work::member::{self, Acceptance, ManifestResult, Sighting};
use evenkeel_core::work::removal::{self, KeepReason};
use evenkeel_runtime::{Client, Error, Next, ObjectKey};
use jiff::Timestamp;
use tokio::task::JoinSet;

use self::apply::{Applied, Trouble};
use self::members::Member;
pub(crate) use self::members::{Arrivals, Members};
pub(crate) use self::questions::{census, has_begun, look, read, rehearse};
use self::remove::{Flow, renamed};
use crate::hub::{Delay, Hub};

const WORKERS_PER_MEMBER: usize = 8;

pub(crate) async fn run(hub: Arc<Hub>, mut arrivals: Arrivals) {
    let mut running = JoinSet::new();
    while let Some(member) = arrivals.recv().await {
        let hub = hub.clone();
        running.spawn(async move {
            member
                .queue
                .run(WORKERS_PER_MEMBER, |key| reconcile(hub.clone(), member.clone(), key))
                .await;
        });
    }
}

fn connection(hub: &Hub, member: &Member) -> Result<Client, Trouble> {
    hub.fleet.connection(&member.name).ok_or(Trouble::NoConnection)
}

fn is_up(status: &WorkStatus) -> bool {
    status.manifest_statuses.iter().all(|it| it.health == Some(Health::Healthy))
}

async fn reconcile(hub: Arc<Hub>, member: Arc<Member>, key: ObjectKey) -> Result<Next, Trouble> {
    let Some(stored) = hub.works.get(&key).found() else {
        member.forget(&key.name);
        for delay in [Delay::WorkStatus, Delay::Removal, Delay::GracePeriod, Delay::Renaming] {
            hub.delays.clear(&(delay, key.clone()));
        }
        return Ok(Next::OnChange);
    };
    let work: Work = stored.packed.unpack().map_err(Error::from)?;
    if !hub.role.leads() {
        return warm_up(&hub, &member, &work).await.map(|()| Next::OnChange);
    }
    let kept = match remove::attend(&hub, &member, &work).await? {
        Flow::Done(next) => return Ok(next),
        Flow::Stays(kept) => kept,
    };
    if hub.fleet.is_pulled(&member.name) {
        return Ok(Next::OnChange);
    }
    if !hub.fleet.is_reachable(&member.name) {
        return Ok(report_outage(&hub, &member, &work).await?);
    }
    deliver(&hub, &member, crate::secrets::whole(&hub, work).await?, kept).await
}

/// Applies a Work's manifests, and reports on them in one write.
async fn deliver(
    hub: &Hub,
    member: &Member,
    mut work: Work,
    mut kept: Option<KeepReason>,
) -> Result<Next, Trouble> {
    if let Flow::Done(next) = renamed::before_applying(hub, member, &mut work).await? {
        return Ok(next);
    }
    let (client, mut outcomes, mut failure) = (connection(hub, member)?, Vec::new(), None);
    let mut notices = Notices::default();
    for ordinal in 0..work.spec.workload.manifests.len() {
        outcomes.push(
            match apply::manifest(hub, member, &client, (&work, ordinal), &mut notices).await {
                Applied::Done(seen) => ManifestResult::right(seen),
                Applied::Cleared => {
                    ManifestResult { object: Sighting::Unknown, verdict: Acceptance::Right }
                }
                Applied::HeldBack(object) => {
                    ManifestResult { object, verdict: Acceptance::HeldBack }
                }
                Applied::TooSoon(left) => return Ok(Next::After(left)),
                Applied::Failed(_, trouble) if trouble.is_passing() => return Err(trouble),
                Applied::Failed(object, trouble) => {
                    let verdict = Acceptance::Refused(trouble.to_string());
                    failure.get_or_insert(trouble);
                    ManifestResult { object, verdict }
                }
            },
        );
    }
    let now = Timestamp::now();
    let mut status = member::status(&work, &outcomes, |object| hub.rules(object), now);
    if failure.is_none() {
        kept = kept.or(renamed::after_applying(hub, member, &mut work, &status).await?);
    }
    notices.report(&mut status, now);
    removal::report(&mut status, kept.as_ref(), now);
    let is_final = failure
        .as_ref()
        .map_or(is_up(&status) || notices.oversized.is_some(), |it| !it.may_end_soon());
    let next = report::store(hub, &work, status, is_final).await?;
    let next = next
        .or_sooner(remove::recheck(hub, &work, kept.as_ref()))
        .or_sooner(drift::recheck(&notices));
    // The watch tells when a deletion has ended, and no retry brings back what was deleted.
    failure
        .filter(|it| {
            !matches!(it, Trouble::Terminating | Trouble::MayHaveRun | Trouble::RanUnderAnotherName)
        })
        .map_or(Ok(next), Err)
}

/// A standby watches the kinds that the leader does.
async fn warm_up(hub: &Hub, member: &Member, work: &Work) -> Result<(), Trouble> {
    if let Some(client) =
        connection(hub, member).ok().filter(|_| hub.fleet.is_reachable(&member.name))
    {
        for manifest in &work.spec.workload.manifests {
            member.store(&client, Identity::of(manifest)).await?;
        }
    }
    Ok(())
}

/// The member's return queues its Works again, so there is nothing to retry.
async fn report_outage(hub: &Hub, member: &Member, work: &Work) -> Result<Next, Error> {
    let status = if work.spec.suspend_dispatching == Some(true) {
        member::suspension(work, Timestamp::now())
    } else if hub.is_down(&member.name) && Delivery::of(work) == Delivery::Pending {
        let verdict = || Acceptance::Refused(Trouble::NoConnection.to_string());
        let refused = |_| ManifestResult { object: Sighting::Unknown, verdict: verdict() };
        let outcomes: Vec<_> = work.spec.workload.manifests.iter().map(refused).collect();
        member::status(work, &outcomes, |object| hub.rules(object), Timestamp::now())
    } else {
        return Ok(Next::OnChange);
    };
    report::store(hub, work, status, true).await
}
