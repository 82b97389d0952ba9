//! Moves to a member that passes its probes and hangs on reads.

use serde_json::Value;

use super::scene::{Objects, Scene, await_objects, until};
use crate::results::Sheet;
use crate::shared::hanging_reads::HangingReads;

const MOVES: usize = 100;

pub(in crate::cases) async fn hang(scene: &Scene, sheet: &mut Sheet<'_>) -> anyhow::Result<()> {
    let count = scene.scaled(MOVES);
    let run_on = async |name: &str| {
        scene.send_all(Objects::Deployments, &[name]).await?;
        let member = scene.fleet.lab.connect(name).await?;
        let is_up = |it: &Value| it.pointer("/status/availableReplicas").is_some();
        await_objects(&member, Objects::Deployments, count, is_up).await
    };
    let front = HangingReads::install(&scene.fleet.lab, "member2").await?;
    until("a call through the front", async || Ok(front.is_in_use())).await?;
    scene.create_deployments(count).await?;
    run_on("member1").await?;
    scene.await_applied(count).await?;

    // Once its new pod is ready, each move reads its new copy.
    front.begin();
    run_on("member2").await?;
    until("a read to hang", async || Ok(front.held().waiting > 0)).await?;
    scene.time_edits("disturbed", sheet).await?;
    sheet.note("Most reads that hung at once", front.held().most_at_once as f64);
    front.end();
    Ok(())
}
