//! Which policy a template follows, and the labels and annotations that say so.
//!
//! What belongs here is decided before a template has a binding: its policy, whether a lazy policy
//! is in force yet, and whether an autoscaler owns its count.

pub mod activation;
pub mod exclusions;
pub mod gates;
pub mod marker;

use std::cmp::Reverse;

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{ObjectKey, ObjectMeta, Policy, Preemption};

use crate::claim::gates::{Gate, Gates};
use crate::interpret::template::Template;
use crate::object::meta;
use crate::object::select::{Specificity, specificity};

/// The policy that an object's marks name. The namespace is empty for a cluster-scoped one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Claim<'a> {
    pub fn on(object: &'a ObjectMeta) -> Option<Self> {
        let text = |key| meta::annotation(object, key);
        match text(annotation::POLICY_NAMESPACE).zip(text(annotation::POLICY_NAME)) {
            Some((namespace, name)) => Some(Self { namespace, name }),
            None => text(annotation::CLUSTER_POLICY_NAME).map(|name| Self { namespace: "", name }),
        }
    }

    pub fn by(policy: &'a Policy) -> Self {
        Self { namespace: meta::namespace(&policy.metadata), name: meta::name(&policy.metadata) }
    }
}

/// A template stays with its policy for as long as that selects it and no other preempts it.
/// Otherwise the best one wins.
pub fn choose<'p>(
    template: &Template,
    policies: &[&'p Policy],
    gates: Gates,
) -> Option<&'p Policy> {
    let selecting = || policies.iter().filter_map(|&policy| Some((policy, fit(policy, template)?)));
    let held = Claim::on(&template.meta);
    let holder = selecting().map(|(policy, _)| policy).find(|it| Some(Claim::by(it)) == held);
    let may_take = |policy: &Policy| {
        holder.is_none_or(|holder| preempts(policy, gates) && rank(policy) > rank(holder))
    };
    let best =
        selecting().filter(|(policy, _)| may_take(policy)).max_by_key(|&(policy, specificity)| {
            (rank(policy), specificity, Reverse(Claim::by(policy).name))
        });
    best.map(|(policy, _)| policy).or(holder)
}

/// Whether a policy may take templates that a lesser one has claimed.
pub fn preempts(policy: &Policy, gates: Gates) -> bool {
    policy.spec.preemption == Preemption::Always && gates.has(Gate::PropagationPolicyPreemption)
}

fn rank(policy: &Policy) -> (bool, i32) {
    (!meta::namespace(&policy.metadata).is_empty(), policy.spec.priority)
}

/// How closely a policy selects a template, if it does.
pub fn fit(policy: &Policy, template: &Template) -> Option<Specificity> {
    let subject = template.subject();
    let scope = meta::namespace(&policy.metadata);
    let in_reach = scope.is_empty() || scope == subject.namespace;
    if !in_reach || meta::is_terminating(&policy.metadata) {
        return None;
    }
    specificity(&policy.spec.resource_selectors, &subject)
}

/// Makes a template's or a binding's marks name `policy`, or none.
pub fn mark(object: &mut ObjectMeta, policy: Option<&Policy>) {
    let owner = policy.map(|policy| &policy.metadata);
    let namespaced = owner.filter(|owner| !meta::namespace(owner).is_empty());
    let cluster_wide = owner.filter(|owner| meta::namespace(owner).is_empty());
    for (key, owner) in [(label::POLICY_ID, namespaced), (label::CLUSTER_POLICY_ID, cluster_wide)] {
        let id = owner.map(|owner| meta::label(owner, key).unwrap_or(meta::uid(owner)));
        meta::set_label(object, key, id);
    }
    meta::set_annotation(object, annotation::POLICY_NAMESPACE, namespaced.map(meta::namespace));
    meta::set_annotation(object, annotation::POLICY_NAME, namespaced.map(meta::name));
    meta::set_annotation(object, annotation::CLUSTER_POLICY_NAME, cluster_wide.map(meta::name));
}

/// The key of the policy that claims an object.
pub fn claimant(object: &ObjectMeta) -> Option<ObjectKey> {
    Claim::on(object).map(|claim| ObjectKey::new(claim.namespace, claim.name))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{deployment, typed};

    fn preempting() -> Gates {
        Gates::default().with(Gate::PropagationPolicyPreemption, true)
    }

    fn policy(namespace: &str, name: &str, priority: i32, mut selector: Value) -> Policy {
        selector["apiVersion"] = json!("apps/v1");
        selector["kind"] = json!("Deployment");
        typed(json!({
            "metadata": {"namespace": namespace, "name": name, "uid": name},
            "spec": {"priority": priority, "resourceSelectors": [selector]},
        }))
    }

    #[test]
    fn scope_then_priority_then_specificity_then_name_decide() {
        let best_first = [
            policy("shop", "priority", 1, json!({})),
            policy("shop", "named", 0, json!({"name": "web"})),
            policy("shop", "labelled", 0, json!({"labelSelector": {}})),
            policy("shop", "a", 0, json!({})),
            policy("shop", "b", 0, json!({})),
            policy("", "cluster-wide", 9, json!({"name": "web"})),
        ];
        let elsewhere = policy("other", "elsewhere", 99, json!({}));
        for first in 0..=best_first.len() {
            let policies: Vec<_> = best_first[first..].iter().chain([&elsewhere]).collect();
            assert_eq!(choose(&deployment(1), &policies, preempting()), best_first.get(first));
        }
    }

    #[test]
    fn a_claim_lasts_while_its_policy_selects_the_template() {
        let (holder, better) =
            (policy("", "holder", 0, json!({})), policy("shop", "a", 9, json!({})));
        let mut template = deployment(1);
        mark(&mut template.meta, Some(&holder));
        assert_eq!(choose(&template, &[&holder, &better], preempting()), Some(&holder));

        let edited = policy("", "holder", 0, json!({"name": "other"}));
        assert_eq!(choose(&template, &[&edited, &better], preempting()), Some(&better));
        mark(&mut template.meta, Some(&better));
        assert_eq!(Claim::on(&template.meta), Some(Claim { namespace: "shop", name: "a" }));
        assert_eq!(meta::label(&template.meta, label::CLUSTER_POLICY_ID), None);
    }

    #[test]
    fn a_claim_is_preempted_from_a_narrower_scope_or_by_a_higher_priority() {
        for (held_in, (namespace, priority), wins) in [
            ("shop", ("shop", 6), true),
            ("shop", ("shop", 5), false),
            ("shop", ("", 9), false),
            ("", ("shop", 0), true),
            ("", ("", 6), true),
            ("", ("", 5), false),
        ] {
            let holder = policy(held_in, "holder", 5, json!({}));
            let polite = policy("shop", "polite", 99, json!({"name": "web"}));
            let mut rival = policy(namespace, "a", priority, json!({"name": "web"}));
            rival.spec.preemption = Preemption::Always;
            let mut template = deployment(1);
            mark(&mut template.meta, Some(&holder));
            let policies = [&holder, &polite, &rival];
            let winner = if wins { &rival } else { &holder };
            assert_eq!(choose(&template, &policies, preempting()), Some(winner), "{rival:?}");
            assert_eq!(choose(&template, &policies, Gates::default()), Some(&holder));
        }
    }
}
