//! Carrying Works to members and reports back. Each member has its own queue and workers.

mod apply;
mod members;
mod remove;
mod report;

use std::sync::Arc;

use evenkeel_api::{Health, Work};
use evenkeel_core::holding::Delivery;
use evenkeel_core::manifest::Identity;
use evenkeel_core::member::{self, Outcome, Sighting, Verdict};
use evenkeel_core::meta;
use evenkeel_runtime::{Client, Error, Next, ObjectKey};
use jiff::Timestamp;
use serde_json::Value;
use tokio::task::JoinSet;

use self::apply::{Applied, Trouble};
use self::members::Member;
pub(crate) use self::members::{Arrivals, Members};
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

/// Reads a Work's object from its member, past every cache.
pub(crate) async fn look(hub: &Hub, work: &Work) -> Result<Option<Value>, Trouble> {
    let member =
        hub.queues.members.of(&ObjectKey::of(&work.metadata)).ok_or(Trouble::NoConnection)?;
    // The caller's worker serves every member, so it must not wait for one that hangs.
    if hub.fleet.is_unreachable(&member.name) {
        return Err(Trouble::NoConnection);
    }
    let Some(manifest) = work.spec.workload.manifests.first() else { return Ok(None) };
    let store = member.store(&connection(hub, &member)?, Identity::of(manifest)).await?;
    Ok(apply::read(&store, manifest).await?)
}

fn connection(hub: &Hub, member: &Member) -> Result<Client, Trouble> {
    hub.fleet.connection(&member.name).ok_or(Trouble::NoConnection)
}

async fn reconcile(hub: Arc<Hub>, member: Arc<Member>, key: ObjectKey) -> Result<Next, Trouble> {
    let Some(stored) = hub.works.get(&key).found() else {
        member.forget(&key.name);
        hub.delays.clear(&(Delay::WorkStatus, key));
        return Ok(Next::OnChange);
    };
    let work: Work = stored.packed.unpack().map_err(Error::from)?;
    if !hub.role.leads() {
        return warm_up(&hub, &member, &work).await.map(|()| Next::OnChange);
    }
    if meta::is_terminating(&work.metadata) {
        return remove::finalize(&hub, &member, &work).await;
    }
    if hub.fleet.is_pulled(&member.name) {
        return Ok(Next::OnChange);
    }
    if !hub.fleet.is_reachable(&member.name) {
        return Ok(report_outage(&hub, &member, &work).await?);
    }

    let work = crate::secrets::whole(&hub, work).await?;
    let (client, mut outcomes, mut failure) = (connection(&hub, &member)?, Vec::new(), None);
    for ordinal in 0..work.spec.workload.manifests.len() {
        outcomes.push(match apply::manifest(&hub, &member, &client, &work, ordinal).await {
            Applied::Done(seen) => Outcome::right(seen),
            Applied::HeldBack(object) => Outcome { object, verdict: Verdict::HeldBack },
            Applied::TooSoon(left) => return Ok(Next::After(left)),
            Applied::Failed(_, trouble) if trouble.is_passing() => return Err(trouble),
            Applied::Failed(object, trouble) => {
                let verdict = Verdict::Refused(trouble.to_string());
                failure.get_or_insert(trouble);
                Outcome { object, verdict }
            }
        });
    }
    let status = member::status(&work, &outcomes, |object| hub.rules(object), Timestamp::now());
    let is_final = match &failure {
        Some(trouble) => !trouble.may_end_soon(),
        None => status.manifest_statuses.iter().all(|it| it.health == Some(Health::Healthy)),
    };
    let next = report::store(&hub, &work, status, is_final).await?;
    // The watch tells when a deletion has ended.
    failure.filter(|trouble| !matches!(trouble, Trouble::Terminating)).map_or(Ok(next), Err)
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
        let verdict = || Verdict::Refused(Trouble::NoConnection.to_string());
        let refused = |_| Outcome { object: Sighting::Unknown, verdict: verdict() };
        let outcomes: Vec<_> = work.spec.workload.manifests.iter().map(refused).collect();
        member::status(work, &outcomes, |object| hub.rules(object), Timestamp::now())
    } else {
        return Ok(Next::OnChange);
    };
    report::store(hub, work, status, true).await
}
