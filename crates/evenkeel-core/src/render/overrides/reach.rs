//! Which objects and clusters an override policy may touch, so that it is looked at for no others.

use evenkeel_api::{Cluster, KindName, ObjectKey, OverridePolicy, ResourceSelector};

use super::{IDENTITY, applies_to, rules};
use crate::object::meta;
use crate::object::select::Subject;

/// What a policy can be found by. It has a reach in common with every object that it selects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Everything in this namespace, or everywhere if it is empty.
    Scope(String),
    /// The policy's own namespace, and the name that it selects. Either may be empty.
    Named(KindName, ObjectKey),
    /// The policy's own namespace, and one label that it asks for, as `KEY=VALUE`.
    Labelled(KindName, ObjectKey),
}

impl Reach {
    pub fn of_policy(policy: &OverridePolicy) -> Vec<Self> {
        let scope = meta::namespace(&policy.metadata);
        let of_selector = |selector: &ResourceSelector| {
            let kind = KindName::new(&selector.api_version, &selector.kind);
            let mut labels = selector.label_selector.iter().flat_map(|it| &it.match_labels);
            match labels.next().filter(|_| selector.name.is_empty()) {
                Some(label) => Self::labelled(kind, scope, label),
                None => Self::Named(kind, ObjectKey::new(scope, &selector.name)),
            }
        };
        match policy.spec.resource_selectors.as_slice() {
            [] => vec![Self::Scope(scope.into())],
            selectors => selectors.iter().map(of_selector).collect(),
        }
    }

    pub fn of_object(object: &Subject) -> Vec<Self> {
        let (kind, mut all) = (KindName::new(object.api_version, object.kind), Vec::new());
        for scope in [object.namespace, ""] {
            all.push(Self::Scope(scope.into()));
            all.extend(
                [object.name, ""].map(|it| Self::Named(kind.clone(), ObjectKey::new(scope, it))),
            );
            all.extend(
                object.labels.iter().map(|label| Self::labelled(kind.clone(), scope, label)),
            );
        }
        all
    }

    fn labelled(kind: KindName, scope: &str, (key, value): (&String, &String)) -> Self {
        Self::Labelled(kind, ObjectKey::new(scope, &format!("{key}={value}")))
    }
}

/// Whether the policy may change an object's name or labels before its namespace's policies are
/// matched. Any of those may select it then.
pub fn may_disguise(policy: &OverridePolicy) -> bool {
    let is_telling = |path: &str| {
        path.starts_with("/metadata/labels") || IDENTITY.iter().any(|it| it.starts_with(path))
    };
    meta::namespace(&policy.metadata).is_empty()
        && rules(policy).map(|(_, it)| it).chain([&policy.spec.overriders]).any(|it| {
            !it.labels_overrider.is_empty()
                || it.plaintext.iter().any(|patch| is_telling(&patch.path))
                || it.field_overrider.iter().any(|field| is_telling(&field.field_path))
        })
}

/// Whether some rule is for one of these versions of a Cluster, and not for the other.
pub fn tells_apart(policy: &OverridePolicy, versions: [Option<&Cluster>; 2]) -> bool {
    rules(policy).any(|(target, _)| {
        let [old, new] = versions.map(|it| it.is_some_and(|it| applies_to(target, it)));
        old != new
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::render::overrides::selects;
    use crate::testing::typed;

    fn policy(namespace: Option<&str>, spec: Value) -> OverridePolicy {
        typed(json!({"metadata": {"name": "p", "namespace": namespace}, "spec": spec}))
    }

    #[test]
    fn a_policy_is_found_for_what_it_selects_and_not_for_another_workload() {
        let labels = [("app".to_owned(), "web".to_owned())].into();
        let web = Subject {
            api_version: "apps/v1",
            kind: "Deployment",
            namespace: "shop",
            name: "web",
            labels: &labels,
        };
        let exists = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
        for (namespace, selector, is_found) in [
            (Some("shop"), Value::Null, true),
            (None, Value::Null, true),
            (Some("bank"), Value::Null, false),
            (Some("shop"), json!({}), true),
            (None, json!({"name": "web"}), true),
            (Some("shop"), json!({"name": "cart"}), false),
            (
                Some("shop"),
                json!({"name": "web", "labelSelector": {"matchLabels": {"app": "cart"}}}),
                true,
            ),
            (Some("shop"), json!({"labelSelector": {"matchLabels": {"app": "web"}}}), true),
            (Some("shop"), json!({"labelSelector": {"matchLabels": {"app": "cart"}}}), false),
            (None, json!({"labelSelector": exists}), true),
            (None, json!({"kind": "StatefulSet"}), false),
        ] {
            let mut whole = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
            json_patch::merge(&mut whole, &selector);
            let selectors = Vec::from_iter(Some(whole).filter(|it| !it.is_null()));
            let policy = policy(namespace, json!({"resourceSelectors": selectors}));
            let shared =
                Reach::of_policy(&policy).iter().any(|it| Reach::of_object(&web).contains(it));
            assert_eq!(
                (shared, selects(&policy, &web)),
                (is_found, is_found),
                "{namespace:?} {selector}"
            );
        }
    }

    #[test]
    fn only_a_cluster_wide_edit_of_the_name_or_labels_disguises_an_object() {
        let patch = |path| json!({"plaintext": [{"operator": "add", "path": path, "value": "x"}]});
        for (namespace, overriders, disguises) in [
            (None, patch("/metadata/name"), true),
            (None, patch("/metadata"), true),
            (None, patch("/metadata/labels/tier"), true),
            (None, json!({"labelsOverrider": [{"operator": "add", "value": {"a": "b"}}]}), true),
            (None, patch("/metadata/annotations/note"), false),
            (None, patch("/spec/replicas"), false),
            (Some("shop"), patch("/metadata/labels/tier"), false),
        ] {
            let policy = policy(namespace, json!({"overrideRules": [{"overriders": overriders}]}));
            assert_eq!(may_disguise(&policy), disguises, "{overriders}");
        }
    }
}
