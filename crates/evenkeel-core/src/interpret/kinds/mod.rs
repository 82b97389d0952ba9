//! What is particular to each kind: one module per kind, behind [`KindRules`].

mod autoscaler;
mod bundled;
mod cluster_role;
pub(crate) mod cron_job;
mod daemon_set;
mod deployment;
mod disruption_budget;
mod ingress;
pub(crate) mod job;
mod load_balancer;
pub(crate) mod plain;
mod pod;
mod pod_report;
pub(crate) mod pod_template;
mod pod_traits;
pub(crate) mod references;
mod replica_set;
mod replicated;
mod rolling;
mod secret;
mod service;
pub(crate) mod service_account;
mod stateful_set;
mod summary;
mod tally;
mod volume;
mod volume_claim;

use evenkeel_api::keys::label;
use evenkeel_api::{
    AggregatedStatus, Component, Health, LabelSelector, ObjectMeta, ReplicaRequirements,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::pod_report::{Number, PodReport, are_pods_refused, has_timed_out};
pub(crate) use self::pod_template::requirements;
pub use self::pod_traits::PodTraits;
pub use self::references::CLAIM;
pub(crate) use self::rolling::PodCounts;
pub use self::rolling::Rolling;
pub use self::tally::{Release, Summing, Tally};
use crate::interpret::rules::Rules;
use crate::interpret::template::Template;
use crate::object::manifest::{self, Identity, Section, group};

/// How Evenkeel handles objects of one kind. The defaults suit a kind that needs no rule of its
/// own.
pub trait KindRules: Sync {
    fn source(&self) -> Source {
        Source::BuiltIn
    }

    /// Whether the kind has a count that is divided among clusters.
    fn has_replicas(&self) -> bool {
        false
    }

    /// The pod that an object runs, or a template for its pods: `metadata` and `spec`.
    fn pod<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        object.pointer("/spec/template").filter(|it| it.pointer("/spec/containers").is_some())
    }

    /// The object whose pod template this one runs, in place of one of its own.
    fn pod_source(&self, _object: &Value) -> Option<Dependency> {
        None
    }

    fn runs_pods(&self) -> bool {
        self.has_replicas()
    }

    /// Whether a Divided policy must give all of the object to one cluster.
    fn is_indivisible(&self, _object: &Value) -> bool {
        false
    }

    /// Whether the object must never run beside its successor.
    fn is_singleton(&self, _object: &Value) -> bool {
        false
    }

    /// For a kind whose work comes to an end: whether this object's never does.
    fn restarts(&self, object: &Value) -> bool {
        manifest::at(object, &["spec", "restartPolicy"]) == "Always"
    }

    /// Whether nothing is known of the kind but Kubernetes' conventions.
    fn is_plain(&self) -> bool {
        self.source() == Source::Generic
    }

    /// Whether that count is `spec.replicas`, which a member's autoscaler can own.
    fn is_scalable(&self) -> bool {
        self.has_replicas()
    }

    fn replicas(&self, object: &Value) -> Option<i32> {
        manifest::replicas(object).filter(|_| self.has_replicas())
    }

    /// Gives a manifest of a kind that has replicas one cluster's share of them.
    fn resize(&self, manifest: &mut Value, replicas: i32) {
        manifest::set(manifest, &["spec", "replicas"], replicas.into());
    }

    fn requirements(&self, _template: &Value) -> Option<ReplicaRequirements> {
        None
    }

    /// The shapes of pod of an object that has several, and goes whole to a cluster.
    fn components(&self, _object: &Value) -> Vec<Component> {
        Vec::new()
    }

    /// What the object refers to, and cannot run without.
    fn dependencies(&self, _template: &Value) -> Vec<Dependency> {
        Vec::new()
    }

    /// Removes what the hub assigned and a member must assign for itself.
    fn prune(&self, _manifest: &mut Value) {}

    /// Removes what the hub's API server chose, unless an override has changed it. That comes after
    /// the overrides, whose paths may lead through it.
    fn withhold(&self, _manifest: &mut Value, _template: &Template, _work: &mut ObjectMeta) {}

    /// Carries over to `desired` what the member owns in its `existing` object.
    fn retain(&self, _desired: &mut Value, _existing: &Value) {}

    /// The part of a member's object that is reported to the hub.
    fn reflect(&self, object: &Value) -> Option<Value> {
        object.get("status").filter(|it| it.is_object() && !manifest::is_too_deep(it)).cloned()
    }

    fn health(&self, _object: &Value) -> Health {
        Health::Healthy
    }

    /// Reads what [`Self::reflect`] wrote. `None` means that nothing has been collected.
    fn counts(&self, _reflected: &Value) -> Option<Counts> {
        None
    }

    /// Reads what [`Self::reflect`] wrote, for a kind that may have no use for all its replicas.
    fn wanted_pods(&self, _reflected: &Value) -> Option<i32> {
        None
    }

    /// Whether a report may count more pods than the member's size, as a rollout's surge does.
    fn may_surge(&self, _reflected: &Value) -> bool {
        false
    }

    /// Whether a report shows a release whose steps a new copy would skip.
    fn is_mid_release(&self, _reflected: &Value) -> bool {
        false
    }

    /// Whether Karmada's agent leaves `observedGeneration` out of its reports.
    fn agent_omits_observed_generation(&self) -> bool {
        false
    }

    /// Reads what [`Self::reflect`] wrote, for a kind whose work comes to an end.
    fn run(&self, _reflected: &Value) -> Option<Run> {
        None
    }

    /// Why a report says that such work has failed. It is empty if the report gives no reason.
    fn failure<'a>(&self, reflected: &'a Value) -> Option<&'a str> {
        let has_failed = self.run(reflected).is_some() && holds(reflected, "Failed");
        has_failed.then(|| condition(reflected, "Failed")["reason"].as_str().unwrap_or_default())
    }

    /// The template's next status. `None` leaves it alone.
    fn aggregate(
        &self,
        _template: &Value,
        _members: &[AggregatedStatus],
        _summing: Summing,
    ) -> Option<Value> {
        None
    }

    /// What to write in place of a `status` that the hub has refused, if older servers want another.
    fn for_older_hub(&self, _status: &Value) -> Option<Value> {
        None
    }
}

/// Where a kind's rules come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// They are for one of Kubernetes' own kinds.
    BuiltIn,
    /// They are for a kind of another project, such as "Argo Rollouts".
    Bundled { project: &'static str },
    /// Nothing is known of the kind but Kubernetes' conventions.
    Generic,
}

/// One object, or all of a kind that have certain labels, in the dependent's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependency {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
}

/// A member's replicas of one workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The member's own `spec.replicas`.
    pub desired: i32,
    pub pods: i32,
    pub available: i32,
    /// Whether the member's controller has seen the spec that these counts are meant for.
    pub observed: bool,
    /// Whether shrinking may remove available pods while unavailable ones stay.
    pub shrinks_blindly: bool,
    /// How far below the new size the available pods may fall when the copy is shrunk. It is above
    /// 0 in the middle of a rollout, where a shrink can end more pods than it lowers the size by.
    pub shrink_margin: i32,
}

/// How far a copy has come with work that must not be done twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    NothingDone,
    /// A pod is at work, and none has succeeded yet.
    Begun,
    PartlyDone,
    Finished,
}

/// Whether objects of a kind are known to run pods.
pub fn runs_pods(api_version: &str, kind: &str) -> bool {
    named(api_version, kind).runs_pods()
}

/// Whether the object's work comes to an end, and must not be done again.
pub fn runs_once(object: &Value) -> bool {
    of(object).run(&Value::Null).is_some() && !of(object).restarts(object)
}

pub fn named(api_version: &str, kind: &str) -> &'static dyn KindRules {
    match (group(api_version), kind) {
        ("apps", "Deployment") => &deployment::Deployment,
        ("apps", "StatefulSet") => &stateful_set::StatefulSet,
        ("apps", "ReplicaSet") => &replica_set::ReplicaSet,
        ("apps", "DaemonSet") => &daemon_set::DaemonSet,
        ("batch", "Job") => &job::Job,
        ("batch", "CronJob") => &cron_job::CronJob,
        ("networking.k8s.io", "Ingress") => &ingress::Ingress,
        ("", "Pod") => &pod::Pod,
        ("autoscaling", "HorizontalPodAutoscaler") => &autoscaler::Autoscaler,
        ("rbac.authorization.k8s.io", "ClusterRole") => &cluster_role::ClusterRole,
        ("policy", "PodDisruptionBudget") => &disruption_budget::DisruptionBudget,
        ("", "PersistentVolume") => &volume::Volume,
        ("", "PersistentVolumeClaim") => &volume_claim::VolumeClaim,
        ("", "Service") => &service::Service,
        ("", "ServiceAccount") => &service_account::ServiceAccount,
        ("", "Secret") => &secret::Secret,
        (group, kind) => bundled::named(group, kind).unwrap_or(&plain::Plain),
    }
}

pub fn of(object: &Value) -> &'static dyn KindRules {
    let Identity { api_version, kind, .. } = Identity::of(object);
    named(api_version, kind)
}

/// Whether the kind has bundled rules here, and none in Karmada's agent. That then reports a copy's
/// bare status, and calls it healthy.
pub(crate) fn is_new_to_agent(object: &Value) -> bool {
    let Identity { api_version, kind, .. } = Identity::of(object);
    matches!(of(object).source(), Source::Bundled { .. })
        && api_version.rsplit('/').next() != bundled::version_in_karmada(group(api_version), kind)
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A counter that servers leave out when it is zero.
fn number(fields: &Value, name: &str) -> i64 {
    fields[name].as_i64().unwrap_or(0)
}

fn healthy_if(healthy: bool) -> Health {
    if healthy { Health::Healthy } else { Health::Unhealthy }
}

/// A status's condition of one type, or null.
fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    let mut all = items(&status["conditions"]);
    all.find(|it| manifest::at(it, &["type"]) == kind).unwrap_or(&Value::Null)
}

fn holds(status: &Value, kind: &str) -> bool {
    condition(status, kind)["status"] == "True"
}

/// Takes the member's value of a field that the hub leaves open.
fn fill_in(existing: &Value, desired: &mut Value, path: &[&str]) {
    if manifest::at(desired, path).is_null() {
        manifest::copy(existing, desired, path);
    }
}

fn count(fields: &Value, name: &str) -> i32 {
    number(fields, name).max(0).try_into().unwrap_or(i32::MAX)
}

/// What only the server that holds an object may set.
const SERVER_METADATA: [&str; 10] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Removes what belongs to the server that the object came from.
pub(crate) fn prune(manifest: &mut Value) {
    crate::object::manifest::remove(manifest, &["status"]);
    for field in SERVER_METADATA {
        crate::object::manifest::remove(manifest, &["metadata", field]);
    }
    of(manifest).prune(manifest);
}

/// Whether the member's autoscaler owns the object's replica count.
pub fn retains_replicas(manifest: &Value) -> bool {
    Section::Labels.get(manifest, label::RETAIN_REPLICAS) == Some("true") && is_retainable(manifest)
}

/// Whether a copy's reports tell its size, without which that cannot be left to an autoscaler.
pub fn is_retainable(manifest: &Value) -> bool {
    of(manifest).is_scalable() || Rules::of(manifest).reports_scaled_size()
}

#[cfg(test)]
mod tests;
