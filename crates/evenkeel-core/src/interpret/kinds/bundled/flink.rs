//! The Flink Kubernetes Operator.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::paths::{amount, one, text};
use super::shapes::{self, Shape};
use super::stage::Stage;
use super::whole::{Life, Whole};
use crate::object::manifest;

pub(super) const DEPLOYMENT: Whole = Whole {
    stage,
    observes: true,
    shapes: |deployment| {
        let spec = &deployment["spec"];
        let managers = amount(one(spec, "jobManager/replicas")).unwrap_or(1);
        vec![role(spec, "jobManager", managers), role(spec, "taskManager", task_managers(spec))]
    },
    references: &[("v1", "ServiceAccount", &["spec/serviceAccount"])],
    counters: &["taskManager/replicas"],
    // Two copies of a job would both consume its input, and a new one starts without its state.
    is_singleton: |deployment| one(deployment, "spec/job").is_object(),
    ..Whole::of("Flink", Life::Service)
};

fn stage(status: &Value) -> Stage {
    let has_manager = status["jobManagerDeploymentStatus"] == "READY";
    match (text(status, "jobStatus/state"), text(status, "lifecycleState")) {
        (_, "SUSPENDED") | ("SUSPENDED" | "CANCELLING" | "CANCELED", _) => Stage::Resting,
        ("FAILED", _) | (_, "FAILED") => Stage::Failed,
        ("RUNNING" | "FINISHED", _) => Stage::Running,
        ("FAILING" | "RESTARTING", _) => Stage::Restarting,
        // A session cluster has no job.
        ("", life) => Stage::running_if(has_manager && ["STABLE", "ROLLED_BACK"].contains(&life)),
        _ => Stage::Starting,
    }
}

/// Enough for the job's parallelism, unless their number is given.
fn task_managers(spec: &Value) -> i32 {
    let positive = |value| amount(value).filter(|it| *it > 0).map(i32::unsigned_abs);
    let parallelism = positive(one(spec, "job/parallelism"))
        .or(positive(setting(spec, "parallelism.default")))
        .unwrap_or(1);
    let slots = positive(setting(spec, "taskmanager.numberOfTaskSlots")).unwrap_or(1);
    amount(one(spec, "taskManager/replicas")).unwrap_or(parallelism.div_ceil(slots).cast_signed())
}

/// The configuration may be flat, or nested at the dots.
fn setting<'a>(spec: &'a Value, key: &str) -> &'a Value {
    let all = &spec["flinkConfiguration"];
    all.get(key).unwrap_or_else(|| one(all, &key.replace('.', "/")))
}

fn role(spec: &Value, field: &str, replicas: i32) -> Shape<'static> {
    let (own, name) = (&spec[field], field.to_ascii_lowercase());
    let mut resources =
        Some(own["resources"].clone()).filter(Value::is_object).unwrap_or(json!({}));
    let configured = setting(spec, &format!("{name}.memory.process.size"));
    let memory = [one(own, "resource/memory"), configured]
        .into_iter()
        .find_map(|written| shapes::jvm_bytes(written, 1));
    for (resource, amount) in [
        ("cpu", one(own, "resource/cpu").clone()),
        ("memory", memory.map_or(Value::Null, shapes::memory)),
        ("ephemeral-storage", one(own, "resource/ephemeralStorage").clone()),
    ] {
        let is_given = ["requests", "limits"]
            .iter()
            .any(|it| !manifest::at(&resources, &[it, resource]).is_null());
        if !is_given && !amount.is_null() {
            manifest::set(&mut resources, &["requests", resource], amount);
        }
    }
    let mut pod_spec = json!({});
    for holder in [spec, own] {
        shapes::overlay(&mut pod_spec, one(holder, "podTemplate/spec"));
    }
    shapes::size_main_container(&mut pod_spec, "flink-main-container", &resources);
    Shape { name: name.into(), replicas, pod_spec: Cow::Owned(pod_spec) }
}
