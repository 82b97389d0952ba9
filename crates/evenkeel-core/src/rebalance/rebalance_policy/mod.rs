//! When a RebalancePolicy creates a rebalancer.
//!
//! A run takes two writes: the rebalancer, then the policy's status. The rebalancer's name follows
//! from the stored status and it carries its run with it, so the second write is made from the
//! first alone, whether or not the process died in between. No trigger is spent twice or lost.

mod activity;
mod members;
mod observation;
mod schedule;
mod survey;

use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Kind, ObjectMeta, RebalancePolicy, RebalancePolicyStatus, RebalanceResult, RebalanceRun,
    RebalancerSpec, Time, WorkloadRebalancer, WorkloadReference, condition, names,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

pub use self::activity::Activity;
pub use self::members::MemberStates;
pub use self::observation::{holds_back, news, review};
pub(crate) use self::schedule::{InvalidSchedule, Schedule};
pub use self::survey::{Candidates, survey};
use crate::object::meta;
use crate::{rebalance, whole_seconds};

/// So many workloads fit in one rebalancer, with their status, however long their names.
const BATCH: usize = 1_000;
const KEPT_REBALANCERS: i64 = 3;
/// Leaves room for a hash and a number in a name.
const LONGEST_STEM: usize = 200;
const MOST_TRIGGERS_NAMED: usize = 5;

pub struct Situation<'a> {
    pub members: MemberStates<'a>,
    /// Those that the policy owns.
    pub rebalancers: &'a [&'a WorkloadRebalancer],
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub struct PolicyDecision {
    pub status: RebalancePolicyStatus,
    /// Once this exists, decide again instead of storing `status`.
    pub create: Option<WorkloadRebalancer>,
    /// Finished rebalancers that are no longer kept.
    pub delete: Vec<ObjectMeta>,
    pub wake_at: Option<Timestamp>,
}

/// The policy that created a rebalancer.
pub fn owner(rebalancer: &WorkloadRebalancer) -> Option<&OwnerReference> {
    let kind = Kind::RebalancePolicy;
    let mut owners = rebalancer.metadata.owner_references.iter().flatten();
    owners.find(|owner| owner.kind == kind.name() && owner.api_version == kind.api_version())
}

/// `survey` is costly, and is called only when a rebalancer is due. It looks at the selected
/// workloads that sort after the one given, or says why that must wait.
pub fn decide(
    policy: &RebalancePolicy,
    facts: &Situation,
    survey: impl Fn(Option<&WorkloadReference>) -> Result<Candidates, Activity>,
) -> PolicyDecision {
    let (schedule, now) = (Schedule::of(&policy.spec.triggers), whole_seconds(facts.now));
    let mut pass = Deliberation { policy, facts, schedule, now, status: policy.status.clone() };
    pass.catch_up();
    let (create, activity) = match pass.advance(survey) {
        Ok(rebalancer) => (Some(rebalancer), None),
        Err(activity) => (None, Some(activity)),
    };
    let mut status = pass.status;
    activity.as_ref().inspect(|activity| activity.record(&mut status, now));

    let scheduled = status.next_schedule_time.as_ref().map(|time| time.0);
    let timers = scheduled.into_iter().chain(activity.and_then(|activity| activity.ends(now)));
    let newest = status.rebalancer_count;
    let is_kept = |name| (0..KEPT_REBALANCERS).any(|age| name == nth(policy, newest - age));
    let spent = facts.rebalancers.iter().filter(|it| {
        has_finished(it)
            && !meta::is_terminating(&it.metadata)
            && !is_kept(meta::name(&it.metadata))
    });
    let delete = spent.map(|rebalancer| rebalancer.metadata.clone()).collect();
    PolicyDecision { create, delete, wake_at: timers.filter(|time| *time > now).min(), status }
}

struct Deliberation<'a> {
    policy: &'a RebalancePolicy,
    facts: &'a Situation<'a>,
    schedule: Result<Option<Schedule>, InvalidSchedule>,
    now: Timestamp,
    status: RebalancePolicyStatus,
}

impl<'a> Deliberation<'a> {
    /// Brings the status up to date with an edit of the policy, with a rebalancer that was created
    /// but not recorded, and with recoveries and joins that trigger no run.
    fn catch_up(&mut self) {
        let (policy, members) = (self.policy, &self.facts.members);
        if self.status.observed_generation == 0 {
            self.status.observed_clusters = members.baseline(policy);
        }
        let generation = policy.metadata.generation.unwrap_or(1);
        let is_edited = self.status.observed_generation != generation;
        let is_owed = self.is_scheduled(self.now) && !policy.spec.triggers.schedule.is_empty();
        if (is_edited && !is_owed) || self.status.next_schedule_time.is_none() {
            self.schedule_after(self.now);
        }
        self.status.observed_generation = generation;

        let next = self.status.rebalancer_count.saturating_add(1);
        if let Some(created) = self.rebalancer(&nth(policy, next)) {
            let run = meta::annotation(&created.metadata, annotation::RUN);
            let run = run.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            self.status.rebalancer_count = next;
            self.begin(RebalanceRun { rebalancer: nth(policy, next), ..run });
        }
        let observed = &mut self.status.observed_clusters;
        *observed = members.caught_up(&policy.spec, observed, self.now, false);
    }

    /// The rebalancer to create now, or why there is none.
    fn advance(
        &mut self,
        survey: impl Fn(Option<&WorkloadReference>) -> Result<Candidates, Activity>,
    ) -> Result<WorkloadRebalancer, Activity> {
        if let Some(mut run) = self.status.last_run.clone().filter(|run| run.finish_time.is_none())
        {
            let rebalancer = self.rebalancer(&run.rebalancer);
            if let Some(running) = rebalancer.filter(|it| !has_finished(it)) {
                return Err(self.progress(running));
            }
            for entry in rebalancer.iter().flat_map(|it| &it.status.observed_workloads) {
                run.successful += i64::from(entry.result == Some(RebalanceResult::Successful));
                run.failed += i64::from(entry.result == Some(RebalanceResult::Failed));
            }
            match rebalancer {
                None => run.message += "; its rebalancer was deleted",
                Some(it) if rebalance::is_aborted(it) => run.message += "; aborted",
                Some(full) if full.spec.workloads.len() >= BATCH => {
                    self.check_permitted()?;
                    let movers = survey(full.spec.workloads.iter().max())?.movers;
                    if !movers.is_empty() {
                        return Ok(self.next_rebalancer(&run, movers));
                    }
                }
                Some(_) => {}
            }
            self.finish(run);
        }

        let trigger = self.due()?;
        let Candidates { movers, message } = survey(None)?;
        let start_time = Some(Time(self.now));
        let run = RebalanceRun { trigger, message, start_time, ..Default::default() };
        if movers.is_empty() {
            self.begin(RebalanceRun { finish_time: Some(Time(self.now)), ..run });
            return Err(self.idle());
        }
        Ok(self.next_rebalancer(&run, movers))
    }

    /// The triggers of a run that may begin now.
    fn due(&self) -> Result<String, Activity> {
        self.check_permitted()?;
        let (spec, status) = (&self.policy.spec, &self.status);
        let mut triggers = self.facts.members.triggers(spec, &status.observed_clusters, self.now);
        let unnamed = triggers.drain(MOST_TRIGGERS_NAMED.min(triggers.len())..).count();
        triggers.extend((unnamed > 0).then(|| format!("{unnamed} more members")));
        triggers.extend(self.is_scheduled(self.now).then(|| "the schedule".into()));
        if triggers.is_empty() {
            return Err(self.idle());
        }
        let trigger = triggers.join(", ");
        match status.last_rebalance_time.as_ref().map(|end| later(end.0, spec.cooldown_seconds)) {
            Some(until) if until > self.now => Err(Activity::CoolingDown { trigger, until }),
            _ => Ok(trigger),
        }
    }

    fn check_permitted(&self) -> Result<(), Activity> {
        if self.policy.spec.suspend {
            return Err(Activity::Suspended);
        }
        self.facts.members.unstable(&self.policy.spec, self.now).map_or(Ok(()), Err)
    }

    /// Spends every trigger that was due when the run began.
    fn begin(&mut self, run: RebalanceRun) {
        let began = run.start_time.as_ref().map_or(self.now, |time| time.0);
        let observed = &mut self.status.observed_clusters;
        *observed = self.facts.members.caught_up(&self.policy.spec, observed, began, true);
        if self.is_scheduled(began) {
            self.schedule_after(began);
        }
        self.status.last_run = Some(run);
    }

    fn finish(&mut self, run: RebalanceRun) {
        let finished =
            self.rebalancer(&run.rebalancer).and_then(|it| it.status.finish_time.clone());
        let finish_time = finished.or(Some(Time(self.now)));
        self.status.last_rebalance_time.clone_from(&finish_time);
        self.status.last_run = Some(RebalanceRun { finish_time, ..run });
    }

    fn next_rebalancer(
        &self,
        run: &RebalanceRun,
        mut workloads: Vec<WorkloadReference>,
    ) -> WorkloadRebalancer {
        let RebalancePolicy { metadata: own, spec, .. } = self.policy;
        let owner = OwnerReference {
            api_version: Kind::RebalancePolicy.api_version(),
            kind: Kind::RebalancePolicy.name().into(),
            name: meta::name(own).into(),
            uid: meta::uid(own).into(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        let name = Some(nth(self.policy, self.status.rebalancer_count.saturating_add(1)));
        let mut metadata =
            ObjectMeta { name, owner_references: Some(vec![owner]), ..Default::default() };
        meta::set_json_annotation(&mut metadata, annotation::RUN, run);
        workloads.truncate(BATCH);
        let spec = RebalancerSpec { workloads, pacing: spec.pacing.clone(), ..Default::default() };
        WorkloadRebalancer { metadata, spec, ..Default::default() }
    }

    fn progress(&self, running: &WorkloadRebalancer) -> Activity {
        let complete = condition::find(&running.status.conditions, rebalance::COMPLETE);
        let mut progress = complete.map_or("created", |it| &it.message).to_owned();
        if rebalance::is_paused(running) {
            progress += "; paused";
        } else if let Some(wait) = self.facts.members.unstable(&self.policy.spec, self.now) {
            progress += &format!("; starts no more for now: {wait}");
        }
        Activity::Rebalancing { rebalancer: meta::name(&running.metadata).into(), progress }
    }

    fn idle(&self) -> Activity {
        if let Err(why) = &self.schedule {
            return Activity::InvalidSchedule(why.to_string());
        }
        let triggers = &self.policy.spec.triggers;
        let awaited = [
            triggers.cluster_recovered.then(|| "a member to recover".into()),
            triggers.cluster_joined.then(|| "a member to join".into()),
            self.status.next_schedule_time.as_ref().map(|time| time.0.to_string()),
        ];
        Activity::Idle { awaits: Vec::from_iter(awaited.into_iter().flatten()).join(" or ") }
    }

    fn rebalancer(&self, name: &str) -> Option<&'a WorkloadRebalancer> {
        self.facts.rebalancers.iter().copied().find(|it| meta::name(&it.metadata) == name)
    }

    fn is_scheduled(&self, time: Timestamp) -> bool {
        self.status.next_schedule_time.as_ref().is_some_and(|next| next.0 <= time)
    }

    fn schedule_after(&mut self, time: Timestamp) {
        let schedule = self.schedule.as_ref().ok().and_then(Option::as_ref);
        self.status.next_schedule_time = schedule.and_then(|it| it.after(time)).map(Time);
    }
}

/// The name of a policy's rebalancer. A later policy of the same name has other ones.
fn nth(policy: &RebalancePolicy, number: i64) -> String {
    let stem: String = meta::name(&policy.metadata).chars().take(LONGEST_STEM).collect();
    let hash = names::fnv1a32(meta::uid(&policy.metadata));
    format!("{}-{hash:08x}-{number}", stem.trim_end_matches('.'))
}

fn has_finished(rebalancer: &WorkloadRebalancer) -> bool {
    rebalancer.status.finish_time.is_some()
        && rebalancer.metadata.generation == Some(rebalancer.status.observed_generation)
}

fn later(time: Timestamp, seconds: i32) -> Timestamp {
    time.checked_add(SignedDuration::from_secs(seconds.into())).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests;
