//! Kubeflow's Spark Operator.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::paths::{amount, one, text};
use super::shapes::{self, MEBIBYTE, Shape};
use super::stage::Stage;
use super::whole::{Life, Whole};
use crate::object::manifest;

const DEFAULT_MEBIBYTES: i64 = 1024;
const LEAST_OVERHEAD_MEBIBYTES: i64 = 384;
/// The fields of a role that mean what they do in a pod spec.
const POD_FIELDS: [&str; 5] =
    ["nodeSelector", "tolerations", "affinity", "priorityClassName", "initContainers"];

pub(super) const APPLICATION: Whole = Whole {
    stage: |status| match text(status, "applicationState/state") {
        "RUNNING" | "SUCCEEDING" => Stage::Running,
        "FAILING" | "PENDING_RERUN" | "INVALIDATING" | "UNKNOWN" => Stage::Restarting,
        "SUSPENDING" | "SUSPENDED" => Stage::Resting,
        "COMPLETED" => Stage::Succeeded,
        "FAILED" => Stage::Failed,
        // A submission that has failed may be tried again, and has done no work.
        _ => Stage::Starting,
    },
    shapes: |application| {
        let spec = &application["spec"];
        vec![role(spec, "driver", 1), role(spec, "executor", executors(spec))]
    },
    references: &[
        ("v1", "ServiceAccount", &["spec/*/serviceAccount"]),
        (
            "v1",
            "ConfigMap",
            &["spec/sparkConfigMap", "spec/hadoopConfigMap", "spec/*/configMaps/*/name"],
        ),
        (
            "v1",
            "Secret",
            &["spec/imagePullSecrets/*", "spec/*/secrets/*/name", "spec/*/envSecretKeyRefs/*/name"],
        ),
    ],
    counters: &["executionAttempts", "submissionAttempts"],
    cause: "applicationState/errorMessage",
    // Such an application is a stream, which never ends and must not run twice.
    is_singleton: always_restarts,
    restarts: always_restarts,
    ..Whole::of("Spark Operator", Life::Job)
};

fn always_restarts(application: &Value) -> bool {
    text(application, "spec/restartPolicy/type") == "Always"
}

/// A field of the spec, or else the Spark property that it stands for.
fn setting<'a>(spec: &'a Value, path: &str, property: &str) -> &'a Value {
    Some(one(spec, path))
        .filter(|it| !it.is_null())
        .unwrap_or(manifest::at(spec, &["sparkConf", property]))
}

/// The number that it starts with.
fn executors(spec: &Value) -> i32 {
    let asked = amount(setting(spec, "executor/instances", "spark.executor.instances"));
    let dynamic = |field| {
        setting(
            spec,
            &format!("dynamicAllocation/{field}"),
            &format!("spark.dynamicAllocation.{field}"),
        )
    };
    let is_dynamic = dynamic("enabled") == true || dynamic("enabled") == "true";
    let floors = ["initialExecutors", "minExecutors"].map(|field| amount(dynamic(field)));
    let floor = floors.into_iter().flatten().max().filter(|_| is_dynamic);
    asked.max(floor).unwrap_or(1)
}

fn role(spec: &Value, name: &'static str, replicas: i32) -> Shape<'static> {
    let own = &spec[name];
    let given = |field| setting(spec, &format!("{name}/{field}"), &format!("spark.{name}.{field}"));
    let request = format!("spark.kubernetes.{name}.request.cores");
    let cores = [setting(spec, &format!("{name}/coreRequest"), &request), given("cores")];
    let cores = cores.into_iter().find(|it| !it.is_null()).cloned().unwrap_or(1.into());
    let mebibytes = |field| Some(shapes::jvm_bytes(given(field), MEBIBYTE)? / MEBIBYTE);
    let heap = mebibytes("memory").unwrap_or(DEFAULT_MEBIBYTES);
    let overhead = mebibytes("memoryOverhead").unwrap_or_else(|| overhead(spec, heap));
    let mut requests =
        json!({"cpu": cores, "memory": format!("{}Mi", heap.saturating_add(overhead))});
    if let Some((gpu, count)) = one(own, "gpu/name").as_str().zip(amount(one(own, "gpu/quantity")))
    {
        manifest::set(&mut requests, &[gpu], count.into());
    }

    let mut pod_spec = json!({});
    let fields: Value = POD_FIELDS.into_iter().map(|field| (field, own[field].clone())).collect();
    for layer in [
        one(own, "template/spec"),
        &json!({"nodeSelector": spec["nodeSelector"], "volumes": spec["volumes"]}),
        &fields,
        &json!({"containers": own["sidecars"]}),
        &json!({"containers": [{"env": own["env"], "envFrom": own["envFrom"]}]}),
    ] {
        shapes::overlay(&mut pod_spec, layer);
    }
    let main = format!("spark-kubernetes-{name}");
    shapes::size_main_container(&mut pod_spec, &main, &json!({"requests": requests}));
    Shape { name: name.into(), replicas, pod_spec: Cow::Owned(pod_spec) }
}

/// What Spark adds to a heap when it asks for a pod, in MiB.
fn overhead(spec: &Value, heap: i64) -> i64 {
    let factor = setting(spec, "memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor");
    let usual = if ["Python", "R"].contains(&text(spec, "type")) { 0.4 } else { 0.1 };
    let factor = factor.as_f64().or_else(|| factor.as_str()?.parse().ok()).unwrap_or(usual);
    ((heap as f64 * factor) as i64).max(LEAST_OVERHEAD_MEBIBYTES)
}
