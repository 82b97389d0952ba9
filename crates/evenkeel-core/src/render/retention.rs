//! Keeping a StatefulSet's volume claims through a move.
//!
//! Its `persistentVolumeClaimRetentionPolicy` can delete claims when it shrinks or is deleted. That
//! is meant for its user's scaling and deleting, so it is overridden when a placement is the cause.

use evenkeel_api::{Binding, Cluster, Work};
use serde_json::{Value, json};

use crate::binding::history::History;
use crate::binding::record::MoveRecord;
use crate::cluster::Link;
use crate::object::manifest::{self, at};
use crate::work::holding::Holding;

const POLICY: [&str; 2] = ["spec", "persistentVolumeClaimRetentionPolicy"];

fn retained() -> Value {
    json!({"whenDeleted": "Retain", "whenScaled": "Retain"})
}

/// The merge patch that saves the claims of a copy whose deletion would take them along.
pub fn retaining_patch(copy: &Value) -> Option<Value> {
    (at(copy, &POLICY)["whenDeleted"] == "Delete")
        .then(|| json!({POLICY[0]: {POLICY[1]: retained()}}))
}

/// Sets the policy to `Retain` in the `manifest` that is about to go into `work`, if a change of
/// placement could otherwise delete claims.
pub(crate) fn guard(
    manifest: &mut Value,
    work: &Work,
    binding: &Binding,
    (cluster, replicas): (&Cluster, Option<i32>),
) {
    let (asked, retained) = (at(manifest, &POLICY), retained());
    if !asked.is_object() || *asked == retained {
        return;
    }
    let (held, earlier) = (Holding::of(work), work.spec.workload.manifests.first());
    let is_lowered = replicas < Some(held.sent);
    // The claims of the replicas that it loses are at risk until their pods have ended.
    let is_still_shrinking = earlier.is_some_and(|it| *at(it, &POLICY) == retained)
        && (replicas != Some(held.sent)
            || held.current_counts().is_none_or(|it| it.pods > it.desired));
    if MoveRecord::of(binding).is_some()
        || is_lowered && History::of(binding).rearranges
        || is_still_shrinking
    {
        manifest::set(manifest, &POLICY, retained);
    } else if Link::of(cluster) == Link::KarmadaAgent {
        // Before the hub deletes a moved copy, it detaches the claims. Karmada's agent does not, so
        // under it they are always retained.
        manifest::set(manifest, &[POLICY[0], POLICY[1], "whenDeleted"], "Retain".into());
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_api::SyncMode;

    use super::*;
    use crate::testing::{Scene, binding, cluster, holdings, running, sent};

    #[test]
    fn only_its_users_scaling_costs_a_stateful_set_its_claims() {
        let divide: fn(&mut Binding) = |it| it.spec.placement = binding(&[]).spec.placement;
        let scale: fn(&mut Binding) = |it| it.spec.replicas = 2;
        for (edit, mode, wanted) in [
            (divide, SyncMode::Push, ["Retain", "Retain"]),
            (scale, SyncMode::Push, ["Delete", "Delete"]),
            (scale, SyncMode::Pull, ["Retain", "Delete"]),
        ] {
            let mut fleet = [cluster("a", 9), cluster("b", 9)];
            let works = [running("a", 4, 4), running("b", 4, 4)];
            let (mut whole, held) = (binding(&[("a", 4), ("b", 4)]), holdings(&works));
            (whole.spec.replicas, whole.spec.placement) = (4, Some(Default::default()));
            Scene::new(&fleet, &held).place(&mut whole, None).unwrap();
            edit(&mut whole);
            Scene::new(&fleet, &held).place(&mut whole, None).unwrap();

            let asked = json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
            let mut manifest = json!({"spec": {POLICY[1]: asked}});
            fleet[0].spec.sync_mode = mode;
            guard(&mut manifest, &works[0], &whole, (&fleet[0], Some(2)));
            let sent = at(&manifest, &POLICY);
            assert_eq!([&sent["whenDeleted"], &sent["whenScaled"]], wanted);
        }
    }

    #[test]
    fn a_copy_that_has_yet_to_report_keeps_the_policy_that_it_was_sent() {
        let mut work = sent("a", 2);
        work.spec.workload.manifests[0]["spec"][POLICY[1]] =
            json!({"whenDeleted": "Delete", "whenScaled": "Retain"});
        let mut manifest = work.spec.workload.manifests[0].clone();
        guard(&mut manifest, &work, &binding(&[("a", 2)]), (&cluster("a", 9), Some(2)));
        assert_eq!(manifest, work.spec.workload.manifests[0]);
    }
}
