//! `evenkeel cordon`, `uncordon` and `drain`

mod follow;

use std::convert::Infallible;

use anyhow::{bail, ensure};
use evenkeel_core::view::drain::{self, Maintenance};
use evenkeel_core::view::plan::{obstacles, unforeseen};
use evenkeel_core::view::text::{TAKES_WHOLE_SIGHT, workloads};
use evenkeel_ops::drain::taint;
use evenkeel_ops::reading::Sight;

use self::follow::follow;
use crate::access::HubAccess;
use crate::terminal::output::{block, confirm, note, one_line, paragraphs, print};
use crate::terminal::plan::{DryRun, describe};
use crate::terminal::progress::Patience;

#[derive(clap::Args)]
pub(crate) struct Targets {
    /// The member clusters
    #[arg(value_name = "CLUSTER", required = true, value_parser = bare_name)]
    clusters: Vec<String>,
    #[command(flatten)]
    hub: HubAccess,
}

fn bare_name(text: &str) -> Result<String, Infallible> {
    Ok(text.strip_prefix("cluster/").unwrap_or(text).into())
}

#[derive(clap::Args)]
pub(crate) struct Drain {
    /// The member cluster
    #[arg(value_parser = bare_name)]
    cluster: String,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    hub: HubAccess,
}

impl Targets {
    pub(crate) async fn cordon(self) -> anyhow::Result<()> {
        self.mark(Maintenance::Cordon, "cordoned").await
    }

    pub(crate) async fn uncordon(self) -> anyhow::Result<()> {
        self.mark(Maintenance::Uncordon, "uncordoned").await?;
        for name in &self.clusters {
            note(format!("To bring load back: evenkeel rebalance -A --cluster {name}"));
        }
        Ok(())
    }

    async fn mark(&self, action: Maintenance, done: &str) -> anyhow::Result<()> {
        let hub = self.hub.reader().await?;
        // So that a misspelt name changes none.
        for name in &self.clusters {
            hub.cluster(name).await?;
        }
        for name in &self.clusters {
            let already = if taint(&hub, name, action).await? { "" } else { "already " };
            print(format!("cluster/{name} {already}{done}"))?;
        }
        Ok(())
    }
}

impl Drain {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (hub, name) = (self.hub.reader().await?, self.cluster.as_str());
        hub.cluster(name).await?;
        let Sight { snapshot, is_whole } = hub.sight("").await?;
        let plan = if is_whole {
            describe(&drain::plan(snapshot, name))
        } else {
            paragraphs(&unforeseen(snapshot.placed_on(name)))
        };
        if self.dry_run.is_asked() {
            return print(plan).map(drop);
        }
        // Or a script would take the cluster for empty.
        ensure!(
            is_whole || self.patience.no_wait,
            "to follow a drain {TAKES_WHOLE_SIGHT}; --no-wait only starts it"
        );
        note(plan);
        if !self.yes {
            confirm(&format!("Drain {name}?"))?;
        }
        taint(&hub, name, Maintenance::Drain).await?;
        if !is_whole {
            note(format!("Follow it with `evenkeel get -A --cluster {name} -w`."));
        }
        if self.patience.no_wait {
            return print(format!("cluster/{name} draining")).map(drop);
        }
        let next_step = format!(
            "the drain goes on: `evenkeel drain {name}` follows it, and `evenkeel uncordon {name}` \
             ends it but for the moves that have begun, which a rebalance takes back"
        );
        let remainder = self.patience.bear(follow(&hub, name), &next_step).await?;
        remainder.leftovers(name).iter().for_each(|line| note(one_line(line)));
        let blocked = remainder.blocked;
        if !blocked.is_empty() {
            print(block(&obstacles(blocked.iter())))?;
            bail!("{} cannot leave {name} yet; {next_step}", workloads(blocked.len()));
        }
        print(format!("cluster/{name} drained")).map(drop)
    }
}
