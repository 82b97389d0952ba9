//! What the demo does and reads: only what a user could.

use std::time::Duration;

use anyhow::{Context, ensure};
use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Binding, Cluster, Kind, RebalanceResult, WorkloadRebalancer, WorkloadReference, condition,
    names,
};
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::cluster;
use evenkeel_core::rollout::{Phase, ROLLING_OUT};
use evenkeel_lab::{HUB, Lab, kubelet};
use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ApiResource, DynamicObject, ListParams, Patch};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::timeout;

pub(super) const NAMESPACE: &str = "default";
pub(super) const PODS: &str = "app=web";
pub(super) const REPLICAS: usize = 12;
pub(super) const POD_START_SECONDS: u32 = 2;
/// Its `maxUnavailable`.
pub(super) const BUDGET: usize = 1;
/// The lab cannot pull it.
pub(super) const BAD_IMAGE: &str = "fake/nginx:broken";
pub(super) const DEADLINE_SECONDS: u32 = 8;
const NAME: &str = "web";
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub(super) struct Scene {
    hub: kube::Client,
    members: Vec<String>,
    pods: Vec<Api<Pod>>,
}

impl Scene {
    pub(super) async fn new(lab: &Lab) -> anyhow::Result<Self> {
        let (members, mut pods) = (lab.members(), Vec::new());
        for member in &members {
            pods.push(Api::namespaced(lab.client(member).await?, NAMESPACE));
        }
        Ok(Self { hub: lab.client(HUB).await?, members, pods })
    }

    /// Each member's ready pods. A member that does not answer has none to count.
    pub(super) async fn ready(&self) -> Vec<Option<usize>> {
        let selector = ListParams::default().labels(PODS);
        let count = async |pods: &Api<Pod>| {
            let listed = timeout(ANSWER_WITHIN, pods.list(&selector)).await.ok()?.ok()?;
            Some(listed.iter().filter(|pod| evenkeel_lab::serves(pod)).count())
        };
        join_all(self.pods.iter().map(count)).await
    }

    /// Whether the member can be given replicas again, and the failover is over.
    pub(super) async fn is_open(&self, member: &str) -> anyhow::Result<bool> {
        let member: Cluster = self.read(Kind::Cluster, member).await?;
        let binding: Binding =
            self.read(Kind::ResourceBinding, &names::binding("Deployment", NAME)).await?;
        Ok(cluster::is_ready(&member)
            && member.spec.taints.is_empty()
            && binding.spec.graceful_eviction_tasks.is_empty()
            && MoveRecord::of(&binding).is_none())
    }

    /// A Deployment, and a policy that divides it equally among the members that will take it.
    pub(super) async fn deploy(&self) -> anyhow::Result<()> {
        let weight = |member| json!({"targetCluster": {"clusterNames": [member]}, "weight": 1});
        let policy = json!({
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME}],
            "placement": {"replicaScheduling": {
                "replicaSchedulingType": "Divided",
                "replicaDivisionPreference": "Weighted",
                "weightPreference": {"staticWeightList": Vec::from_iter(self.members.iter().map(weight))},
            }},
        });
        self.create(Kind::PropagationPolicy.api_resource(), Some(NAMESPACE), policy).await?;

        let container = json!({"name": NAME, "image": "nginx"});
        let mut deployment = kubelet::deployment_spec(NAME, REPLICAS, POD_START_SECONDS, container);
        if let Some(fields) = deployment.as_object_mut() {
            fields.insert("strategy".into(), json!({"rollingUpdate": {"maxUnavailable": BUDGET}}));
        }
        self.create(ApiResource::erase::<Deployment>(&()), Some(NAMESPACE), deployment).await
    }

    pub(super) async fn rebalance(&self) -> anyhow::Result<()> {
        let spec = json!({"workloads": [workload()]});
        self.create(Kind::WorkloadRebalancer.api_resource(), None, spec).await
    }

    /// One edit both asks for a RolloutPolicy and brings the bad image.
    pub(super) async fn ship_bad_image(&self) -> anyhow::Result<()> {
        let canary = json!({"name": "canary", "clusters": {"clusterNames": self.members.get(..1)}});
        let policy = json!({"stages": [canary], "progressDeadlineSeconds": DEADLINE_SECONDS, "onFailure": "Rollback"});
        self.create(Kind::RolloutPolicy.api_resource(), None, policy).await?;
        let edit = json!({
            "metadata": {"annotations": {annotation::ROLLOUT: NAME}},
            "spec": {"template": {"spec": {"containers": [{"name": NAME, "image": BAD_IMAGE}]}}},
        });
        let deployments = self.api(&ApiResource::erase::<Deployment>(&()), Some(NAMESPACE));
        let patched = deployments.patch(NAME, &Default::default(), &Patch::Strategic(edit)).await;
        patched.map(drop).context("cannot edit the Deployment")
    }

    /// What the binding says, once the release has been rolled back.
    pub(super) async fn rollback(&self) -> anyhow::Result<Option<String>> {
        let Binding { status, .. } =
            self.read(Kind::ResourceBinding, &names::binding("Deployment", NAME)).await?;
        let shown = condition::find(&status.conditions, ROLLING_OUT).map(|it| it.message.clone());
        Ok(shown.filter(|_| Phase::of(&status) == Some(Phase::RolledBack)))
    }

    /// `Some` once the rebalancer has succeeded.
    pub(super) async fn rebalanced(&self) -> anyhow::Result<Option<()>> {
        let mut rebalancer: WorkloadRebalancer = self.read(Kind::WorkloadRebalancer, NAME).await?;
        let entry = rebalancer.status.observed_workloads.pop().unwrap_or_default();
        ensure!(
            entry.result != Some(RebalanceResult::Failed),
            "the rebalance failed: {}",
            entry.message
        );
        Ok(entry.result.map(drop))
    }

    async fn read<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> anyhow::Result<T> {
        let api = self.api(&kind.api_resource(), kind.is_namespaced().then_some(NAMESPACE));
        let stored = api.get(name).await.with_context(|| format!("cannot read {kind} {name}"))?;
        Ok(serde_json::from_value(json!(stored))?)
    }

    async fn create(
        &self,
        kind: ApiResource,
        namespace: Option<&str>,
        spec: Value,
    ) -> anyhow::Result<()> {
        let object = DynamicObject::new(NAME, &kind).data(json!({"spec": spec}));
        let created = self.api(&kind, namespace).create(&Default::default(), &object).await;
        created.map(drop).with_context(|| format!("cannot create the {}", kind.kind))
    }

    fn api(&self, kind: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.hub.clone(), namespace, kind),
            None => Api::all_with(self.hub.clone(), kind),
        }
    }
}

pub(super) fn workload() -> WorkloadReference {
    let [api_version, kind, namespace, name] =
        ["apps/v1", "Deployment", NAMESPACE, NAME].map(String::from);
    WorkloadReference { api_version, kind, namespace, name }
}

/// What `evenkeel rebalance --dry-run` prints.
pub(super) async fn plan(lab: &Lab) -> anyhow::Result<String> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["rebalance", &format!("deploy/{NAME}"), "--dry-run", "--namespace", NAMESPACE]);
    let output = command.env("KUBECONFIG", lab.kubeconfig()).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "no plan: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
