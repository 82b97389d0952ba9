//! Workloads with pods, and their moves.

use std::time::{Duration, Instant};

use anyhow::ensure;
use evenkeel_lab::ReadyMeter;
use tokio::time::{interval, sleep};

use crate::deployment::deployment;
use crate::fleet::{Fleet, System};
use crate::manifests::{NAMESPACE, even_policy, names, rebalancer};
use crate::results::{Sheet, Timeline};
use crate::sight::{Sight, Size, each_has, each_serves};

const SAMPLE_EVERY: Duration = Duration::from_millis(50);
/// Slowly enough that each Deployment is handled by itself, with no backlog to share the work.
const ARRIVAL_EVERY: Duration = Duration::from_millis(250);
const STARTUP_SECONDS: u32 = 3;

/// From nothing to 1/1/1, and then off the third member.
pub(super) async fn steady(
    system: System<'_>,
    count: usize,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let (fleet, names) = (Fleet::start(system).await?, names("app", count));
    let hub = Sight::of(std::slice::from_ref(&fleet.hub.0)).await;
    let members = Sight::of(&fleet.members).await;
    fleet.hub.create(even_policy(&fleet.lab.members())).await?;

    let (before, start) = (fleet.settled_cost().await?, Instant::now());
    let mut arrivals = interval(ARRIVAL_EVERY);
    for name in &names {
        arrivals.tick().await;
        fleet.hub.create(deployment(name, 3, STARTUP_SECONDS)).await?;
    }
    hub.until(&names, each_serves(3)).await?;
    sheet.note("All available on the hub, s", start.elapsed().as_secs_f64());
    let cost = fleet.settled_cost().await? - before;
    sheet.note("Hub writes per workload", cost.writes / count as f64);
    sheet.note("CPU per workload, ms", 1000.0 * cost.cpu_seconds / count as f64);

    fleet.hub.set_closed("member3", true).await?;
    let meter = ReadyMeter::start(&fleet.lab, NAMESPACE, "app").await?;
    let (before, start) = (fleet.settled_cost().await?, Instant::now());
    ensure!(names.iter().all(|name| each_has(1)(&members.copies(name))), "they moved unasked");
    fleet.hub.create(rebalancer(&names)).await?;
    let has_moved = |copies: &[Size]| match copies {
        [one, two, left] => {
            left.replicas == 0
                && one.replicas + two.replicas == 3
                && one.available + two.available == 3
        }
        _ => false,
    };
    members.until(&names, has_moved).await?;
    sheet.note("Rebalance: all ready at their destination, s", start.elapsed().as_secs_f64());
    let cost = fleet.settled_cost().await? - before;
    sheet.note("Rebalance: hub writes per workload", cost.writes / count as f64);
    sheet.note("Rebalance: CPU per workload, ms", 1000.0 * cost.cpu_seconds / count as f64);
    sheet.note("Peak memory, MiB", fleet.peak_mebibytes()?);
    let dips = meter.read_by_app().await?.values().filter(|app| app.minimum() < 3).count();
    sheet.note("Rebalance: workloads that dipped", dips as f64);
    ensure!(dips == 0 || fleet.karmada.is_some(), "a move has cost a ready replica");
    Ok(())
}

/// From 12/0/0 to 4/4/4, with pods that take three seconds to start.
pub(super) async fn one(system: System<'_>, sheet: &mut Sheet<'_>) -> anyhow::Result<()> {
    let (fleet, web) = (Fleet::start(system).await?, ["web".to_owned()]);
    let members = Sight::of(&fleet.members).await;
    let set_closed = async |closed| {
        fleet.hub.set_closed("member2", closed).await?;
        fleet.hub.set_closed("member3", closed).await?;
        fleet.settled_cost().await
    };
    set_closed(true).await?;
    fleet.hub.create(even_policy(&fleet.lab.members())).await?;
    fleet.hub.create(deployment("web", 12, STARTUP_SECONDS)).await?;
    members.until(&web, |copies| copies.iter().any(|copy| copy.available == 12)).await?;
    set_closed(false).await?;

    let meter = ReadyMeter::start(&fleet.lab, NAMESPACE, "app=web").await?;
    let (mut timeline, start) = (Timeline::new(), Instant::now());
    fleet.hub.create(rebalancer(&web)).await?;
    loop {
        let has_arrived = each_serves(4)(&members.copies("web"));
        let ready = meter.read().await?.latest().iter().sum();
        if timeline.last().is_none_or(|(_, before)| *before != ready) {
            timeline.push((start.elapsed().as_secs_f64(), ready));
        }
        if has_arrived {
            break;
        }
        ensure!(start.elapsed() < crate::PATIENCE, "the move is stuck");
        sleep(SAMPLE_EVERY).await;
    }
    sheet.note("Ready at the destination, s", start.elapsed().as_secs_f64());
    sheet.note("Fewest ready replicas", meter.read().await?.minimum() as f64);
    sheet.trace(timeline);
    Ok(())
}
