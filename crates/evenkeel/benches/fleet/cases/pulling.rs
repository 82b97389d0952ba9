//! What an agent costs its member.

use std::time::{Duration, Instant};

use evenkeel_lab::{Lab, Options};
use tokio::time::sleep;

use crate::cost::cpu_seconds;
use crate::deployment::deployment;
use crate::fleet::{Fleet, System};
use crate::manifests::{even_policy, names};
use crate::results::Sheet;
use crate::shared::process::peak_mebibytes;
use crate::sight::Sight;

const AGENT: &str = "member1-agent";

pub(super) async fn agent(
    system: System<'_>,
    count: usize,
    idle_seconds: u16,
    sheet: &mut Sheet<'_>,
) -> anyhow::Result<()> {
    let options = Options { members: Some(1), pull: vec!["member1".into()], ..system.options() };
    let fleet = Fleet::on(Lab::up_tethered(&options).await?, system).await?;

    let (member, names) = (Sight::of(&fleet.members).await, names("app", count));
    fleet.hub.create(even_policy(&fleet.lab.members())).await?;
    let (agent, before) = (fleet.pid(AGENT)?, fleet.settled_cost().await?);
    let (empty, cpu, start) = (peak_mebibytes(agent)?, cpu_seconds(agent)?, Instant::now());

    fleet.hub.create_all(names.iter().map(|name| deployment(name, 1, 0))).await?;
    member.until(&names, |copies| copies.iter().all(|it| it.available == 1)).await?;
    sheet.note("All available in the member, s", start.elapsed().as_secs_f64());
    let (cost, count) = (fleet.settled_cost().await? - before, count as f64);
    sheet.note("Hub writes per workload", cost.writes / count);
    sheet.note("The agent's CPU per copy, ms", 1000.0 * (cpu_seconds(agent)? - cpu) / count);
    sheet.note("Its memory with no copy, MiB", empty);
    sheet.note("Its peak memory, MiB", peak_mebibytes(agent)?);

    let before = fleet.cost().await?;
    fleet.lab.kill(AGENT).await?;
    fleet.lab.start(AGENT).await?;
    sheet.note("Hub writes of its restart", (fleet.settled_cost().await? - before).writes);
    let agent = fleet.pid(AGENT)?;
    let cpu = cpu_seconds(agent)?;
    sleep(Duration::from_secs(idle_seconds.into())).await;
    let idle = cpu_seconds(agent)? - cpu;
    sheet.note("Its idle CPU, s a minute", idle * 60.0 / f64::from(idle_seconds));
    sheet.note("Its peak memory after the restart, MiB", peak_mebibytes(agent)?);
    Ok(())
}
