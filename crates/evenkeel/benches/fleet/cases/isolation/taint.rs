//! A taint on member2 that is soon lifted, and then one on member1 that stays.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::scene::{Objects, Scene};
use crate::results::Sheet;

pub(super) const KEY: &str = "example.com/broken";
const BINDINGS: usize = 12;
const LIFTED_AFTER: Duration = Duration::from_secs(2);
const NEXT: &str = "next-00000";

pub(in crate::cases) async fn lifted(scene: &Scene, sheet: &mut Sheet<'_>) -> anyhow::Result<()> {
    // The first is evicted at once, so it takes two to have a turn cancelled.
    let count = scene.scaled(BINDINGS).max(2);
    let next = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": NEXT});
    scene.send("next", next, &["member1"]).await?;
    scene.create_config_maps("next", 1).await?;
    scene.await_bindings(1, |_| true).await?;
    scene.send_all(Objects::ConfigMaps, &["member2"]).await?;
    scene.create_config_maps("map", count).await?;
    scene.await_applied(count + 1).await?;

    let failover = async {
        let taints = json!([{"key": KEY, "effect": "NoExecute"}]);
        scene.set_taints("member2", taints.clone()).await?;
        sleep(LIFTED_AFTER).await;
        scene.set_taints("member2", json!([])).await?;
        let start = Instant::now();
        scene.set_taints("member1", taints).await?;
        let has_begun = |it: &Value| {
            it.pointer("/spec/gracefulEvictionTasks/0/fromCluster")
                .is_some_and(|it| it == "member1")
        };
        scene.await_bindings(1, has_begun).await.map(|()| start.elapsed())
    };
    let (wait, ()) = tokio::try_join!(failover, scene.time_edits("disturbed", sheet))?;
    sheet.note("The wait of the next failover, s", wait.as_secs_f64());
    Ok(())
}
