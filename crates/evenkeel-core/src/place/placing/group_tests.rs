//! Workloads that stay together or apart, placed in turn on one ledger.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Cluster, Time};
use serde_json::{Value, json};

use super::{Copies, place};
use crate::binding::shape::Shares;
use crate::binding::traits::Traits;
use crate::object::meta;
use crate::place::ledger::Ledger;
use crate::testing::{at, binding, cluster, typed};
use crate::view::drain::Maintenance;

struct Hub {
    clusters: Vec<Cluster>,
    bindings: BTreeMap<&'static str, Binding>,
    ledger: Ledger<&'static str, ()>,
    /// Why each binding was last refused.
    refusals: BTreeMap<&'static str, String>,
    second: i64,
}

fn together() -> Value {
    json!({"affinityGroup": "app=shop"})
}

/// A workload that takes one of these clusters, or of all.
fn draft(name: &str, replicas: i32, groups: Value, clusters: &[&str]) -> Binding {
    let mut new = binding(&[]);
    meta::set_annotation(&mut new.metadata, annotation::APPLIED_PLACEMENT, None);
    (new.spec.resource.name, new.spec.replicas) = (name.into(), replicas);
    new.spec.workload_affinity_groups = typed(groups);
    new.spec.placement = typed(json!({
        "clusterAffinity": {"clusterNames": clusters},
        "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}],
        "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"},
    }));
    new
}

impl Hub {
    fn new(room: [i64; 3]) -> Self {
        let clusters =
            ["a", "b", "c"].into_iter().zip(room).map(|(name, pods)| cluster(name, pods)).collect();
        Self {
            clusters,
            bindings: BTreeMap::new(),
            ledger: Ledger::default(),
            refusals: BTreeMap::new(),
            second: 0,
        }
    }

    fn add(&mut self, name: &'static str, replicas: i32, groups: Value, clusters: &[&str]) {
        self.bindings.insert(name, draft(name, replicas, groups, clusters));
        self.settle();
    }

    fn evict(&mut self, name: &str, cluster: &str) {
        let task =
            json!([{"fromCluster": cluster, "reason": "TaintUntolerated", "producer": "test"}]);
        self.bindings.get_mut(name).unwrap().spec.graceful_eviction_tasks = typed(task);
        self.settle();
    }

    /// Passes in the order of the names, until nothing changes.
    fn settle(&mut self) {
        let (clusters, none) = (Vec::from_iter(&self.clusters), &BTreeSet::new());
        let copies = Copies { holdings: &[], retention_ends: false, silent: none, homes: none };
        for _ in 0..5 {
            let before = self.bindings.clone();
            self.second += 1;
            self.refusals.clear();
            for (name, binding) in &mut self.bindings {
                let outcome =
                    place(binding, copies, &self.ledger.room(&clusters, at(self.second)), None);
                self.refusals.extend(outcome.err().map(|why| (*name, why.to_string())));
                self.ledger.book(name, binding, &[], ((), at(self.second)));
            }
            if self.bindings == before {
                return;
            }
        }
        panic!("it never rests");
    }

    fn shares(&self) -> Vec<String> {
        self.bindings.values().map(|it| Shares(&it.spec.clusters).to_string()).collect()
    }
}

/// `db` and `web` in `a`.
fn shop(room: [i64; 3], webs_clusters: &[&str]) -> Hub {
    let mut hub = Hub::new(room);
    hub.add("db", 2, together(), &[]);
    hub.add("web", 6, together(), webs_clusters);
    assert_eq!(hub.shares(), ["a=2", "a=6"]);
    hub
}

#[test]
fn a_group_follows_the_member_that_must_leave() {
    for evicted in ["db", "web"] {
        let mut hub = shop([21, 20, 10], &[]);
        hub.evict(evicted, "a");
        assert_eq!(hub.shares(), ["b=2", "b=6"]);
        hub.add("worker", 1, together(), &[]);
        hub.evict("worker", "b");
        assert_eq!(hub.shares(), ["c=2", "c=6", "c=1"]);
    }
}

#[test]
fn it_goes_only_where_all_may_run_and_all_fit() {
    let mut hub = shop([21, 20, 10], &["a", "c"]);
    hub.evict("db", "a");
    assert_eq!(hub.shares(), ["c=2", "c=6"]);

    let mut hub = shop([21, 7, 7], &[]);
    hub.evict("db", "a");
    assert_eq!(hub.shares(), ["a=2", "a=6"]);
    assert!(
        hub.refusals["db"]
            .contains("b, c: it must stay with shop/web-deployment, which does not fit there too")
    );
}

#[test]
fn a_member_that_cannot_move_holds_the_group_and_is_named() {
    let mut hub = shop([21, 20, 10], &[]);
    Traits { has_claims: true, ..Traits::default() }.store(hub.bindings.get_mut("db").unwrap());
    hub.evict("web", "a");
    assert_eq!(hub.shares(), ["a=2", "a=6"]);
    assert!(
        hub.refusals["web"].contains(
            "it must stay with shop/db-deployment, which cannot move: it has persistent claims"
        ),
        "{:?}",
        hub.refusals
    );
}

#[test]
fn a_newcomer_or_a_scale_up_that_does_not_fit_moves_nobody() {
    let mut hub = shop([10, 9, 9], &[]);
    hub.clusters[1] = cluster("b", 100);
    hub.add("worker", 5, together(), &[]);
    hub.bindings.get_mut("web").unwrap().spec.replicas = 30;
    hub.settle();
    assert_eq!(hub.shares(), ["a=2", "a=6", "nowhere"]);
    assert!(hub.refusals["worker"].contains("it must stay with shop/db-deployment"));
}

#[test]
fn a_rebalance_of_each_member_moves_the_group_once() {
    let mut hub = Hub::new([20, 20, 20]);
    for name in ["db", "web"] {
        hub.add(name, 3, together(), &["a"]);
    }
    hub.clusters[2] = cluster("c", 100);
    for binding in hub.bindings.values_mut() {
        let placement = binding.spec.placement.as_mut().unwrap();
        (placement.cluster_affinity, placement.spread_constraints) = (None, Vec::new());
    }
    hub.settle();
    assert_eq!(hub.shares(), ["a=3", "a=3"]);
    let asked = Some(Time(at(hub.second + 1)));
    hub.bindings.values_mut().for_each(|it| it.spec.reschedule_triggered_at = asked.clone());
    hub.settle();
    assert_eq!(hub.shares(), ["c=3", "c=3"]);
}

#[test]
fn a_job_with_components_fails_over_and_its_room_is_reserved() {
    let mut hub = Hub::new([30, 4, 5]);
    let parts = json!([{"name": "manager", "replicas": 1}, {"name": "workers", "replicas": 4}]);
    for name in ["first", "second"] {
        hub.add(name, 0, json!(null), &["a"]);
        let spec = &mut hub.bindings.get_mut(name).unwrap().spec;
        (spec.components, spec.resource.kind) = (typed(parts.clone()), "Cruncher".into());
        spec.placement.as_mut().unwrap().cluster_affinity = None;
    }
    let crunchers = json!([{"groupVersion": "apps/v1", "resources": [{"name": "crunchers", "kind": "Cruncher"}]}]);
    hub.clusters.iter_mut().for_each(|it| it.status.api_enablements = typed(crunchers.clone()));
    hub.settle();
    ["first", "second"].iter().for_each(|name| hub.evict(name, "a"));
    assert_eq!(hub.shares(), ["c", "a"]);
    assert!(hub.refusals["second"].starts_with("no cluster has room for all of its pods"));
}

#[test]
fn a_job_with_components_gets_no_second_copy_when_a_better_cluster_has_room_again() {
    let mut hub = Hub::new([1, 30, 1]);
    hub.add("job", 0, json!(null), &["b"]);
    let spec = &mut hub.bindings.get_mut("job").unwrap().spec;
    spec.components = typed(json!([{"name": "workers", "replicas": 4}]));
    (spec.resource.kind, spec.clusters) = ("Cruncher".into(), Vec::new());
    let weights =
        json!({"staticWeightList": [{"targetCluster": {"clusterNames": ["a"]}, "weight": 1}]});
    spec.placement = typed(
        json!({"replicaScheduling": {"replicaSchedulingType": "Divided", "weightPreference": weights}}),
    );
    let crunchers = json!([{"groupVersion": "apps/v1", "resources": [{"name": "crunchers", "kind": "Cruncher"}]}]);
    for room in [1, 30] {
        hub.clusters[0] = cluster("a", room);
        hub.clusters.iter_mut().for_each(|it| it.status.api_enablements = typed(crunchers.clone()));
        hub.settle();
        assert_eq!(hub.shares(), ["b"]);
    }
}

#[test]
fn a_job_that_stayed_behind_holds_no_newcomer() {
    let mut hub = shop([21, 20, 10], &[]);
    let resource = &mut hub.bindings.get_mut("db").unwrap().spec.resource;
    (resource.api_version, resource.kind) = ("batch/v1".into(), "Job".into());
    hub.settle();
    hub.evict("web", "a");
    hub.add("worker", 1, together(), &[]);
    assert_eq!(hub.shares(), ["a=2", "b=6", "b=1"]);
}

#[test]
fn a_job_joins_the_groups_other_job_where_the_rest_are_in_several_clusters() {
    let mut hub = Hub::new([10, 50, 10]);
    let jobs =
        json!([{"groupVersion": "batch/v1", "resources": [{"name": "jobs", "kind": "Job"}]}]);
    for cluster in &mut hub.clusters {
        cluster.status.api_enablements.extend(typed::<Vec<_>>(jobs.clone()));
    }
    let mut cache = draft("cache", 1, together(), &[]);
    cache.spec.placement = typed(json!({}));
    hub.bindings.insert("cache", cache);
    hub.settle();
    for (name, clusters) in [("first", &["a"][..]), ("second", &[])] {
        let mut job = draft(name, 1, together(), clusters);
        (job.spec.resource.api_version, job.spec.resource.kind) = ("batch/v1".into(), "Job".into());
        hub.bindings.insert(name, job);
        hub.settle();
    }
    assert_eq!(hub.shares(), ["a=1 b=1 c=1", "a=1", "a=1"]);
}

#[test]
fn a_duplicated_follower_keeps_its_number_of_copies() {
    let mut hub = Hub::new([20, 20, 20]);
    let confine = |hub: &mut Hub, name: &str, clusters: &[&str]| {
        let placement = hub.bindings.get_mut(name).unwrap().spec.placement.as_mut().unwrap();
        placement.cluster_affinity = Some(typed(json!({"clusterNames": clusters})));
        hub.settle();
    };
    let mut cache = draft("cache", 2, together(), &[]);
    cache.spec.placement = typed(json!({"clusterAffinity": {"clusterNames": ["a", "c"]}}));
    hub.bindings.insert("cache", cache);
    hub.settle();
    hub.add("web", 1, together(), &["c"]);
    confine(&mut hub, "cache", &["a", "b", "c"]);
    assert_eq!(hub.shares(), ["a=2 c=2", "c=1"]);
    confine(&mut hub, "web", &["b"]);
    assert_eq!(hub.shares(), ["b=2 c=2", "b=1"]);
}

#[test]
fn a_duplicated_follower_gives_up_the_copy_in_a_drained_cluster_and_no_other() {
    let mut hub = Hub::new([20, 20, 20]);
    let mut cache = draft("cache", 2, together(), &[]);
    cache.spec.placement = typed(json!({"clusterAffinity": {"clusterNames": ["a", "c"]}}));
    hub.bindings.insert("cache", cache);
    hub.settle();
    hub.add("app", 1, together(), &["b", "c"]);
    let placement = hub.bindings.get_mut("cache").unwrap().spec.placement.as_mut().unwrap();
    placement.cluster_affinity = None;
    hub.settle();
    assert_eq!(hub.shares(), ["c=1", "a=2 c=2"]);
    Maintenance::Drain.apply(&mut hub.clusters[2], at(0));
    hub.settle();
    assert_eq!(hub.shares(), ["b=1", "a=2 b=2"]);
}

#[test]
fn rivals_never_share_a_cluster_and_the_last_is_told_why() {
    let mut hub = Hub::new([100, 20, 10]);
    for name in ["one", "three", "two", "zero"] {
        hub.add(name, 1, json!({"antiAffinityGroup": "role=broker"}), &[]);
    }
    assert_eq!(hub.shares(), ["a=1", "b=1", "c=1", "nowhere"]);
    assert!(hub.refusals["zero"].contains("a: it must stay apart from shop/one-deployment"));
    hub.bindings.remove("three");
    hub.ledger.close(&"three");
    hub.settle();
    assert_eq!(hub.shares(), ["a=1", "c=1", "b=1"]);
}
