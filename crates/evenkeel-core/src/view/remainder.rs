//! What is still on a cluster that is being drained.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_api::{Binding, Cluster, Work, WorkloadReference};

use super::drain::{self, DrainOutlook};
use crate::binding::shape;
use crate::cluster;
use crate::object::meta;
use crate::rebalance::plan::PlannedMove;
use crate::work::holding::Holding;
use crate::work::owner;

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
    pub stranded: usize,
    /// What the removal gate keeps there, and why.
    pub left: Vec<(WorkloadReference, String)>,
}

impl Remainder {
    /// `works` are the cluster's own.
    pub fn of(cluster: &Cluster, bindings: &[Arc<Binding>], works: &[Arc<Work>]) -> Self {
        let (name, is_ready) = (meta::name(&cluster.metadata), cluster::is_ready(cluster));
        let copies =
            works.iter().filter_map(|it| Some((owner::binding_of(&it.metadata)?, Holding::of(it))));
        let mut copies: BTreeMap<_, _> = copies.collect();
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
