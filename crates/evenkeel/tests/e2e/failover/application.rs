//! A copy that stays unhealthy is replaced elsewhere. This needs no flag.

use evenkeel_api::keys::annotation::UNHEALTHY_SINCE;

use super::*;
use crate::harness::stays;

fn failing_over(placement: Value, seconds: u32, mut rules: Value) -> Value {
    rules["decisionConditions"] = json!({"tolerationSeconds": seconds});
    json!({"placement": placement, "propagateDeps": true, "failover": {"application": rules}})
}

/// Tolerations stay long while pods start, so that a slow machine causes no failover.
fn tolerate(fleet: &Fleet, seconds: u32) {
    let rules = json!({"decisionConditions": {"tolerationSeconds": seconds}});
    fleet.hub.patch("propagationpolicy/web", json!({"spec": {"failover": {"application": rules}}}));
}

/// Breaks two replicas in member1, and waits until member2 has an unready replacement.
fn fail_over(fleet: &Fleet, rules: Value) {
    hold_unready(fleet, "web", "member2");
    launch(fleet, "web", 2, failing_over(first_then_second(), 3600, rules));
    let clock = || binding(fleet, WEB)["metadata"]["annotations"][UNHEALTHY_SINCE].clone();
    // The clock of its start may outlast the word that it is ready.
    eventually("no clock", || clock().is_null());
    set_pods(fleet, "web", 1, 2, "Unready");
    // Only member1's clock is run out. A short toleration could fail member2 over as well.
    eventually("member1's clock", || clock().is_string());
    let long_ago = json!({"member1": "2020-01-01T00:00:00Z"}).to_string();
    let annotations = json!({"metadata": {"annotations": {UNHEALTHY_SINCE: long_ago}}});
    fleet.hub.patch("resourcebinding/web-deployment", annotations);
    eventually("the eviction", || !evicted_from(&binding(fleet, WEB)).is_empty());
    eventually("member2's pods", || fleet.member(2).get(WEB)["status"]["updatedReplicas"] == 2);
}

#[test]
fn the_old_copy_waits_for_a_slow_replacement() {
    let fleet = Fleet::shared();
    fail_over(&fleet, json!({}));
    let task = binding(&fleet, WEB)["spec"]["gracefulEvictionTasks"][0].take();
    assert_eq!([&task["fromCluster"], &task["reason"]], ["member1", "ApplicationFailure"]);
    eventually_eq("member2's health", "Unhealthy", || health(&fleet, "web", "member2"));
    stays("sizes", [Some(2), Some(2), None], 2, || fleet.sizes(WEB));

    set_pods(&fleet, "web", 2, 2, "Ready");
    eventually_eq("sizes", [None, Some(2), None], || fleet.sizes(WEB));
    await_no_task(&fleet, "web");
}

#[test]
fn a_grace_period_of_the_users_own_ends_the_wait() {
    let fleet = Fleet::shared();
    fail_over(&fleet, json!({"gracePeriodSeconds": 2}));
    eventually_eq("sizes", [None, Some(2), None], || fleet.sizes(WEB));
}

#[test]
fn a_copy_that_is_never_purged_stays_until_it_is_let_go() {
    let fleet = Fleet::shared();
    fail_over(&fleet, json!({"purgeMode": "Never"}));
    eventually("the failure to show", || fleet.hub.get(WEB)["status"]["readyReplicas"].is_null());
    set_pods(&fleet, "web", 2, 2, "Ready");
    await_ready(&fleet, "web", 2);
    stays("sizes", [Some(2), Some(2), None], 2, || fleet.sizes(WEB));

    let path = "/spec/gracefulEvictionTasks/0/suppressDeletion";
    let release = json!([{"op": "replace", "path": path, "value": false}]);
    fleet.hub.patch("resourcebinding/web-deployment", release);
    eventually_eq("sizes", [None, Some(2), None], || fleet.sizes(WEB));
    await_no_task(&fleet, "web");
}

#[test]
fn a_direct_purge_does_not_pick_the_broken_favourite_again() {
    let fleet = Fleet::shared();
    hold_unready(&fleet, "web", "member1");
    let rules = json!({"purgeMode": "Directly"});
    fleet.hub.apply(policy_with("web", failing_over(weighted(&[99, 1]), 3600, rules)));
    fleet.hub.apply(deployment("web", 1));
    eventually_eq("member1's health", "Unhealthy", || health(&fleet, "web", "member1"));

    tolerate(&fleet, 5);
    eventually("the replacement", || fleet.member(2).has(WEB));
    assert!(!fleet.member(1).has(WEB));
    tolerate(&fleet, 3600);
    await_ready(&fleet, "web", 1);
    await_no_task(&fleet, "web");
    assert_eq!(fleet.sizes(WEB), [None, Some(1), None]);
}

#[test]
fn only_recovery_or_a_new_workload_resets_the_clock() {
    let fleet = Fleet::shared();
    let clock = || binding(&fleet, WEB)["metadata"]["annotations"][UNHEALTHY_SINCE].clone();
    let started = || eventually("a clock", || Some(clock()).filter(Value::is_string));
    hold_unready(&fleet, "web", "member1");
    fleet.hub.apply(policy_with("web", failing_over(first_then_second(), 3600, json!({}))));
    fleet.hub.apply(deployment("web", 1));
    let first = started();

    // A copy that cannot be made again has no health.
    fleet.member(1).apply(json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "none"},
        "spec": {"hard": {"count/deployments.apps": "0"}},
    }));
    eventually("the quota", || {
        fleet.member(1).get("resourcequota/none")["status"]["hard"].is_object()
    });
    fleet.member(1).delete(WEB);
    eventually("unknown health", || health(&fleet, "web", "member1") != "Unhealthy");
    stays("the clock", first.clone(), 1, clock);
    eventually("the pod to go", || fleet.member(1).list("pods", "").is_empty());
    fleet.member(1).delete("resourcequota/none");
    eventually_eq("health", "Unhealthy", || health(&fleet, "web", "member1"));
    assert_eq!(clock(), first);

    set_pods(&fleet, "web", 1, 1, "Ready");
    eventually_eq("the clock", Value::Null, clock);
    set_pods(&fleet, "web", 1, 1, "Unready");
    let second = started();
    assert_ne!(second, first);

    stays("the clock", second.clone(), 1, clock);
    fleet.hub.delete(WEB);
    fleet.hub.apply(deployment("web", 1));
    eventually("a new clock", || Some(clock()).filter(|new| new.is_string() && *new != second));
}
