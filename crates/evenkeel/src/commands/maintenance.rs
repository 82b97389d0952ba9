//! `evenkeel cordon`, `uncordon` and `drain`

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use evenkeel_api::{Binding, Cluster, Kind, Work, names};
use evenkeel_core::cluster::is_ready;
use evenkeel_core::drain::{self, Departure, Gesture};
use evenkeel_core::plan::{Step, workload_of};
use evenkeel_core::{eviction, meta, render};
use evenkeel_runtime::{ObjectKey, Part};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::access::HubAccess;
use crate::operator::hub::{Hub, Mirror, refusal};
use crate::operator::output::{confirm, note, print, title, workloads};
use crate::operator::plan::{DryRun, describe, obstacles};
use crate::operator::progress::{Patience, Progress};

/// A refusal may be older than the taint, so the control plane gets this long to think again.
const BLOCKED_FOR: Duration = Duration::from_secs(3);
const MOST_CONFLICTS: usize = 5;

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

/// The hub, as far as one cluster's drain goes.
struct Watch<'a> {
    name: &'a str,
    clusters: Mirror<Cluster>,
    bindings: [Mirror<Binding>; 2],
    works: Mirror<Work>,
}

#[derive(Default)]
struct Remainder {
    /// What each waits for.
    leaving: Vec<String>,
    blocked: Vec<Step>,
    /// Objects that go after the workloads that need them.
    followers: usize,
    /// Copies that the cluster is too sick to delete.
    stranded: usize,
}

impl Target {
    pub(crate) async fn cordon(self) -> anyhow::Result<()> {
        self.mark(Gesture::Cordon, "cordoned").await
    }

    pub(crate) async fn uncordon(self) -> anyhow::Result<()> {
        self.mark(Gesture::Uncordon, "uncordoned").await?;
        note(format!("To bring load back: evenkeel rebalance -A --cluster {}", self.name()));
        Ok(())
    }

    async fn mark(&self, gesture: Gesture, done: &str) -> anyhow::Result<()> {
        let changed = taint(&Hub::connect(&self.hub).await?, self.name(), gesture).await?;
        let already = if changed { "" } else { "already " };
        print(format!("cluster/{} {already}{done}", self.name())).map(drop)
    }

    fn name(&self) -> &str {
        self.cluster.strip_prefix("cluster/").unwrap_or(&self.cluster)
    }
}

impl Drain {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (hub, name) = (Hub::connect(&self.target.hub).await?, self.target.name());
        hub.cluster(name).await?;
        let plan = describe(&drain::plan(hub.snapshot().await?, name));
        if self.dry_run.is_asked() {
            return print(plan).map(drop);
        }
        note(plan);
        if !self.yes {
            confirm(&format!("Drain {name}?"))?;
        }
        taint(&hub, name, Gesture::Drain).await?;
        if self.patience.no_wait {
            return print(format!("cluster/{name} draining")).map(drop);
        }
        let next_step = format!(
            "the drain goes on: `evenkeel drain {name}` follows it, `evenkeel uncordon {name}` ends it"
        );
        let Remainder { blocked, stranded, .. } =
            self.patience.bear(follow(&hub, name), &next_step).await?;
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

/// Returns whether anything had to change.
async fn taint(hub: &Hub, name: &str, gesture: Gesture) -> anyhow::Result<bool> {
    for _ in 0..MOST_CONFLICTS {
        let stored = hub.cluster(name).await?;
        let mut cluster = stored.clone();
        gesture.apply(&mut cluster, Timestamp::now());
        if cluster == stored {
            return Ok(false);
        }
        let patch = json!({
            "metadata": {"resourceVersion": stored.metadata.resource_version},
            "spec": {"taints": cluster.spec.taints},
        });
        match hub
            .remote(Kind::Cluster)
            .patch(&ObjectKey::cluster_scoped(name), Part::Main, &patch)
            .await
        {
            Err(error) if error.is_conflict() => {}
            patched => {
                return patched
                    .map(|_| true)
                    .map_err(refusal)
                    .with_context(|| format!("cannot update {name}"));
            }
        }
    }
    bail!("{name} keeps changing; try again")
}

/// Waits until nothing more will leave by itself.
async fn follow(hub: &Hub, name: &str) -> anyhow::Result<Remainder> {
    let namespace = names::execution_namespace(name);
    let (clusters, namespaced, cluster_scoped, works) = tokio::try_join!(
        hub.mirror(Kind::Cluster, ""),
        hub.mirror(Kind::ResourceBinding, ""),
        hub.mirror(Kind::ClusterResourceBinding, ""),
        hub.mirror(Kind::Work, &namespace),
    )?;
    let watch = Watch { name, clusters, bindings: [namespaced, cluster_scoped], works };
    let (mut progress, mut give_up_at) = (Progress::new(), None);
    loop {
        let remainder = watch.remainder()?;
        let (is_stuck, is_moving) = (!remainder.blocked.is_empty(), !remainder.leaving.is_empty());
        let left = remainder.leaving.len() + remainder.blocked.len() + remainder.followers;
        if left == 0 {
            return Ok(remainder);
        }
        let blocked = remainder.blocked.iter().filter_map(|step| {
            Some(format!("{}: Blocked: {}", title(&step.workload), step.obstacle.as_ref()?))
        });
        let details = blocked.chain(remainder.leaving.iter().cloned()).collect();
        progress.show(format!("{} left on {name}", workloads(left)), details);
        if is_stuck && !is_moving {
            let deadline = *give_up_at.get_or_insert(Instant::now() + BLOCKED_FOR);
            if timeout_at(deadline, hub.changed()).await.is_err() {
                return Ok(remainder);
            }
        } else {
            give_up_at = None;
            hub.changed().await;
        }
    }
}

impl Watch<'_> {
    fn remainder(&self) -> anyhow::Result<Remainder> {
        let name = self.name;
        let cluster = self.clusters.all().find(|cluster| meta::name(&cluster.metadata) == name);
        let cluster = cluster.with_context(|| format!("{name} has left the fleet"))?;
        ensure!(eviction::is_draining(&cluster), "{name} was uncordoned before it was empty");

        let works: Vec<_> = self.works.all().collect();
        let is_going = |work: &Work| meta::is_terminating(&work.metadata);
        let copies =
            works.iter().filter_map(|it| Some((render::binding_of(&it.metadata)?, is_going(it))));
        let copies: BTreeMap<_, _> = copies.collect();
        let mut remainder = Remainder::default();
        for binding in self.bindings.iter().flat_map(Mirror::all) {
            let key = (meta::namespace(&binding.metadata), meta::name(&binding.metadata));
            let is_expected = binding.spec.is_placed_on(name);
            let departure = match copies.get(&key) {
                None if !is_expected => continue,
                Some(true) if !is_ready(&cluster) => {
                    remainder.stranded += 1;
                    continue;
                }
                Some(true) => {
                    Departure::Underway(format!("Waiting: {name} is to delete its copy."))
                }
                _ => drain::departure(&binding, name),
            };
            let workload = workload_of(&binding);
            match departure {
                Departure::Follows if !is_ready(&cluster) => remainder.stranded += 1,
                Departure::Follows => remainder.followers += 1,
                Departure::Underway(wait) => {
                    let wait = if wait.is_empty() { "Leaving." } else { &wait };
                    remainder.leaving.push(format!("{}: {wait}", title(&workload)));
                }
                Departure::Blocked(reason) => {
                    let (from, to) = Default::default();
                    remainder.blocked.push(Step { workload, from, to, obstacle: Some(reason) });
                }
            }
        }
        Ok(remainder)
    }
}
