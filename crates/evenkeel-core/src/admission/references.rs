//! Warnings about what a policy names and the hub lacks: clusters, and rules for custom kinds.

use evenkeel_api::{Customization, Kind};
use serde_json::Value;

use super::inert::find;
use super::{FieldPath, Warning};
use crate::interpret::rules::Operation;
use crate::object::manifest::{self, is_custom};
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
            _ => return Self::default(),
        };
        let lists = affinities.iter().flat_map(|at| {
            ["clusterNames[]", "exclude[]"].map(|list| find(spec, &format!("{at}.{list}")))
        });
        let clusters = lists.flatten().filter_map(|(at, name)| Some((at, name.as_str()?)));

        let division = ["placement", "replicaScheduling", "replicaSchedulingType"];
        let is_divided = manifest::at(spec, &division) == "Divided";
        let selectors = find(spec, "resourceSelectors[]").into_iter().filter(|_| is_divided);
        let kinds = selectors.filter_map(|(at, selector)| {
            let [api_version, kind] = ["apiVersion", "kind"].map(|it| selector.get(it)?.as_str());
            Some((at, [api_version.filter(|it| is_custom(it))?, kind?]))
        });
        Self { clusters: clusters.collect(), divided_custom_kinds: kinds.collect() }
    }

    pub fn clusters(&self) -> impl Iterator<Item = &str> {
        self.clusters.iter().map(|(_, name)| *name)
    }

    pub fn divides_custom_kinds(&self) -> bool {
        !self.divided_custom_kinds.is_empty()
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

    pub fn indivisible_kinds(&self, customizations: &[Customization]) -> Vec<Warning> {
        let is_divisible = |[api_version, kind]: [&str; 2]| {
            [Operation::InterpretReplica, Operation::ReviseReplica].into_iter().all(|operation| {
                customizations.iter().any(|Customization { spec, .. }| {
                    (spec.target.api_version == api_version && spec.target.kind == kind)
                        && operation.script(&spec.customizations).is_some()
                })
            })
        };
        let indivisible = self.divided_custom_kinds.iter().filter(|(_, kind)| !is_divisible(*kind));
        let warning = |(at, [_, kind]): &(FieldPath, [&str; 2])| {
            at.warning(format!(
                "{kind} cannot be divided without a customization that has replicaResource and \
                 replicaRevision, so every chosen cluster gets a whole copy"
            ))
        };
        indivisible.map(warning).collect()
    }
}
