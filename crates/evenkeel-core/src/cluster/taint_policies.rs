//! The taints that ClusterTaintPolicies call for.

use evenkeel_api::{Cluster, ConditionTest, PolicyTaint, Taint, TaintPolicy, Time, condition};
use jiff::Timestamp;

use crate::object::select::cluster_matches;

/// Applies the policies, oldest first. Within one policy, removal wins.
pub(super) fn apply(cluster: &mut Cluster, policies: &[&TaintPolicy], now: Timestamp) {
    let mut policies = policies.to_vec();
    policies.sort_by_key(|policy| (&policy.metadata.creation_timestamp, &policy.metadata.name));
    for TaintPolicy { spec, .. } in policies {
        if spec.target_clusters.as_ref().is_some_and(|targets| !cluster_matches(targets, cluster)) {
            continue;
        }
        let adds = all_hold(&spec.add_on_conditions, cluster);
        let removes = all_hold(&spec.remove_on_conditions, cluster);
        let taints = &mut cluster.spec.taints;
        for PolicyTaint { key, value, effect } in spec.taints.iter().cloned() {
            let is_it = |taint: &Taint| taint.key == key && taint.effect == effect;
            if removes {
                taints.retain(|taint| !is_it(taint));
            } else if adds && !taints.iter().any(is_it) {
                taints.push(Taint { key, value, effect, time_added: Some(Time(now)) });
            }
        }
    }
}

fn all_hold(tests: &[ConditionTest], cluster: &Cluster) -> bool {
    let holds = |test: &ConditionTest| {
        let found = condition::find(&cluster.status.conditions, &test.condition_type);
        let is_listed = found.map(|found| test.status_values.contains(&found.status));
        matches!((test.operator.as_str(), is_listed), ("In", Some(true)) | ("NotIn", Some(false)))
    };
    !tests.is_empty() && tests.iter().all(holds)
}
