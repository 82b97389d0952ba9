//! A tenth of the members hang at once, and every workload has replicas in them.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::world::World;
use crate::light::LightMember;
use crate::results::{Sheet, median};

const BETWEEN_EDITS: Duration = Duration::from_secs(10);

pub(super) async fn fail(
    world: &World,
    quiet_edit: f64,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let (before, start) = (world.fleet.cost().await?, Instant::now());
    world.doomed().for_each(LightMember::hang);
    let mut recovery = std::pin::pin!(async {
        world.until_available(world.survivors(), world.copies()).await.map(|()| start.elapsed())
    });
    let mut edits = Vec::new();
    let recovered_after = loop {
        edits.push(world.time_edit().await?);
        tokio::select! {
            recovered = &mut recovery => break recovered?,
            () = sleep(BETWEEN_EDITS) => {}
        }
    };
    sheet.note("Failure: members that hang", world.doomed().count() as f64);
    sheet.note("Failure: every replica is available elsewhere, s", recovered_after.as_secs_f64());
    sheet.note("Failure: an edit meanwhile, times a quiet one", median(&edits) / quiet_edit);
    sheet.note("Failure: the slowest of them", edits.into_iter().fold(0.0, f64::max) / quiet_edit);
    let cost = world.fleet.settled_cost().await? - before;
    sheet.note("Failure: CPU, s", cost.cpu_seconds);
    sheet.note("Failure: hub writes", cost.writes);
    sheet.note("Peak memory since the restart, MiB", world.fleet.peak_mebibytes()?);
    Ok(())
}
