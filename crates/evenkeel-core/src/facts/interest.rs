//! How soon a binding must hear of news, and which changes to a Cluster are news to it.

use evenkeel_api::{Binding, Cluster, ClusterAffinity, condition};

use crate::binding::conditions::SCHEDULED;
use crate::binding::history::History;
use crate::binding::record::MoveRecord;
use crate::binding::shape;
use crate::cluster::Difference;
use crate::object::select::cluster_matches;
use crate::rollout::ReleaseRecord;
use crate::{quota, traffic};

#[derive(Debug)]
pub struct Interest {
    /// Something waits on its reports, such as a move, a release, a route or a dependent.
    pub is_waiting: bool,
    /// Any cluster may bear on it, whatever its placement names.
    heeds_every_cluster: bool,
    /// Whole copies follow the clusters that fit. Divided replicas stay where they are.
    follows_the_fleet: bool,
    /// Empty if its placement rules out no cluster.
    affinities: Box<[ClusterAffinity]>,
}

impl Interest {
    pub(super) fn of(binding: &Binding) -> Self {
        let Binding { spec, status, .. } = binding;
        let heeds_every_cluster = condition::find(&status.conditions, SCHEDULED)
            .is_some_and(|it| it.status != "True")
            || History::of(binding).retry
            || MoveRecord::of(binding).is_some()
            || !spec.graceful_eviction_tasks.is_empty()
            || spec.workload_affinity_groups.is_some()
            || ReleaseRecord::of(binding).is_some()
            || traffic::Request::of(binding).is_some();
        let affinities = spec.placement.iter().flat_map(|placement| {
            let terms = placement.cluster_affinities.iter().flat_map(|term| {
                term.overflow_affinities.iter().map(|it| &it.affinity).chain([&term.affinity])
            });
            placement.cluster_affinity.iter().chain(terms)
        });
        Self {
            is_waiting: heeds_every_cluster
                || status.release.as_ref().is_some_and(|it| !it.clusters.is_empty())
                || !spec.required_by.is_empty()
                || quota::Usage::of(binding).is_some(),
            heeds_every_cluster,
            follows_the_fleet: !shape::is_divided(spec) || !spec.is_workload(),
            affinities: affinities.cloned().collect(),
        }
    }

    /// Whether a pass may end otherwise now, even if the binding has nothing in that cluster.
    /// `difference` is that of the `versions`, which is too dear to work out for each binding.
    pub fn in_cluster(&self, versions: [Option<&Cluster>; 2], difference: Difference) -> bool {
        let matches =
            |affinity| versions.map(|it| it.is_some_and(|it| cluster_matches(affinity, it)));
        match difference {
            Difference::None => false,
            _ if self.heeds_every_cluster => true,
            Difference::Labels => self.affinities.iter().map(matches).any(|[old, new]| old != new),
            Difference::More => {
                let is_allowed = self.affinities.is_empty()
                    || self.affinities.iter().flat_map(matches).any(|is_match| is_match);
                self.follows_the_fleet && is_allowed
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::difference;
    use crate::testing::typed;

    fn binding(placement: Value, scheduled: &str) -> Binding {
        let condition = json!({
            "type": SCHEDULED, "status": scheduled, "reason": "R", "message": "",
            "lastTransitionTime": "2030-01-01T00:00:00Z",
        });
        let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        typed(json!({
            "metadata": {"name": "web-deployment"},
            "spec": {"resource": resource, "replicas": 2, "placement": placement},
            "status": {"conditions": [condition]},
        }))
    }

    #[test]
    fn a_change_to_a_cluster_is_news_only_to_a_binding_that_could_tell() {
        let cluster = |labels: Value, region: &str| -> Cluster {
            typed(
                json!({"metadata": {"name": "a", "labels": labels}, "spec": {"syncMode": "Push", "region": region}}),
            )
        };
        let [plain, noted, chosen] = [json!({}), json!({"note": "x"}), json!({"env": "prod"})];
        let changes = [
            [Some(cluster(plain.clone(), "")), Some(cluster(noted, ""))],
            [Some(cluster(plain.clone(), "")), Some(cluster(chosen.clone(), ""))],
            [Some(cluster(plain.clone(), "")), Some(cluster(plain, "east"))],
            [None, Some(cluster(chosen.clone(), ""))],
        ];
        let by_label = json!({"labelSelector": {"matchLabels": chosen}});
        let divided = json!({"replicaSchedulingType": "Divided"});
        let overflow = json!([{"affinityName": "first", "clusterNames": ["b"], "overflowAffinities": [
            {"affinityName": "next", "labelSelector": {"matchLabels": chosen}},
        ]}]);
        for (placement, scheduled, expected) in [
            (json!({}), "True", [false, false, true, true]),
            (json!({"clusterAffinity": by_label}), "True", [false, true, false, true]),
            (json!({"clusterAffinities": overflow}), "True", [false, true, false, true]),
            (json!({"clusterAffinity": {"clusterNames": ["b"]}}), "True", [false; 4]),
            (json!({"replicaScheduling": divided}), "True", [false; 4]),
            (json!({"replicaScheduling": divided}), "False", [true; 4]),
        ] {
            let interest = Interest::of(&binding(placement.clone(), scheduled));
            let heard = changes.each_ref().map(|it| {
                let versions = it.each_ref().map(Option::as_ref);
                interest.in_cluster(versions, difference(versions))
            });
            assert_eq!(heard, expected, "{placement} {scheduled}");
        }
    }
}
