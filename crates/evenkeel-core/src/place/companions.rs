//! Objects that select a workload's pods by their labels: its Service, and its disruption budget.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Health, LabelSelector};
use serde::Deserialize;
use serde_json::Value;

use crate::binding::shape::is_divided;
use crate::interpret::kinds;
use crate::interpret::template::Template;
use crate::object::manifest::{Identity, Section, at, group};
use crate::object::meta;
use crate::object::select::labels_match;
use crate::schedule::apportion::{TieBreak, apportion};

pub(crate) const MIN_AVAILABLE: [&str; 2] = ["spec", "minAvailable"];

/// A workload's pods, as its binding tells of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Pods {
    // These are kept for each workload, and as maps would take a kilobyte.
    labels: Box<[(String, String)]>,
    shares: Box<[(String, Share)]>,
    pub is_divided: bool,
    /// Its policy may send it to other clusters than the Service beside it.
    pub may_stray: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Share {
    size: i32,
    /// How many of them are not available.
    lack: i32,
}

/// Notes a workload's pod labels on its binding, if a companion could have a use for them.
pub fn declare(binding: &mut Binding, template: &Template) {
    let pod = template.rules().built_in().pod(&template.object);
    let labels: BTreeMap<_, _> = pod.iter().flat_map(|pod| Section::Labels.entries(pod)).collect();
    let matters = !labels.is_empty() && (is_divided(&binding.spec) || may_stray(binding));
    let text = serde_json::to_string(&labels).ok().filter(|_| matters);
    meta::set_annotation(&mut binding.metadata, annotation::POD_LABELS, text.as_deref());
}

/// Whether the workload may be placed apart from its Service. With affinity groups or spread
/// constraints, each object gets its own choice of clusters. Otherwise a Service is in all that
/// fit.
fn may_stray(binding: &Binding) -> bool {
    binding.spec.placement.as_ref().is_some_and(|rules| {
        !rules.cluster_affinities.is_empty() || !rules.spread_constraints.is_empty()
    })
}

impl Pods {
    pub fn of(binding: &Binding) -> Option<Self> {
        let labels = meta::annotation(&binding.metadata, annotation::POD_LABELS)?;
        let Binding { spec, status, .. } = binding;
        let rules = kinds::named(&spec.resource.api_version, &spec.resource.kind);
        let placed =
            spec.clusters.iter().map(|to| (to.name.clone(), Share { size: to.replicas, lack: 0 }));
        // A move or an autoscaler may give a copy another size, and one that is down has none.
        let reported = status.aggregated_status.iter().filter_map(|report| {
            let counts = rules.counts(report.status.as_ref()?)?;
            let size = if report.health == Some(Health::Unknown) { 0 } else { counts.desired };
            let lack = size.saturating_sub(counts.available.max(0)).max(0);
            Some((report.cluster_name.clone(), Share { size, lack }))
        });
        Some(Self {
            labels: serde_json::from_str::<BTreeMap<_, _>>(labels).ok()?.into_iter().collect(),
            shares: BTreeMap::from_iter(placed.chain(reported)).into_iter().collect(),
            is_divided: is_divided(spec) && rules.is_scalable(),
            may_stray: may_stray(binding),
        })
    }

    pub fn serve(&self, service: &Value) -> bool {
        let selector = at(service, &["spec", "selector"]).as_object().filter(|it| !it.is_empty());
        let has = |(key, value): (&String, &Value)| {
            self.labels.iter().any(|(name, it)| name == key && value == it)
        };
        selector.is_some_and(|selector| selector.iter().all(has))
    }
}

/// A disruption budget's `minAvailable`, divided as its workloads are.
pub struct Minimums {
    pub by_cluster: BTreeMap<String, i32>,
    /// The fleet can spare some pods, but not enough for each member to be allowed one disruption.
    pub is_scarce: bool,
}

/// The number that a disruption budget wants available in the fleet. A percentage needs no dividing.
pub fn minimum(budget: &Value) -> Option<i64> {
    let Identity { api_version, kind, .. } = Identity::of(budget);
    at(budget, &MIN_AVAILABLE)
        .as_i64()
        .filter(|_| (group(api_version), kind) == ("policy", "PodDisruptionBudget"))
}

/// Divides a budget's `minAvailable` among the members. The slack is the number of pods that the
/// fleet can spare. The parts add up to the whole, so that the members cannot each spend all of it.
///
/// Each member may disrupt one pod before any may disrupt two. If there is not enough for that,
/// members that are draining a node come first.
pub fn divide<'a>(
    budget: &Value,
    workloads: impl Iterator<Item = &'a Pods>,
    has_cordoned_node: impl Fn(&str) -> bool,
) -> Option<Minimums> {
    let minimum = minimum(budget)?;
    let selector = at(budget, &["spec", "selector"]);
    let selector = LabelSelector::deserialize(selector).ok()?;
    let mut shares = BTreeMap::<&str, Share>::new();
    let selected = workloads.filter(|it| {
        it.is_divided && labels_match(&selector, &it.labels.iter().cloned().collect())
    });
    for (cluster, share) in selected.flat_map(|pods| &pods.shares).filter(|(_, it)| it.size > 0) {
        let sum = shares.entry(cluster).or_default();
        *sum = Share {
            size: sum.size.saturating_add(share.size),
            lack: sum.lack.saturating_add(share.lack),
        };
    }
    let mut shares = Some(Vec::from_iter(shares)).filter(|shares| !shares.is_empty())?;
    let mut slack = (shares.iter().map(|(_, it)| i64::from(it.size)).sum::<i64>() - minimum).max(0);
    // A member's unavailable pods are taken out of the slack, until they are back.
    for (_, share) in &mut shares {
        let spent = share.lack.min(slack.try_into().unwrap_or(i32::MAX));
        share.size -= spent;
        slack -= i64::from(spent);
    }
    shares.sort_by_key(|(name, it)| {
        Reverse((it.size > 0, it.lack == 0, has_cordoned_node(name), it.size))
    });
    let serving = shares.iter().filter(|(_, it)| it.size > 0).count();
    let first = serving.min(slack.try_into().unwrap_or(usize::MAX));
    let weights: Vec<_> =
        shares.iter().map(|(name, it)| (*name, i64::from((it.size - 1).max(0)))).collect();
    let rest = apportion(slack - i64::try_from(first).ok()?, &weights, TieBreak::for_template(""));
    let parts = shares.iter().zip(rest).enumerate().map(|(rank, ((name, share), more))| {
        let left = i64::from(share.size) - i64::from(rank < first) - more;
        ((*name).to_owned(), left.max(0).try_into().unwrap_or(i32::MAX))
    });
    Some(Minimums { by_cluster: parts.collect(), is_scarce: (1..serving).contains(&first) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn minimums(
        minimum: Value,
        sizes: [i32; 3],
        [missing, cordoned]: [&str; 2],
    ) -> Option<Vec<i32>> {
        let lack = |name: &str| missing.matches(name).count().try_into().unwrap();
        let share = |(name, size): (&str, i32)| (name.to_owned(), Share { size, lack: lack(name) });
        let pods = Pods {
            labels: [("app".into(), "web".into())].into(),
            shares: ["a", "b", "c"].into_iter().zip(sizes).map(share).collect(),
            is_divided: true,
            may_stray: false,
        };
        let spec = json!({"minAvailable": minimum, "selector": {"matchLabels": {"app": "web"}}});
        let budget =
            json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": spec});
        let divided = divide(&budget, [&pods].into_iter(), |name| name == cordoned)?;
        Some(divided.by_cluster.into_values().collect())
    }

    #[test]
    fn the_fleets_slack_is_spread_and_spent_once() {
        for (minimum, sizes, state, wanted) in [
            (6, [3, 3, 3], ["", ""], vec![2, 2, 2]),
            (9, [10, 1, 1], ["", ""], vec![9, 0, 0]),
            (3, [7, 4, 1], ["", ""], vec![2, 1, 0]),
            (4, [2, 2, 2], ["", ""], vec![1, 1, 2]),
            (4, [2, 2, 2], ["", "c"], vec![1, 2, 1]),
            (5, [2, 2, 2], ["b", "c"], vec![2, 1, 2]),
            (6, [3, 3, 3], ["a", ""], vec![2, 2, 2]),
            (6, [3, 3, 3], ["ccc", "a"], vec![3, 3, 0]),
            (7, [3, 3, 3], ["ccc", "a"], vec![3, 3, 1]),
            (4, [6, 6, 0], ["bbbbbb", "a"], vec![4, 0]),
            (8, [2, 2, 2], ["", ""], vec![2, 2, 2]),
            (0, [1, 1, 1], ["", ""], vec![0, 0, 0]),
            (3, [4, 0, 0], ["", ""], vec![3]),
        ] {
            assert_eq!(
                minimums(json!(minimum), sizes, state),
                Some(wanted),
                "{minimum} of {sizes:?}"
            );
        }
        assert_eq!(minimums(json!("50%"), [2, 2, 2], ["", ""]), None);
    }
}
