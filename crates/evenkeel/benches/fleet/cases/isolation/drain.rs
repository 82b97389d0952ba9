//! A drain of member2 that one Deployment blocks, so that the ConfigMaps beside it must stay.

use std::time::Instant;

use evenkeel_api::keys::taint::{DRAINING, UNSCHEDULABLE};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::scene::{Objects, Scene};
use crate::results::Sheet;

const MAPS: usize = 2000;

pub(in crate::cases) async fn blocked(scene: &Scene, sheet: &mut Sheet<'_>) -> anyhow::Result<()> {
    let count = scene.scaled(MAPS);
    scene.create_deployments(1).await?;
    scene.create_config_maps("map", count).await?;
    scene.send_all(Objects::Deployments, &["member2"]).await?;
    scene.send_all(Objects::ConfigMaps, &["member1", "member2"]).await?;
    scene.await_applied(count + 1).await?;

    let taints = [UNSCHEDULABLE, DRAINING].map(|key| json!({"key": key, "effect": "NoSchedule"}));
    scene.set_taints("member2", json!(taints)).await?;
    let is_to_leave =
        |it: &Value| it.pointer("/spec/clusters") == Some(&json!([{"name": "member1"}]));
    scene.await_bindings(count, is_to_leave).await?;

    let (before, start) = (scene.settled_cost().await?, Instant::now());
    sleep(scene.window()).await;
    let cpu_seconds = (scene.fleet.cost().await? - before).cpu_seconds;
    let share = 100.0 * cpu_seconds / start.elapsed().as_secs_f64();
    scene.time_edits("disturbed", sheet).await?;
    sheet.note("CPU while it is blocked, % of a core", share);
    Ok(())
}
