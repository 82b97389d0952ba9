//! A script that never ends, for objects that are already placed.

use serde_json::json;

use super::scene::{Objects, Scene, has_condition};
use crate::results::Sheet;

const OBJECTS: usize = 200;

pub(in crate::cases) async fn loops(scene: &Scene, sheet: &mut Sheet<'_>) -> anyhow::Result<()> {
    let count = scene.scaled(OBJECTS);
    scene.create_config_maps("map", count).await?;
    scene.send_all(Objects::ConfigMaps, &["member1"]).await?;
    scene.await_applied(count).await?;
    sheet.note("Peak memory before the script, MiB", scene.fleet.peak_mebibytes()?);

    let script = json!({"luaScript": "function GetReplicas(it) while true do end end"});
    let customization = json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
        "metadata": {"name": "looping"},
        "spec": {"target": {"apiVersion": "v1", "kind": "ConfigMap"}, "customizations": {"replicaResource": script}},
    });
    scene.fleet.hub.create(customization).await?;
    scene.time_edits("disturbed", sheet).await?;
    scene.await_bindings(count, |it| has_condition(it, "Interpreted", "False")).await?;
    sheet.note("Peak memory with the script, MiB", scene.fleet.peak_mebibytes()?);
    Ok(())
}
