//! What the demo does on the hub: only what a user could do with kubectl.

use anyhow::Context;
use evenkeel_api::keys::taint::UNSCHEDULABLE;
use evenkeel_api::{Kind, ObservedWorkload, WorkloadRebalancer};
use evenkeel_lab::{HUB, Lab};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

pub(super) const NAMESPACE: &str = "default";
pub(super) const PODS: &str = "app=web";
pub(super) const REPLICAS: usize = 12;
const NAME: &str = "web";

pub(super) struct Scene {
    hub: kube::Client,
    members: Vec<String>,
}

impl Scene {
    pub(super) async fn new(lab: &Lab) -> anyhow::Result<Self> {
        Ok(Self { hub: lab.client(HUB).await?, members: lab.members() })
    }

    pub(super) async fn cordon_all_but_the_first(&self) -> anyhow::Result<()> {
        self.taint_all_but_the_first(json!([{"key": UNSCHEDULABLE, "effect": "NoSchedule"}])).await
    }

    pub(super) async fn uncordon(&self) -> anyhow::Result<()> {
        self.taint_all_but_the_first(Value::Null).await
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

        let deployment = json!({
            "replicas": REPLICAS,
            "selector": {"matchLabels": {"app": NAME}},
            "template": {
                "metadata": {"labels": {"app": NAME}},
                "spec": {"containers": [{"name": NAME, "image": "nginx"}]},
            },
        });
        self.create(ApiResource::erase::<Deployment>(&()), Some(NAMESPACE), deployment).await
    }

    pub(super) async fn rebalance(&self) -> anyhow::Result<()> {
        let spec = json!({"workloads": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": NAMESPACE, "name": NAME},
        ]});
        self.create(Kind::WorkloadRebalancer.api_resource(), None, spec).await
    }

    /// What the rebalancer says of the workload so far.
    pub(super) async fn result(&self) -> anyhow::Result<ObservedWorkload> {
        let stored = self.api(&Kind::WorkloadRebalancer.api_resource(), None).get(NAME).await;
        let stored = stored.context("cannot read the rebalancer")?;
        let mut rebalancer: WorkloadRebalancer = serde_json::from_value(json!(stored))?;
        Ok(rebalancer.status.observed_workloads.pop().unwrap_or_default())
    }

    async fn taint_all_but_the_first(&self, taints: Value) -> anyhow::Result<()> {
        let clusters = self.api(&Kind::Cluster.api_resource(), None);
        let patch = Patch::Merge(json!({"spec": {"taints": taints}}));
        for member in self.members.iter().skip(1) {
            let patched = clusters.patch(member, &PatchParams::default(), &patch).await;
            patched.with_context(|| format!("cannot set the taints of {member}"))?;
        }
        Ok(())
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
