//! A cluster's weight: the lesser of its available replicas and those that it is to keep.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{Binding, ClusterWeight};

use crate::binding::record::MoveRecord;
use crate::binding::shape;
use crate::interpret::kinds::{PodReport, Rolling};
use crate::moves;
use crate::work::holding::Holding;

/// One way to weigh a cluster.
type Rule<'a> = &'a dyn Fn(&String) -> Option<i32>;

/// What a workload's weights follow from.
pub(crate) struct Serving<'a> {
    pub(crate) binding: &'a Binding,
    pub(crate) holdings: &'a [Holding],
    /// The size that each copy would have after this step if there were no release delay.
    pub(crate) kept: &'a BTreeMap<String, i32>,
    pub(crate) down: &'a BTreeSet<String>,
    /// Clusters that a Remedy keeps traffic from, as long as another serves.
    pub(crate) diverted: &'a BTreeSet<String>,
    /// Clusters that a release may leave with no pod.
    pub(crate) dark: &'a BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Weights {
    pub(crate) by_cluster: BTreeMap<String, i32>,
    /// Nothing is sure to serve, so these only say where it is most likely to.
    pub(crate) is_last_resort: bool,
}

/// Whether the binding's object runs pods that may be sent requests.
pub(crate) fn serves(binding: &Binding) -> bool {
    let bound = &binding.spec.resource;
    Rolling::named(&bound.api_version, &bound.kind).is_some()
        || moves::has_replicas(binding) && !shape::runs_once(binding)
}

impl Weights {
    pub(crate) fn of(serving: &Serving) -> Self {
        let Serving { binding, holdings, kept, down, diverted, dark } = *serving;
        let is_moving = MoveRecord::of(binding).is_some();
        let copies = || holdings.iter().filter(|held| !held.leaving && !held.is_spare);
        let placed = binding.spec.clusters.iter().map(|target| &target.name);
        let names: BTreeSet<_> = placed.chain(copies().map(|held| &held.cluster)).collect();
        let copy_in =
            |name: &String| copies().find(|held| held.cluster == *name && !down.contains(name));
        let sure = |name: &String| {
            let stays = !dark.contains(name) && (is_moving || binding.spec.is_wanted_on(name));
            let (held, kept) = copy_in(name).zip(kept.get(name)).filter(|_| stays)?;
            // An autoscaler or an override may have made the copy larger than the hub's count.
            let is_resized = held.rendered == Some(held.sent) && !held.retained;
            let is_moved = is_moving && (shape::is_divided(&binding.spec) || !held.retained);
            let is_shrinking = *kept < held.live_size() && (*kept == 0 || is_moved);
            Some(if is_resized || is_shrinking {
                available(held).min(*kept)
            } else {
                available(held)
            })
        };
        let is_placed = |name: &String| binding.spec.is_placed_on(name);
        let earlier =
            |name: &String| Some(binding.status.weights.iter().find(|it| it.name == *name)?.weight);
        let rules: [Rule; 6] = [
            &|name| sure(name).filter(|_| !diverted.contains(name)),
            &sure,
            &|name| copy_in(name).map(available),
            &|name| (is_placed(name) && !down.contains(name)).then_some(1),
            &earlier,
            &|_| Some(1),
        ];
        let by = |(rank, rule): (usize, Rule)| Self {
            by_cluster: names
                .iter()
                .map(|name| ((*name).clone(), rule(name).unwrap_or(0)))
                .collect(),
            is_last_resort: rank > 1,
        };
        let mut ranked = rules.into_iter().enumerate().map(by);
        ranked.find(|it| it.by_cluster.values().any(|weight| *weight > 0)).unwrap_or_default()
    }

    pub(crate) fn listed(&self) -> Vec<ClusterWeight> {
        self.by_cluster
            .iter()
            .map(|(name, weight)| ClusterWeight { name: name.clone(), weight: *weight })
            .collect()
    }
}

/// By the latest report, even if the Work has changed since. A resize must not shake the weights.
fn available(held: &Holding) -> i32 {
    let on_nodes =
        held.status.as_ref().map_or(0, |it| PodReport::read(it).number_available.count());
    held.known_counts().map_or(0, |counts| counts.available).max(on_nodes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{autoscaled, binding, holdings, running, stale};

    #[test]
    fn weights_follow_what_serves_and_are_never_all_zero() {
        let set = |names: &str| names.split_whitespace().map(String::from).collect();
        for (case, [a, b], kept, down, dark, wanted) in [
            ("at rest", [running("a", 4, 4), running("b", 4, 3)], [4, 4], "", "", [4, 3]),
            ("shrinking", [stale(running("a", 4, 4)), running("b", 4, 4)], [1, 4], "", "", [1, 4]),
            ("autoscaled", [autoscaled("a", 4, 9), running("b", 4, 4)], [4, 4], "", "", [9, 4]),
            ("scaled to zero", [autoscaled("a", 4, 9), running("b", 4, 4)], [0, 4], "", "", [0, 4]),
            ("down", [running("a", 4, 4), running("b", 4, 4)], [4, 4], "a", "", [0, 4]),
            ("dark", [running("a", 4, 4), running("b", 4, 4)], [4, 4], "", "b", [4, 0]),
            (
                "dark, but all there is",
                [running("a", 4, 0), running("b", 4, 2)],
                [4, 4],
                "",
                "b",
                [0, 2],
            ),
            ("nothing is up", [running("a", 4, 4), running("b", 4, 0)], [4, 4], "a", "", [0, 1]),
            ("all are down", [running("a", 4, 4), running("b", 4, 4)], [4, 4], "a b", "", [1, 1]),
        ] {
            let weights = Weights::of(&Serving {
                binding: &binding(&[("a", 4), ("b", 4)]),
                holdings: &holdings(&[a, b]),
                kept: &["a", "b"].map(String::from).into_iter().zip(kept).collect(),
                down: &set(down),
                diverted: &set(""),
                dark: &set(dark),
            });
            assert_eq!(Vec::from_iter(weights.by_cluster.into_values()), wanted, "{case}");
        }
    }

    #[test]
    fn a_remedy_diverts_traffic_only_while_another_cluster_serves() {
        for (diverted, ready_in_b, wanted) in
            [(&["a"][..], 3, [0, 3]), (&["a"], 0, [4, 0]), (&["a", "b"], 3, [4, 3])]
        {
            let weights = Weights::of(&Serving {
                binding: &binding(&[("a", 4), ("b", 4)]),
                holdings: &holdings(&[running("a", 4, 4), running("b", 4, ready_in_b)]),
                kept: &[("a".into(), 4), ("b".into(), 4)].into(),
                down: &BTreeSet::new(),
                diverted: &diverted.iter().map(|name| (*name).into()).collect(),
                dark: &BTreeSet::new(),
            });
            assert!(!weights.is_last_resort);
            assert_eq!(Vec::from_iter(weights.by_cluster.into_values()), wanted, "{diverted:?}");
        }
    }
}
