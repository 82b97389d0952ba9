//! `evenkeel join` and `evenkeel unjoin`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use evenkeel_api::{Cluster, Kind, ObjectKey, Work, duration, names};
use evenkeel_core::cluster::{Link, is_ready};
use evenkeel_core::object::meta;
use evenkeel_core::view::drain;
use evenkeel_ops::membership::agent::{self, AgentOptions};
use evenkeel_ops::membership::{self, Departure};
use evenkeel_ops::reading::HubReader;
use evenkeel_runtime::Client;
use http::Uri;

use crate::access::{self, HubAccess};
use crate::terminal::output::{Format, confirm, note, one_line, print};
use crate::terminal::plan::{DryRun, describe};
use crate::terminal::progress::Progress;

const TOKEN_TTL: Duration = Duration::from_secs(24 * 3600);
const AGENT_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(crate) struct Join {
    /// The name that policies will know the cluster by
    name: String,
    #[command(flatten)]
    pull: Pull,
    #[command(flatten)]
    member: MemberAccess,
    #[command(flatten)]
    hub: HubAccess,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A member that the hub cannot reach")]
struct Pull {
    /// Install an agent there, which connects to the hub. The hub then holds no credential for it
    #[arg(long, requires = "image")]
    pull: bool,
    /// The agent's image, built from the Containerfile
    #[arg(long, value_name = "IMAGE", requires = "pull")]
    image: Option<String>,
    /// Where the member reaches the hub [default: as in the kubeconfig]
    #[arg(long, value_name = "URL", requires = "pull")]
    hub_url: Option<Uri>,
    /// Print the agent's manifests, for someone to apply in the member. They hold the join token
    #[arg(short, long, value_name = "FORMAT", requires = "pull", conflicts_with_all = ["MemberAccess", "timeout"])]
    output: Option<Format>,
    /// How long the join token can be used [default: 24h]
    #[arg(long, value_name = "DURATION", requires = "pull", value_parser = token_lifetime)]
    token_ttl: Option<Duration>,
    /// How long to wait for the agent [default: 5m]
    #[arg(long, value_name = "DURATION", requires = "pull", value_parser = duration::parse_positive)]
    timeout: Option<Duration>,
}

pub(super) fn token_lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = Some(duration::parse(text)?).filter(|it| *it >= Duration::from_secs(600));
    lifetime.ok_or_else(|| "Kubernetes issues no token for less than 10m".into())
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
        let name = self.name.clone();
        self.join().await.with_context(|| format!("cannot join {name}"))
    }

    async fn join(self) -> anyhow::Result<()> {
        let Self { name, pull, mut member, hub: hub_access } = self;
        let hub = hub_access.connect().await?;
        let options = pull.image.map(|image| AgentOptions {
            image,
            hub_url: pull.hub_url,
            token_lasts: pull.token_ttl.unwrap_or(TOKEN_TTL),
        });
        if let Some((options, format)) = options.as_ref().zip(pull.output) {
            let manifests = agent::invite(&hub, None, &name, options).await?;
            note(format!("cluster({name}) is registered, and joins once this is applied there."));
            return print(format.render_objects(&manifests.objects)?).map(drop);
        }

        if !member.is_given() {
            member.cluster_context = Some(name.clone());
        }
        let member = member.connect(&hub_access).await?;
        if let Some(options) = options {
            let manifests = agent::invite(&hub, Some(&member.client), &name, &options).await?;
            agent::install(&member.client, &manifests).await?;
            await_agent(&hub, &member.client, &name, pull.timeout.unwrap_or(AGENT_TIMEOUT)).await?;
        } else {
            for warning in membership::join(&hub, &member, &name).await?.warnings {
                note(format!("Warning: {warning}"));
            }
        }
        print(format!("cluster({name}) is joined successfully")).map(drop)
    }
}

async fn await_agent(
    hub: &Client,
    member: &Client,
    name: &str,
    limit: Duration,
) -> anyhow::Result<()> {
    let (mut progress, began) = (Progress::new(), Instant::now());
    while let Some(awaited) = agent::advance(hub, member, name).await? {
        ensure!(
            began.elapsed() < limit,
            "after {limit:?}, still waiting for {awaited}. Run this again to go on"
        );
        progress.show(format!("Waiting for {awaited}."), Vec::new());
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

impl Unjoin {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { name, delete, yes, dry_run, wait, force, member, hub: hub_access } = self;
        let hub = hub_access.reader().await?;
        let member =
            if member.is_given() { Some(member.connect(&hub_access).await?.client) } else { None };
        let cluster = hub.get::<Cluster>(Kind::Cluster, &ObjectKey::cluster_scoped(&name)).await?;
        let has_agent = cluster.as_ref().is_some_and(|it| Link::of(it) == Link::Agent);
        let remnant =
            if has_agent { "agent, which does nothing any more," } else { "service account" };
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
                "The hub's {remnant} remains in {name}. \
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
