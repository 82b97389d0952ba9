//! `evenkeel cordon`, `uncordon` and `drain`

mod follow;

use anyhow::bail;
use evenkeel_core::view::drain::{self, Maintenance};
use evenkeel_core::view::remainder::Remainder;
use evenkeel_ops::drain::taint;

use self::follow::follow;
use crate::access::HubAccess;
use crate::terminal::output::{confirm, note, one_line, print, title, workloads};
use crate::terminal::plan::{DryRun, describe, obstacles};
use crate::terminal::progress::Patience;

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The member cluster
    cluster: String,
    #[command(flatten)]
    hub: HubAccess,
}

#[derive(clap::Args)]
pub(crate) struct Drain {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    patience: Patience,
}

impl Target {
    pub(crate) async fn cordon(self) -> anyhow::Result<()> {
        self.mark(Maintenance::Cordon, "cordoned").await
    }

    pub(crate) async fn uncordon(self) -> anyhow::Result<()> {
        self.mark(Maintenance::Uncordon, "uncordoned").await?;
        note(format!("To bring load back: evenkeel rebalance -A --cluster {}", self.name()));
        Ok(())
    }

    async fn mark(&self, action: Maintenance, done: &str) -> anyhow::Result<()> {
        let changed = taint(&self.hub.reader().await?, self.name(), action).await?;
        let already = if changed { "" } else { "already " };
        print(format!("cluster/{} {already}{done}", self.name())).map(drop)
    }

    fn name(&self) -> &str {
        self.cluster.strip_prefix("cluster/").unwrap_or(&self.cluster)
    }
}

impl Drain {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (hub, name) = (self.target.hub.reader().await?, self.target.name());
        hub.cluster(name).await?;
        let plan = describe(&drain::plan(hub.snapshot().await?, name));
        if self.dry_run.is_asked() {
            return print(plan).map(drop);
        }
        note(plan);
        if !self.yes {
            confirm(&format!("Drain {name}?"))?;
        }
        taint(&hub, name, Maintenance::Drain).await?;
        if self.patience.no_wait {
            return print(format!("cluster/{name} draining")).map(drop);
        }
        let next_step = format!(
            "the drain goes on: `evenkeel drain {name}` follows it, `evenkeel uncordon {name}` ends it"
        );
        let Remainder { blocked, stranded, left, .. } =
            self.patience.bear(follow(&hub, name), &next_step).await?;
        for (workload, why) in &left {
            note(one_line(&format!("{} is left in {name}: {why}.", title(workload))));
        }
        if !blocked.is_empty() {
            print(obstacles(blocked.iter()))?;
            bail!("{} cannot leave {name} yet; {next_step}", workloads(blocked.len()));
        }
        if stranded > 0 {
            note(format!("{name} is not ready. The old copies there are deleted when it returns."));
        }
        print(format!("cluster/{name} drained")).map(drop)
    }
}
