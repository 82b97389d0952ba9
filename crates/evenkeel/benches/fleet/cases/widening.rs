//! Many clusters and policies, each with one workload. The count of passes shows what a change touches.

use evenkeel_runtime::Part;
use serde_json::json;

use crate::cost::{Metrics, has_label};
use crate::deployment::deployment;
use crate::fleet::{Fleet, System};
use crate::manifests::{names, paper_cluster, paper_name, policy};
use crate::results::Sheet;

pub(super) async fn widen(
    system: System<'_>,
    count: usize,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let (fleet, names) = (Fleet::start(system).await?, names("app", count));
    fleet.stop_member_controllers().await?;
    let pinned = |name: &str, cluster: usize| {
        policy(
            name,
            Some(name),
            json!({"clusterAffinity": {"clusterNames": [paper_name(cluster)]}}),
        )
    };
    let passes = async || {
        fleet.settled_cost().await?;
        let metrics = Metrics::fetch(fleet.lab.metrics_address()).await?;
        let is_workloads = |labels: &str| has_label(labels, "name", "binding");
        anyhow::Ok(metrics.sum("workqueue_work_duration_seconds_count", is_workloads))
    };
    let mut clusters: Vec<_> = (0..count).map(paper_cluster).collect();
    fleet.hub.put_clusters(&clusters).await?;
    fleet.hub.create_all(names.iter().enumerate().map(|(at, name)| pinned(name, at))).await?;
    let before = passes().await?;
    fleet.hub.create_all(names.iter().map(|name| deployment(name, 1, 0))).await?;
    let placed = passes().await?;
    sheet.note("Passes over workloads, to place them all", placed - before);

    let busier = json!({"status": {"resourceSummary": {"allocated": {"pods": "501"}}}});
    clusters.iter_mut().for_each(|cluster| json_patch::merge(cluster, &busier));
    fleet.hub.put_clusters(&clusters).await?;
    let heard = passes().await?;
    sheet.note("Passes after a heartbeat of every cluster", heard - placed);

    fleet.hub.patch(Part::Main, &pinned("app-00000", 1)).await?;
    sheet.note("Passes after one policy edit", passes().await? - heard);
    sheet.note("Peak memory, MiB", fleet.peak_mebibytes()?);
    Ok(())
}
