//! Warnings about what a policy names and the hub lacks: clusters, and rules for custom kinds.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_api::{Customization, Kind, KindName};
use serde_json::Value;

use super::inert::find;
use super::{FieldPath, Warning};
use crate::interpret::kinds;
use crate::interpret::rules::{Hook, Operation};
use crate::object::manifest::{self, Identity, is_custom};
use crate::object::nearest;

/// The API server would drop further warnings, and each costs a search.
const NAMES_SHOWN: usize = 20;
/// Names are cut to this length before a similar one is sought. No cluster's name is so long.
const NAME_CHARS_SHOWN: usize = 63;

const POLICY_AFFINITIES: &[&str] = &[
    "placement.clusterAffinity",
    "placement.clusterAffinities[]",
    "placement.clusterAffinities[].overflowAffinities[]",
    "placement.replicaScheduling.weightPreference.staticWeightList[].targetCluster",
    "suspension.dispatchingOnClusters",
];
const OVERRIDE_AFFINITIES: &[&str] = &["targetCluster", "overrideRules[].targetCluster"];

/// The clusters and custom kinds that a policy names. For most writes it is empty, and then the hub
/// need not be asked about them.
#[derive(Default)]
pub struct References<'a> {
    clusters: Vec<(FieldPath, &'a str)>,
    /// With their `apiVersion` and `kind`.
    divided_custom_kinds: Vec<(FieldPath, [&'a str; 2])>,
}

impl<'a> References<'a> {
    pub fn of(kind: Kind, object: &'a Value, old: Option<&Value>) -> Self {
        let spec = manifest::at(object, &["spec"]);
        let affinities = match kind {
            _ if old.is_some_and(|old| old.get("spec") == Some(spec)) => return Self::default(),
            Kind::PropagationPolicy | Kind::ClusterPropagationPolicy => POLICY_AFFINITIES,
            Kind::OverridePolicy | Kind::ClusterOverridePolicy => OVERRIDE_AFFINITIES,
            Kind::RolloutPolicy => &["stages[].clusters"],
            Kind::Remedy => &["clusterAffinity"],
            Kind::FederatedResourceQuota => &[],
            _ => return Self::default(),
        };
        let lists = affinities.iter().flat_map(|at| {
            ["clusterNames[]", "exclude[]"].map(|list| find(spec, &format!("{at}.{list}")))
        });
        let lists = lists.chain([find(spec, "staticAssignments[].clusterName")]);
        let clusters = lists.flatten().filter_map(|(at, name)| Some((at, name.as_str()?)));

        let division = ["placement", "replicaScheduling", "replicaSchedulingType"];
        let is_divided = manifest::at(spec, &division) == "Divided";
        let selectors = find(spec, "resourceSelectors[]").into_iter().filter(|_| is_divided);
        let kinds = selectors.filter_map(|(at, selector)| {
            let [api_version, kind] = ["apiVersion", "kind"].map(|it| selector.get(it)?.as_str());
            let [api_version, kind] = [api_version?, kind?];
            let lacks_rules = is_custom(api_version) && kinds::named(api_version, kind).is_plain();
            lacks_rules.then_some((at, [api_version, kind]))
        });
        Self {
            clusters: clusters.collect(),
            divided_custom_kinds: kinds.take(NAMES_SHOWN).collect(),
        }
    }

    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        self.clusters.iter().map(|(_, name)| *name)
    }

    /// The kinds that it divides, and that have no rules of their own.
    pub fn divided_kinds(&self) -> BTreeSet<KindName> {
        let kinds = self.divided_custom_kinds.iter();
        kinds.map(|(_, [api_version, kind])| KindName::new(api_version, kind)).collect()
    }

    pub fn unknown_clusters(&self, known: &[String]) -> Vec<Warning> {
        let unknown = self.clusters.iter().filter(|(_, name)| !known.iter().any(|it| it == name));
        let warning = |(at, name): &(FieldPath, &str)| {
            let name = String::from_iter(name.chars().take(NAME_CHARS_SHOWN));
            let hint = nearest::hint(&name, known.iter().map(String::as_str));
            at.warning(format!("no Cluster is named {name:?}{hint}"))
        };
        unknown.take(NAMES_SHOWN).map(warning).collect()
    }

    /// `scaled` are the kinds that have a `scale` subresource.
    pub fn indivisible_kinds(
        &self,
        customizations: &[Customization],
        hooks: &[Arc<Hook>],
        scaled: &[KindName],
    ) -> Vec<Warning> {
        let is_divisible = |[api_version, kind]: [&str; 2]| {
            let any = Identity { api_version, kind, namespace: "", name: "" };
            let is_replaced = |operation: Operation| {
                hooks.iter().any(|hook| hook.answers(operation, any))
                    || customizations.iter().any(|Customization { spec, .. }| {
                        (spec.target.api_version == api_version && spec.target.kind == kind)
                            && operation.script(&spec.customizations).is_some()
                    })
            };
            if is_replaced(Operation::InterpretReplica) {
                is_replaced(Operation::ReviseReplica)
            } else {
                scaled.contains(&KindName::new(api_version, kind))
            }
        };
        let indivisible = self.divided_custom_kinds.iter().filter(|(_, kind)| !is_divisible(*kind));
        let warning = |(at, [_, kind]): &(FieldPath, [&str; 2])| {
            at.warning(format!(
                "{kind} cannot be divided without a customization that has replicaResource and \
                 replicaRevision, an interpreter webhook or a scale subresource, \
                 so every chosen cluster gets a whole copy"
            ))
        };
        indivisible.map(warning).collect()
    }
}
