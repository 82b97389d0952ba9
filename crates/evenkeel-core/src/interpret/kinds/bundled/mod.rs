//! Rules for the kinds of other projects: one module per project, each a table.
//!
//! A kind is either [`scaled::Scaled`], whose `spec.replicas` is divided, or [`whole::Whole`]. Kinds
//! are matched by group and name, since their versions agree on the fields that are read here.

mod argo;
mod flink;
mod flux;
mod keda;
mod kruise;
mod kubeflow;
mod kyverno;
mod paths;
mod ray;
mod scaled;
mod shapes;
mod spark;
mod stage;
mod status;
mod volcano;
mod whole;

use super::KindRules;

pub(super) fn named(group: &str, kind: &str) -> Option<&'static dyn KindRules> {
    Some(match (group, kind) {
        ("argoproj.io", "Rollout") => &argo::ROLLOUT,
        ("argoproj.io", "Workflow") => &argo::WORKFLOW,
        ("flink.apache.org", "FlinkDeployment") => &flink::DEPLOYMENT,
        ("helm.toolkit.fluxcd.io", "HelmRelease") => &flux::HELM_RELEASE,
        ("kustomize.toolkit.fluxcd.io", "Kustomization") => &flux::KUSTOMIZATION,
        (
            "source.toolkit.fluxcd.io",
            "Bucket" | "GitRepository" | "HelmChart" | "OCIRepository",
        ) => &flux::SOURCE,
        ("source.toolkit.fluxcd.io", "HelmRepository") => &flux::HELM_REPOSITORY,
        ("keda.sh", "ScaledObject") => &keda::SCALED_OBJECT,
        ("keda.sh", "TriggerAuthentication") => &keda::TRIGGER_AUTHENTICATION,
        ("apps.kruise.io", "AdvancedCronJob") => &kruise::ADVANCED_CRON_JOB,
        ("apps.kruise.io", "BroadcastJob") => &kruise::BROADCAST_JOB,
        ("apps.kruise.io", "CloneSet") => &kruise::CLONE_SET,
        ("apps.kruise.io", "DaemonSet") => &kruise::DAEMON_SET,
        ("apps.kruise.io", "SidecarSet") => &kruise::SIDECAR_SET,
        ("apps.kruise.io", "StatefulSet") => &kruise::STATEFUL_SET,
        ("apps.kruise.io", "UnitedDeployment") => &kruise::UNITED_DEPLOYMENT,
        ("kubeflow.org", "MPIJob") => &kubeflow::MPI_JOB,
        ("kubeflow.org", "Notebook") => &kubeflow::NOTEBOOK,
        ("kubeflow.org", "PyTorchJob") => &kubeflow::PYTORCH_JOB,
        ("kubeflow.org", "TFJob") => &kubeflow::TENSORFLOW_JOB,
        ("kyverno.io", "ClusterPolicy" | "Policy") => &kyverno::POLICY,
        ("ray.io", "RayCluster") => &ray::CLUSTER,
        ("ray.io", "RayJob") => &ray::JOB,
        ("ray.io", "RayService") => &ray::SERVICE,
        ("sparkoperator.k8s.io", "SparkApplication") => &spark::APPLICATION,
        ("batch.volcano.sh", "Job") => &volcano::JOB,
        _ => return None,
    })
}

/// The one version of a bundled kind for which Karmada's agent has rules.
pub(super) fn version_in_karmada(group: &str, kind: &str) -> Option<&'static str> {
    Some(match (group, kind) {
        ("apps.kruise.io", "StatefulSet") | ("flink.apache.org", _) => "v1beta1",
        ("apps.kruise.io" | "batch.volcano.sh", _) | ("argoproj.io", "Workflow") => "v1alpha1",
        ("helm.toolkit.fluxcd.io", _) | ("kubeflow.org", "MPIJob") => "v2beta1",
        ("kubeflow.org" | "kustomize.toolkit.fluxcd.io" | "kyverno.io" | "ray.io", _)
        | ("source.toolkit.fluxcd.io", "GitRepository") => "v1",
        ("source.toolkit.fluxcd.io" | "sparkoperator.k8s.io", _) => "v1beta2",
        _ => return None,
    })
}

#[cfg(test)]
mod tests;
