//! What is still on a cluster that is being drained.

use std::collections::BTreeMap;

use evenkeel_api::{Binding, Cluster, WorkloadReference};

use super::drain::{self, DrainOutlook};
use super::text::title;
use crate::binding::shape;
use crate::cluster;
use crate::object::meta;
use crate::rebalance::plan::PlannedMove;
use crate::work::holding::Holding;

#[derive(Default)]
pub struct Remainder {
    /// With what each waits for.
    pub leaving: Vec<(WorkloadReference, String)>,
    /// The same for what was deleted on the hub but may still have pods, by its binding's name.
    pub deleted: Vec<(String, String)>,
    pub blocked: Vec<PlannedMove>,
    /// Objects that go after the workloads that need them.
    followers: usize,
    /// Copies that the cluster is too sick to delete.
    stranded: usize,
    /// What the removal gate keeps there, and why.
    left: Vec<(WorkloadReference, String)>,
}

impl Remainder {
    /// `copies` are those in the cluster, by their bindings' namespaces and names.
    pub fn of<'a>(
        cluster: &Cluster,
        bindings: impl Iterator<Item = &'a Binding>,
        mut copies: BTreeMap<(&'a str, &'a str), Holding>,
    ) -> Self {
        let (name, is_ready) = (meta::name(&cluster.metadata), cluster::is_ready(cluster));
        let mut remainder = Self::default();
        for binding in bindings {
            let key = (meta::namespace(&binding.metadata), meta::name(&binding.metadata));
            let is_expected = binding.spec.is_placed_on(name);
            let outlook = match copies.remove(&key) {
                None if !is_expected => continue,
                Some(held) if (held.leaving || held.is_spare) && !is_expected => {
                    if !is_ready && (held.leaving || held.kept.is_none()) {
                        remainder.stranded += 1;
                        continue;
                    }
                    drain::removal(binding, &held)
                }
                _ => drain::departure(binding, name),
            };
            remainder.count(shape::workload_of(binding), outlook, is_ready);
        }
        for ((_, binding), held) in copies.into_iter().filter(|(_, held)| held.leaving) {
            if is_ready {
                remainder
                    .deleted
                    .push((binding.into(), held.kept.unwrap_or("its copy has yet to end".into())));
            } else {
                remainder.stranded += 1;
            }
        }
        remainder
    }

    /// How many the drain still waits for.
    pub fn objects(&self) -> usize {
        self.leaving.len() + self.deleted.len() + self.blocked.len() + self.followers
    }

    /// A line for each object that holds the drain up, the blocked ones first.
    pub fn waits(&self) -> Vec<String> {
        let blocked = self.blocked.iter().filter_map(|step| {
            Some(format!("{}: Blocked: {}", title(&step.workload), step.obstacle.as_ref()?))
        });
        let leaving =
            self.leaving.iter().map(|(workload, wait)| format!("{}: {wait}", title(workload)));
        let deleted = self.deleted.iter();
        let deleted = deleted
            .map(|(binding, wait)| format!("{binding}, which was deleted: Waiting: {wait}."));
        blocked.chain(leaving).chain(deleted).collect()
    }

    /// A line for what the drain of `cluster` leaves there, and does not wait for.
    pub fn leftovers(&self, cluster: &str) -> Vec<String> {
        let left = self.left.iter();
        let left = left.map(|(it, why)| format!("{} is left in {cluster}: {why}.", title(it)));
        let stranded = (self.stranded > 0).then(|| {
            format!("{cluster} is not ready. The old copies there are deleted when it returns.")
        });
        left.chain(stranded).collect()
    }

    /// Whether nothing more will leave by itself, although something is to.
    pub fn is_stuck(&self) -> bool {
        !self.blocked.is_empty() && self.leaving.is_empty() && self.deleted.is_empty()
    }

    fn count(&mut self, workload: WorkloadReference, outlook: DrainOutlook, is_ready: bool) {
        match outlook {
            DrainOutlook::Follows if is_ready => self.followers += 1,
            DrainOutlook::Follows => self.stranded += 1,
            DrainOutlook::Underway(wait) if wait.is_empty() => {
                self.leaving.push((workload, "Leaving.".into()))
            }
            DrainOutlook::Underway(wait) => self.leaving.push((workload, wait)),
            DrainOutlook::Left(why) => self.left.push((workload, why)),
            DrainOutlook::Blocked(why) => {
                self.blocked.push(PlannedMove {
                    workload,
                    from: Vec::new(),
                    to: Vec::new(),
                    obstacle: Some(why),
                });
            }
        }
    }
}
