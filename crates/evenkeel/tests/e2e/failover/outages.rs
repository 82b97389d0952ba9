//! `--failover`, with members that stop or turn against the hub.

use evenkeel_api::keys::label::MANAGED;
use evenkeel_api::keys::taint::{FAILED, NOT_READY};

use super::*;
use crate::harness::stays;

const FLAGS: [&str; 4] = [
    "--failover",
    "--failover-after=6s",
    "--graceful-eviction-timeout=2s",
    "--feature-gates=StatefulFailoverInjection=true",
];

#[test]
fn one_flag_evacuates_a_dead_member_and_no_other() {
    let fleet = Fleet::private(3, &[&QUICK[..], &FLAGS].concat());
    a_dead_member_is_evacuated_and_returns(&fleet);
    nothing_is_evacuated_while_most_members_are_down(&fleet);
    a_failed_discovery_removes_nothing(&fleet);
    a_member_that_denies_deletes_can_be_removed(&fleet);
}

#[test]
fn an_eviction_that_was_held_back_begins_when_an_unrelated_member_returns() {
    let fleet = Fleet::private(3, &[&QUICK[..], &["--failover"]].concat());
    let mut placement = weighted(&[1, 1, 1]);
    placement["clusterAffinity"] = json!({"clusterNames": ["member1", "member3"]});
    launch(&fleet, "web", 2, json!({"placement": placement}));
    for member in ["member1", "member2"] {
        fleet.kill(member);
    }
    for member in ["member1", "member2"] {
        eventually_eq("taints", [NOT_READY], || fleet.taints(member));
    }
    let taint = json!({"key": "gone", "effect": "NoExecute"});
    fleet
        .hub
        .patch("cluster/member1", json!([{"op": "add", "path": "/spec/taints/-", "value": taint}]));
    let shares = || each(&binding(&fleet, WEB)["spec"]["clusters"], "name");
    // Longer than the echo of the last pass's writes waits.
    stays("the placement", ["member1", "member3"], 7, shares);

    fleet.start("member2");
    eventually_eq("the placement", ["member3"], shares);
}

fn a_dead_member_is_evacuated_and_returns(fleet: &Fleet) {
    launch(fleet, "web", 6, json!({"placement": weighted(&[1, 1, 1])}));
    launch(fleet, "pinned", 1, json!({"placement": pinned()}));
    hold_unready(fleet, "stateful", "member2");
    let stateful = json!({"placement": first_then_second(), "failover": direct_with_state()});
    launch(fleet, "stateful", 1, stateful);
    let (only_copy, meter) = (uid(fleet, 1, "deployment/pinned"), fleet.meter("app=web"));

    fleet.kill("member1");
    eventually_eq("taints", [NOT_READY, FAILED], || fleet.taints("member1"));
    let cluster = fleet.hub.get("cluster/member1");
    let [down, failed] = [
        &condition(&cluster, "Ready")["lastTransitionTime"],
        &cluster["spec"]["taints"][1]["timeAdded"],
    ]
    .map(|time| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
    assert!(failed.duration_since(down).as_secs() >= 6, "{down} {failed}");
    eventually_eq("the survivors' replicas", [3, 3], || {
        [2, 3].map(|member| fleet.member(member).get(WEB)["status"]["readyReplicas"].take())
    });
    await_no_task(fleet, "web");
    await_ready(fleet, "web", 6);
    await_nowhere_to_go(fleet, "pinned-deployment");
    eventually_eq("the state of the lost copy", "1-up", || {
        fleet.member(2).get("deployment/stateful")["metadata"]["labels"]["example.com/had"].take()
    });

    fleet.start("member1");
    eventually("the taints to be lifted", || fleet.taints("member1").is_empty());
    eventually_eq("sizes", [None, Some(3), Some(3)], || fleet.sizes(WEB));
    eventually_eq("sizes", [None, Some(1), None], || fleet.sizes("deployment/stateful"));
    await_no_task(fleet, "pinned");
    assert_eq!(uid(fleet, 1, "deployment/pinned"), only_copy);

    assert_eq!(rebalance(fleet, "back", "web")["result"], "Successful");
    assert_eq!(fleet.sizes(WEB), [Some(2); 3]);
    meter.assert_never_below(6);
}

fn nothing_is_evacuated_while_most_members_are_down(fleet: &Fleet) {
    let shares = || each(&binding(fleet, WEB)["spec"]["clusters"], "name");
    assert_eq!(fleet.metric("evenkeel_failover_suspended"), Some(0.0));

    fleet.kill("member2");
    fleet.kill("member3");
    for member in ["member2", "member3"] {
        eventually("a warning", || has_event(fleet, "FailoverSuspended", member));
        assert_eq!(fleet.taints(member), [NOT_READY]);
    }
    stays("the placement", ["member1", "member2", "member3"], 1, shares);
    assert_eq!(fleet.metric("evenkeel_failover_suspended"), Some(1.0));
    let log = fleet.lab.log_tail("control-plane", 10_000);
    assert_eq!(log.matches("failover of cluster member2 is suspended").count(), 1);

    fleet.start("member2");
    eventually_eq("the placement", ["member1", "member2"], shares);
    assert_eq!(fleet.metric("evenkeel_failover_suspended"), Some(0.0));
    fleet.start("member3");
    eventually("the taints to be lifted", || fleet.taints("member3").is_empty());
}

fn restrict_the_hub(fleet: &Fleet, member: usize, patch: Value) {
    let role = format!("clusterrole/karmada-controller-manager:karmada-member{member}");
    fleet.member(member).patch(&role, patch);
}

fn a_failed_discovery_removes_nothing(fleet: &Fleet) {
    const WIDGET: &str = "widget/one";
    let definition = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";
    let (member, selector) =
        (fleet.member(1), json!({"apiVersion": "example.com/v1", "kind": "Widget", "name": "one"}));
    member.apply(definition);
    fleet.hub.apply(definition);
    fleet.hub.apply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}}");
    fleet.hub.apply(policy_with("one", json!({"resourceSelectors": [selector]})));
    eventually("the copy", || member.has(WIDGET));
    let before = uid(fleet, 1, WIDGET);

    let survives = |reason: &str| {
        let cluster = || fleet.hub.get("cluster/member1");
        eventually_eq("the API list", reason, || {
            condition(&cluster(), "CompleteAPIEnablements")["reason"].take()
        });
        let groups = each(&cluster()["status"]["apiEnablements"], "groupVersion");
        assert!(groups.contains(&json!("example.com/v1")), "{groups:?}");
        let placement = json!({"clusterAffinity": {"exclude": [reason.to_lowercase()]}});
        fleet.hub.patch("propagationpolicy/one", json!({"spec": {"placement": placement}}));
        let placed = eventually("another scheduling", || {
            Some(fleet.hub.get("resourcebinding/one-widget")).filter(|it| {
                it["spec"]["placement"] == placement
                    && it["status"]["schedulerObservedGeneration"] == it["metadata"]["generation"]
            })
        });
        assert_eq!(each(&placed["spec"]["clusters"], "name"), ["member1"]);
    };
    let service = "apiservice/v1.example.com";
    let absent = json!({"service": {"namespace": "default", "name": "absent"}});
    member.patch(service, json!({"metadata": {"labels": null}, "spec": absent}));
    survives("Partial");

    member.delete("clusterrolebinding/system:discovery");
    restrict_the_hub(fleet, 1, json!([{"op": "remove", "path": "/rules/1"}]));
    member.delete(service);
    survives("Empty");
    eventually_eq("the copy", Ok(before), || {
        member.try_get(WIDGET).map(|mut widget| widget["metadata"]["uid"].take())
    });
}

fn a_member_that_denies_deletes_can_be_removed(fleet: &Fleet) {
    let mut placement = weighted(&[1, 1, 1]);
    placement["clusterAffinity"] = json!({"exclude": ["member1"]});
    launch(fleet, "api", 2, json!({"placement": placement}));
    let verbs = ["get", "list", "watch", "create", "update", "patch"];
    restrict_the_hub(
        fleet,
        3,
        json!([{"op": "replace", "path": "/rules/0/verbs", "value": verbs}]),
    );

    fleet.hub.delete("cluster/member3");
    eventually("the Cluster to go", || !fleet.hub.has("cluster/member3"));
    let labels = fleet.member(3).get("deployment/api")["metadata"]["labels"].take();
    assert!(labels[MANAGED].is_null(), "the copy is the member's own: {labels}");
    eventually_eq("sizes", [None, Some(2), Some(1)], || fleet.sizes("deployment/api"));
}
