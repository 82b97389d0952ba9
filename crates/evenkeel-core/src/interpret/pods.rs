//! How a member's pods relate to a copy that is to go.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::interpret::family::owners;
use crate::interpret::kinds::{self, Run, references};
use crate::object::manifest::{Identity, Section, at};

/// Whether a pod, or one made from a pod template, mounts the object, runs as it or serves it.
pub fn needs(pod: &Value, object: &Value) -> bool {
    let Identity { kind, name, .. } = Identity::of(object);
    if kind == "Service" {
        let selector = at(object, &["spec", "selector"]).as_object().filter(|it| !it.is_empty());
        let has = |(key, value): (&String, &Value)| Section::Labels.get(pod, key) == value.as_str();
        return selector.is_some_and(|selector| selector.iter().all(has));
    }
    references::of_pod(pod, &pod["spec"]).iter().any(|it| it.kind == kind && it.name == name)
}

/// Whether a pod or a Job may still do something.
pub fn is_unfinished(object: &Value) -> bool {
    kinds::of(object).run(&object["status"]) != Some(Run::Finished)
}

pub fn is_owner(owner: &Value, object: &Value) -> bool {
    owners(object).any(|it| it["uid"] == *at(owner, &["metadata", "uid"]))
}

pub fn is_owned_by(object: &Value, uids: &BTreeSet<String>) -> bool {
    owners(object).any(|it| it["uid"].as_str().is_some_and(|uid| uids.contains(uid)))
}

/// Whether a pod belongs to a workload. It goes by names and not by UIDs, since the workload and
/// the controllers between it and its pods may already be gone.
pub fn is_run_by(pod: &Value, workload: Identity) -> bool {
    let is_its_own = |owner: &Value| {
        let kind = owner["kind"].as_str()?;
        let name = owner["name"].as_str()?;
        let rest = name.strip_prefix(workload.name)?;
        Some(match (workload.kind, kind) {
            ("Deployment", "ReplicaSet") => {
                rest.strip_prefix('-') == Some(Section::Labels.get(pod, "pod-template-hash")?)
            }
            ("Rollout", "ReplicaSet") => {
                let hash = Section::Labels.get(pod, "rollouts-pod-template-hash")?;
                rest.strip_prefix('-') == Some(hash)
            }
            ("CronJob", "Job") => rest.strip_prefix('-')?.parse::<u64>().is_ok(),
            _ => kind == workload.kind && rest.is_empty(),
        })
    };
    owners(pod).any(|owner| is_its_own(owner) == Some(true))
}

/// A label selector that finds all of a workload's pods, and perhaps others.
pub fn pod_selector(manifest: &Value) -> String {
    let labels =
        at(manifest, &["spec", "selector", "matchLabels"]).as_object().into_iter().flatten();
    let tests = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    tests.collect::<Vec<_>>().join(",")
}
