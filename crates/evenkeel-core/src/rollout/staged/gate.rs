//! Whether a stage has proved a revision.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::rollout::record::{Attempt, Soak};
use crate::rollout::site::Site;
use crate::rollout::stages::Stage;
use crate::rollout::{Approval, ReleaseRecord, Situation};

/// Replicas that keep coming back would otherwise keep a stage open for ever.
const MOST_BREAKS: u32 = 3;
/// Helm and GitOps tools write a workload and its configuration one after the other. Half of such an
/// edit must reach no cluster.
const GATHER_FOR: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Gate {
    /// The revision is so new that more of the same edit may follow.
    Gathering {
        until: Timestamp,
    },
    /// The release has failed or is paused.
    Shut,
    Held(String),
    /// Of the stage with this name.
    AwaitsApproval(String),
    Updating,
    Soaking {
        until: Timestamp,
    },
    Passes,
    Fails(String),
}

impl Gate {
    /// Whether the stage's clusters may be given the revision.
    pub(super) fn is_open(&self) -> bool {
        matches!(self, Self::Updating | Self::Soaking { .. })
    }
}

/// Judges the first stage that has not passed, and keeps its soak in the record. `changed` are the
/// clusters that the revision changes anything in.
pub(super) fn judge(
    stage: &Stage,
    sites: &[Site],
    changed: &BTreeSet<String>,
    record: &mut ReleaseRecord,
    situation: &Situation,
) -> Gate {
    if let Some(why) = &stage.obstacle {
        record.attempt.soak = None;
        return Gate::Held(why.clone());
    }
    let opens_at = record.latest().and_then(|it| it.at.checked_add(GATHER_FOR).ok());
    let has_begun = !record.attempt.passed.is_empty()
        || sites.iter().any(|it| it.has_goal && changed.contains(&it.name));
    if let Some(until) = opens_at.filter(|it| situation.now < *it && !has_begun) {
        return Gate::Gathering { until };
    }
    let own = || {
        sites.iter().filter(|it| stage.clusters.contains(&it.name) && changed.contains(&it.name))
    };
    let asks = own().next().is_some() || record.attempt.asking.as_ref() == Some(&stage.name);
    if let Some(name) = unapproved(stage, record, situation).filter(|_| asks) {
        record.attempt.asking = Some(stage.name.clone());
        return Gate::AwaitsApproval(name.clone());
    }
    let awaited = Vec::from_iter(own().filter(|site| site.is_awaited()));
    if awaited.iter().any(|site| !site.has_goal) {
        record.attempt.soak = None;
        return Gate::Updating;
    }
    let is_up = awaited.iter().all(|site| site.is_up());
    let runs_it = awaited.iter().any(|site| site.pods.updated > 0)
        || awaited.iter().all(|site| site.size == 0);
    if is_up && !runs_it && record.attempt.passed.is_empty() {
        return Gate::Held(
            "no pod runs it, since OnDelete or a partition leaves that to you".into(),
        );
    }
    if stage.soak.is_zero() || awaited.iter().all(|site| site.size == 0) {
        return if is_up { Gate::Passes } else { Gate::Updating };
    }
    let Some(since) = soak(&mut record.attempt, &awaited, is_up, situation.now) else {
        if record.attempt.breaks < MOST_BREAKS {
            return Gate::Updating;
        }
        return Gate::Fails(format!("replicas were lost {MOST_BREAKS} times during the soak"));
    };
    match since.checked_add(stage.soak).unwrap_or(Timestamp::MAX) {
        until if situation.now < until => Gate::Soaking { until },
        _ if is_up => Gate::Passes,
        _ => Gate::Updating,
    }
}

/// The name of an approval that the stage needs and lacks.
pub(super) fn unapproved<'a>(
    stage: &'a Stage,
    record: &ReleaseRecord,
    situation: &Situation,
) -> Option<&'a String> {
    let revision = record.goal();
    stage.approvals.iter().find(|stage| !situation.orders.approve(Approval { revision, stage }))
}

/// Since when the stage has lost no replica. Growing and shrinking are no break.
fn soak(attempt: &mut Attempt, sites: &[&Site], is_up: bool, now: Timestamp) -> Option<Timestamp> {
    let available = sites.iter().map(|site| site.pods.available.min(site.size)).sum();
    let size: i64 = sites.iter().map(|site| site.size.min(site.pods.desired)).sum();
    attempt.soak = match attempt.soak {
        Some(soak) if available < soak.available.min(size) => {
            attempt.breaks = attempt.breaks.saturating_add(1);
            None
        }
        Some(soak) => Some(Soak { available, ..soak }),
        None => is_up.then_some(Soak { since: now, available }),
    };
    attempt.soak.map(|soak| soak.since)
}
