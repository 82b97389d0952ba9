//! `evenkeel join` and `evenkeel unjoin`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use evenkeel_api::{Cluster, Kind, ObjectKey, Work, duration, names};
use evenkeel_core::cluster::is_ready;
use evenkeel_core::object::meta;
use evenkeel_core::view::drain;
use evenkeel_ops::membership::{self, Departure};
use evenkeel_ops::reading::HubReader;

use crate::access::{self, HubAccess};
use crate::terminal::output::{confirm, note, one_line, print};
use crate::terminal::plan::{DryRun, describe};

#[derive(clap::Args)]
pub(crate) struct Join {
    /// The name that policies will know the cluster by
    name: String,
    #[command(flatten)]
    member: MemberAccess,
    #[command(flatten)]
    hub: HubAccess,
}

#[derive(clap::Args)]
pub(crate) struct Unjoin {
    /// The cluster to remove
    name: String,
    /// Remove the copies from it, where they would otherwise become its own. Data is never removed
    #[arg(long)]
    delete: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    dry_run: DryRun,
    /// How long to wait for its copies to be handed over or removed
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    wait: Duration,
    /// After the wait, forget the cluster even if objects remain in it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    member: MemberAccess,
    #[command(flatten)]
    hub: HubAccess,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Member access")]
struct MemberAccess {
    /// The member's kubeconfig, if it is not the hub's
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The member's context [default: the current one of --cluster-kubeconfig; without that, join
    /// takes NAME and unjoin leaves the hub's account in the member]
    #[arg(long, value_name = "CONTEXT")]
    cluster_context: Option<String>,
}

impl Join {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { name, mut member, hub: hub_access } = self;
        if !member.is_given() {
            member.cluster_context = Some(name.clone());
        }
        let hub = hub_access.connect().await?;
        let member = member.connect(&hub_access).await?;
        let joined = membership::join(&hub, &member, &name).await;
        for warning in joined.with_context(|| format!("cannot join {name}"))?.warnings {
            note(format!("Warning: {warning}"));
        }
        print(format!("cluster({name}) is joined successfully")).map(drop)
    }
}

impl Unjoin {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { name, delete, yes, dry_run, wait, force, member, hub: hub_access } = self;
        let hub = hub_access.reader().await?;
        let member =
            if member.is_given() { Some(member.connect(&hub_access).await?.client) } else { None };
        let cluster = hub.get::<Cluster>(Kind::Cluster, &ObjectKey::cluster_scoped(&name)).await?;
        if dry_run.is_asked() {
            return print(plan(&hub, &hub.cluster(&name).await?, delete).await?).map(drop);
        }
        if let Some(cluster) = cluster {
            let checked = membership::check_departure(&cluster, member.as_ref()).await;
            checked.with_context(|| format!("cannot unjoin {name}"))?;
            note(plan(&hub, &cluster, delete).await?);
            if !yes {
                confirm(&format!("Unjoin {name}?"))?;
            }
        }
        let how = Departure { member: member.as_ref(), empties: delete, wait, force };
        let unjoined = membership::unjoin(&hub.client, &name, how).await;
        let unjoined = unjoined.with_context(|| format!("cannot unjoin {name}"))?;
        for remark in &unjoined.remarks {
            note(one_line(remark));
        }
        for object in &unjoined.left_behind {
            note(one_line(&format!("Warning: {name} may still have {object}")));
        }
        match (unjoined.was_member, member.is_some()) {
            (false, false) => anyhow::bail!("the hub has no cluster {name:?}"),
            (true, false) => note(format!(
                "The hub's service account remains in {name}. \
                 To remove it, run this again with --cluster-context or --cluster-kubeconfig."
            )),
            (_, true) => {}
        }
        print(format!("cluster({name}) is unjoined successfully")).map(drop)
    }
}

async fn plan(hub: &HubReader, cluster: &Cluster, empties: bool) -> anyhow::Result<String> {
    let name = meta::name(&cluster.metadata);
    let works: Vec<Work> = hub.list(Kind::Work, &names::execution_namespace(name)).await?.collect();
    let plan = describe(&drain::plan_unjoin(hub.snapshot().await?, name, &works, empties));
    Ok(match (is_ready(cluster), empties) {
        (true, _) => plan,
        (false, true) => {
            format!("{plan}\n{name} is not ready, and nothing is removed until it is.")
        }
        (false, false) => format!(
            "{plan}\n{name} is not ready, so all of these stay there with the hub's labels on them."
        ),
    })
}

impl MemberAccess {
    fn is_given(&self) -> bool {
        self.cluster_kubeconfig.is_some() || self.cluster_context.is_some()
    }

    async fn connect(&self, hub: &HubAccess) -> anyhow::Result<membership::Connection> {
        let file = self.cluster_kubeconfig.as_deref().or(hub.kubeconfig.as_deref());
        let member = access::connect(file, self.cluster_context.as_deref()).await;
        member.context("cannot connect to the member")
    }
}
