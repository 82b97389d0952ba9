//! Following a drain until the cluster is empty, or what is left cannot leave.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use evenkeel_api::{Binding, Cluster, Kind, Work, names};
use evenkeel_core::binding::shape::workload_of;
use evenkeel_core::cluster::{self, is_ready};
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::plan::PlannedMove;
use evenkeel_core::view::drain::{self, DrainOutlook};
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::owner;
use evenkeel_ops::reading::{HubReader, Mirror};
use tokio::time::{Instant, timeout_at};

use crate::terminal::output::title;
use crate::terminal::progress::Progress;

/// A refusal may be older than the taint, so the control plane gets this long to think again.
const BLOCKED_FOR: Duration = Duration::from_secs(3);

/// The hub, as far as one cluster's drain goes.
struct Watch<'a> {
    name: &'a str,
    clusters: Mirror<Cluster>,
    bindings: [Mirror<Binding>; 2],
    works: Mirror<Work>,
}

#[derive(Default)]
pub(super) struct Remainder {
    /// What each waits for.
    leaving: Vec<String>,
    pub(super) blocked: Vec<PlannedMove>,
    /// Objects that go after the workloads that need them.
    followers: usize,
    /// Copies that the cluster is too sick to delete.
    pub(super) stranded: usize,
    /// What the gate keeps there, and why.
    pub(super) left: Vec<String>,
}

/// Waits until nothing more will leave by itself.
pub(super) async fn follow(hub: &HubReader, name: &str) -> anyhow::Result<Remainder> {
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
        let objects = if left == 1 { "object" } else { "objects" };
        progress.show(format!("{left} {objects} left on {name}"), details);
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
        ensure!(cluster::is_draining(&cluster), "{name} was uncordoned before it was empty");

        let works: Vec<_> = self.works.all().collect();
        let bindings: Vec<_> = self.bindings.iter().flat_map(Mirror::all).collect();
        let copies =
            works.iter().filter_map(|it| Some((owner::binding_of(&it.metadata)?, Holding::of(it))));
        let mut copies: BTreeMap<_, _> = copies.collect();
        let mut remainder = Remainder::default();
        for binding in &bindings {
            let key = (meta::namespace(&binding.metadata), meta::name(&binding.metadata));
            let is_expected = binding.spec.is_placed_on(name);
            let departure = match copies.remove(&key) {
                None if !is_expected => continue,
                Some(held) if (held.leaving || held.is_spare) && !is_expected => {
                    if !is_ready(&cluster) && (held.leaving || held.kept.is_none()) {
                        remainder.stranded += 1;
                        continue;
                    }
                    drain::removal(binding, &held)
                }
                _ => drain::departure(binding, name),
            };
            let workload = workload_of(binding);
            match departure {
                DrainOutlook::Follows if !is_ready(&cluster) => remainder.stranded += 1,
                DrainOutlook::Follows => remainder.followers += 1,
                DrainOutlook::Underway(wait) => {
                    let wait = if wait.is_empty() { "Leaving." } else { &wait };
                    remainder.leaving.push(format!("{}: {wait}", title(&workload)));
                }
                DrainOutlook::Left(why) => {
                    remainder.left.push(format!("{} is left in {name}: {why}.", title(&workload)))
                }
                DrainOutlook::Blocked(reason) => {
                    let (from, to) = Default::default();
                    remainder.blocked.push(PlannedMove {
                        workload,
                        from,
                        to,
                        obstacle: Some(reason),
                    });
                }
            }
        }
        // What was deleted on the hub has no binding, but may still have pods.
        for ((_, binding), held) in copies.into_iter().filter(|(_, held)| held.leaving) {
            if is_ready(&cluster) {
                let wait = held.kept.as_deref().unwrap_or("its copy has yet to end");
                remainder.leaving.push(format!("{binding}, which was deleted: Waiting: {wait}."));
            } else {
                remainder.stranded += 1;
            }
        }
        Ok(remainder)
    }
}
