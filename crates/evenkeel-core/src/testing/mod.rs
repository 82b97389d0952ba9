//! Objects for tests.

pub(crate) mod rolling;
pub(crate) mod simulated;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{Binding, Cluster, Resources, TargetCluster, Work, condition, names};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::interpret::rules::{Call, Caller, Fault, Hook, Reply, Rules};
use crate::interpret::template::Template;
use crate::object::manifest::Section;
use crate::place::placing::{self, Copies, FleetRoom, Instruction};
use crate::report::status::{Obstacles, report_members};
use crate::schedule::Failure;
use crate::work::holding::Holding;
use crate::work::member::{self, ManifestResult};

pub(crate) fn typed<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

pub(crate) fn deployment(replicas: i32) -> Template {
    let metadata =
        json!({"namespace": "shop", "name": "web", "uid": "web-uid", "resourceVersion": "1"});
    let spec = json!({"replicas": replicas});
    Template::new(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
    )
    .unwrap()
}

/// The template under a webhook that gives this answer about its replicas.
pub(crate) fn counted_by_webhook(template: &Template, answer: Result<i32, Fault>) -> Template {
    struct Counter(Result<i32, Fault>);
    impl Caller for Counter {
        fn answer(&self, _: &Hook, call: Call) -> Result<Reply, Fault> {
            let response = json!({"uid": "1", "successful": true, "replicas": self.0.clone()?});
            call.receive("1", json!({"response": response}).to_string().as_bytes())
        }
    }
    let any = ["*"];
    let hooks = Hook::all_of(typed(json!({"metadata": {"name": "all"}, "webhooks": [{
        "name": "example.com", "clientConfig": {}, "interpreterContextVersions": [],
        "rules": [{"operations": ["InterpretReplica"], "apiGroups": any, "apiVersions": any, "kinds": any}],
    }]})));
    let caller = || Arc::new(Counter(answer)) as Arc<dyn Caller>;
    let rules = template.rules().clone().with_hooks(&template.object, hooks, caller);
    Template::with_rules(rules, template.object.clone()).unwrap()
}

/// A member's object whose UID is its name.
pub(crate) fn owned(api_version: &str, kind: &str, name: &str, owner: Option<&Value>) -> Value {
    let reference = |owner: &Value| {
        let name = &owner["metadata"]["name"];
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": name})
    };
    let owners = Vec::from_iter(owner.map(reference));
    let metadata =
        json!({"namespace": "shop", "name": name, "uid": name, "ownerReferences": owners});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub(crate) fn targets(shares: &[(&str, i32)]) -> Vec<TargetCluster> {
    shares.iter().map(|&(name, replicas)| TargetCluster::new(name, replicas)).collect()
}

/// A scheduled Deployment, divided equally.
pub(crate) fn binding(shares: &[(&str, i32)]) -> Binding {
    let placement = json!({"replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}});
    typed(json!({
        "metadata": {"namespace": "shop", "name": "web-deployment", "generation": 1, "annotations": {
            annotation::APPLIED_PLACEMENT: placement.to_string(),
            annotation::CLUSTER_POLICY_NAME: "all",
        }},
        "spec": {
            "resource": deployment(0).reference(),
            "replicas": shares.iter().map(|(_, replicas)| replicas).sum::<i32>(),
            "clusters": targets(shares),
            "placement": placement,
        },
        "status": {"schedulerObservedGeneration": 1},
    }))
}

/// A healthy cluster with room for `pods` more.
pub(crate) fn cluster(name: &str, pods: i64) -> Cluster {
    typed(json!({
        "metadata": {"name": name},
        "spec": {"syncMode": "Push"},
        "status": {
            "apiEnablements": [{"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]}],
            "conditions": [{"type": "Ready", "status": "True", "reason": "ClusterReady", "message": "", "lastTransitionTime": at(0)}],
            "resourceSummary": {"allocatable": {"pods": pods.to_string()}},
        },
    }))
}

/// The binding, with the reports of these Works in its status.
pub(crate) fn with_reports(mut binding: Binding, works: &[Work], down: &[&str]) -> Binding {
    let (mut status, down) =
        (binding.status.clone(), down.iter().map(ToString::to_string).collect());
    report_members(&mut status, &binding, &holdings(works), &Obstacles::new(), &down, at(0));
    binding.status = status;
    binding
}

pub(crate) fn set_condition(binding: &mut Binding, kind: &str, holds: bool, reason: &str) {
    condition::set(&mut binding.status.conditions, kind, holds, reason, "why", at(0));
}

/// A Work that its member has not answered.
pub(crate) fn sent(cluster: &str, replicas: i32) -> Work {
    typed(json!({
        "metadata": {"namespace": names::execution_namespace(cluster), "generation": 1},
        "spec": {"workload": {"manifests": [deployment(replicas).pruned()]}},
    }))
}

/// The Work after its member has reported a Deployment of `desired` replicas.
pub(crate) fn reported(mut work: Work, desired: i32, status: Value) -> Work {
    let mut object = deployment(desired).object;
    object["metadata"]["generation"] = json!(1);
    object["status"] = status;
    work.status = member::status(&work, &[ManifestResult::right(seen(&object))], Rules::of, at(0));
    work
}

pub(crate) fn counters(pods: i32, available: i32) -> Value {
    json!({"observedGeneration": 1, "replicas": pods, "updatedReplicas": pods, "availableReplicas": available})
}

pub(crate) fn running(cluster: &str, replicas: i32, available: i32) -> Work {
    reported(sent(cluster, replicas), replicas, counters(replicas, available))
}

/// A retained copy of `share` replicas that its autoscaler has taken to `live`.
pub(crate) fn autoscaled(cluster: &str, share: i32, live: i32) -> Work {
    let mut work = sent(cluster, share);
    Section::Labels.set(&mut work.spec.workload.manifests[0], label::RETAIN_REPLICAS, "true");
    reported(work, live, counters(live, live))
}

/// The Work after an edit that its member has not answered.
pub(crate) fn stale(mut work: Work) -> Work {
    work.metadata.generation = work.metadata.generation.map(|generation| generation + 1);
    work
}

/// Everything around a binding when it is placed.
pub(crate) struct Scene<'a> {
    pub(crate) clusters: &'a [Cluster],
    pub(crate) copies: Copies<'a>,
    pub(crate) demand: Resources,
    pub(crate) now: Timestamp,
}

impl<'a> Scene<'a> {
    pub(crate) fn new(clusters: &'a [Cluster], holdings: &'a [Holding]) -> Self {
        static NONE: BTreeSet<String> = BTreeSet::new();
        let copies = Copies { holdings, retention_ends: false, silent: &NONE, homes: &NONE };
        Self { clusters, copies, demand: Resources::default(), now: at(0) }
    }

    pub(crate) fn place(
        &self,
        binding: &mut Binding,
        order: Option<&Instruction>,
    ) -> Result<(), Failure> {
        let clusters: Vec<_> = self.clusters.iter().collect();
        let fleet = FleetRoom {
            clusters: &clusters,
            reserved: &BTreeMap::new(),
            groups: &Default::default(),
            affordable: None,
            demand: &self.demand,
            now: self.now,
        };
        placing::place(binding, self.copies, &fleet, order).map(drop)
    }
}

pub(crate) fn holdings(works: &[Work]) -> Vec<Holding> {
    works.iter().map(Holding::of).collect()
}

pub(crate) fn seen(object: &Value) -> member::Seen {
    member::Seen::new(object.clone(), &Rules::of(object))
}
