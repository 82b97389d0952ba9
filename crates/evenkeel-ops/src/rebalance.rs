//! Creating a rebalancer, and pausing, resuming or aborting it.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use evenkeel_api::keys::annotation;
use evenkeel_api::{
    Binding, Kind, ObjectKey, Pacing, RebalancerSpec, WorkloadRebalancer, WorkloadReference,
};
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::{is_aborted, is_finished};
use evenkeel_core::view::triggered::next_trigger;
use evenkeel_runtime::Part;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::reading::{HubReader, refusal};

/// How long a finished rebalancer is kept.
pub const DEFAULT_TTL: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steering {
    Pause,
    Resume,
    Abort,
}

impl Steering {
    /// As in "it was paused".
    pub fn done(self) -> &'static str {
        match self {
            Self::Pause => "paused",
            Self::Resume => "resumed",
            Self::Abort => "aborted",
        }
    }
}

pub fn fresh_name() -> String {
    format!("rebalance-{:.8}", uuid::Uuid::new_v4().to_string())
}

pub fn manifest(
    name: &str,
    workloads: Vec<WorkloadReference>,
    ttl: Option<Duration>,
    pacing: Pacing,
) -> Value {
    let ttl_seconds_after_finished = ttl.and_then(|ttl| ttl.as_secs().try_into().ok());
    json!({
        "apiVersion": Kind::WorkloadRebalancer.api_version(),
        "kind": Kind::WorkloadRebalancer.name(),
        "metadata": {"name": name},
        "spec": RebalancerSpec { workloads, ttl_seconds_after_finished, pacing },
    })
}

pub async fn create(hub: &HubReader, name: &str, manifest: Value) -> anyhow::Result<()> {
    match hub.remote(Kind::WorkloadRebalancer).create("", manifest).await {
        Err(error) if error.is_conflict() => bail!(
            "the rebalancer {name} exists; see `evenkeel rebalance status {name}`, or choose another --name"
        ),
        created => created.map(drop).map_err(refusal).context("cannot create the rebalancer"),
    }
}

pub async fn steer(
    hub: &HubReader,
    rebalancer: &WorkloadRebalancer,
    steering: Steering,
) -> anyhow::Result<()> {
    let (name, done) = (meta::name(&rebalancer.metadata), steering.done());
    let (key, value) = match steering {
        Steering::Pause => (annotation::PAUSED, Some("true")),
        Steering::Resume => (annotation::PAUSED, None),
        Steering::Abort => (annotation::ABORTED, Some("true")),
    };
    ensure!(
        steering == Steering::Abort || !is_aborted(rebalancer),
        "{name} was aborted, and cannot be {done}; start again with `evenkeel rebalance`"
    );
    if meta::annotation(&rebalancer.metadata, key) == value {
        return Ok(());
    }
    ensure!(
        steering == Steering::Resume || !is_finished(rebalancer),
        "{name} has finished, and cannot be {done}; see `evenkeel rebalance status {name}`"
    );
    let patch = json!({"metadata": {"uid": rebalancer.metadata.uid, "annotations": {key: value}}});
    let patched = hub
        .remote(Kind::WorkloadRebalancer)
        .patch(&ObjectKey::cluster_scoped(name), Part::Main, &patch)
        .await;
    patched.map(drop).map_err(refusal).with_context(|| format!("cannot update {name}"))
}

/// Asks for a fresh placement on the binding itself, which takes no right outside its namespace.
/// Returns the binding with that request.
pub async fn trigger(hub: &HubReader, binding: &Binding) -> anyhow::Result<Binding> {
    let (key, at) = (ObjectKey::of(&binding.metadata), next_trigger(binding, Timestamp::now()));
    let patch =
        json!({"metadata": {"uid": binding.metadata.uid}, "spec": {"rescheduleTriggeredAt": at}});
    let patched = hub.remote(Kind::ResourceBinding).patch(&key, Part::Main, &patch).await;
    Ok(patched
        .map_err(refusal)
        .with_context(|| format!("cannot update the binding {key}"))?
        .decode()?)
}
