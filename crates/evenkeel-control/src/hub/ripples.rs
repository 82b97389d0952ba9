//! Changes that touch many objects, turned into keys outside the watches.

use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;
use evenkeel_api::names;
use evenkeel_runtime::{Error, Next, ObjectKey};

use super::{BindingTag, Hub, KindName, Templates, binding_key};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Ripple {
    /// Everything in one namespace, or everywhere if it is empty.
    Namespace(CompactString),
    /// What a selector names. The namespace and the name may be empty.
    Selected(KindName, ObjectKey),
    KindSynced(KindName),
    /// A kind's scripts have changed.
    Customized(KindName),
    /// What a binding depends on.
    Dependencies(ObjectKey),
    /// A member's Works, and their bindings.
    Member(String),
    /// Room may have come free.
    Capacity,
    Moves,
    RebalancePolicies,
    Everything,
}

impl fmt::Display for Ripple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

pub(crate) async fn spread(hub: Arc<Hub>, ripple: Ripple) -> Result<Next, Error> {
    let queues = &hub.queues;
    let queue_bindings = |bindings: Vec<(ObjectKey, _)>| {
        bindings.into_iter().for_each(|(key, _)| queues.workloads.add(key));
    };
    match ripple {
        Ripple::Namespace(everywhere) if everywhere.is_empty() => {
            queue_bindings(hub.bindings.all());
            queue_selected(&hub, &Templates::namespaces(), &ObjectKey::default());
        }
        Ripple::Namespace(name) => {
            queue_bindings(hub.bindings.store(&ObjectKey::new(&name, "")).in_namespace(&name));
        }
        Ripple::Selected(kind, selected) => queue_selected(&hub, &kind, &selected),
        Ripple::KindSynced(kind) => queue_bindings(hub.bindings.tagged(&BindingTag::Kind(kind))),
        Ripple::Customized(kind) => {
            let bindings = hub.bindings.tagged(&BindingTag::Kind(kind));
            let bound = bindings.iter().flat_map(|(binding, _)| hub.works.tagged(binding));
            let unbound = hub.works.all().into_iter().filter(|(_, work)| work.binding.is_none());
            bound.chain(unbound).for_each(|(work, _)| queues.members.send(&work));
            queue_bindings(bindings);
        }
        Ripple::Dependencies(parent) => {
            queue_bindings(hub.bindings.tagged(&BindingTag::RequiredBy(parent.clone())));
            let needs = hub.bindings.get(&parent).found();
            needs
                .iter()
                .flat_map(|it| it.needs())
                .for_each(|(kind, key)| queue_selected(&hub, &kind, &key));
        }
        Ripple::Member(name) => {
            for (key, work) in hub.works.in_namespace(&names::execution_namespace(&name)) {
                queues.members.send(&key);
                work.binding.iter().for_each(|binding| queues.workloads.add(binding.clone()));
            }
        }
        Ripple::Capacity => queue_bindings(hub.bindings.tagged(&BindingTag::Unplaced)),
        Ripple::RebalancePolicies => {
            let policies = hub.rebalance_policies.all().into_iter();
            policies.for_each(|(key, _)| queues.rebalance_policies.add(key));
        }
        Ripple::Everything => {
            hub.works.all().iter().for_each(|(key, _)| queues.members.send(key));
            queue_bindings(hub.bindings.all());
            for kind in hub.templates.kinds() {
                queue_selected(&hub, &kind, &ObjectKey::default());
            }
            hub.policies.all().into_iter().for_each(|(key, _)| queues.policies.add(key));
            hub.rebalancers.all().into_iter().for_each(|(key, _)| queues.rebalancers.add(key));
            queues.ripple(Ripple::RebalancePolicies);
        }
        Ripple::Moves => queue_bindings(hub.bindings.tagged(&BindingTag::Moving)),
    }
    Ok(Next::OnChange)
}

fn queue_selected(hub: &Hub, kind: &KindName, selected: &ObjectKey) {
    for (key, _) in hub.templates.selected(kind, selected) {
        hub.queues.workloads.add(binding_key(&kind.kind, &key));
        if *kind == Templates::namespaces() {
            hub.queues.namespaces.add(key);
        }
    }
}
