//! What every case starts from: a bystander, and an empty namespace to make trouble in.

use std::time::{Duration, Instant};

use anyhow::ensure;
use evenkeel_runtime::{Client, Part, Remote, ServedKind};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::bystander::Bystander;
use crate::PATIENCE;
use crate::cost::Cost;
use crate::deployment::deployment;
use crate::fleet::{Fleet, QUIET};
use crate::manifests::{cluster, names, policy};
use crate::results::{Sheet, median};

/// The troubled namespace.
pub(super) const NOISY: &str = "noisy";
/// The value of `--workloads` at which the cases have their full sizes.
const FULL_SCALE: usize = 1000;
const FULL_WINDOW_SECONDS: usize = 10;
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) enum Objects {
    Bindings,
    ConfigMaps,
    Deployments,
}

pub(in crate::cases) struct Scene {
    pub(super) fleet: Fleet,
    bystander: Bystander,
    workloads: usize,
}

impl Scene {
    pub(super) async fn set(fleet: Fleet, workloads: usize) -> anyhow::Result<Self> {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NOISY}});
        fleet.hub.create(namespace).await?;
        Ok(Self { bystander: Bystander::place(&fleet).await?, fleet, workloads })
    }

    /// One of the cases' sizes, at this run's scale.
    pub(super) fn scaled(&self, full: usize) -> usize {
        (full * self.workloads).div_ceil(FULL_SCALE)
    }

    /// How long each measurement lasts.
    pub(super) fn window(&self) -> Duration {
        Duration::from_secs(self.scaled(FULL_WINDOW_SECONDS).min(FULL_WINDOW_SECONDS) as u64)
    }

    pub(super) async fn time_edits(
        &self,
        state: &str,
        sheet: &mut Sheet<'_>,
    ) -> anyhow::Result<()> {
        let times = self.bystander.edit_for(&self.fleet, self.window()).await?;
        sheet.note(&format!("An edit, {state}, ms"), median(&times));
        sheet
            .note(&format!("The slowest edit, {state}, ms"), times.into_iter().fold(0.0, f64::max));
        Ok(())
    }

    pub(super) async fn settled_cost(&self) -> anyhow::Result<Cost> {
        self.fleet.cost_when_quiet_for(QUIET.min(self.window())).await
    }

    pub(super) async fn create_config_maps(
        &self,
        prefix: &str,
        count: usize,
    ) -> anyhow::Result<()> {
        let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": NOISY}});
        self.fleet.hub.create_all(names(prefix, count).into_iter().map(map)).await
    }

    /// With one replica each.
    pub(super) async fn create_deployments(&self, count: usize) -> anyhow::Result<()> {
        let noisy = |name: String| in_noisy(deployment(&name, 1, 0));
        self.fleet.hub.create_all(names("app", count).into_iter().map(noisy)).await
    }

    /// Creates or changes a policy that sends what `selector` selects to these members.
    pub(super) async fn send(
        &self,
        name: &str,
        selector: Value,
        members: &[&str],
    ) -> anyhow::Result<()> {
        let mut policy =
            in_noisy(policy(name, None, json!({"clusterAffinity": {"clusterNames": members}})));
        json_patch::merge(&mut policy, &json!({"spec": {"resourceSelectors": [selector]}}));
        if self.fleet.hub.get(&policy).await?.is_null() {
            self.fleet.hub.create(policy).await
        } else {
            self.fleet.hub.patch(Part::Main, &policy).await
        }
    }

    pub(super) async fn send_all(&self, objects: Objects, members: &[&str]) -> anyhow::Result<()> {
        let (api_version, kind, plural) = objects.names();
        self.send(plural, json!({"apiVersion": api_version, "kind": kind}), members).await
    }

    pub(super) async fn set_taints(&self, member: &str, taints: Value) -> anyhow::Result<()> {
        let mut tainted = cluster(json!({"name": member}));
        json_patch::merge(&mut tainted, &json!({"spec": {"taints": taints}}));
        self.fleet.hub.patch(Part::Main, &tainted).await
    }

    /// Waits until at least so many of the namespace's bindings are as `wanted`.
    pub(super) async fn await_bindings(
        &self,
        count: usize,
        wanted: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<()> {
        await_objects(&self.fleet.hub.0, Objects::Bindings, count, wanted).await
    }

    /// Waits until so many of the namespace's objects are in their members, and the hub is quiet.
    pub(super) async fn await_applied(&self, count: usize) -> anyhow::Result<()> {
        self.await_bindings(count, |it| has_condition(it, "FullyApplied", "True")).await?;
        self.settled_cost().await.map(drop)
    }
}

impl Objects {
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Bindings => ("work.karmada.io/v1alpha2", "ResourceBinding", "resourcebindings"),
            Self::ConfigMaps => ("v1", "ConfigMap", "configmaps"),
            Self::Deployments => ("apps/v1", "Deployment", "deployments"),
        }
    }
}

/// Waits until at least so many of a cluster's objects in the namespace are as `wanted`.
pub(super) async fn await_objects(
    cluster: &Client,
    objects: Objects,
    count: usize,
    wanted: impl Fn(&Value) -> bool,
) -> anyhow::Result<()> {
    let (api_version, kind, plural) = objects.names();
    let remote = Remote::new(cluster.clone(), ServedKind::new(api_version, kind, plural, true));
    until(plural, async || {
        let all = remote.list(NOISY).await?;
        Ok(all.iter().filter(|raw| raw.decode().is_ok_and(|it| wanted(&it))).count() >= count)
    })
    .await
}

pub(super) async fn until(
    what: &str,
    is_done: impl AsyncFn() -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        if is_done().await? {
            return Ok(());
        }
        ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        // A long list is dear to read.
        sleep(POLL.max(asked.elapsed() * 4)).await;
    }
}

pub(super) fn has_condition(object: &Value, kind: &str, status: &str) -> bool {
    let conditions = object.pointer("/status/conditions").and_then(Value::as_array);
    conditions.into_iter().flatten().any(|it| it["type"] == kind && it["status"] == status)
}

fn in_noisy(mut object: Value) -> Value {
    json_patch::merge(&mut object, &json!({"metadata": {"namespace": NOISY}}));
    object
}
