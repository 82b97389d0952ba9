//! Steering a workload's release, which needs no right but to patch its binding.

use anyhow::{Context, anyhow};
use evenkeel_api::{Binding, Kind, ObjectKey};
use evenkeel_core::rollout::Steering;
use evenkeel_runtime::Part;
use serde_json::json;

use crate::reading::{HubReader, refusal};

pub async fn steer(hub: &HubReader, binding: &Binding, steering: &Steering) -> anyhow::Result<()> {
    let (key, value) = steering.annotation(binding).map_err(|error| anyhow!(error))?;
    let patch = json!({"metadata": {"uid": binding.metadata.uid, "annotations": {key: value}}});
    let (remote, name) = (hub.remote(Kind::ResourceBinding), ObjectKey::of(&binding.metadata));
    let patched = remote.patch(&name, Part::Main, &patch).await;
    patched.map(drop).map_err(refusal).with_context(|| format!("cannot update the binding {name}"))
}
