//! A real hub with many light members, and as many Deployments, each divided among 100 of them.

mod failing;
mod restarting;
mod world;

use std::time::{Duration, Instant};

use tokio::time::sleep;

use self::world::World;
use crate::deployment::Maker;
use crate::fleet::System;
use crate::results::{Sheet, median};

/// With fewer, no member could fail.
const FEWEST: usize = 10;
const QUIET_EDITS: usize = 5;
/// How much of the placing is done, in percent, when each edit is made.
const EDITS_AT: [i64; 3] = [20, 45, 70];

pub(super) async fn members(
    system: System<'_>,
    (count, deployment): (usize, Maker),
    idle_seconds: u16,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let mut world = World::start(system, (count.max(FEWEST), deployment), sheet).await?;
    let busy_edit = place(&world, sheet).await?;
    idle(&world, idle_seconds, sheet).await?;
    let mut edits = Vec::new();
    for _ in 0..QUIET_EDITS {
        edits.push(world.time_edit().await?);
        world.fleet.cost_when_quiet_for(Duration::from_secs(2)).await?;
    }
    let quiet_edit = median(&edits);
    sheet.note("An edit on the quiet fleet, s", quiet_edit);
    sheet.note("An edit during the placing, times that", busy_edit / quiet_edit);
    let cold_start = restarting::restart(&mut world, sheet).await?;
    failing::fail(&world, quiet_edit, sheet).await?;
    restarting::take_over(&mut world, cold_start, sheet).await
}

/// Returns the median time of the edits that are made meanwhile.
async fn place(world: &World, sheet: &mut Sheet<'_>) -> anyhow::Result<f64> {
    let (fleet, copies) = (&world.fleet, world.copies());
    let (before, start) = (fleet.settled_cost().await?, Instant::now());
    let edit = async {
        let mut times = Vec::new();
        for percent in EDITS_AT {
            world.until_available(world.members.iter(), copies * percent / 100).await?;
            times.push(world.time_edit().await?);
        }
        anyhow::Ok(median(&times))
    };
    let ((), busy_edit) = tokio::try_join!(fleet.hub.create_all(world.workloads()), edit)?;
    world.until_available(world.members.iter(), copies).await?;
    sheet.note("Copies", copies as f64);
    sheet.note("All available in the members, s", start.elapsed().as_secs_f64());
    let (cost, peak) = (fleet.settled_cost().await? - before, fleet.peak_mebibytes()?);
    let written = (copies as usize + EDITS_AT.len() * world.bystanders().count()) as f64;
    sheet.note("Hub writes per copy", cost.writes / written);
    sheet.note("CPU per copy, ms", 1000.0 * cost.cpu_seconds / written);
    sheet.note("The hub API server's CPU, times ours", cost.hub_cpu_seconds / cost.cpu_seconds);
    sheet.note("Peak memory so far, MiB", peak);
    sheet.note("Memory per copy, KiB", 1024.0 * (peak - world.empty_mebibytes) / copies as f64);
    sheet.note("The hub API server's peak memory, MiB", world.peak_of(evenkeel_lab::HUB)?);
    sheet.note("Its etcd's, MiB", world.peak_of("etcd")?);
    Ok(busy_edit)
}

async fn idle(world: &World, seconds: u16, sheet: &mut Sheet<'_>) -> anyhow::Result<()> {
    let before = world.fleet.cost().await?;
    sleep(Duration::from_secs(seconds.into())).await;
    let idle = world.fleet.cost().await? - before;
    sheet.note("Idle CPU, % of a core", 100.0 * idle.cpu_seconds / f64::from(seconds));
    sheet.note("Idle hub writes", idle.writes);
    Ok(())
}
