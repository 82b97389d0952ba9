//! Wanted and ready replicas per cluster, as `evenkeel get` shows them.
//!
//! The field names of [`Workload`] and [`Member`] are the public output of `-o json` and `-o yaml`.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{AggregatedStatus, Binding, Cluster, Health, WorkloadReference, condition};
use serde::Serialize;

use crate::claim::Claim;
use crate::cluster::is_ready;
use crate::moves::{MOVING, Pace, Record, required, wanted};
use crate::status::{FULLY_APPLIED, SCHEDULED};
use crate::{kinds, meta, plan};

/// An object without replicas counts as one in each of its clusters.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Workload {
    #[serde(flatten)]
    pub workload: WorkloadReference,
    #[serde(flatten)]
    pub total: Count,
    pub clusters: Vec<Share>,
    pub state: State,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Share {
    pub name: String,
    #[serde(flatten)]
    pub count: Count,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Count {
    pub wanted: i64,
    pub ready: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    Ready,
    NotReady,
    Moving,
    Paused,
    Stalled,
    Unschedulable,
    Unmanaged,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    pub healthy: bool,
    /// Each as `KEY:EFFECT`.
    pub taints: Vec<String>,
    /// Those that have replicas here.
    pub workloads: usize,
    #[serde(flatten)]
    pub replicas: Count,
    /// How much of each resource its pods request.
    pub requested_percent: BTreeMap<String, i64>,
}

impl Workload {
    pub fn of(binding: &Binding) -> Self {
        let wanted: BTreeMap<_, _> = required(binding).chain(wanted(binding)).collect();
        let reports = &binding.status.aggregated_status;
        let holders = reports.iter().map(|report| report.cluster_name.as_str());
        let names: BTreeSet<_> = wanted.keys().copied().chain(holders).collect();
        let share = |name: &str| {
            let wanted = wanted.get(name).copied().unwrap_or(0);
            let report = reports.iter().find(|report| report.cluster_name == name);
            let ready = report.map_or(0, |report| ready(binding, report, wanted));
            Share { name: name.into(), count: Count { wanted: wanted.into(), ready: ready.into() } }
        };
        let clusters: Vec<_> = names.into_iter().map(share).collect();
        let mut total = Count::sum(clusters.iter().map(|share| share.count));
        let is_up = clusters.iter().all(|share| share.count.ready >= share.count.wanted);
        let (state, message) = state(binding, is_up);
        if state == State::Unschedulable {
            total.wanted = total.wanted.max(binding.spec.replicas.into());
        }
        Self { workload: plan::workload_of(binding), total, clusters, state, message }
    }
}

impl Count {
    fn sum(counts: impl Iterator<Item = Self>) -> Self {
        counts.fold(Self::default(), |sum, count| Self {
            wanted: sum.wanted + count.wanted,
            ready: sum.ready + count.ready,
        })
    }
}

pub fn members<'a>(
    clusters: impl Iterator<Item = &'a Cluster>,
    bindings: impl Iterator<Item = &'a Binding>,
) -> Vec<Member> {
    let mut counts = BTreeMap::<_, Vec<_>>::new();
    let replicated = bindings.filter(|binding| binding.spec.replicas > 0);
    for share in replicated.flat_map(|binding| Workload::of(binding).clusters) {
        counts.entry(share.name).or_default().push(share.count);
    }
    let member = |cluster: &Cluster| {
        let name = meta::name(&cluster.metadata);
        let counts = counts.remove(name).unwrap_or_default();
        let taints = cluster.spec.taints.iter();
        Member {
            name: name.into(),
            healthy: is_ready(cluster),
            taints: taints.map(|it| format!("{}:{}", it.key, it.effect.as_str())).collect(),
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
    // An accepted copy has no health only while its cluster is down, when its counts are old.
    if report.applied && report.health == Some(Health::Unknown) {
        return 0;
    }
    let rules = kinds::named(&binding.spec.resource.api_version, &binding.spec.resource.kind);
    match report.status.as_ref().and_then(|status| rules.counts(status)) {
        Some(counts) => counts.available,
        None if report.health == Some(Health::Healthy) => wanted,
        None => 0,
    }
}

fn state(binding: &Binding, is_up: bool) -> (State, String) {
    let message_if = |type_, status: &str| {
        let found = condition::find(&binding.status.conditions, type_);
        found.filter(|found| found.status == status).map(|found| found.message.clone())
    };
    if Claim::on(&binding.metadata).is_none() && binding.spec.required_by.is_empty() {
        (State::Unmanaged, "no policy selects it any more".into())
    } else if Record::of(binding).is_some() {
        let state = match Pace::of(&binding.status) {
            Some(Pace::Paused) => State::Paused,
            Some(Pace::Stalled) => State::Stalled,
            Some(Pace::Moving) | None => State::Moving,
        };
        (state, message_if(MOVING, "True").unwrap_or_default())
    } else if let Some(message) = message_if(SCHEDULED, "False") {
        (State::Unschedulable, message)
    } else {
        let is_placed = !binding.spec.clusters.is_empty();
        match message_if(FULLY_APPLIED, "False").filter(|_| is_placed) {
            Some(message) => (State::NotReady, message),
            None if is_up && (is_placed || binding.spec.replicas == 0) => {
                (State::Ready, String::new())
            }
            None => (State::NotReady, String::new()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::holding::Holding;
    use crate::status::{Obstacles, report_members};
    use crate::testing::{at, binding, cluster, running};

    fn reported(shares: &[(&str, i32)], up: &[(&str, i32)], down: &[&str]) -> Binding {
        let mut binding = binding(shares);
        let held = |&(name, up): &(&str, i32)| Holding::of(&running(name, 2, up));
        let holdings: Vec<_> = up.iter().map(held).collect();
        let down = down.iter().map(ToString::to_string).collect();
        let mut status = binding.status.clone();
        report_members(&mut status, &binding, &holdings, &Obstacles::new(), &down, at(0));
        binding.status = status;
        binding
    }

    #[test]
    fn ready_replicas_are_those_that_a_live_cluster_reports() {
        let shares = [("a", 2), ("b", 2)];
        for (up, down, ready, state) in [
            (vec![("a", 2), ("b", 2)], vec![], [2, 2], State::Ready),
            (vec![("a", 2), ("b", 1)], vec![], [2, 1], State::NotReady),
            (vec![("a", 2)], vec![], [2, 0], State::NotReady),
            (vec![("a", 2), ("b", 2)], vec!["a"], [0, 2], State::NotReady),
        ] {
            let seen = Workload::of(&reported(&shares, &up, &down));
            assert_eq!(Vec::from_iter(seen.clusters.iter().map(|it| it.count.ready)), ready);
            assert_eq!((seen.total.wanted, seen.state), (4, state), "{up:?} {down:?}");
        }
    }

    #[test]
    fn a_cluster_that_is_being_left_still_shows_what_it_runs() {
        let mut binding = reported(&[("b", 2)], &[("a", 2), ("b", 0)], &[]);
        Record::default().store(&mut binding);
        let clusters = json!([
            {"name": "a", "wanted": 0, "ready": 2},
            {"name": "b", "wanted": 2, "ready": 0},
        ]);
        let expected = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web",
            "wanted": 2, "ready": 2, "clusters": clusters, "state": "Moving",
        });
        assert_eq!(json!(Workload::of(&binding)), expected);
    }

    #[test]
    fn a_dependency_is_wanted_wherever_its_parents_are() {
        let mut secret = binding(&[]);
        let parent =
            json!({"namespace": "shop", "name": "web", "clusters": [{"name": "a", "replicas": 5}]});
        (secret.spec.replicas, secret.spec.required_by) = (0, vec![crate::testing::typed(parent)]);
        let seen = Workload::of(&secret);
        assert_eq!((seen.total, seen.state), (Count { wanted: 1, ready: 0 }, State::NotReady));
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
