//! A workload whose pods start at a known pace, for the demo, the tests and the benchmark.

use serde_json::{Value, json};

use super::READY_AFTER;

/// The `spec` of a Deployment whose pods have the label `app=APP`.
pub fn deployment_spec(
    app: &str,
    replicas: impl Into<Value>,
    startup_seconds: u32,
    container: Value,
) -> Value {
    json!({
        "replicas": replicas.into(),
        "selector": {"matchLabels": {"app": app}},
        "template": {
            "metadata": {
                "labels": {"app": app},
                "annotations": {READY_AFTER: startup_seconds.to_string()},
            },
            "spec": {"containers": [container]},
        },
    })
}
