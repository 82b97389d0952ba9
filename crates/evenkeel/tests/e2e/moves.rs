//! Safe moves, judged by the members' own pods.

use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, stays};
use crate::staging::{
    Rebalancer, allow, await_condition, await_sizes, binding, bring_up, copies, crowd_member1,
    deny, even_policy, events, gated, let_up, named, open, opened, policy_for, run_on, stateful,
    text,
};

#[track_caller]
fn await_wait(fleet: &Fleet, workload: &str, words: &str) {
    await_condition(fleet, workload, ["Moving", "Moving", words]);
}

#[track_caller]
fn await_arrival(fleet: &Fleet, workload: &str, sizes: &[u64]) {
    await_sizes(fleet, workload, sizes);
    await_condition(fleet, workload, ["Moving", "Arrived", ""]);
}

/// The move gets to these sizes, and no further.
#[track_caller]
fn rests_at(fleet: &Fleet, workload: &str, sizes: &[u64]) {
    await_sizes(fleet, workload, sizes);
    stays("the sizes", copies(sizes), 1, || fleet.sizes(workload));
}

fn record(fleet: &Fleet) -> Value {
    let stored = &binding(fleet, WEB)["metadata"]["annotations"]["evenkeel.io/move"];
    serde_json::from_str(stored.as_str().unwrap_or("null")).unwrap()
}

fn annotated(mut object: Value, annotations: Value) -> Value {
    object["metadata"]["annotations"] = annotations;
    object
}

fn quota(hard: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": {"hard": hard}})
}

#[test]
fn a_rebalance_releases_one_old_replica_for_each_new_one_and_succeeds_on_arrival() {
    let fleet = Fleet::shared();
    crowd_member1(&fleet, &[gated("web", 12)]);
    let meter = fleet.meter("app=web");
    let rebalancer = Rebalancer::start(&fleet, "spread", &["Deployment/web"], json!({}));

    rests_at(&fleet, WEB, &[12, 4, 4]);
    let share = |name, replicas| json!({"name": name, "replicas": replicas});
    let destination = json!([share("member1", 4), share("member2", 4), share("member3", 4)]);
    assert_eq!(binding(&fleet, WEB)["spec"]["clusters"], destination);
    let stored = record(&fleet);
    assert_eq!(stored["from"], json!([share("member1", 12)]));
    assert_eq!(stored["receivers"], json!(["member2", "member3"]));
    assert_eq!(stored["by"]["name"], rebalancer.name);

    bring_up(fleet.member(2), "web", 4);
    bring_up(fleet.member(3), "web", 3);
    rests_at(&fleet, WEB, &[5, 4, 4]);
    await_wait(&fleet, WEB, "member3 has 3 of 4 available");
    assert_eq!(rebalancer.results(), ["web Moving"]);

    bring_up(fleet.member(3), "web", 1);
    rebalancer.await_results(&["web Successful"]);
    assert_eq!(fleet.sizes(WEB), copies(&[4, 4, 4]));
    let entry = &rebalancer.entries()[0];
    assert_eq!((&entry["from"], &entry["to"]), (&stored["from"], &destination));
    assert_eq!(record(&fleet), Value::Null);
    eventually_eq("ready pods", [4, 4, 4], || meter.ready());
    meter.assert_never_below(12);
}

#[test]
fn a_policy_edit_is_a_safe_move_even_when_it_is_edited_again_on_the_way() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &gated("web", 4));
    let meter = fleet.meter("app=web");
    fleet.hub.apply(even_policy(named(&[2])));
    bring_up(fleet.member(2), "web", 1);
    rests_at(&fleet, WEB, &[3, 4, 0]);

    // Only member2's three unready replicas are spare.
    fleet.hub.apply(even_policy(named(&[3])));
    rests_at(&fleet, WEB, &[3, 1, 4]);
    bring_up(fleet.member(3), "web", 4);
    await_arrival(&fleet, WEB, &[0, 0, 4]);
    meter.assert_never_below(4);
    let started = ["Normal: Moving from member1=4 to member2=4."];
    eventually_eq("events", started, || events(&fleet, "ResourceBinding", "MoveStarted"));
}

#[test]
fn a_namespace_and_the_policys_other_objects_leave_after_its_pods() {
    let fleet = Fleet::shared();
    let namespace_on = |member| {
        let this = json!({"apiVersion": "v1", "kind": "Namespace", "name": fleet.namespace});
        let mut policy =
            policy_for(&fleet.namespace, this, json!({"clusterAffinity": named(member)}));
        policy["kind"] = json!("ClusterPropagationPolicy");
        fleet.hub.apply(policy);
    };
    let is_going = || {
        let copy = fleet.member(1).get(&format!("namespace/{}", fleet.namespace));
        copy.is_null() || !copy["metadata"]["deletionTimestamp"].is_null()
    };
    namespace_on(&[1, 2]);
    fleet.hub.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}));
    run_on(&fleet, &[1], &gated("web", 4));
    eventually_eq("the holders", [1], || fleet.holders("configmap/a"));
    let meter = fleet.meter("app=web");

    namespace_on(&[2]);
    fleet.hub.apply(even_policy(named(&[2])));
    await_sizes(&fleet, WEB, &[4, 4, 0]);
    eventually_eq("the holders", [1, 2], || fleet.holders("configmap/a"));
    stays("what member1 has", (false, true), 3, || {
        (is_going(), fleet.member(1).has("configmap/a"))
    });

    bring_up(fleet.member(2), "web", 4);
    await_arrival(&fleet, WEB, &[0, 4, 0]);
    eventually_eq("the holders", [2], || fleet.holders("configmap/a"));
    eventually("the namespace to go", is_going);
    meter.assert_never_below(4);
}

#[test]
fn the_old_copy_outlasts_a_refused_apply_and_then_slow_pods() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &gated("web", 4));
    fleet.member(2).apply(quota(json!({"count/deployments.apps": "0"})));
    eventually("the quota", || {
        fleet.member(2).get("resourcequota/tight")["status"]["used"].is_object()
    });
    let meter = fleet.meter("app=web");

    fleet.hub.apply(even_policy(named(&[2])));
    await_wait(&fleet, WEB, "exceeded quota: tight");
    rests_at(&fleet, WEB, &[4, 0, 0]);

    fleet.member(2).delete("resourcequota/tight");
    rests_at(&fleet, WEB, &[4, 4, 0]);
    bring_up(fleet.member(2), "web", 3);
    rests_at(&fleet, WEB, &[1, 4, 0]);
    bring_up(fleet.member(2), "web", 1);
    await_arrival(&fleet, WEB, &[0, 4, 0]);
    meter.assert_never_below(4);
}

#[test]
fn the_moving_condition_quotes_each_members_own_reason() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 2));
    let meter = fleet.meter("app=web");
    fleet.hub.apply(
        "
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: broken}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  overrideRules:
  - targetCluster: {clusterNames: [member2]}
    overriders:
      plaintext: [{operator: replace, path: /spec/template/spec/containers/0/image, value: never}]
  - targetCluster: {clusterNames: [member3]}
    overriders:
      plaintext:
      - operator: add
        path: /spec/template/spec/affinity
        value:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: absent}}}
",
    );
    fleet.hub.apply(even_policy(named(&[2, 3])));
    await_wait(&fleet, WEB, "member2 has 0 of 1 available (ImagePullBackOff");
    await_wait(&fleet, WEB, "member3 has 0 of 1 available (Unschedulable: 0/2 nodes");

    fleet.member(3).apply(quota(json!({"pods": "0"})));
    eventually("the quota", || {
        fleet.member(3).get("resourcequota/tight")["status"]["used"].is_object()
    });
    fleet.hub.delete("overridepolicy/broken");
    rests_at(&fleet, WEB, &[1, 1, 1]);
    await_wait(&fleet, WEB, "exceeded quota: tight");
    meter.assert_never_below(2);
}

#[test]
fn a_rebalance_returns_to_the_first_group_or_says_why_not() {
    let fleet = Fleet::shared();
    let (mut primary, mut backup) = (opened(&fleet), named(&[2]));
    (primary["affinityName"], backup["affinityName"]) = (json!("primary"), json!("backup"));
    let mut policy = even_policy(Value::Null);
    let placement = policy["spec"]["placement"].as_object_mut().unwrap();
    placement.remove("clusterAffinity");
    placement.insert("clusterAffinities".into(), json!([primary, backup]));
    fleet.hub.apply(policy);
    fleet.hub.apply(deployment("web", 2));
    eventually_eq("ready pods", [0, 2, 0], || fleet.meter("app=web").ready());
    let meter = fleet.meter("app=web");
    let group = || binding(&fleet, WEB)["status"]["schedulerObservingAffinityName"].clone();

    let early = Rebalancer::start(&fleet, "early", &["Deployment/web"], json!({}));
    early.await_complete();
    let message = text(&early.entries()[0]["message"]).to_owned();
    let why = "nothing moved: it stays on backup; group primary: no cluster fits (member1,";
    assert!(message.starts_with(why), "{message}");
    assert_eq!(fleet.sizes(WEB), copies(&[0, 2, 0]));
    eventually_eq("the group", "backup", group);

    open(&fleet, &[1]);
    Rebalancer::start(&fleet, "back", &["Deployment/web"], json!({})).await_complete();
    assert_eq!(fleet.sizes(WEB), copies(&[2, 0, 0]));
    eventually_eq("the group", "primary", group);
    meter.assert_never_below(2);
}

#[test]
fn a_templates_budget_wins_over_its_policys_and_each_fills_the_others_gaps() {
    let fleet = Fleet::shared();
    let own = json!({"evenkeel.io/max-surge": "25%"});
    run_on(&fleet, &[1], &annotated(gated("web", 6), own));
    let meter = fleet.meter("app=web");
    let budgets = json!({"evenkeel.io/max-surge": "5", "evenkeel.io/max-unavailable": "1"});
    fleet.hub.apply(annotated(even_policy(named(&[2])), budgets));

    // One may be missing, and there may be two more than six.
    rests_at(&fleet, WEB, &[5, 3, 0]);
    bring_up(fleet.member(2), "web", 2);
    rests_at(&fleet, WEB, &[3, 5, 0]);
    bring_up(fleet.member(2), "web", 4);
    await_arrival(&fleet, WEB, &[0, 6, 0]);
    meter.assert_never_below(5);
}

#[test]
fn a_rebalancers_pacing_wins_over_the_templates_budget() {
    let fleet = Fleet::shared();
    let own = json!({"evenkeel.io/max-surge": "4", "evenkeel.io/max-unavailable": "3"});
    crowd_member1(&fleet, &[annotated(gated("web", 6), own)]);
    let meter = fleet.meter("app=web");
    let pacing = json!({"pacing": {"maxSurge": 2, "maxUnavailable": 0}});
    let rebalancer = Rebalancer::start(&fleet, "paced", &["Deployment/web"], pacing);

    rests_at(&fleet, WEB, &[6, 1, 1]);
    eventually_eq("the results", ["web Successful"], || {
        fleet.members.iter().for_each(|member| _ = let_up(member, "web", usize::MAX));
        rebalancer.results()
    });
    assert_eq!(fleet.sizes(WEB), copies(&[2, 2, 2]));
    meter.assert_never_below(6);
}

#[test]
fn immediate_resizes_at_once_but_claims_no_success_before_the_pods_are_up() {
    let fleet = Fleet::shared();
    let hurried = json!({"evenkeel.io/move-strategy": "Immediate"});
    crowd_member1(&fleet, &[annotated(gated("web", 3), hurried)]);
    let meter = fleet.meter("app=web");
    let rebalancer = Rebalancer::start(&fleet, "now", &["Deployment/web"], json!({}));

    await_sizes(&fleet, WEB, &[1, 1, 1]);
    eventually_eq("ready pods", [1, 0, 0], || meter.ready());
    rebalancer.await_results(&["web Moving"]);
    bring_up(fleet.member(2), "web", 1);
    bring_up(fleet.member(3), "web", 1);
    rebalancer.await_complete();
}

#[test]
fn a_config_map_leaves_only_once_its_new_copy_exists() {
    let fleet = Fleet::shared();
    let holders = || fleet.members.iter().map(|m| m.has("configmap/settings")).collect::<Vec<_>>();
    fleet.hub.apply(even_policy(named(&[1])));
    fleet.hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}");
    eventually_eq("the holders", [true, false, false], holders);

    deny(&fleet, fleet.member(2), ["''", "configmaps", "settings"]);
    fleet.hub.apply(even_policy(named(&[2])));
    await_wait(&fleet, "configmap/settings", "change freeze");
    stays("the holders", [true, false, false], 1, holders);
    allow(&fleet, fleet.member(2));
    eventually_eq("the holders", [false, true, false], holders);
}

#[test]
fn a_stateful_set_moves_without_a_dip() {
    let (fleet, db) = (Fleet::shared(), "statefulset/db");
    run_on(&fleet, &[1], &stateful(gated("db", 4)));
    let meter = fleet.meter("app=db");
    fleet.hub.apply(even_policy(named(&[1, 2])));
    rests_at(&fleet, db, &[4, 2, 0]);
    bring_up(fleet.member(2), "db", 1);
    rests_at(&fleet, db, &[3, 2, 0]);
    bring_up(fleet.member(2), "db", 1);
    await_arrival(&fleet, db, &[2, 2, 0]);
    eventually_eq("ready pods", [2, 2, 0], || meter.ready());
    meter.assert_never_below(4);
}

#[test]
fn when_nothing_fits_the_copies_stay_until_a_cluster_does() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 2));
    let meter = fleet.meter("app=web");
    fleet.hub.apply(even_policy(opened(&fleet)));
    await_condition(&fleet, WEB, ["Scheduled", "NoClusterFit", "member3"]);

    let rebalancer = Rebalancer::start(&fleet, "nowhere", &["Deployment/web"], json!({}));
    rebalancer.await_results(&["web Failed NoClusterFit"]);
    rests_at(&fleet, WEB, &[2, 0, 0]);

    open(&fleet, &[3]);
    await_arrival(&fleet, WEB, &[0, 0, 2]);
    assert_eq!(condition(&binding(&fleet, WEB), "Scheduled")["status"], "True");
    meter.assert_never_below(2);
}

#[test]
fn a_move_outlasts_a_stall_a_killed_control_plane_and_a_stopped_receiver() {
    let fleet = Fleet::private(2, &["--move-deadline=3s", "--cluster-status-update-frequency=1s"]);
    crowd_member1(&fleet, &[gated("web", 8)]);
    let meter = fleet.meter("app=web");
    let stalled = || fleet.metric("evenkeel_moves_stalled");
    assert_eq!(stalled(), Some(0.0));
    let rebalancer = Rebalancer::start(&fleet, "long", &["Deployment/web"], json!({}));

    // Time releases nothing.
    await_condition(&fleet, WEB, ["Moving", "Stalled", "member2 has 0 of 4 available"]);
    rebalancer.await_results(&["web Stalled"]);
    eventually_eq("stalled moves", Some(1.0), stalled);
    let warning = eventually("a warning", || events(&fleet, "Deployment", "MoveStalled").pop());
    assert!(warning.starts_with("Warning: No progress since"), "{warning}");
    rests_at(&fleet, WEB, &[8, 4]);

    // A restart carries on from the Works, and sees what came up in the meantime.
    bring_up(fleet.member(2), "web", 2);
    await_sizes(&fleet, WEB, &[6, 4]);
    let before = record(&fleet);
    fleet.kill("control-plane");
    bring_up(fleet.member(2), "web", 1);
    fleet.start("control-plane");
    rests_at(&fleet, WEB, &[5, 4]);
    assert_eq!(record(&fleet), before);

    fleet.kill("member2");
    await_condition(&fleet, WEB, ["Moving", "Stalled", "(it is unreachable)"]);
    stays("member1's size", 5, 2, || fleet.member(1).get(WEB)["spec"]["replicas"].clone());
    assert_eq!(rebalancer.entries()[0]["result"], Value::Null);

    fleet.start("member2");
    bring_up(fleet.member(2), "web", 1);
    rebalancer.await_complete();
    assert_eq!(fleet.sizes(WEB), copies(&[4, 4]));
    eventually_eq("stalled moves", Some(0.0), stalled);
    meter.assert_never_below(8);
}
