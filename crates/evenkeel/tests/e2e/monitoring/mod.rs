//! What an operator watches: metrics, alerts, the dashboard, JSON logs and events.

mod alerts;
mod events;
mod metrics;
mod queries;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::deployment;

const RULES: &str = "charts/evenkeel/files/alerts.yaml";
const BAD_IMAGE: &str = "registry.invalid/never:1";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}

fn rules() -> Vec<Value> {
    let file: Value = serde_saphyr::from_str(&read(RULES)).unwrap();
    let groups = file["groups"].as_array().unwrap().iter();
    groups.flat_map(|group| group["rules"].as_array().unwrap().clone()).collect()
}

fn with_bad_image(name: &str) -> Value {
    let mut workload = deployment(name, 2);
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = BAD_IMAGE.into();
    workload
}
