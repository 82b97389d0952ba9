//! Carrying Works to members and reports back. Each member has its own queue and workers.

mod apply;
mod members;
mod remove;

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{Health, Kind, Work};
use evenkeel_core::holding::Delivery;
use evenkeel_core::manifest::Identity;
use evenkeel_core::member::{self, Outcome};
use evenkeel_core::meta;
use evenkeel_runtime::{Client, Error, Next, ObjectKey, Part, Severity};
use jiff::Timestamp;
use serde_json::Value;
use tokio::task::JoinSet;

use self::apply::{Applied, Trouble};
use self::members::Member;
pub(crate) use self::members::{Arrivals, Members};
use crate::hub::{Delay, Hub, Subject};

const WORKERS_PER_MEMBER: usize = 8;
/// While a copy is still coming up, its reports share one write this often.
const COALESCE_FOR: Duration = Duration::from_millis(500);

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
    if meta::is_terminating(&work.metadata) {
        return remove::finalize(&hub, &member, &work).await;
    }
    if work.spec.suspend_dispatching == Some(true) {
        let held = Work { status: member::suspension(&work, Timestamp::now()), ..work.clone() };
        hub.works.update(&work.metadata, Part::Status, (&work, &held)).await?;
        return Ok(Next::OnChange);
    }
    if !hub.fleet.is_reachable(&member.name) {
        return report_outage(&hub, &member, &work).await;
    }

    let (client, mut outcomes, mut failure) = (connection(&hub, &member)?, Vec::new(), None);
    for ordinal in 0..work.spec.workload.manifests.len() {
        let (object, trouble) = match apply::manifest(&member, &client, &work, ordinal).await {
            Applied::Done(object) => (Some(object), None),
            Applied::TooSoon(left) => return Ok(Next::After(left)),
            Applied::Failed(_, trouble) if trouble.is_passing() => return Err(trouble),
            Applied::Failed(object, trouble) => (object, Some(trouble)),
        };
        outcomes.push(Outcome { object, refusal: trouble.as_ref().map(ToString::to_string) });
        failure = failure.or(trouble);
    }
    let next = report(&hub, &work, &outcomes, failure.as_ref()).await?;
    failure.map_or(Ok(next), Err)
}

async fn report(
    hub: &Hub,
    work: &Work,
    outcomes: &[Outcome],
    failure: Option<&Trouble>,
) -> Result<Next, Error> {
    let status = member::status(work, outcomes, Timestamp::now());
    let delay = (Delay::WorkStatus, ObjectKey::of(&work.metadata));
    let is_final = match failure {
        // The object's namespace may be a moment behind it.
        Some(trouble) => !trouble.is_not_found(),
        None => {
            status.manifest_statuses.iter().all(|report| report.health == Some(Health::Healthy))
        }
    };
    if status != work.status
        && !is_final
        && let Some(left) = hub.delays.wait(&delay, COALESCE_FOR)
    {
        return Ok(Next::After(left));
    }
    let reported = Work { status, ..work.clone() };
    let written = hub.works.update(&work.metadata, Part::Status, (work, &reported)).await?;
    hub.delays.clear(&delay);
    if let (Some(_), Delivery::Refused(message)) = (written, Delivery::of(&reported)) {
        hub.tell(
            Subject::new(Kind::Work, &work.metadata),
            Severity::Warning,
            "SyncFailed",
            message,
        );
    }
    Ok(Next::OnChange)
}

/// The member's return queues its Works again, so there is nothing to retry.
async fn report_outage(hub: &Hub, member: &Member, work: &Work) -> Result<Next, Trouble> {
    if hub.is_down(&member.name) && Delivery::of(work) == Delivery::Pending {
        let refused =
            |_| Outcome { object: None, refusal: Some(Trouble::NoConnection.to_string()) };
        let outcomes: Vec<_> = work.spec.workload.manifests.iter().map(refused).collect();
        report(hub, work, &outcomes, Some(&Trouble::NoConnection)).await?;
    }
    Ok(Next::OnChange)
}
