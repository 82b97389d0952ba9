//! `evenkeel rebalance`: plan, ask, create a WorkloadRebalancer and follow it.

mod follow;
mod steer;
mod triggered;

use std::time::Duration;

use anyhow::ensure;
use evenkeel_core::view::text::{TAKES_WHOLE_SIGHT, arguments, title};

use evenkeel_api::{
    Binding, Budget, Kind, MoveOptions, ObjectKey, Pacing, WorkloadReference, duration,
};
use evenkeel_core::binding::shape;
use evenkeel_core::claim::Claim;
use evenkeel_core::rebalance::plan;
use evenkeel_core::view::plan::unforeseen;
use evenkeel_ops::reading::{HubReader, Sight};
use evenkeel_ops::rebalance::{self, DEFAULT_TTL, create};
use jiff::Timestamp;
use serde_json::Value;

use self::follow::Follower;
use crate::access::HubAccess;
use crate::selection::{Filters, Selection, targets};
use crate::terminal::output::{Format, confirm, note, paragraphs, print};
use crate::terminal::plan::{DryRun, describe};
use crate::terminal::progress::Patience;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<steer::Verb>,
    /// Such as deploy/web, or deploy web api; a kind alone means all of that kind
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    dry_run: DryRun,
    /// Print the WorkloadRebalancer, and create nothing
    #[arg(short, long, value_name = "FORMAT", conflicts_with_all = ["no_wait", "timeout"])]
    output: Option<Format>,
    #[command(flatten)]
    filters: Filters,
    /// Everything in the namespace
    #[arg(long, conflicts_with = "selector")]
    all: bool,
    /// Only workloads that are on this cluster or would move to it
    #[arg(long, value_name = "CLUSTER")]
    cluster: Option<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    hub: HubAccess,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The rebalancer")]
struct Settings {
    /// Its name [default: a new one]
    #[arg(long)]
    name: Option<String>,
    /// The most workloads that move at once [default: 50]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(1..))]
    max_concurrent: Option<i32>,
    /// The most extra replicas per workload, such as 2 or 25% [default: the workload's own limit]
    #[arg(long, value_name = "BUDGET")]
    max_surge: Option<Budget>,
    /// The most replicas per workload that may go before they are replaced [default: the workload's own limit]
    #[arg(long, value_name = "BUDGET")]
    max_unavailable: Option<Budget>,
    /// Delete it this long after it has finished [default: 24h; with -o, never]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    ttl: Option<Duration>,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        if let Some(verb) = self.verb {
            return verb.run().await;
        }
        self.check()?;
        let Self { objects, yes, dry_run, output, filters, cluster, settings, patience, .. } = self;
        let (targets, hub) = (targets(&objects)?, self.hub.reader().await?);
        let selection = Selection::new(&hub, &targets, filters).await?;
        if let Some(format) = output {
            // An object for GitOps may name workloads that are yet to be applied.
            let workloads = if selection.named.is_empty() || cluster.is_some() {
                Preview::of(&hub, &selection, cluster.as_deref()).await?.workloads
            } else {
                selection.named.into_iter().collect()
            };
            let name = Timestamp::now().strftime("rebalance-%Y%m%d-%H%M%S").to_string();
            let name = settings.name.clone().unwrap_or(name);
            return print(format.render(&settings.manifest(&name, workloads, None))?).map(drop);
        }

        let Preview { workloads, bindings, text } =
            Preview::of(&hub, &selection, cluster.as_deref()).await?;
        if dry_run.is_asked() {
            return print(text).map(drop);
        }
        let may_create = hub.may("create", Kind::WorkloadRebalancer, &ObjectKey::default()).await?;
        let Settings { name, max_surge, max_unavailable, ttl, .. } = &settings;
        ensure!(
            may_create
                || name.is_none()
                    && ttl.is_none()
                    && max_surge.is_none()
                    && max_unavailable.is_none(),
            "--name, --ttl, --max-surge and --max-unavailable are a rebalancer's, and you may create none; annotate the workloads with their limits"
        );
        note(text);
        if !yes {
            confirm("Rebalance?")?;
        }
        if !may_create {
            return triggered::run(
                &hub,
                &selection.namespace,
                bindings,
                settings.max_concurrent,
                &patience,
            )
            .await;
        }
        let name = settings.name.clone().unwrap_or_else(rebalance::fresh_name);
        let manifest = settings.manifest(&name, workloads, Some(DEFAULT_TTL));
        let created = format!("{} created", resource_name(&name));
        if patience.no_wait {
            create(&hub, &name, manifest).await?;
            return print(created).map(drop);
        }
        // With a short time to live, it could otherwise be gone before it was seen.
        let follower = Follower::start(&hub, &name).await?;
        create(&hub, &name, manifest).await?;
        note(created);
        follower.report(&patience, None).await
    }

    fn check(&self) -> anyhow::Result<()> {
        let Filters { selector, all_namespaces, .. } = &self.filters;
        // An unset variable in a script must not select everything.
        ensure!(selector.as_ref().is_none_or(|it| !it.trim().is_empty()), "--selector is empty");
        let is_filtered = selector.is_some() || self.cluster.is_some();
        ensure!(
            !self.objects.is_empty() || is_filtered || self.all || *all_namespaces,
            "say what to rebalance: KIND/NAME, -l SELECTOR, --cluster CLUSTER, --all or -A"
        );
        let is_named = targets(&self.objects)?.iter().any(|(_, name)| name.is_some());
        ensure!(!(self.all && is_named), "give either names or --all, not both");
        let Settings { max_surge, max_unavailable, .. } = self.settings;
        ensure!(
            !MoveOptions { release_delay: None, strategy: None, max_surge, max_unavailable }
                .leaves_no_room(),
            "with --max-surge 0 no move could start, unless --max-unavailable is above 0"
        );
        Ok(())
    }
}

impl Settings {
    fn manifest(
        &self,
        name: &str,
        workloads: Vec<WorkloadReference>,
        default_ttl: Option<Duration>,
    ) -> Value {
        let pacing = Pacing {
            max_concurrent: self.max_concurrent,
            max_surge: self.max_surge.map(Into::into),
            max_unavailable: self.max_unavailable.map(Into::into),
        };
        rebalance::manifest(name, workloads, self.ttl.or(default_ttl), pacing)
    }
}

/// What a rebalance is about.
struct Preview {
    workloads: Vec<WorkloadReference>,
    /// Of those workloads that have one.
    bindings: Vec<Binding>,
    text: String,
}

impl Preview {
    async fn of(
        hub: &HubReader,
        selection: &Selection,
        cluster: Option<&str>,
    ) -> anyhow::Result<Self> {
        let Sight { snapshot, is_whole } = hub.sight(&selection.namespace).await?;
        let mut bindings = selection
            .filter(hub, snapshot.workloads.values().map(|placed| &placed.binding))
            .await?;
        for named in &selection.named {
            if !bindings.iter().any(|binding| plan::binds(binding, named)) {
                selection.template(hub, named).await?;
                ensure!(
                    is_whole,
                    "{} is not propagated; see `evenkeel explain {}`",
                    title(named),
                    arguments(named)
                );
            }
        }
        let mut workloads = selection.named.clone();
        if workloads.is_empty() {
            bindings.retain(|binding| Claim::on(&binding.metadata).is_some());
            workloads = bindings.iter().copied().map(shape::workload_of).collect();
        }
        let plan = match cluster {
            Some(cluster) => {
                ensure!(is_whole, "--cluster {TAKES_WHOLE_SIGHT}");
                hub.cluster(cluster).await?;
                Some(plan::rebalance_around(&snapshot, &workloads, cluster))
            }
            None => is_whole.then(|| plan::rebalance(&snapshot, &workloads)),
        };
        let (text, workloads) = match plan {
            Some(plan) => {
                (describe(&plan), plan.steps.into_iter().map(|step| step.workload).collect())
            }
            None => (paragraphs(&unforeseen(bindings.iter().copied())), workloads),
        };
        ensure!(!workloads.is_empty(), "no workload matches {}", selection.whereabouts());
        bindings.retain(|binding| workloads.contains(&shape::workload_of(binding)));
        Ok(Self {
            workloads: workloads.into_iter().collect(),
            bindings: bindings.into_iter().cloned().collect(),
            text,
        })
    }
}

/// As kubectl prints it.
fn resource_name(name: &str) -> String {
    format!("{}.{}/{name}", Kind::WorkloadRebalancer.singular(), Kind::WorkloadRebalancer.group())
}
