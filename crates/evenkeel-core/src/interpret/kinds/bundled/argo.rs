//! Argo Rollouts and Argo Workflows.

use serde_json::Value;

use super::paths::{self, Reference, each, text};
use super::scaled::Scaled;
use super::stage::Stage;
use super::status;
use super::whole::{Life, Whole};
use crate::interpret::kinds::replicated::OBSERVED_GENERATION;
use crate::interpret::kinds::{Dependency, PodReport, holds, items, references};
use crate::object::manifest::{self, Section};

const ARGO: &str = "argoproj.io/v1alpha1";
const WORKLOAD_GENERATION: &str = "rollout.argoproj.io/workload-generation";

pub(super) const ROLLOUT: Scaled = Scaled {
    counters: &["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "HPAReplicas"],
    // Steps and analyses may take days, while every replica serves.
    stage: |report| match text(report, "phase") {
        "Paused" => Stage::Resting,
        "Healthy" if !PodReport::read(report).has_old_pods() => Stage::Running,
        _ => Stage::Updating,
    },
    has_failed: |report| report["phase"] == "Degraded" || holds(report, "InvalidSpec"),
    observed: observed_generation,
    // A new copy's first revision is promoted at once, even one that was aborted elsewhere.
    is_mid_release: |report| {
        let [stable, latest] = ["stableRS", "currentPodHash"].map(|field| text(report, field));
        !stable.is_empty() && !latest.is_empty() && stable != latest
    },
    pod_source: |rollout| {
        let source = paths::one(rollout, "spec/workloadRef");
        paths::named(rollout, text(source, "apiVersion"), source["kind"].as_str()?, &source["name"])
    },
    other_needs: needs_of_strategy,
    notes: &["rollout.argoproj.io/revision", WORKLOAD_GENERATION],
    finish: finish_rollout,
    ..Scaled::of("Argo Rollouts")
};

/// A Rollout is also behind while it has yet to act on the workload that it takes its pods from.
fn observed_generation(rollout: &Value) -> i64 {
    let due = Section::Annotations.get(rollout, WORKLOAD_GENERATION);
    let seen = paths::one(rollout, "status/workloadObservedGeneration").as_str();
    let lags = due.zip(seen).is_some_and(|(due, seen)| due != seen);
    status::observed(rollout).saturating_sub(lags.into())
}

/// A Rollout is invalid in a cluster that lacks one of these.
fn needs_of_strategy(rollout: &Value) -> Vec<Dependency> {
    const SERVICES: &[&str] = &[
        "spec/strategy/blueGreen/activeService",
        "spec/strategy/blueGreen/previewService",
        "spec/strategy/canary/stableService",
        "spec/strategy/canary/canaryService",
        "spec/strategy/canary/pingPong/*",
        "spec/strategy/canary/trafficRouting/alb/rootService",
    ];
    const INGRESSES: &[&str] = &[
        "spec/strategy/canary/trafficRouting/nginx/stableIngress",
        "spec/strategy/canary/trafficRouting/nginx/stableIngresses/*",
        "spec/strategy/canary/trafficRouting/alb/ingress",
        "spec/strategy/canary/trafficRouting/alb/ingresses/*",
    ];
    const ANALYSES: [&str; 5] = [
        "spec/strategy/blueGreen/prePromotionAnalysis/templates/*",
        "spec/strategy/blueGreen/postPromotionAnalysis/templates/*",
        "spec/strategy/canary/analysis/templates/*",
        "spec/strategy/canary/steps/*/analysis/templates/*",
        "spec/strategy/canary/steps/*/experiment/analyses/*",
    ];
    let routing = [("v1", "Service", SERVICES), ("networking.k8s.io/v1", "Ingress", INGRESSES)];
    let mut needs = paths::follow(rollout, &routing);
    needs.extend(local(rollout, &ANALYSES, "AnalysisTemplate", "templateName"));
    needs
}

/// The objects of a kind that these references name, without the cluster-scoped ones.
fn local(owner: &Value, references: &[&str], kind: &str, field: &str) -> Vec<Dependency> {
    let all = references.iter().flat_map(|path| each(owner, path));
    let namespaced = all.filter(|reference| reference["clusterScope"] != true);
    namespaced.filter_map(|reference| paths::named(owner, ARGO, kind, &reference[field])).collect()
}

/// Argo CD and the kubectl plugin go by `phase`, once `observedGeneration` is current.
fn finish_rollout(shown: &mut Value, wait: Option<String>) {
    let generation = shown[OBSERVED_GENERATION].to_string();
    manifest::set(shown, &[OBSERVED_GENERATION], generation.into());
    // It would be compared with an annotation that only the copies have.
    manifest::remove(shown, &["workloadObservedGeneration"]);
    match (text(shown, "phase"), wait) {
        ("" | "Healthy", Some(wait)) => {
            manifest::set(shown, &["phase"], "Progressing".into());
            manifest::set(shown, &["message"], wait.into());
        }
        ("", None) => manifest::set(shown, &["phase"], "Healthy".into()),
        _ => {}
    }
}

pub(super) const WORKFLOW: Whole = Whole {
    stage: |status| match text(status, "phase") {
        "Running" => Stage::Running,
        "Succeeded" => Stage::Succeeded,
        "Failed" | "Error" => Stage::Failed,
        _ => Stage::Starting,
    },
    is_partly_done: |status| {
        text(status, "progress").split_once('/').is_some_and(|(done, _)| done != "0")
    },
    references: WORKFLOW_REFERENCES,
    other_needs: needs_of_steps,
    bulky: &[
        "nodes",
        "compressedNodes",
        "storedTemplates",
        "storedWorkflowTemplateSpec",
        "taskResultsCompletionStatus",
    ],
    ..Whole::of("Argo Workflows", Life::Job)
};

const WORKFLOW_REFERENCES: &[Reference] = &[
    ("v1", "ServiceAccount", &["spec/executor/serviceAccountName"]),
    (
        "v1",
        "ConfigMap",
        &[
            "spec/artifactRepositoryRef/configMap",
            "spec/arguments/parameters/*/valueFrom/configMapKeyRef/name",
            "spec/templates/*/inputs/parameters/*/valueFrom/configMapKeyRef/name",
        ],
    ),
];

/// A Workflow's spec, and each of its templates, has the fields of a pod spec beside its own.
fn needs_of_steps(workflow: &Value) -> Vec<Dependency> {
    const CALLS: [&str; 3] = [
        "spec/workflowTemplateRef",
        "spec/templates/*/steps/*/*/templateRef",
        "spec/templates/*/dag/tasks/*/templateRef",
    ];
    let spec = &workflow["spec"];
    let mut needs = references::of_pod(workflow, spec);
    for template in items(&spec["templates"]).chain([&spec["templateDefaults"]]) {
        let containers = ["container", "script", "sidecars/*", "containerSet/containers/*"];
        let containers = containers.into_iter().flat_map(|path| each(template, path));
        let running = serde_json::json!({"containers": Vec::from_iter(containers)});
        needs.extend(
            [template, &running].into_iter().flat_map(|it| references::of_pod(workflow, it)),
        );
    }
    needs.extend(local(workflow, &CALLS, "WorkflowTemplate", "name"));
    // Such a name is filled in only as the Workflow runs.
    needs.retain(|it| !it.name.contains("{{"));
    needs
}
