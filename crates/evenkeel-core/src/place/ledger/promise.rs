//! Which replicas still await a pod, and for how long room is kept for them.

use evenkeel_api::{Binding, Health, TargetCluster, condition};
use jiff::{SignedDuration, Timestamp};

use crate::binding::conditions::{FULLY_APPLIED, PODS_STARTING};
use crate::binding::history::History;
use crate::binding::record::MoveRecord;
use crate::binding::suspension;
use crate::claim::Claim;
use crate::interpret::kinds::are_pods_refused;
use crate::work::holding::{Delivery, Holding, staying};

/// The longest that room is kept after a placement, or after a move's last progress.
pub(super) const PROMISED_FOR: SignedDuration = SignedDuration::from_mins(5);
/// If a controller has nothing to wait for and still makes no pod for this long, its pods are taken
/// to be refused, as by a quota. A StatefulSet's or a Job's status does not say so itself.
const IDLE_FOR: SignedDuration = SignedDuration::from_secs(20);

/// A job that has grown still reads as healthy until its member has seen the edit.
const SEEN_WITHIN: SignedDuration = SignedDuration::from_secs(10);

/// One workload's replicas that have no pod in one cluster.
#[derive(PartialEq)]
pub(super) struct Promise {
    pub(super) cluster: String,
    pub(super) replicas: i32,
    /// `None` once no room is kept for them.
    pub(super) until: Option<Timestamp>,
    /// The pods that the copy has.
    pods: i32,
    is_job: bool,
    outlook: Outlook,
    /// When the numbers or the outlook last changed.
    since: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
enum Outlook {
    /// The Work is on its way, or the next pod waits for an earlier one.
    Underway,
    /// Nothing is known to be wrong, and nothing is happening.
    Idle,
    Refused,
}

impl Promise {
    pub(super) fn all(
        binding: &Binding,
        holdings: &[Holding],
        earlier: &[&Self],
        now: Timestamp,
    ) -> Vec<Self> {
        let is_moving = MoveRecord::of(binding).is_some();
        // A paced move may take long, and needs the room for its later steps.
        let progress = binding.status.move_progress.as_ref().filter(|_| is_moving);
        let renewed = History::of(binding).at.max(progress.map(|it| it.last_progress_time.0));
        let is_job = !binding.spec.components.is_empty();
        let promise = |target: &TargetCluster| {
            let held = staying(holdings, &target.name);
            let reported = pods(held, is_job);
            let seen_by = renewed.and_then(|at| at.checked_add(SEEN_WITHIN).ok());
            let doubted_until = seen_by.filter(|by| is_job && reported > 0 && now < *by);
            let pods = if doubted_until.is_some() { 0 } else { reported };
            let wanted = if is_job { 1 } else { wanted_pods(binding, target, held, is_moving) };
            let replicas = wanted.saturating_sub(pods);
            if replicas <= 0 {
                return None;
            }
            let outlook = Outlook::of(binding, &target.name, held);
            let same = earlier.iter().find(|it| {
                it.cluster == target.name && (it.replicas, it.outlook) == (replicas, outlook)
            });
            let since = same.map_or(now, |it| it.since);
            // A time in the future, as from a wrong clock, would keep the room for too long, so it
            // is ignored.
            let start = renewed.filter(|at| *at <= now).unwrap_or(since);
            let latest = start.checked_add(PROMISED_FOR).ok();
            let until = match outlook {
                Outlook::Underway => latest,
                Outlook::Idle => latest.min(since.checked_add(IDLE_FOR).ok()),
                Outlook::Refused => None,
            };
            let until =
                until.map(|it| it.min(doubted_until.unwrap_or(it))).filter(|until| now < *until);
            Some(Self {
                cluster: target.name.clone(),
                replicas,
                until,
                pods: reported,
                is_job,
                outlook,
                since,
            })
        };
        binding.spec.clusters.iter().filter_map(promise).collect()
    }

    /// How many of the replicas have got their pods since.
    pub(super) fn arrived(&self, holdings: &[Holding]) -> i32 {
        pods(staying(holdings, &self.cluster), self.is_job)
            .saturating_sub(self.pods)
            .min(self.replicas)
    }
}

/// Whether the binding's copies must be read to know what it means for other placements. If not, it
/// is in no group and no room is kept for it.
pub fn depends_on_copies(binding: &Binding, now: Timestamp) -> bool {
    let Binding { metadata, spec, status } = binding;
    let placed_within =
        |time| History::of(binding).at.is_none_or(|at| now.duration_since(at).abs() < time);
    let has_its_pods = Some(status.scheduler_observed_generation) == metadata.generation
        && condition::is_true(&status.conditions, FULLY_APPLIED)
        && status.aggregated_status.iter().all(|it| it.health == Some(Health::Healthy))
        && (spec.components.is_empty() || !placed_within(SEEN_WITHIN));
    spec.workload_affinity_groups.is_some()
        || MoveRecord::of(binding).is_some()
        || (spec.replicas > 0 || !spec.components.is_empty())
            && !has_its_pods
            && placed_within(PROMISED_FOR)
}

/// A job with components counts as one pod, which it has once it is healthy.
fn pods(held: Option<&Holding>, is_job: bool) -> i32 {
    if is_job {
        return held.is_some_and(|held| held.health == Health::Healthy).into();
    }
    held.and_then(Holding::known_counts).map_or(0, |counts| counts.pods)
}

fn wanted_pods(
    binding: &Binding,
    target: &TargetCluster,
    held: Option<&Holding>,
    is_moving: bool,
) -> i32 {
    // An autoscaler or an override may have given the copy another size than its share.
    let settled = held.filter(|held| !is_moving && held.sent == target.replicas);
    let live = settled.and_then(|held| Some((held, held.current_counts()?)));
    match live {
        Some((held, counts)) => held.wanted_pods().unwrap_or(counts.desired),
        // Without a policy, nothing more is sent.
        None if Claim::on(&binding.metadata).is_none() => {
            held.map_or(0, |held| held.sent.min(target.replicas))
        }
        None => target.replicas,
    }
}

impl Outlook {
    fn of(binding: &Binding, cluster: &str, held: Option<&Holding>) -> Self {
        let mut reports = binding.status.aggregated_status.iter();
        if reports.any(|it| it.cluster_name == cluster && !it.applied_message.is_empty())
            || held.is_some_and(|held| matches!(held.delivery, Delivery::Refused(_)))
        {
            return Self::Refused;
        }
        if suspension::holds_dispatch(&binding.spec, cluster) {
            return Self::Idle;
        }
        let Some((held, counts)) = held.and_then(|held| Some((held, held.current_counts()?)))
        else {
            return Self::Underway;
        };
        let is_up = held.health == Health::Healthy && counts.available >= counts.desired;
        let is_diagnosed = condition::find(&binding.status.conditions, PODS_STARTING).is_some();
        if is_diagnosed && !is_up || held.status.as_ref().is_some_and(are_pods_refused) {
            Self::Refused
        } else if counts.pods < counts.desired && counts.available >= counts.pods {
            Self::Idle
        } else {
            Self::Underway
        }
    }
}
