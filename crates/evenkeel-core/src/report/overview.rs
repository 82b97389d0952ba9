//! Wanted and ready replicas per cluster, as `evenkeel get` shows them.
//!
//! The field names of [`WorkloadRow`] and [`ClusterRow`] are the public output of `-o json` and `-o yaml`.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{
    AggregatedStatus, Binding, Cluster, CopyState, Health, WorkloadReference, condition,
};
use serde::Serialize;
use serde_json::Value;

use crate::binding::conditions::{FULLY_APPLIED, PODS_STARTING, SCHEDULED};
use crate::binding::record::MoveRecord;
use crate::binding::shape;
use crate::claim::Claim;
use crate::cluster::is_ready;
use crate::interpret::kinds::{self, Counts, KindRules, are_pods_refused};
use crate::moves::{MOVING, Pace, has_replicas, required, wanted};
use crate::object::meta;
use crate::place::runs;
use crate::report::status::{self, NO_POLICY, Notice};
use crate::report::syncer::REPLICAS_SYNCED;
use crate::rollout::{Phase, ROLLING_OUT};
use crate::schedule::WORK_UNDER_WAY;
use crate::work::holding::AUTOSCALED;
use crate::work::removal::KEPT;

/// One workload in `evenkeel get`. An object without replicas counts as one in each of its
/// clusters.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkloadRow {
    #[serde(flatten)]
    pub workload: WorkloadReference,
    #[serde(flatten)]
    pub total: Count,
    pub clusters: Vec<ShareRow>,
    pub state: WorkloadState,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
}

/// One workload's replicas in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ShareRow {
    pub name: String,
    #[serde(flatten)]
    pub count: Count,
    /// Of a workload whose edits are released cluster by cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// How it stands with the latest revision, during a release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<CopyState>,
    /// Its part of the traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i32>,
}

/// How many replicas are wanted, and how many are ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Count {
    pub wanted: i64,
    pub ready: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum WorkloadState {
    Ready,
    NotReady,
    Moving,
    RollingOut,
    Paused,
    Stalled,
    /// Its latest release has.
    Failed,
    RolledBack,
    Unschedulable,
    Unmanaged,
    /// It runs on where it is, though something asks for it to move.
    Staying,
    /// No placement wants it, and copies are left in members.
    Left,
    /// It is deleted, and a finalizer holds it on the hub.
    Deleting,
}

/// One member, with the totals of the workloads on it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRow {
    pub name: String,
    pub healthy: bool,
    /// Each as `KEY:EFFECT`.
    pub taints: Vec<String>,
    /// What Remedies call for, such as `TrafficControl`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remedy_actions: Vec<String>,
    /// Those that have replicas here.
    pub workloads: usize,
    #[serde(flatten)]
    pub replicas: Count,
    /// How much of each resource its pods request.
    pub requested_percent: BTreeMap<String, i64>,
}

impl WorkloadRow {
    pub fn of(binding: &Binding) -> Self {
        let wanted: BTreeMap<_, _> = required(binding).chain(wanted(binding)).collect();
        let reports = &binding.status.aggregated_status;
        let holders = reports.iter().map(|report| report.cluster_name.as_str());
        let names: BTreeSet<_> = wanted.keys().copied().chain(holders).collect();
        let notices = Notice::all(&binding.status.conditions);
        let is_autoscaled = notices.iter().any(|notice| notice.kind == AUTOSCALED);
        // An override or an autoscaler may have chosen another size than the placement's.
        let are_sizes_final = status::are_sizes_final(binding, &binding.status)
            && condition::find(&binding.status.conditions, REPLICAS_SYNCED).is_none();
        let share = |name: &str| {
            let report = reports.iter().find(|report| report.cluster_name == name);
            let own_size = report
                .and_then(|it| counts(binding, it))
                .filter(|_| is_autoscaled || are_sizes_final);
            let wanted =
                wanted.get(name).map_or(0, |share| own_size.map_or(*share, |it| it.desired));
            let ready = report.map_or(0, |report| ready(binding, report, wanted));
            let release = binding.status.release.as_deref().filter(|it| !it.revision.is_empty());
            let line = release.and_then(|it| it.clusters.iter().find(|it| it.name == name));
            ShareRow {
                name: name.into(),
                revision: line.map(|it| &it.revision).or(release.map(|it| &it.revision)).cloned(),
                release: line.map(|it| it.state),
                weight: binding
                    .status
                    .weights
                    .iter()
                    .find(|it| it.name == name)
                    .map(|it| it.weight),
                count: Count { wanted: wanted.into(), ready: ready.into() },
            }
        };
        let clusters: Vec<_> = names.into_iter().map(share).collect();
        let mut total = Count::sum(clusters.iter().map(|share| share.count));
        let (state, message) = state(binding, &clusters, &notices);
        if state == WorkloadState::Unschedulable {
            total.wanted = total.wanted.max(binding.spec.replicas.into());
        }
        Self { workload: shape::workload_of(binding), total, clusters, state, message, notices }
    }

    /// The message, and each notice that it does not already give.
    pub fn remarks(&self) -> impl Iterator<Item = &str> {
        let notices = self.notices.iter().map(|notice| notice.message.as_str());
        // A move's message gives a member's reason without the notice's "in CLUSTER: ".
        let gist = |notice| str::split_once(notice, ": ").map_or(notice, |(_, gist)| gist);
        let others = notices.filter(move |notice| !self.message.contains(gist(notice)));
        [self.message.as_str()].into_iter().filter(|message| !message.is_empty()).chain(others)
    }

    /// The remarks, on one line.
    pub fn comment(&self) -> String {
        Vec::from_iter(self.remarks()).join("; ").replace(".; ", "; ")
    }
}

impl ShareRow {
    /// Such as `4`, or during a release `5:Failing`.
    pub fn standing(&self) -> Option<String> {
        let revision = self.revision.as_ref()?;
        Some(self.release.map_or_else(|| revision.clone(), |state| format!("{revision}:{state:?}")))
    }
}

impl Count {
    pub(crate) fn sum(counts: impl Iterator<Item = Self>) -> Self {
        counts.fold(Self::default(), |sum, count| Self {
            wanted: sum.wanted + count.wanted,
            ready: sum.ready + count.ready,
        })
    }
}

pub fn members<'a>(
    clusters: impl Iterator<Item = &'a Cluster>,
    bindings: impl Iterator<Item = &'a Binding>,
) -> Vec<ClusterRow> {
    let replicated = bindings.filter(|binding| binding.spec.replicas > 0);
    members_with(clusters, Vec::from_iter(replicated.map(WorkloadRow::of)).iter())
}

/// The same, given the rows of the workloads that have replicas.
pub fn members_with<'c, 'w>(
    clusters: impl Iterator<Item = &'c Cluster>,
    replicated: impl Iterator<Item = &'w WorkloadRow>,
) -> Vec<ClusterRow> {
    let mut counts = BTreeMap::<_, Vec<_>>::new();
    for share in replicated.flat_map(|row| &row.clusters) {
        counts.entry(share.name.as_str()).or_default().push(share.count);
    }
    let member = |cluster: &Cluster| {
        let name = meta::name(&cluster.metadata);
        let counts = counts.remove(name).unwrap_or_default();
        let taints = cluster.spec.taints.iter();
        ClusterRow {
            name: name.into(),
            healthy: is_ready(cluster),
            taints: taints.map(|it| format!("{}:{}", it.key, it.effect.as_str())).collect(),
            remedy_actions: cluster.status.remedy_actions.clone(),
            workloads: counts.len(),
            replicas: Count::sum(counts.into_iter()),
            requested_percent: requested_percent(cluster),
        }
    };
    clusters.map(member).collect()
}

fn requested_percent(cluster: &Cluster) -> BTreeMap<String, i64> {
    let Some(summary) = &cluster.status.resource_summary else { return BTreeMap::new() };
    let percents = summary.allocatable.iter().filter_map(|(name, offered)| {
        let used = [&summary.allocated, &summary.allocating].map(|sum| sum.get(name).millis());
        let used: i128 = used.map(i128::from).iter().sum();
        let percent = (100 * used).checked_div(offered.millis().into())?;
        Some((name.into(), percent.try_into().ok()?))
    });
    percents.collect()
}

fn ready(binding: &Binding, report: &AggregatedStatus, wanted: i32) -> i32 {
    // A Job that has ended has no use for pods, so its counts say nothing. Its outcome stands even
    // while its cluster is down.
    match &report.status {
        Some(status) if rules(binding).failure(status).is_some() => return 0,
        Some(status) if runs::has_finished(binding, status) => return wanted,
        _ => {}
    }
    // An accepted copy's health is unknown while its cluster is down. Its last counts are then out
    // of date, so nothing counts as ready.
    if report.applied && report.health == Some(Health::Unknown) {
        return 0;
    }
    match counts(binding, report) {
        Some(counts) => counts.available,
        // A healthy copy of a kind without replicas counts as one until it is removed, even if no
        // placement wants it any more.
        None if report.health == Some(Health::Healthy) => {
            wanted.max((!has_replicas(binding)).into())
        }
        None => 0,
    }
}

fn rules(binding: &Binding) -> &'static dyn KindRules {
    kinds::named(&binding.spec.resource.api_version, &binding.spec.resource.kind)
}

pub(super) fn counts(binding: &Binding, report: &AggregatedStatus) -> Option<Counts> {
    rules(binding).counts(report.status.as_ref()?)
}

/// Whether a rollout is stuck or under way, so that the ready pods may all be of the old revision.
/// A copy that a partition or `OnDelete` holds back on purpose is unhealthy too, but is told apart
/// by having no pod that is waiting to become available.
fn lacks_new_pods(binding: &Binding, report: &AggregatedStatus) -> bool {
    let is_behind = |status| rules(binding).may_surge(status) || are_pods_refused(status);
    report.health == Some(Health::Unhealthy)
        && (report.status.as_ref().is_some_and(is_behind)
            || counts(binding, report).is_some_and(|it| it.pods > it.available || !it.observed))
}

/// Where and why a Job has failed. Its counts cannot show that: a failed Job wants no pods, and so
/// looks like one that has all it wants.
pub(crate) fn failure(binding: &Binding) -> Option<String> {
    let retired = runs::retired(binding);
    let live = binding.status.aggregated_status.iter();
    let live = live.filter_map(|report| Some((&report.cluster_name, report.status.as_ref()?)));
    live.chain(&retired).find_map(|(cluster, status)| {
        let reason = rules(binding).failure(status)?;
        let reason = if reason.is_empty() { "no reason is given" } else { reason };
        Some(format!("it has failed in {cluster}: {reason}"))
    })
}

/// The state of a release that has more to say than the members' own reports do.
pub(crate) fn release_state(binding: &Binding) -> Option<WorkloadState> {
    let release = binding.status.release.as_deref()?;
    let has_waiting = release.clusters.iter().any(|it| it.state == CopyState::Waiting);
    if release.clusters.is_empty() || release.policy.is_empty() && !has_waiting {
        return None;
    }
    match Phase::of(&binding.status)? {
        Phase::Progressing | Phase::Soaking | Phase::AwaitingApproval => {
            Some(WorkloadState::RollingOut)
        }
        Phase::Paused => Some(WorkloadState::Paused),
        Phase::Held => Some(WorkloadState::Stalled),
        Phase::Failed => Some(WorkloadState::Failed),
        Phase::RolledBack => Some(WorkloadState::RolledBack),
        Phase::Complete => None,
    }
}

/// Where replicas are missing, for when no member has given a reason.
fn shortfall(binding: &Binding, shares: &[ShareRow]) -> String {
    let why = |ShareRow { name, count, .. }: &ShareRow| {
        let report = binding.status.aggregated_status.iter().find(|it| it.cluster_name == *name);
        let Some(report) = report.filter(|it| it.applied) else {
            return format!("{name} has not reported on it");
        };
        let status = report.status.as_ref().unwrap_or(&Value::Null);
        match status["phase"].as_str() {
            _ if report.health == Some(Health::Unknown) => {
                format!("its health in {name} is unknown")
            }
            _ if has_replicas(binding) => {
                format!("{name} has {} of {} ready", count.ready, count.wanted)
            }
            Some(phase) => format!("it is {phase} in {name}"),
            None if status.get("loadBalancer").is_some() => format!("it has no address in {name}"),
            None => format!("it is unhealthy in {name}"),
        }
    };
    let short =
        Vec::from_iter(shares.iter().filter(|it| it.count.ready < it.count.wanted).map(why));
    if short.is_empty() { "it has not been placed yet".into() } else { short.join("; ") }
}

fn state(binding: &Binding, shares: &[ShareRow], notices: &[Notice]) -> (WorkloadState, String) {
    let conditions = &binding.status.conditions;
    let if_status =
        |type_, status: &str| condition::find(conditions, type_).filter(|it| it.status == status);
    let message_if = |type_, status| if_status(type_, status).map(|found| found.message.clone());
    let deletion = notices.iter().find(|notice| notice.is_deletion());
    if let Some(held) = deletion.filter(|_| meta::is_terminating(&binding.metadata)) {
        (WorkloadState::Deleting, held.message.clone())
    } else if let Some(message) =
        message_if(KEPT, "True").filter(|_| shares.is_empty() && binding.spec.replicas == 0)
    {
        (WorkloadState::Left, message)
    } else if Claim::on(&binding.metadata).is_none() && binding.spec.required_by.is_empty() {
        (WorkloadState::Unmanaged, NO_POLICY.into())
    } else if MoveRecord::of(binding).is_some() {
        let state = match Pace::of(&binding.status) {
            Some(Pace::Paused) => WorkloadState::Paused,
            Some(Pace::Stalled) => WorkloadState::Stalled,
            Some(Pace::Moving) | None => WorkloadState::Moving,
        };
        (state, message_if(MOVING, "True").unwrap_or_default())
    } else if let Some(held) = deletion {
        (WorkloadState::Deleting, held.message.clone())
    } else if let Some(refusal) = if_status(SCHEDULED, "False") {
        let stays = ["Pinned", WORK_UNDER_WAY].contains(&refusal.reason.as_str());
        (
            if stays { WorkloadState::Staying } else { WorkloadState::Unschedulable },
            refusal.message.clone(),
        )
    } else if let Some(state) = release_state(binding) {
        (
            state,
            condition::find(conditions, ROLLING_OUT)
                .map(|it| it.message.clone())
                .unwrap_or_default(),
        )
    } else {
        let is_placed = !binding.spec.clusters.is_empty() || !runs::retired(binding).is_empty();
        let unsent = message_if(FULLY_APPLIED, "False").filter(|_| is_placed || !shares.is_empty());
        let is_up = shares.iter().all(|share| share.count.ready >= share.count.wanted);
        let reports = || binding.status.aggregated_status.iter();
        let behind = reports().find(|report| is_up && lacks_new_pods(binding, report));
        let behind = behind.map(|it| format!("its new revision is not up in {}", it.cluster_name));
        let cause = unsent.or_else(|| message_if(PODS_STARTING, "False"));
        let releasing = condition::find(conditions, ROLLING_OUT)
            .filter(|_| {
                matches!(Phase::of(&binding.status), Some(Phase::Progressing | Phase::Failed))
            })
            .map(|it| it.message.clone());
        match cause.or_else(|| failure(binding)).or(behind).or(releasing) {
            Some(message) => (WorkloadState::NotReady, message),
            None if is_up && (is_placed || binding.spec.replicas == 0) => {
                (WorkloadState::Ready, String::new())
            }
            None => (WorkloadState::NotReady, shortfall(binding, shares)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{at, binding, cluster, running, with_reports};

    fn reported(shares: &[(&str, i32)], up: &[(&str, i32)], down: &[&str]) -> Binding {
        let works = Vec::from_iter(up.iter().map(|&(name, up)| running(name, 2, up)));
        with_reports(binding(shares), &works, down)
    }

    #[test]
    fn ready_replicas_are_those_that_a_live_cluster_reports() {
        let shares = [("a", 2), ("b", 2)];
        for (up, down, ready, state) in [
            (vec![("a", 2), ("b", 2)], vec![], [2, 2], WorkloadState::Ready),
            (vec![("a", 2), ("b", 1)], vec![], [2, 1], WorkloadState::NotReady),
            (vec![("a", 2)], vec![], [2, 0], WorkloadState::NotReady),
            (vec![("a", 2), ("b", 2)], vec!["a"], [0, 2], WorkloadState::NotReady),
        ] {
            let seen = WorkloadRow::of(&reported(&shares, &up, &down));
            assert_eq!(Vec::from_iter(seen.clusters.iter().map(|it| it.count.ready)), ready);
            assert_eq!((seen.total.wanted, seen.state), (4, state), "{up:?} {down:?}");
        }
    }

    #[test]
    fn a_copy_that_an_override_has_made_smaller_is_ready_at_that_size() {
        for (is_sent, wanted, state) in
            [(true, 2, WorkloadState::Ready), (false, 5, WorkloadState::NotReady)]
        {
            let mut binding = reported(&[("a", 5)], &[("a", 2)], &[]);
            condition::set(&mut binding.status.conditions, FULLY_APPLIED, is_sent, "R", "", at(0));
            let seen = WorkloadRow::of(&binding);
            assert_eq!((seen.total, seen.state), (Count { wanted, ready: 2 }, state));
        }
    }

    #[test]
    fn a_cluster_that_is_being_left_still_shows_what_it_runs() {
        let mut binding = reported(&[("b", 2)], &[("a", 2), ("b", 0)], &[]);
        MoveRecord::default().store(&mut binding);
        let clusters = json!([
            {"name": "a", "wanted": 0, "ready": 2},
            {"name": "b", "wanted": 2, "ready": 0},
        ]);
        let expected = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web",
            "wanted": 2, "ready": 2, "clusters": clusters, "state": "Moving",
        });
        assert_eq!(json!(WorkloadRow::of(&binding)), expected);
    }

    #[test]
    fn a_dependency_is_wanted_wherever_its_parents_are() {
        let mut secret = binding(&[]);
        let parent =
            json!({"namespace": "shop", "name": "web", "clusters": [{"name": "a", "replicas": 5}]});
        (secret.spec.replicas, secret.spec.required_by) = (0, vec![crate::testing::typed(parent)]);
        let seen = WorkloadRow::of(&secret);
        assert_eq!(
            (seen.total, seen.state),
            (Count { wanted: 1, ready: 0 }, WorkloadState::NotReady)
        );
    }

    #[test]
    fn a_condition_gives_the_state_or_a_remark() {
        for (type_, holds, reason, state) in [
            (PODS_STARTING, false, "ErrImagePull", WorkloadState::NotReady),
            (ROLLING_OUT, false, "Failed", WorkloadState::NotReady),
            (SCHEDULED, false, "Pinned", WorkloadState::Staying),
            (SCHEDULED, false, "WorkUnderWay", WorkloadState::Staying),
            (SCHEDULED, false, "NoClusterFit", WorkloadState::Unschedulable),
            ("DeletionHeld", true, "Finalizer", WorkloadState::Deleting),
            ("Contested", true, "FieldKeepsChanging", WorkloadState::Ready),
            (KEPT, true, "CopyLeft", WorkloadState::Ready),
        ] {
            let mut binding = reported(&[("a", 2)], &[("a", 2)], &[]);
            condition::set(&mut binding.status.conditions, type_, holds, reason, "why", at(0));
            let seen = WorkloadRow::of(&binding);
            assert_eq!(
                (seen.state, Vec::from_iter(seen.remarks())),
                (state, vec!["why"]),
                "{reason}"
            );
        }
    }

    #[test]
    fn an_object_whose_only_copies_are_left_ones_says_so() {
        let mut claim = binding(&[]);
        crate::claim::mark(&mut claim.metadata, None);
        condition::set(&mut claim.status.conditions, KEPT, true, "CopyLeft", "why", at(0));
        assert_eq!(WorkloadRow::of(&claim).state, WorkloadState::Left);
    }

    #[test]
    fn old_pods_do_not_make_a_new_revision_ready() {
        for (kind, pods, updated, state) in [
            ("Deployment", 3, 1, WorkloadState::NotReady),
            ("Deployment", 2, 0, WorkloadState::NotReady),
            ("StatefulSet", 2, 1, WorkloadState::Ready),
        ] {
            let mut binding = reported(&[("a", 2)], &[("a", 2)], &[]);
            binding.spec.resource.kind = kind.into();
            let report = &mut binding.status.aggregated_status[0];
            let status = report.status.as_mut().unwrap();
            (status["replicas"], status["updatedReplicas"]) = (json!(pods), json!(updated));
            report.health = Some(Health::Unhealthy);
            assert_eq!(WorkloadRow::of(&binding).state, state, "{kind} {pods} {updated}");
        }
    }

    #[test]
    fn a_job_that_has_failed_is_not_ready() {
        for (end, state, ready) in
            [("Complete", WorkloadState::Ready, 2), ("Failed", WorkloadState::NotReady, 0)]
        {
            let mut job = reported(&[("a", 2)], &[("a", 2)], &[]);
            (job.spec.resource.api_version, job.spec.resource.kind) =
                ("batch/v1".into(), "Job".into());
            let conditions = json!([{"type": end, "status": "True"}]);
            job.status.aggregated_status[0].status =
                Some(json!({"specReplicas": 2, "conditions": conditions}));
            for health in [Health::Healthy, Health::Unknown] {
                job.status.aggregated_status[0].health = Some(health);
                let row = WorkloadRow::of(&job);
                assert_eq!((row.state, row.total), (state, Count { wanted: 2, ready }));
            }

            let report = job.status.aggregated_status.remove(0).status;
            job.spec.clusters.clear();
            let finished = evenkeel_api::keys::annotation::FINISHED;
            meta::set_json_annotation(&mut job.metadata, finished, &json!({"a": report}));
            assert_eq!(WorkloadRow::of(&job).state, state, "once its copy has gone");
        }
    }

    #[test]
    fn a_workload_at_zero_is_ready() {
        let stopped = with_reports(binding(&[("a", 0)]), &[running("a", 0, 0)], &[]);
        let seen = WorkloadRow::of(&stopped);
        assert_eq!((seen.total, seen.state), (Count::default(), WorkloadState::Ready));
    }

    #[test]
    fn a_member_sums_its_workloads() {
        let bindings = [1, 2].map(|up| reported(&[("a", 2)], &[("a", up)], &[]));
        let mut a = cluster("a", 40);
        a.status.resource_summary.as_mut().unwrap().allocated =
            crate::testing::typed(json!({"pods": "4"}));
        let expected = json!([{
            "name": "a", "healthy": true, "taints": [], "workloads": 2, "wanted": 4, "ready": 3,
            "requestedPercent": {"pods": 10},
        }]);
        assert_eq!(json!(members([&a].into_iter(), bindings.iter())), expected);
    }
}
