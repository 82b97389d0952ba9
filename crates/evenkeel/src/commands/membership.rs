//! `evenkeel join` and `evenkeel unjoin`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use evenkeel_control::membership::{self, Departure};
use evenkeel_runtime::Client;

use crate::access::{self, HubAccess};
use crate::duration;
use crate::operator::output::{note, print};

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
    /// How long to wait for its objects to be deleted from it
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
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
        let Self { name, wait, force, member, hub: hub_access } = self;
        let hub = hub_access.connect().await?;
        let member =
            if member.is_given() { Some(member.connect(&hub_access).await?) } else { None };
        let how = Departure { member: member.as_ref(), wait, force };
        let unjoined = membership::unjoin(&hub, &name, how).await;
        let unjoined = unjoined.with_context(|| format!("cannot unjoin {name}"))?;
        for object in &unjoined.left_behind {
            note(format!("Warning: {object} may remain in {name}"));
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

impl MemberAccess {
    fn is_given(&self) -> bool {
        self.cluster_kubeconfig.is_some() || self.cluster_context.is_some()
    }

    async fn connect(&self, hub: &HubAccess) -> anyhow::Result<Client> {
        let file = self.cluster_kubeconfig.as_deref().or(hub.kubeconfig.as_deref());
        let member = access::connect(file, self.cluster_context.as_deref()).await;
        member.context("cannot connect to the member")
    }
}
