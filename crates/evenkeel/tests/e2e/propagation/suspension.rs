//! Holding back dispatch and scheduling.

use super::*;
use crate::staging::{Rebalancer, run_on};

const SUSPENDED: &str = "dispatch to it is suspended";

fn suspend(fleet: &Fleet, members: &[usize]) {
    let suspension =
        (!members.is_empty()).then(|| json!({"dispatchingOnClusters": named(members)}));
    fleet.hub.patch("propagationpolicy/web", json!({"spec": {"suspension": suspension}}));
}

#[test]
fn a_suspended_cluster_gets_no_write_and_no_delete_but_still_reports() {
    let fleet = Fleet::shared();
    let weight = |member, weight| json!({"targetCluster": named(&[member]), "weight": weight});
    let mut policy = even_policy(named(&[1, 2]));
    policy["spec"]["placement"]["replicaScheduling"]["weightPreference"] =
        json!({"staticWeightList": [weight(1, 1), weight(2, 2)]});
    fleet.hub.apply(policy);
    fleet.hub.apply(deployment("web", 3));
    await_field(&fleet.hub, WEB, "/status/availableReplicas", 3);
    suspend(&fleet, &[1]);
    let await_suspension = |member| {
        let dispatching = || condition(&work(&fleet, member, WEB), "Dispatching")["reason"].clone();
        eventually_eq("Dispatching", "SuspendDispatching", dispatching);
    };
    await_suspension(1);

    fleet.hub.patch(WEB, json!({"spec": {"replicas": 1}}));
    await_condition(&fleet, WEB, ["FullyApplied", "FullyAppliedFailed", SUSPENDED]);
    await_sizes(&fleet, WEB, &[1, 1, 0]);
    fleet.member(1).patch(WEB, json!({"spec": {"replicas": 4}}));
    await_field(&fleet.hub, WEB, "/status/availableReplicas", 5);
    suspend(&fleet, &[]);
    await_sizes(&fleet, WEB, &[0, 1, 0]);

    suspend(&fleet, &[2]);
    await_suspension(2);
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 6}}));
    await_sizes(&fleet, WEB, &[2, 1, 0]);
    fleet.member(2).delete(WEB);
    await_field(&fleet.hub, WEB, "/status/replicas", 2);
    stays("the sizes", copies(&[2, 0, 0]), 2, || fleet.sizes(WEB));
    suspend(&fleet, &[]);
    await_sizes(&fleet, WEB, &[2, 4, 0]);

    suspend(&fleet, &[1]);
    await_suspension(1);
    fleet.hub.delete(WEB);
    await_holders(&fleet, WEB, &[]);
}

#[test]
fn a_move_waits_for_a_suspended_receiver_and_a_suspended_donor() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 2));
    let meter = fleet.meter("app=web");
    let suspension = json!({"suspension": {"dispatchingOnClusters": named(&[2])}});
    fleet.hub.apply(with(even_policy(named(&[2])), suspension));
    let await_wait = |words: &str| {
        eventually(words, || {
            text(&condition(&binding(&fleet, WEB), "Moving")["message"]).contains(words)
        });
    };
    await_wait(&format!("member2 has 0 of 2 available ({SUSPENDED})"));
    assert_eq!(fleet.sizes(WEB), copies(&[2, 0, 0]));

    suspend(&fleet, &[1]);
    await_field(&fleet.hub, WEB, "/status/availableReplicas", 4);
    await_wait(&format!("member1 is to shrink ({SUSPENDED})"));
    stays("the sizes", copies(&[2, 2, 0]), 1, || fleet.sizes(WEB));
    suspend(&fleet, &[]);
    await_sizes(&fleet, WEB, &[0, 2, 0]);
    meter.assert_never_below(2);
}

#[test]
fn a_binding_whose_scheduling_is_suspended_stays_where_it_is() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 2));
    let bound = "resourcebinding/web-deployment";
    let hold = |held| fleet.hub.patch(bound, json!({"spec": {"suspension": {"scheduling": held}}}));
    hold(true);
    fleet.hub.apply(even_policy(named(&[2])));
    await_field(&fleet.hub, bound, "/spec/placement/clusterAffinity", named(&[2]));
    let rebalancer = Rebalancer::start(&fleet, "held", &["Deployment/web"], json!({}));
    rebalancer.await_results(&["web Failed SchedulingSuspended"]);
    assert_eq!(fleet.sizes(WEB), copies(&[2, 0, 0]));
    hold(false);
    await_sizes(&fleet, WEB, &[0, 2, 0]);
}
