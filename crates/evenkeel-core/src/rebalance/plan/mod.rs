//! What would move where, found by running the controllers' own decisions on a copy of the hub.

pub(crate) mod removals;

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{
    Binding, Cluster, MoveOptions, ObservedWorkload, TargetCluster, WorkloadReference, names,
};
use jiff::Timestamp;

use self::removals::kept_for_workloads;
pub use self::removals::{PlannedRemoval, RemovalOutlook};
use crate::binding::conditions::failure_to_place;
use crate::binding::history::RequestId;
use crate::binding::record::Mover;
use crate::binding::shape::{self, workload_of};
use crate::claim::Claim;
use crate::cluster::is_ready;
use crate::interpret::rules::SCRIPT_FAILED;
use crate::object::meta;
use crate::place::ledger::Ledger;
use crate::place::placing::{self, Copies, FleetRoom, Instruction};
use crate::quota::{self, Charge};
use crate::rebalance::{self, Standing};
use crate::work::holding::Holding;

/// A binding's namespace and name.
pub type BindingKey = (String, String);

/// The hub at one moment.
#[derive(Clone)]
pub struct Snapshot {
    /// Sorted by name.
    pub clusters: Vec<Cluster>,
    pub workloads: BTreeMap<BindingKey, Placed>,
    /// Further bindings, whose copies need not be read: they only add to the fleet's load.
    pub at_rest: Vec<Binding>,
    pub now: Timestamp,
}

/// A binding with its copies.
#[derive(Clone)]
pub struct Placed {
    pub binding: Binding,
    pub holdings: Vec<Holding>,
}

/// What a rebalance or a drain would do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In the order in which a rebalancer takes them.
    pub steps: Vec<PlannedMove>,
    /// Every copy that is to leave a member, sorted.
    pub removals: Vec<PlannedRemoval>,
    /// The clusters that are not Ready, of those that the steps begin or end in.
    pub down: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedMove {
    pub workload: WorkloadReference,
    pub from: Vec<TargetCluster>,
    pub to: Vec<TargetCluster>,
    /// Why it cannot move.
    pub obstacle: Option<String>,
}

/// The replicas that one cluster has of the plan's workloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub before: i64,
    pub after: i64,
}

pub fn binding_key(workload: &WorkloadReference) -> BindingKey {
    (workload.namespace.clone(), names::binding(&workload.kind, &workload.name))
}

fn key_of(binding: &Binding) -> BindingKey {
    (meta::namespace(&binding.metadata).into(), meta::name(&binding.metadata).into())
}

/// Whether the binding is this workload's.
pub fn binds(binding: &Binding, workload: &WorkloadReference) -> bool {
    let bound = &binding.spec.resource;
    (&bound.kind, &bound.namespace) == (&workload.kind, &workload.namespace)
        && shape::is_for(&binding.spec, workload)
}

/// What a rebalancer of these workloads would do.
pub fn rebalance(snapshot: &Snapshot, workloads: &BTreeSet<WorkloadReference>) -> Plan {
    let mut planner = Planner::new(snapshot);
    let mut steps: Vec<_> = workloads.iter().map(|workload| planner.rebalance(workload)).collect();
    planner.add_followers(&mut steps);
    Plan::new(snapshot, removals::after(snapshot, &steps, None), steps)
}

/// The same for those of the workloads that are on `cluster`, or would move to it.
pub fn rebalance_around(
    snapshot: &Snapshot,
    workloads: &BTreeSet<WorkloadReference>,
    cluster: &str,
) -> Plan {
    let steps = rebalance(snapshot, workloads).steps.into_iter();
    let concerned = steps.filter(|step| step.concerns(cluster)).map(|step| step.workload);
    rebalance(snapshot, &concerned.collect())
}

impl Snapshot {
    /// Each copy comes with its binding's key. One whose binding is gone is left out.
    pub fn new(
        mut clusters: Vec<Cluster>,
        bindings: impl IntoIterator<Item = Binding>,
        copies: impl IntoIterator<Item = (BindingKey, Holding)>,
        now: Timestamp,
    ) -> Self {
        let keyed = |binding: Binding| (key_of(&binding), Placed { binding, holdings: Vec::new() });
        let mut workloads = BTreeMap::from_iter(bindings.into_iter().map(keyed));
        for (key, held) in copies {
            if let Some(placed) = workloads.get_mut(&key) {
                placed.holdings.push(held);
            }
        }
        clusters.sort_by(|one, other| one.metadata.name.cmp(&other.metadata.name));
        Self { clusters, workloads, at_rest: Vec::new(), now }
    }

    pub fn placed_on(&self, cluster: &str) -> impl Iterator<Item = &Binding> {
        self.workloads
            .values()
            .map(|it| &it.binding)
            .filter(move |it| it.spec.is_placed_on(cluster))
    }
}

impl Plan {
    pub(crate) fn new(
        snapshot: &Snapshot,
        removals: Vec<PlannedRemoval>,
        mut steps: Vec<PlannedMove>,
    ) -> Self {
        let kept = kept_for_workloads(&removals);
        for PlannedMove { workload, from, to, .. } in &mut steps {
            let Some(clusters) = kept.get(workload) else { continue };
            to.extend(from.iter().filter(|it| clusters.contains(&it.name.as_str())).cloned());
            to.sort();
        }
        let down =
            snapshot.clusters.iter().filter(|it| !is_ready(it)).map(|it| meta::name(&it.metadata));
        let down = down
            .filter(|name| steps.iter().any(|step| step.concerns(name)))
            .map(String::from)
            .collect();
        Self { steps, removals, down }
    }

    /// How many objects would move, but for the workloads that stay and need them.
    pub(crate) fn kept(&self) -> usize {
        let kept = kept_for_workloads(&self.removals);
        let stays = |step: &&PlannedMove| !step.moves() && step.obstacle.is_none();
        self.steps.iter().filter(stays).filter(|step| kept.contains_key(&step.workload)).count()
    }

    pub fn loads(&self) -> BTreeMap<&str, Load> {
        let mut loads = BTreeMap::<_, Load>::new();
        for step in &self.steps {
            for share in &step.from {
                loads.entry(share.name.as_str()).or_default().before += i64::from(share.replicas);
            }
            for share in &step.to {
                loads.entry(share.name.as_str()).or_default().after += i64::from(share.replicas);
            }
        }
        loads
    }
}

impl PlannedMove {
    pub fn moves(&self) -> bool {
        !shape::same_shares(&self.from, &self.to)
    }

    /// Whether it is of something that runs pods or has replicas, as opposed to configuration.
    pub fn is_workload(&self) -> bool {
        crate::interpret::kinds::runs_pods(&self.workload.api_version, &self.workload.kind)
            || self.from.iter().chain(&self.to).any(|share| share.replicas > 0)
    }

    /// With the size that an autoscaler or an override gives a copy, in place of its share. An
    /// override tells nothing of a share that changes.
    pub(crate) fn at_real_sizes(mut self, Placed { binding, holdings }: &Placed) -> Self {
        let is_redivided = shape::is_divided(&binding.spec) && self.moves();
        for held in holdings.iter().filter(|it| it.is_sized || it.retained) {
            let overridden = held.rendered.filter(|size| *size != held.written);
            let size = if held.retained { Some(held.live_size()) } else { overridden };
            let [from, to] = [&mut self.from, &mut self.to]
                .map(|all| all.iter_mut().find(|it| it.name == held.cluster));
            let Some((size, from)) = size.zip(from) else { continue };
            if held.retained && is_redivided {
                from.replicas = size;
            } else if to.as_ref().is_none_or(|to| to.replicas == from.replicas) {
                [from].into_iter().chain(to).for_each(|share| share.replicas = size);
            }
        }
        self
    }

    fn concerns(&self, cluster: &str) -> bool {
        self.from.iter().chain(&self.to).any(|share| share.name == cluster)
    }
}

/// Decisions in a row, which share one ledger as the controllers' do.
pub(crate) struct Planner<'a> {
    snapshot: &'a Snapshot,
    ledger: Ledger<BindingKey, ()>,
    /// The members of affinity groups that have been placed, as they are now.
    grouped: BTreeMap<BindingKey, Binding>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot) -> Self {
        let mut ledger = Ledger::default();
        ledger.note_offers(&Vec::from_iter(&snapshot.clusters));
        for (key, placed) in &snapshot.workloads {
            ledger.book(key, &placed.binding, &placed.holdings, ((), snapshot.now));
        }
        for binding in &snapshot.at_rest {
            ledger.book_at_rest(&key_of(binding), binding, snapshot.now);
        }
        Self { snapshot, ledger, grouped: BTreeMap::new() }
    }

    /// Adds or corrects the step of each workload that its affinity group has left behind.
    pub(crate) fn add_followers(&mut self, steps: &mut Vec<PlannedMove>) {
        for (key, stored) in &self.snapshot.workloads {
            let binding = self.grouped.get(key).unwrap_or(&stored.binding);
            if self.ledger.groups().around(binding).left(&binding.spec).is_empty() {
                continue;
            }
            let placed = Placed { binding: binding.clone(), holdings: stored.holdings.clone() };
            let (binding, obstacle) = self.place(key, &placed, None);
            let step = PlannedMove {
                workload: workload_of(&binding),
                from: stored.binding.spec.clusters.clone(),
                to: binding.spec.clusters,
                obstacle,
            };
            match steps.iter_mut().find(|it| it.workload == step.workload) {
                Some(planned) => *planned = step,
                None => steps.push(step),
            }
        }
    }

    pub(crate) fn rebalance(&mut self, workload: &WorkloadReference) -> PlannedMove {
        let key = binding_key(workload);
        let mut entry = ObservedWorkload { workload: workload.clone(), ..Default::default() };
        let standing = self.snapshot.workloads.get(&key).map_or_else(Standing::unbound, |placed| {
            let id = RequestId { rebalancer: String::new(), uid: String::new(), generation: 1 };
            let options = MoveOptions::default();
            let mover = Mover { name: String::new(), uid: String::new(), options };
            let workload = workload.clone();
            let created = self.snapshot.now;
            let order = Instruction::Rebalance { id: id.clone(), workload, created, mover };
            if shape::is_for(&placed.binding.spec, &entry.workload) {
                entry.from.clone_from(&placed.binding.spec.clusters);
            }
            let (binding, _kept_in_its_history) = self.place(&key, placed, Some(&order));
            rebalance::standing(&mut entry, &id, &binding, &placed.holdings, &BTreeSet::new())
        });
        let ObservedWorkload { workload, from, to, .. } = entry;
        let step = match standing {
            Standing::Failed(why) => {
                PlannedMove { workload, to: from.clone(), from, obstacle: Some(why.message) }
            }
            Standing::Unserved => PlannedMove { workload, to: from.clone(), from, obstacle: None },
            _ => PlannedMove { workload, from, to, obstacle: None },
        };
        match self.snapshot.workloads.get(&key) {
            Some(placed) => step.at_real_sizes(placed),
            None => step,
        }
    }

    /// The binding as the controllers would store it, and why it could not be placed.
    pub(crate) fn place(
        &mut self,
        key: &BindingKey,
        placed: &Placed,
        order: Option<&Instruction>,
    ) -> (Binding, Option<String>) {
        let mut binding = placed.binding.clone();
        if Claim::on(&binding.metadata).is_none() {
            return (binding, None);
        }
        // A plan runs no script and calls no webhook, so it goes by what the hub last found.
        if let Some(failed) =
            failure_to_place(&placed.binding).filter(|it| it.reason == SCRIPT_FAILED)
        {
            let refusal = placing::refuse(&mut binding, &failed.message, order);
            return (binding, Some(refusal.message));
        }
        let copies = Copies {
            holdings: &placed.holdings,
            retention_ends: false,
            silent: &BTreeSet::new(),
            homes: &BTreeSet::new(),
        };
        let mut outcome =
            self.with_fleet(|fleet| placing::place(&mut binding, copies, fleet, order));
        // The quota that refuses it another copy now would do so again.
        if let Some(Charge { admitted, is_unaffordable: true, .. }) = Charge::of(&binding)
            && admitted.extent(&binding) > admitted.extent(&placed.binding)
        {
            let affordable = Some(&quota::one_for_one(&placed.binding, &binding));
            binding = placed.binding.clone();
            outcome = self.with_fleet(|fleet| {
                placing::place(&mut binding, copies, &FleetRoom { affordable, ..*fleet }, order)
            });
        }
        self.ledger.book(key, &binding, &placed.holdings, ((), self.snapshot.now));
        if binding.spec.workload_affinity_groups.is_some() {
            self.grouped.insert(key.clone(), binding.clone());
        }
        (binding, outcome.err().map(|it| it.to_string()))
    }

    pub(crate) fn with_fleet<T>(&self, decide: impl FnOnce(&FleetRoom) -> T) -> T {
        let clusters: Vec<_> = self.snapshot.clusters.iter().collect();
        decide(&self.ledger.room(&clusters, self.snapshot.now))
    }
}

#[cfg(test)]
pub(crate) mod tests;
