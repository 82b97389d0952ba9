//! Defaults that a schema cannot express.
//!
//! They are written into the JSON itself, so that fields we do not know survive. The API server
//! checks the schema only afterwards: a part of the wrong shape is left for it to refuse.

use evenkeel_api::keys::finalizer;
use evenkeel_api::{Kind, Time};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{federated_hpa, id_label, permanent_id};
use crate::interpret::kinds;
use crate::object::manifest;
use crate::place::eviction::DEFAULT_GRACE_SECONDS;

type Fields = Map<String, Value>;

const UNBOUNDED: &str = "9223372036854775807";
/// The bounds of the default grades, as CPUs and memory. Each grade reaches to the next row.
const GRADE_BOUNDS: [(&str, &str); 10] = [
    ("0", "0"),
    ("1", "4Gi"),
    ("2", "16Gi"),
    ("4", "32Gi"),
    ("8", "64Gi"),
    ("16", "128Gi"),
    ("32", "256Gi"),
    ("64", "512Gi"),
    ("128", "1Ti"),
    (UNBOUNDED, UNBOUNDED),
];

/// What differs from one request to the next.
#[derive(Clone, Copy, Debug)]
pub struct PerRequest<'a> {
    pub now: Timestamp,
    /// A new UUID, for an object that needs a permanent id.
    pub id: &'a str,
}

/// Fills in an object. `old` is absent on create.
pub fn apply_defaults(kind: Kind, object: &mut Value, old: Option<&Value>, fresh: PerRequest) {
    let old_id = old.and_then(|old| permanent_id(kind, old));
    match kind {
        Kind::PropagationPolicy | Kind::ClusterPropagationPolicy => {
            let is_replaced = old_id.is_some() && permanent_id(kind, object).is_none();
            // Even over a supplied id: a copy of a policy must not inherit the original's claims.
            if old_id.is_none() || is_replaced {
                set_id(kind, object, old_id.unwrap_or(fresh.id));
            }
            let is_deleted = |old: &Value| old.pointer("/metadata/deletionTimestamp").is_some();
            if old.is_none_or(|old| is_replaced && !is_deleted(old)) {
                let namespaced = kind.is_namespaced();
                let name = if namespaced { finalizer::POLICY } else { finalizer::CLUSTER_POLICY };
                add_finalizer(object, name);
            }
            selector_namespaces(object);
            policy(object);
        }
        Kind::OverridePolicy | Kind::ClusterOverridePolicy => selector_namespaces(object),
        Kind::ResourceBinding | Kind::ClusterResourceBinding | Kind::Work => {
            if permanent_id(kind, object).is_none() {
                set_id(kind, object, old_id.unwrap_or(fresh.id));
            }
            // An agent's patch must leave the spec as it is, however that was written.
            if kind == Kind::Work && old.and_then(|old| old.get("spec")) != object.get("spec") {
                manifests(object);
            }
        }
        Kind::FederatedHpa => federated_hpa::apply_defaults(object),
        Kind::ClusterTaintPolicy | Kind::CronFederatedHpa => {}
        Kind::Cluster => cluster(object, old.is_none(), fresh.now),
        Kind::WorkloadRebalancer
        | Kind::RebalancePolicy
        | Kind::RolloutPolicy
        | Kind::FederatedResourceQuota
        | Kind::Remedy
        | Kind::ResourceInterpreterWebhookConfiguration
        | Kind::ResourceInterpreterCustomization => {}
    }
}

fn set_id(kind: Kind, object: &mut Value, id: &str) {
    if let Some(key) = id_label(kind)
        && let Some(metadata) = fields(object, "/metadata")
        && let Value::Object(labels) = fill(metadata, "labels", json!({}))
    {
        labels.insert(key.into(), id.into());
    }
}

fn add_finalizer(object: &mut Value, name: &str) {
    if let Some(metadata) = fields(object, "/metadata")
        && let Value::Array(finalizers) = fill(metadata, "finalizers", json!([]))
        && !finalizers.iter().any(|present| present == name)
    {
        finalizers.push(name.into());
    }
}

fn selector_namespaces(policy: &mut Value) {
    let Some(namespace) = policy.pointer("/metadata/namespace").cloned() else { return };
    for selector in items(policy, "/spec/resourceSelectors") {
        fill(selector, "namespace", namespace.clone());
    }
}

fn policy(policy: &mut Value) {
    for constraint in items(policy, "/spec/placement/spreadConstraints") {
        if constraint.get("spreadByLabel").is_none_or(is_unset) {
            fill(constraint, "spreadByField", "cluster".into());
        }
        fill(constraint, "minGroups", 1.into());
    }
    if let Some(scheduling) = fields(policy, "/spec/placement/replicaScheduling")
        && text(scheduling, "replicaSchedulingType") == "Divided"
    {
        fill(scheduling, "replicaDivisionPreference", "Weighted".into());
    }
    if let Some(failover) = fields(policy, "/spec/failover/application")
        && matches!(text(failover, "purgeMode"), "Gracefully" | "Graciously")
    {
        failover.entry("gracePeriodSeconds").or_insert(DEFAULT_GRACE_SECONDS.into());
    }
    let imports_a_service = items(policy, "/spec/resourceSelectors").any(|selector| {
        (text(selector, "apiVersion"), text(selector, "kind"))
            == ("multicluster.x-k8s.io/v1alpha1", "ServiceImport")
    });
    if imports_a_service && let Some(spec) = fields(policy, "/spec") {
        spec.insert("propagateDeps".into(), true.into());
    }
}

fn manifests(work: &mut Value) {
    let id = permanent_id(Kind::Work, work).unwrap_or_default().to_owned();
    let list = work.pointer_mut("/spec/workload/manifests").and_then(Value::as_array_mut);
    for manifest in list.into_iter().flatten().filter(|manifest| manifest.is_object()) {
        kinds::prune(manifest);
        set_id(Kind::Work, manifest, &id);
        manifest::record_managed_keys(manifest);
    }
}

fn cluster(cluster: &mut Value, is_new: bool, now: Timestamp) {
    for taint in items(cluster, "/spec/taints") {
        if text(taint, "effect") == "NoExecute" {
            fill(taint, "timeAdded", json!(Time(now)));
        }
    }
    let Some(spec) = fields(cluster, "/spec") else { return };
    if !text(spec, "zone").is_empty() && spec.get("zones").is_none_or(is_unset) {
        let zone = spec.remove("zone");
        spec.insert("zones".into(), json!([zone]));
    }
    if is_new {
        fill(spec, "resourceModels", default_models());
    }
    if let Some(Value::Array(models)) = spec.get_mut("resourceModels") {
        models.sort_by_key(|model| model.get("grade").and_then(Value::as_i64));
        set_bounds(models.first_mut(), "min", "0");
        set_bounds(models.last_mut(), "max", UNBOUNDED);
    }
}

fn default_models() -> Value {
    let grades = GRADE_BOUNDS.iter().zip(GRADE_BOUNDS.iter().skip(1)).enumerate();
    grades
        .map(|(grade, (min, max))| {
            json!({"grade": grade, "ranges": [
                {"name": "cpu", "min": min.0, "max": max.0},
                {"name": "memory", "min": min.1, "max": max.1},
            ]})
        })
        .collect()
}

fn set_bounds(model: Option<&mut Value>, bound: &str, amount: &str) {
    for range in model.into_iter().flat_map(|model| items(model, "/ranges")) {
        range.insert(bound.into(), amount.into());
    }
}

/// The field's value, which is `default` if it had none.
fn fill<'a>(fields: &'a mut Fields, name: &str, default: Value) -> &'a mut Value {
    let value = fields.entry(name).or_insert(Value::Null);
    if is_unset(value) {
        *value = default;
    }
    value
}

/// Go clients cannot tell an absent field from its zero value, so neither do defaults.
fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == "" || *value == 0 || value.as_array().is_some_and(Vec::is_empty)
}

fn fields<'a>(object: &'a mut Value, pointer: &str) -> Option<&'a mut Fields> {
    object.pointer_mut(pointer)?.as_object_mut()
}

fn items<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Fields> {
    let list = object.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.into_iter().flatten().filter_map(Value::as_object_mut)
}

fn text<'a>(fields: &'a Fields, name: &str) -> &'a str {
    fields.get(name).and_then(Value::as_str).unwrap_or_default()
}
