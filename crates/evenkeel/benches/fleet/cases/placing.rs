//! Propagation alone: the members' controllers are stopped, so no pod runs.

use std::time::{Duration, Instant};

use anyhow::ensure;
use evenkeel_lab::CONTROL_PLANE;
use evenkeel_runtime::Part;
use serde_json::{Value, json};
use sysinfo::Signal;
use tokio::time::sleep;

use crate::deployment::deployment;
use crate::fleet::{Fleet, System};
use crate::manifests::{even_policy, names, rebalancer};
use crate::results::{Sheet, median};
use crate::shared::process::with_process;
use crate::sight::{Sight, each_has};

const REPLICAS: i64 = 6;
const SINGLES: usize = 15;
/// Lets the status writes of one single Deployment pass before the next.
const BETWEEN_SINGLES: Duration = Duration::from_millis(700);

pub(super) async fn place(
    system: System<'_>,
    count: usize,
    idle_seconds: u16,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let (fleet, members) = bulk(system, &names("app", count), sheet).await?;
    sheet.note("One Deployment to all members, ms", singly(&fleet, &members, "single").await?);

    let before = fleet.settled_cost().await?;
    sleep(Duration::from_secs(idle_seconds.into())).await;
    let idle = fleet.cost().await? - before;
    sheet.note("Idle CPU, s a minute", idle.cpu_seconds * 60.0 / f64::from(idle_seconds));
    sheet.note("Idle hub writes", idle.writes);
    if fleet.karmada.is_some() {
        return Ok(());
    }

    let before = fleet.cost().await?;
    fleet.lab.kill(CONTROL_PLANE).await?;
    fleet.lab.start(CONTROL_PLANE).await?;
    sheet.note("Hub writes of a restart", (fleet.settled_cost().await? - before).writes);

    // It takes connections and never answers, which is worse than being dead.
    with_process(fleet.pid("member3")?, |server| server.kill_with(Signal::Stop))?;
    let others = Sight::of(fleet.members.get(..2).unwrap_or_default()).await;
    sheet.note("The same while one member hangs, ms", singly(&fleet, &others, "beside").await?);
    Ok(())
}

pub(super) async fn grow(
    system: System<'_>,
    count: usize,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let names = names("app", count);
    let (fleet, _) = bulk(system, &names, sheet).await?;

    let (half, start) = (names.get(..count / 2).unwrap_or_default(), Instant::now());
    fleet.hub.create(rebalancer(half)).await?;
    let finished = fleet.hub.await_field(&rebalancer(&[]), "/status/finishTime").await?;
    sheet.note("Rebalancer of half of them, s", start.elapsed().as_secs_f64());
    sheet.note("Its size, KiB", finished.to_string().len() as f64 / 1024.0);
    let entries = finished.pointer("/status/observedWorkloads").and_then(Value::as_array);
    let successful = entries.into_iter().flatten().filter(|it| it["result"] == "Successful");
    ensure!(successful.count() == half.len(), "the rebalancer has failures");
    Ok(())
}

/// Creates the Deployments, edits another one when all are created, and waits for every copy.
async fn bulk(
    system: System<'_>,
    names: &[String],
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<(Fleet, Sight)> {
    let fleet = Fleet::start(system).await?;
    fleet.stop_member_controllers().await?;
    let (members, edited) = (Sight::of(&fleet.members).await, ["edited".to_owned()]);
    fleet.hub.create(even_policy(&fleet.lab.members())).await?;
    fleet.hub.create(deployment("edited", REPLICAS, 0)).await?;
    members.until(&edited, each_has(REPLICAS / 3)).await?;
    let (before, empty) = (fleet.settled_cost().await?, fleet.peak_mebibytes()?);

    let start = Instant::now();
    fleet.hub.create_all(names.iter().map(|name| deployment(name, REPLICAS, 0))).await?;
    let placed =
        async { members.until(names, each_has(REPLICAS / 3)).await.map(|()| start.elapsed()) };
    let edit = async {
        let (metadata, start) = (json!({"name": "edited", "namespace": "default"}), Instant::now());
        let scaled = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": 9}});
        fleet.hub.patch(Part::Main, &scaled).await?;
        members.until(&edited, each_has(3)).await.map(|()| start.elapsed())
    };
    let (placed, edit) = tokio::try_join!(placed, edit)?;
    let (cost, count) = (fleet.settled_cost().await? - before, names.len() as f64);
    let peak = fleet.peak_mebibytes()?;

    sheet.note("All copies in the members, s", placed.as_secs_f64());
    sheet.note("Hub writes per workload", cost.writes / count);
    sheet.note("Conflicts, % of them", 100.0 * cost.conflicts / cost.writes);
    sheet.note("CPU per workload, ms", 1000.0 * cost.cpu_seconds / count);
    sheet.note("The hub's own CPU per workload, ms", 1000.0 * cost.hub_cpu_seconds / count);
    sheet.note("Peak memory, MiB", peak);
    sheet.note("Memory per workload, KiB", 1024.0 * (peak - empty) / count);
    sheet.note("An edit made meanwhile, s", edit.as_secs_f64());
    Ok((fleet, members))
}

/// The median time from a create on the hub to its copies in `members`, in milliseconds.
async fn singly(fleet: &Fleet, members: &Sight, prefix: &str) -> anyhow::Result<f64> {
    let mut times = Vec::new();
    for name in names(prefix, SINGLES) {
        sleep(BETWEEN_SINGLES).await;
        let start = Instant::now();
        fleet.hub.create(deployment(&name, REPLICAS, 0)).await?;
        members.until(&[name], each_has(REPLICAS / 3)).await?;
        times.push(1000.0 * start.elapsed().as_secs_f64());
    }
    Ok(median(&times))
}
