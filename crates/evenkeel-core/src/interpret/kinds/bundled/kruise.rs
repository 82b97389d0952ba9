//! OpenKruise.

use serde_json::Value;

use super::paths::{each, one, text};
use super::scaled::{Scaled, Shrinking};
use super::stage::Stage;
use super::whole::{Life, Whole};
use crate::interpret::kinds::daemon_set;
use crate::interpret::kinds::{count, number, references};
use crate::object::manifest;

const PROJECT: &str = "OpenKruise";

pub(super) const CLONE_SET: Scaled = Scaled {
    counters: &[
        "replicas",
        "readyReplicas",
        "availableReplicas",
        "updatedReplicas",
        "updatedReadyReplicas",
        "updatedAvailableReplicas",
        "expectedUpdatedReplicas",
    ],
    stage: once_updated,
    is_mid_release,
    ..Scaled::of(PROJECT)
};

pub(super) const STATEFUL_SET: Scaled = Scaled {
    counters: &[
        "replicas",
        "readyReplicas",
        "availableReplicas",
        "currentReplicas",
        "updatedReplicas",
        "updatedReadyReplicas",
        "updatedAvailableReplicas",
    ],
    stage: once_updated,
    is_mid_release,
    shrinking: Shrinking::ByPosition,
    is_singleton: |_| true,
    ..Scaled::of(PROJECT)
};

pub(super) const UNITED_DEPLOYMENT: Scaled = Scaled {
    specs: &[
        "spec/template/deploymentTemplate/spec",
        "spec/template/cloneSetTemplate/spec",
        "spec/template/statefulSetTemplate/spec",
        "spec/template/advancedStatefulSetTemplate/spec",
    ],
    counters: &["replicas", "readyReplicas", "updatedReplicas", "updatedReadyReplicas"],
    available: "readyReplicas",
    stage: once_updated,
    shrinking: Shrinking::ByPosition,
    // A subset with a number of its own would have it in every cluster, whatever the share.
    is_indivisible: |object| {
        let sizes = ["spec/topology/subsets/*/replicas", "spec/topology/subsets/*/minReplicas"];
        sizes.iter().flat_map(|path| each(object, path)).any(|size| size.as_i64() > Some(0))
    },
    is_singleton: |object| {
        let template = one(object, "spec/template");
        template["statefulSetTemplate"].is_object()
            || template["advancedStatefulSetTemplate"].is_object()
    },
    // Its schema demands the field.
    finish: |shown, _| {
        let revision = text(shown, "currentRevision").into();
        manifest::set(shown, &["currentRevision"], revision);
    },
    ..Scaled::of(PROJECT)
};

/// A new copy would start with the latest revision alone, whatever its partition.
fn is_mid_release(report: &Value) -> bool {
    let [current, latest] = ["currentRevision", "updateRevision"].map(|field| text(report, field));
    !current.is_empty() && !latest.is_empty() && current != latest
}

/// A CloneSet says how many pods its partition lets it update.
fn once_updated(report: &Value) -> Stage {
    let size = number(report, "specReplicas");
    let due = report["expectedUpdatedReplicas"].as_i64().map_or(size, |due| due.min(size));
    Stage::running_if(number(report, "updatedReplicas") >= due)
}

pub(super) const DAEMON_SET: Whole = Whole {
    stage: |status| {
        let [nodes, updated, available] =
            ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"]
                .map(|name| count(status, name));
        let has_run = number(status, "observedGeneration") > 0;
        Stage::running_if(has_run && updated >= nodes && available >= updated)
    },
    observes: true,
    pod: &["spec/template"],
    counters: &daemon_set::COUNTERS,
    ..Whole::of(PROJECT, Life::Daemon)
};

pub(super) const SIDECAR_SET: Whole = Whole {
    stage: |status| {
        let has_all = count(status, "updatedPods") >= count(status, "matchedPods");
        Stage::running_if(status.get("matchedPods").is_some() && has_all)
    },
    observes: true,
    other_needs: |object| references::of_pod(object, &object["spec"]),
    counters: &["matchedPods", "updatedPods", "readyPods", "updatedReadyPods"],
    ..Whole::of(PROJECT, Life::Setting)
};

/// Its `parallelism` limits how many nodes work at once. Every node gets a pod all the same.
pub(super) const BROADCAST_JOB: Whole = Whole {
    stage: |status| {
        let has_begun = count(status, "active") > 0 || count(status, "succeeded") > 0;
        match text(status, "phase") {
            "completed" => Stage::Succeeded,
            "failed" => Stage::Failed,
            // It also pauses itself when a pod fails, if its failure policy says so.
            "paused" if count(status, "failed") > 0 => Stage::Restarting,
            "paused" => Stage::Resting,
            _ => Stage::running_if(has_begun),
        }
    },
    is_partly_done: |status| count(status, "succeeded") > 0,
    pod: &["spec/template"],
    counters: &["active", "succeeded", "failed", "desired"],
    restarts: |job| text(job, "spec/completionPolicy/type") == "Never",
    ..Whole::of(PROJECT, Life::NodeJob)
};

pub(super) const ADVANCED_CRON_JOB: Whole = Whole {
    stage: |_| Stage::Running,
    pod: &[
        "spec/template/jobTemplate/spec/template",
        "spec/template/broadcastJobTemplate/spec/template",
    ],
    ..Whole::of(PROJECT, Life::Schedule)
};
