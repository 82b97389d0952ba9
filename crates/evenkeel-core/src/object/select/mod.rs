//! What selectors, affinities and tolerations match.

use std::collections::BTreeMap;

use evenkeel_api::{
    Cluster, ClusterAffinity, LabelSelector, Requirement, ResourceSelector, Taint, Toleration,
};

use crate::object::manifest::Identity;
use crate::object::syntax;

/// The parts of an object that a resource selector can test.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    /// Empty when the object is cluster-scoped.
    pub namespace: &'a str,
    pub name: &'a str,
    pub labels: &'a BTreeMap<String, String>,
}

/// How narrowly a selector picks an object out: Karmada's implicit priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Specificity {
    All,
    Labels,
    Name,
}

/// The specificity of the narrowest selector that matches, if any does.
pub fn specificity(selectors: &[ResourceSelector], subject: &Subject) -> Option<Specificity> {
    (selectors.iter())
        .filter(|selector| selector.api_version == subject.api_version)
        .filter(|selector| selector.kind == subject.kind)
        .filter(|selector| selector.namespace.is_empty() || selector.namespace == subject.namespace)
        .filter_map(|selector| match (selector.name.as_str(), &selector.label_selector) {
            ("", None) => Some(Specificity::All),
            ("", Some(wanted)) => {
                labels_match(wanted, subject.labels).then_some(Specificity::Labels)
            }
            (name, _) => (name == subject.name).then_some(Specificity::Name),
        })
        .max()
}

/// An empty selector matches everything, and a malformed one nothing.
pub(crate) fn labels_match(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    let has = |(key, value): (&String, &String)| {
        labels.get(key) == Some(value)
            && syntax::label_key(key).is_ok()
            && syntax::label_value(value).is_ok()
    };
    selector.match_labels.iter().all(has)
        && selector.match_expressions.iter().all(|test| {
            holds(test, labels.get(&test.key).map_or(&[], std::slice::from_ref))
                && is_well_formed(test)
        })
}

/// An empty affinity matches every cluster.
pub(crate) fn cluster_matches(affinity: &ClusterAffinity, cluster: &Cluster) -> bool {
    static NO_LABELS: BTreeMap<String, String> = BTreeMap::new();
    let is_listed =
        |names: &[String]| cluster.metadata.name.as_ref().is_some_and(|name| names.contains(name));
    let labels = cluster.metadata.labels.as_ref().unwrap_or(&NO_LABELS);
    (affinity.cluster_names.is_empty() || is_listed(&affinity.cluster_names))
        && !is_listed(&affinity.exclude)
        && affinity.label_selector.iter().all(|selector| labels_match(selector, labels))
        && (affinity.field_selector.iter())
            .flat_map(|selector| &selector.match_expressions)
            .all(|test| field_matches(test, cluster))
}

/// Whether the toleration covers the taint, for however long.
pub(crate) fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    (toleration.effect.is_empty() || toleration.effect == taint.effect.as_str())
        && (toleration.key.is_empty() || toleration.key == taint.key)
        && match toleration.operator.as_str() {
            "" | "Equal" => toleration.value == taint.value,
            operator => operator == "Exists",
        }
}

fn field_matches(test: &Requirement, cluster: &Cluster) -> bool {
    let field = match test.key.as_str() {
        // Zones, unlike the other fields, need not be spelled as label values.
        "zone" => return holds(test, &cluster.spec.zones),
        "provider" => Some(&cluster.spec.provider),
        "region" => Some(&cluster.spec.region),
        _ => None,
    };
    let present = field.filter(|value| !value.is_empty());
    holds(test, present.map_or(&[], std::slice::from_ref)) && is_well_formed(test)
}

/// `present` is the values of the tested label or field: none when it is unset.
fn holds(test: &Requirement, present: &[String]) -> bool {
    let any_listed = || present.iter().any(|value| test.values.contains(value));
    match test.operator.as_str() {
        "In" => any_listed(),
        "NotIn" => !any_listed(),
        "Exists" => !present.is_empty(),
        "DoesNotExist" => present.is_empty(),
        _ => false,
    }
}

fn is_well_formed(test: &Requirement) -> bool {
    let takes_values = matches!(test.operator.as_str(), "In" | "NotIn");
    takes_values != test.values.is_empty()
        && syntax::label_key(&test.key).is_ok()
        && test.values.iter().all(|value| syntax::label_value(value).is_ok())
}

/// The selector of one object alone.
pub(crate) fn by_name(object: Identity) -> ResourceSelector {
    let [api_version, kind, name] =
        [object.api_version, object.kind, object.name].map(String::from);
    ResourceSelector { api_version, kind, name, ..ResourceSelector::default() }
}

#[cfg(test)]
mod tests;
