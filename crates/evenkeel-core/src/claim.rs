//! Which policy a template follows, and the marks that say so.

use std::cmp::Reverse;

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{ObjectMeta, Policy};

use crate::meta;
use crate::select::{Specificity, specificity};
use crate::template::Template;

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

    fn by(policy: &'a Policy) -> Self {
        Self { namespace: meta::namespace(&policy.metadata), name: meta::name(&policy.metadata) }
    }
}

/// A template stays with its policy for as long as that selects it; otherwise the best one wins.
pub fn choose<'p>(template: &Template, policies: &[&'p Policy]) -> Option<&'p Policy> {
    let held = Claim::on(&template.meta);
    let selecting = policies.iter().filter_map(|&policy| Some((policy, fit(policy, template)?)));
    let best = selecting.max_by_key(|&(policy, specificity)| {
        let claim = Claim::by(policy);
        let namespaced = !claim.namespace.is_empty();
        (held == Some(claim), namespaced, policy.spec.priority, specificity, Reverse(claim.name))
    });
    best.map(|(policy, _)| policy)
}

/// How closely a policy selects a template, if it does.
pub fn fit(policy: &Policy, template: &Template) -> Option<Specificity> {
    let (subject, scope) = (template.subject(), meta::namespace(&policy.metadata));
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{deployment, typed};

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
            assert_eq!(choose(&deployment(1), &policies), best_first.get(first));
        }
    }

    #[test]
    fn a_claim_lasts_while_its_policy_selects_the_template() {
        let (holder, better) =
            (policy("", "holder", 0, json!({})), policy("shop", "a", 9, json!({})));
        let mut template = deployment(1);
        mark(&mut template.meta, Some(&holder));
        assert_eq!(choose(&template, &[&holder, &better]), Some(&holder));

        let edited = policy("", "holder", 0, json!({"name": "other"}));
        assert_eq!(choose(&template, &[&edited, &better]), Some(&better));
        mark(&mut template.meta, Some(&better));
        assert_eq!(Claim::on(&template.meta), Some(Claim { namespace: "shop", name: "a" }));
        assert_eq!(meta::label(&template.meta, label::CLUSTER_POLICY_ID), None);
    }
}
