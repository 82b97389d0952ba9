//! Which change queues what. These run inside the watches, so they only add keys.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::Cluster;
use evenkeel_core::cluster;
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::{self, rebalance_policy};
use evenkeel_runtime::{ObjectKey, Queue, RetryLimits};

use super::ripples::Ripple;
use super::templates::StoredTemplate;
use super::{
    KindName, StoredBinding, StoredOverride, StoredPolicy, StoredRebalancePolicy, StoredRebalancer,
    StoredWork, Templates, binding_key,
};
use crate::execution::Members;
use crate::fleet::FleetChange;

/// A kind that is no longer needed stays watched for this long, in case it is needed again.
const UNWATCH_AFTER: Duration = Duration::from_secs(30);

pub(crate) struct Queues {
    /// By binding key, whether or not the binding exists.
    pub(crate) workloads: Arc<Queue<ObjectKey>>,
    pub(crate) policies: Arc<Queue<ObjectKey>>,
    pub(crate) namespaces: Arc<Queue<ObjectKey>>,
    pub(crate) rebalancers: Arc<Queue<ObjectKey>>,
    pub(crate) rebalance_policies: Arc<Queue<ObjectKey>>,
    pub(crate) kinds: Arc<Queue<KindName>>,
    pub(crate) ripples: Arc<Queue<Ripple>>,
    pub(crate) members: Members,
}

impl Queues {
    pub(crate) fn new(limits: RetryLimits, members: Members) -> Self {
        Self {
            workloads: Queue::new("binding", limits),
            policies: Queue::new("policy", limits),
            namespaces: Queue::new("namespace", limits),
            rebalancers: Queue::new("rebalancer", limits),
            rebalance_policies: Queue::new("rebalance-policy", limits),
            kinds: Queue::new("kind", limits),
            ripples: Queue::new("change", limits),
            members,
        }
    }

    pub(super) fn ripple(&self, ripple: Ripple) {
        self.ripples.add(ripple);
    }

    pub(super) fn on_template(
        &self,
        kind: &KindName,
        key: &ObjectKey,
        versions: [Option<&StoredTemplate>; 2],
    ) {
        match versions {
            // Someone is waiting for an edit, which a bulk of new objects or a policy must not delay.
            [Some(old), Some(new)] if old.is_edited_in(new) => {
                self.workloads.add_express(binding_key(&kind.kind, key));
            }
            _ => self.workloads.add(binding_key(&kind.kind, key)),
        }
        if *kind == Templates::namespaces() {
            self.namespaces.add(key.clone());
        }
        for scales in versions.into_iter().flatten().filter_map(|scaler| scaler.scales.as_ref()) {
            self.workloads.add(scales.1.clone());
        }
    }

    pub(super) fn on_policy(
        &self,
        key: &ObjectKey,
        old: Option<&StoredPolicy>,
        new: Option<&StoredPolicy>,
    ) {
        for (policy, delay) in [(old, UNWATCH_AFTER), (new, Duration::ZERO)] {
            for selector in policy.iter().flat_map(|policy| &policy.0.spec.resource_selectors) {
                self.kinds.add_within(KindName::new(&selector.api_version, &selector.kind), delay);
            }
        }
        self.policies.add(key.clone());
    }

    pub(super) fn on_override(
        &self,
        key: &ObjectKey,
        old: Option<&StoredOverride>,
        new: Option<&StoredOverride>,
    ) {
        for StoredOverride(policy) in [old, new].into_iter().flatten() {
            let selectors = &policy.spec.resource_selectors;
            if selectors.is_empty() {
                self.ripple(Ripple::Namespace(key.namespace.clone()));
            }
            for selector in selectors {
                let kind = KindName::new(&selector.api_version, &selector.kind);
                let namespace = if key.namespace.is_empty() {
                    &selector.namespace
                } else {
                    key.namespace.as_str()
                };
                self.ripple(Ripple::Selected(kind, ObjectKey::new(namespace, &selector.name)));
            }
        }
    }

    pub(super) fn on_binding(
        &self,
        key: &ObjectKey,
        old: Option<&StoredBinding>,
        new: Option<&StoredBinding>,
    ) {
        match (old, new) {
            (None, Some(new)) => self.kinds.add(new.kind.clone()),
            (Some(old), None) => self.kinds.add_within(old.kind.clone(), UNWATCH_AFTER),
            _ => {}
        }
        if old.and_then(|it| it.parent.as_ref()) != new.and_then(|it| it.parent.as_ref()) {
            old.inspect(|old| self.on_needs(old, UNWATCH_AFTER));
            new.inspect(|new| self.on_needs(new, Duration::ZERO));
        }
        let [was, is] = [old, new]
            .map(|version| version.and_then(|it| Some((it.pods.as_deref()?, &it.claimant))));
        for (pods, _) in [was, is].into_iter().flatten().filter(|_| was != is) {
            let kinds =
                [(pods.may_stray, Templates::services()), (pods.is_divided, Templates::budgets())];
            for (_, kind) in kinds.into_iter().filter(|(follows, _)| *follows) {
                self.ripple(Ripple::Selected(kind, ObjectKey::new(&key.namespace, "")));
            }
        }
        self.workloads.add(key.clone());
    }

    pub(super) fn on_needs(&self, parent: &StoredBinding, rewatch_within: Duration) {
        for (kind, key) in parent.needs() {
            self.kinds.add_within(kind.clone(), rewatch_within);
            self.ripple(Ripple::Selected(kind, key));
        }
    }

    pub(super) fn on_work(
        &self,
        key: &ObjectKey,
        old: Option<&StoredWork>,
        new: Option<&StoredWork>,
    ) {
        let has_new_orders = old.map(|work| work.orders) != new.map(|work| work.orders);
        let Some(work) = new.or(old) else { return };
        if has_new_orders {
            let is_express =
                work.binding.as_ref().is_some_and(|it| self.workloads.runs_express(it));
            if is_express { self.members.send_express(key) } else { self.members.send(key) }
        }
        if let Some(binding) = &work.binding {
            self.workloads.add(binding.clone());
            if new.is_none() {
                self.ripple(Ripple::Dependencies(binding.clone()));
            }
        } else if let Some(namespace) = work.namespace.as_ref().filter(|_| has_new_orders) {
            self.namespaces.add(ObjectKey::cluster_scoped(namespace));
        }
    }

    pub(super) fn on_rebalancer(
        &self,
        key: &ObjectKey,
        old: Option<&StoredRebalancer>,
        new: Option<&StoredRebalancer>,
    ) {
        let [was_paused, is_paused] =
            [old, new].map(|version| version.is_some_and(|it| rebalance::is_paused(&it.0)));
        if was_paused != is_paused {
            self.ripple(Ripple::Moves);
        }
        if let Some(policy) = new.or(old).and_then(|it| rebalance_policy::owner(&it.0)) {
            self.rebalance_policies.add(ObjectKey::cluster_scoped(&policy.name));
        }
        // Its own status is no news, and would cut a retry's delay short.
        let [old, new] = [old, new].map(|version| {
            version.map(|StoredRebalancer(it)| {
                (&it.metadata.uid, it.metadata.generation, &it.metadata.annotations)
            })
        });
        if old != new {
            self.rebalancers.add(key.clone());
        }
    }

    pub(super) fn on_rebalance_policy(
        &self,
        key: &ObjectKey,
        old: Option<&StoredRebalancePolicy>,
        new: Option<&StoredRebalancePolicy>,
    ) {
        let [old, new] = [old, new]
            .map(|version| version.map(|it| (&it.0.metadata.uid, it.0.metadata.generation)));
        if old != new {
            self.rebalance_policies.add(key.clone());
        }
    }

    pub(super) fn on_fleet(&self, change: FleetChange) {
        self.ripple(Ripple::RebalancePolicies);
        match change {
            FleetChange::Connection { name } | FleetChange::Reachability { name } => {
                self.members.reconnect(&name);
                self.ripple(Ripple::Member(name));
            }
            FleetChange::Cluster { old: Some(old), new: Some(new) }
                if looks_the_same(&old, &new) =>
            {
                self.ripple(Ripple::Capacity);
            }
            FleetChange::Cluster { old, new } => {
                self.ripple(Ripple::Namespace("".into()));
                if let Some(cluster) = new.or(old) {
                    self.ripple(Ripple::Member(meta::name(&cluster.metadata).into()));
                }
            }
        }
    }
}

/// Whether no filter and no override can tell the two apart.
fn looks_the_same(old: &Cluster, new: &Cluster) -> bool {
    old.spec == new.spec
        && old.metadata.labels == new.metadata.labels
        && old.metadata.deletion_timestamp == new.metadata.deletion_timestamp
        && old.status.api_enablements == new.status.api_enablements
        && cluster::is_ready(old) == cluster::is_ready(new)
}
