//! Admission webhooks that hang or fail for the troubled namespace.

use evenkeel_lab::HUB;

use super::scene::{NOISY, Objects, Scene, until};
use crate::cost::{Metrics, has_label};
use crate::results::Sheet;
use crate::shared::broken_webhook::{BrokenWebhook, Defect, Scope};

const HANGING: usize = 40;
const FAILING: usize = 200;

pub(in crate::cases) async fn hub_hangs(
    scene: &Scene,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    scene.create_deployments(scene.scaled(HANGING)).await?;
    // A pass begins by marking its template with the policy.
    let scope =
        Scope { cluster: HUB, namespace: NOISY, operation: "UPDATE", resource: "deployments" };
    hang(scene, scope, Objects::Deployments, sheet).await
}

pub(in crate::cases) async fn member_hangs(
    scene: &Scene,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    scene.create_config_maps("map", scene.scaled(HANGING)).await?;
    let scope =
        Scope { cluster: "member1", namespace: NOISY, operation: "CREATE", resource: "configmaps" };
    hang(scene, scope, Objects::ConfigMaps, sheet).await
}

async fn hang(
    scene: &Scene,
    scope: Scope<'_>,
    objects: Objects,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let webhook = BrokenWebhook::start(&scene.fleet.lab, scope, Defect::Hangs).await?;
    scene.send_all(objects, &["member1"]).await?;
    until("a write to hang", async || Ok(webhook.held().waiting > 0)).await?;
    scene.time_edits("disturbed", sheet).await?;
    sheet.note("Most writes that hung at once", webhook.held().most_at_once as f64);
    webhook.remove().await
}

pub(in crate::cases) async fn hub_fails(
    scene: &Scene,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let resource = "resourcebindings";
    let count_reads = async || {
        let is_read =
            |it: &str| has_label(it, "verb", "GET") && has_label(it, "resource", resource);
        anyhow::Ok(Metrics::of(&scene.fleet.hub.0).await?.sum("apiserver_request_total", is_read))
    };
    scene.create_config_maps("map", scene.scaled(FAILING)).await?;
    let scope = Scope { cluster: HUB, namespace: NOISY, operation: "CREATE", resource };
    let webhook = BrokenWebhook::start(&scene.fleet.lab, scope, Defect::Fails).await?;
    let before = count_reads().await?;

    scene.send_all(Objects::ConfigMaps, &["member1"]).await?;
    until("a write to fail", async || Ok(webhook.failures() > 0)).await?;
    scene.time_edits("disturbed", sheet).await?;
    let (reads, failures) = (count_reads().await? - before, webhook.failures() as f64);
    sheet.note("Failed writes", failures);
    sheet.note("Reads per failed write", reads / failures);
    webhook.remove().await
}
