//! What the metrics count of one binding. A state names one thing about a workload, so whether it
//! serves is judged apart from it, and what was asked for on purpose is no trouble.

use evenkeel_api::{Binding, ClusterRelease, CopyState, condition};

use crate::binding::conditions::{FULLY_APPLIED, NOTHING_IS_SENT, PODS_STARTING};
use crate::binding::{shape, suspension};
use crate::report::overview::{self, Count, ShareRow, WorkloadRow, WorkloadState};
use crate::rollout::{COMES_WITH_RELEASE, Phase, ROLLING_OUT};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vitals {
    pub state: WorkloadState,
    pub phase: Option<Phase>,
    pub trouble: Option<Trouble>,
}

/// A workload has the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// It wants replicas, and none is ready.
    Down,
    /// It lacks some that no release or move is replacing.
    Short,
    /// It is not ready for another reason, such as a refused edit or a failed Job.
    Unhealthy,
    /// It serves, but its placement, move or release cannot go on.
    Blocked,
}

impl Trouble {
    pub const ALL: [Self; 4] = [Self::Down, Self::Short, Self::Unhealthy, Self::Blocked];
}

impl Vitals {
    pub fn of(binding: &Binding) -> Self {
        Self::with_row(binding, &WorkloadRow::of(binding))
    }

    /// For a caller that has the binding's row already.
    pub fn with_row(binding: &Binding, row: &WorkloadRow) -> Self {
        let phase = phase(binding);
        let trouble = shortfall(binding, row, phase).or_else(|| other(binding, row.state, phase));
        Self { state: row.state, phase, trouble }
    }
}

fn phase(binding: &Binding) -> Option<Phase> {
    match Phase::of(&binding.status)? {
        // Only the next edit would be held.
        Phase::Held if !condition::is_true(&binding.status.conditions, ROLLING_OUT) => None,
        Phase::Held if awaits_only_suspended(binding) => Some(Phase::Paused),
        phase => Some(phase),
    }
}

/// Whether dispatch is suspended to all the clusters that the release would go to next.
fn awaits_only_suspended(binding: &Binding) -> bool {
    let Some(release) = binding.status.release.as_deref() else { return false };
    let is_behind =
        |line: &&ClusterRelease| matches!(line.state, CopyState::Waiting | CopyState::Skipped);
    let behind = || release.clusters.iter().filter(is_behind);
    let stage = |line: &ClusterRelease| release.stages.iter().position(|it| it.name == line.stage);
    behind().map(stage).min().is_some_and(|next| {
        // A stage whose own clusters are all skipped may be lent another, which waits with them.
        let is_own = |line: &ClusterRelease| next.is_none() || line.state == CopyState::Skipped;
        let mut due = behind().filter(|line| stage(line) == next && is_own(line)).peekable();
        due.peek().is_some()
            && due.all(|line| suspension::holds_dispatch(&binding.spec, &line.name))
    })
}

fn shortfall(binding: &Binding, row: &WorkloadRow, phase: Option<Phase>) -> Option<Trouble> {
    // A Job's pods come and go, so only a member's word shows that they are missing.
    if shape::runs_once(binding) && !has_start_failure(binding) {
        return None;
    }
    let is_replacing = |share: &ShareRow| {
        phase == Some(Phase::Progressing) && share.release == Some(CopyState::Updating)
    };
    let (mut wanted, mut spent) = (row.total.wanted, 0);
    if suspension::holds_scheduling(&binding.spec) {
        wanted = Count::sum(row.clusters.iter().map(|it| it.count)).wanted;
    }
    for share in &row.clusters {
        if suspension::holds_dispatch(&binding.spec, &share.name) {
            wanted -= (share.count.wanted - size_in_force(binding, share)).max(0);
        } else if is_replacing(share) {
            spent += (share.count.wanted - share.count.ready).max(0);
        }
    }
    match row.total.ready {
        ready if ready >= wanted => None,
        ..=0 => Some(Trouble::Down),
        // A move that gets no further becomes Stalled.
        _ if row.state == WorkloadState::Moving => None,
        ready => (ready + spent < wanted).then_some(Trouble::Short),
    }
}

/// What a member that is sent nothing new has been told to run.
fn size_in_force(binding: &Binding, share: &ShareRow) -> i64 {
    let mut reports = binding.status.aggregated_status.iter();
    let Some(report) = reports.find(|it| it.cluster_name == share.name) else { return 0 };
    match overview::counts(binding, report) {
        Some(counts) => counts.desired.into(),
        None if report.applied => share.count.wanted,
        None => 0,
    }
}

fn other(binding: &Binding, state: WorkloadState, phase: Option<Phase>) -> Option<Trouble> {
    use WorkloadState::{Failed, NotReady, RolledBack, Stalled, Unschedulable};
    let is_suspended_release =
        phase == Some(Phase::Paused) && overview::release_state(binding) == Some(Stalled);
    match state {
        NotReady if !is_expected(binding, phase) => Some(Trouble::Unhealthy),
        Stalled if !is_suspended_release => Some(Trouble::Blocked),
        Unschedulable | Failed | RolledBack => Some(Trouble::Blocked),
        _ => has_fault(binding).then_some(Trouble::Unhealthy),
    }
}

/// Whether there is an innocent reason for a workload not to be ready.
fn is_expected(binding: &Binding, phase: Option<Phase>) -> bool {
    let unsent = condition::find(&binding.status.conditions, FULLY_APPLIED);
    phase == Some(Phase::Progressing)
        || suspension::holds_scheduling(&binding.spec)
        || match unsent.filter(|it| it.status == "False") {
            Some(unsent) => {
                [suspension::CAUSE, COMES_WITH_RELEASE].iter().any(|it| unsent.message.contains(it))
            }
            None => shape::runs_once(binding),
        }
}

fn has_fault(binding: &Binding) -> bool {
    let delivery = condition::find(&binding.status.conditions, FULLY_APPLIED);
    has_start_failure(binding)
        || delivery.is_some_and(|it| it.message.starts_with(NOTHING_IS_SENT))
        || overview::failure(binding).is_some()
        || binding.status.aggregated_status.iter().any(|it| !it.applied_message.is_empty())
}

fn has_start_failure(binding: &Binding) -> bool {
    let starting = condition::find(&binding.status.conditions, PODS_STARTING);
    starting.is_some_and(|it| it.status == "False")
}

#[cfg(test)]
mod tests {
    use evenkeel_api::Health;
    use serde_json::json;

    use super::Trouble::{Blocked, Down, Short, Unhealthy};
    use super::*;
    use crate::binding::conditions::SCHEDULED;
    use crate::binding::record::MoveRecord;
    use crate::testing::{at, binding, running, set_condition as set, typed, with_reports};

    /// Two replicas are wanted in each of `a` and `b`.
    fn with_ready([a, b]: [i32; 2]) -> Binding {
        let works = [running("a", 2, a), running("b", 2, b)];
        with_reports(binding(&[("a", 2), ("b", 2)]), &works, &[])
    }

    /// `b` waits for its turn.
    fn release(binding: &mut Binding, phase: &str, state_of_a: &str) {
        let line = |name, state| json!({"name": name, "revision": "1", "state": state});
        let clusters = [line("a", state_of_a), line("b", "Waiting")];
        binding.status.release = typed(json!({"revision": "2", "clusters": clusters}));
        set(binding, ROLLING_OUT, true, phase);
    }

    #[test]
    fn missing_replicas_count_whatever_the_state() {
        use WorkloadState::{Paused, RollingOut, Stalled, Staying, Unmanaged, Unschedulable};
        let cases: [(fn(&mut Binding), _, _); 7] = [
            (|it| release(it, "AwaitingApproval", "Healthy"), RollingOut, None),
            (|it| release(it, "Soaking", "Updating"), RollingOut, None),
            (|it| release(it, "Paused", "Updating"), Paused, None),
            (|it| release(it, "Held", "Healthy"), Stalled, Some(Blocked)),
            (|it| crate::claim::mark(&mut it.metadata, None), Unmanaged, None),
            (|it| set(it, SCHEDULED, false, "Pinned"), Staying, None),
            (|it| set(it, SCHEDULED, false, "NoClusterFit"), Unschedulable, Some(Blocked)),
        ];
        for (change, state, when_up) in cases {
            for (ready, trouble) in [([0, 0], Some(Down)), ([1, 2], Some(Short)), ([2, 2], when_up)]
            {
                let mut binding = with_ready(ready);
                change(&mut binding);
                let seen = Vitals::of(&binding);
                assert_eq!((seen.state, seen.trouble), (state, trouble), "{ready:?}");
            }
        }
    }

    #[test]
    fn a_release_excuses_only_the_member_whose_turn_goes_well() {
        for (ready, state_of_a, trouble) in [
            ([0, 2], "Updating", None),
            ([0, 2], "Failing", Some(Short)),
            ([1, 1], "Updating", Some(Short)),
            ([0, 0], "Updating", Some(Down)),
        ] {
            let mut binding = with_ready(ready);
            release(&mut binding, "Progressing", state_of_a);
            assert_eq!(Vitals::of(&binding).trouble, trouble, "{ready:?} {state_of_a}");
        }
    }

    #[test]
    fn a_move_may_spend_some_replicas_but_not_all() {
        for (ready, trouble) in [([1, 2], None), ([0, 0], Some(Down))] {
            let mut binding = with_ready(ready);
            MoveRecord::default().store(&mut binding);
            assert_eq!(Vitals::of(&binding).trouble, trouble);
        }
    }

    #[test]
    fn a_suspended_member_must_still_run_what_it_has() {
        for (ready, trouble) in [([2, 2], None), ([1, 2], Some(Short)), ([0, 0], Some(Down))] {
            let mut binding = with_ready(ready);
            binding.spec.suspension = typed(json!({"dispatching": true}));
            binding.spec.clusters[0].replicas = 5;
            let (conditions, why) = (&mut binding.status.conditions, suspension::CAUSE);
            condition::set(conditions, FULLY_APPLIED, false, "R", why, at(0));
            assert_eq!(Vitals::of(&binding).trouble, trouble, "{ready:?}");
        }
    }

    #[test]
    fn an_edit_that_is_not_sent_is_trouble() {
        let mut binding = with_ready([2, 2]);
        set(&mut binding, FULLY_APPLIED, false, "FullyAppliedFailed");
        assert_eq!(Vitals::of(&binding).trouble, Some(Unhealthy));
    }

    #[test]
    fn a_fault_counts_whatever_the_state() {
        let states: [fn(&mut Binding); 3] = [
            |it| release(it, "AwaitingApproval", "Healthy"),
            |it| crate::claim::mark(&mut it.metadata, None),
            |it| set(it, SCHEDULED, false, "Pinned"),
        ];
        let faults: [fn(&mut Binding); 3] = [
            |it| set(it, PODS_STARTING, false, "ErrImagePull"),
            |it| it.status.aggregated_status[0].applied_message = "denied".into(),
            |it| {
                let conditions = &mut it.status.conditions;
                condition::set(conditions, FULLY_APPLIED, false, "R", NOTHING_IS_SENT, at(0));
            },
        ];
        for (state, fault) in states.iter().flat_map(|state| faults.map(|fault| (state, fault))) {
            let mut binding = with_ready([2, 2]);
            state(&mut binding);
            fault(&mut binding);
            assert_eq!(Vitals::of(&binding).trouble, Some(Unhealthy), "{:?}", binding.status);
        }
    }

    #[test]
    fn a_job_is_in_trouble_only_if_it_fails_or_cannot_start() {
        let ended =
            |end| json!({"specReplicas": 2, "conditions": [{"type": end, "status": "True"}]});
        let between_pods = json!({"specReplicas": 2, "wantedPods": 2, "active": 2, "ready": 0});
        for (status, health, starts, trouble) in [
            (between_pods.clone(), Health::Healthy, true, None),
            (between_pods, Health::Healthy, false, Some(Down)),
            (ended("Complete"), Health::Healthy, true, None),
            (ended("Complete"), Health::Unknown, true, None),
            (ended("Failed"), Health::Unhealthy, true, Some(Unhealthy)),
        ] {
            let mut job = with_ready([2, 2]);
            (job.spec.resource.api_version, job.spec.resource.kind) =
                ("batch/v1".into(), "Job".into());
            for report in &mut job.status.aggregated_status {
                (report.status, report.health) = (Some(status.clone()), Some(health));
            }
            set(&mut job, PODS_STARTING, starts, "ErrImagePull");
            assert_eq!(Vitals::of(&job).trouble, trouble, "{status} {health:?}");
        }
    }
}
