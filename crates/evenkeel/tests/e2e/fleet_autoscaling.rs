//! FederatedHPAs and CronFederatedHPAs set the hub's count, by the lab's metrics and by the clock.

use std::sync::LazyLock;

use evenkeel_lab::kubelet::{LOAD, USAGE};
use serde_json::{Value, json};

use crate::harness::{
    Fleet, WEB, condition, deployment, each, eventually, eventually_eq, example, stays,
};
use crate::staging::{
    await_sizes, copy_to, even_policy, events, named, override_policy, plaintext, policy, run_on,
    text,
};

const API: &str = "autoscaling.karmada.io/v1alpha1";
const AUTOSCALER: &str = "federatedhpa/web";
const CRON: &str = "cronfederatedhpa/web";
/// When every cron rule here runs each day: half a day away, so never by itself during a test.
static HOUR: LazyLock<i64> =
    LazyLock::new(|| (jiff::Timestamp::now().as_second() / 3600 + 12) % 24);

/// Its pods request 10m each, and share the load that [`set_load`] states.
fn loaded(replicas: u32) -> Value {
    let mut web = deployment("web", replicas);
    web["spec"]["template"]["metadata"]["annotations"][LOAD] = json!("load");
    web
}

fn set_load(fleet: &Fleet, totals: Value) {
    let metadata = json!({"name": "load"});
    fleet.hub.apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": totals}),
    );
}

/// A policy for the Deployment alone, so that the load's ConfigMap stays on the hub.
fn divide_over(fleet: &Fleet, members: &[usize]) {
    let placement = even_policy(named(members))["spec"]["placement"].take();
    fleet.hub.apply(policy("web", &["Deployment"], placement));
}

fn web() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})
}

fn cpu() -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 100}}})
}

/// It follows the metric within seconds.
fn autoscaler(name: &str, metric: Value) -> Value {
    let policies = json!([{"type": "Pods", "value": 100, "periodSeconds": 1}]);
    let rules = json!({"stabilizationWindowSeconds": 2, "policies": policies});
    let spec = json!({
        "scaleTargetRef": web(),
        "maxReplicas": 12,
        "metrics": [metric],
        "behavior": {"scaleUp": rules, "scaleDown": rules},
    });
    json!({"apiVersion": API, "kind": "FederatedHPA", "metadata": {"name": name}, "spec": spec})
}

fn cron(target: Value, mut rule: Value) -> Value {
    (rule["name"], rule["schedule"]) = (json!("daily"), json!(format!("0 {} * * *", *HOUR)));
    let spec = json!({"scaleTargetRef": target, "rules": [rule]});
    json!({"apiVersion": API, "kind": "CronFederatedHPA", "metadata": {"name": "web"}, "spec": spec})
}

fn history(fleet: &Fleet) -> Value {
    fleet.hub.get(CRON)["status"]["executionHistories"][0].clone()
}

/// Leaves the status as an outage of years would.
fn make_overdue(fleet: &Fleet) {
    eventually("the rule's next time", || history(fleet)["nextExecutionTime"].is_string());
    let path = "/status/executionHistories/0/nextExecutionTime";
    fleet.hub.patch(
        &format!("{CRON}/status"),
        json!([{"op": "replace", "path": path, "value": format!("2020-01-01T{:02}:00:00Z", *HOUR)}]),
    );
}

fn count(fleet: &Fleet) -> Value {
    fleet.hub.get(WEB)["spec"]["replicas"].clone()
}

#[track_caller]
fn await_says(fleet: &Fleet, autoscaler: &str, [kind, reason, words]: [&str; 3]) {
    eventually(&format!("{kind} to say {reason}: {words}"), || {
        let found = condition(&fleet.hub.get(autoscaler), kind);
        found["reason"] == reason && text(&found["message"]).contains(words)
    });
}

#[test]
fn the_manuals_example_works() {
    let fleet = Fleet::shared();
    fleet.hub.apply(example("concepts/fleet-autoscaling.md", 0));
    await_sizes(&fleet, WEB, &[3, 3, 0]);
    eventually_eq("the utilization", 50, || {
        fleet.hub.get(AUTOSCALER)["status"]["currentMetrics"][0]["resource"]["current"]["averageUtilization"].clone()
    });
    assert!(history(&fleet)["nextExecutionTime"].is_string());
    let explained = fleet.evenkeel(&["explain", WEB, "-n", &fleet.namespace]).success();
    assert!(explained.contains("The FederatedHPA web sets the count"), "{explained}");
    let top = fleet.kubectl(&["--context=member1", "top", "pods"]).success();
    assert_eq!(top.matches(" 50m ").count(), 3, "{top}");
}

#[test]
fn every_type_of_metric_moves_the_count_in_push_and_pull_members() {
    let fleet = Fleet::shared();
    set_load(
        &fleet,
        json!({"cpu": "40m", "memory": "60Mi", "requests": "80", "hits": "400", "jobs": "60"}),
    );
    divide_over(&fleet, &[1, 2]);
    fleet.hub.apply(loaded(2));
    let average = |value: Value| json!({"type": "AverageValue", "averageValue": value});
    let series = json!({"matchLabels": {"queue": "a"}, "matchExpressions": [{"key": "b", "operator": "In", "values": ["c", "d"]}]});
    let named = |name: &str, each: u32| json!({"metric": {"name": name, "selector": series}, "target": average(json!(each))});
    let mut hits = named("hits", 100);
    hits["describedObject"] = web();
    let memory = json!({"name": "memory", "container": "app", "target": average(json!("10Mi"))});
    for (metric, share) in [
        (cpu(), 2),
        (json!({"type": "ContainerResource", "containerResource": memory}), 3),
        (json!({"type": "Pods", "pods": named("requests", 10)}), 4),
        (json!({"type": "Object", "object": hits}), 2),
        // Both members report all sixty.
        (json!({"type": "External", "external": named("jobs", 10)}), 3),
    ] {
        fleet.hub.apply(autoscaler("web", metric.clone()));
        await_sizes(&fleet, WEB, &[share, share, 0]);
        await_says(&fleet, AUTOSCALER, ["MetricsComplete", "AllReported", ""]);
        assert_eq!(
            each(&fleet.hub.get(AUTOSCALER)["status"]["currentMetrics"], "type"),
            [metric["type"].clone()]
        );
    }
    eventually("an event", || {
        events(&fleet, "FederatedHPA", "SuccessfulRescale")
            .contains(&"Normal: New size: 6; reason: jobs is above its target".into())
    });
}

#[test]
fn a_duplicated_workload_is_scaled_in_each_cluster_and_a_member_without_metrics_forbids_a_fall() {
    let fleet = Fleet::shared();
    set_load(&fleet, json!({"cpu": "60m"}));
    fleet.hub.apply(copy_to(&["Deployment"], &[1, 2]));
    fleet.hub.apply(loaded(1));
    fleet.hub.apply(autoscaler("web", cpu()));
    await_sizes(&fleet, WEB, &[3, 3, 0]);
    await_says(&fleet, AUTOSCALER, ["MetricsComplete", "AllReported", ""]);

    let path = "/spec/template/metadata/annotations/evenkeel.io~1lab-load";
    let unmeasured = plaintext("replace", path, json!("absent"));
    let rules = json!([{"targetCluster": named(&[2]), "overriders": unmeasured}]);
    fleet.hub.patch(AUTOSCALER, json!({"spec": {"maxReplicas": 3}}));
    fleet.hub.apply(override_policy("unmeasured", rules));
    await_says(&fleet, AUTOSCALER, ["MetricsComplete", "PartialData", "member2 has no cpu"]);
    set_load(&fleet, json!({"cpu": "1m"}));
    stays("the count", 3, 5, || count(&fleet));
    fleet.hub.delete("overridepolicy/unmeasured");
    await_sizes(&fleet, WEB, &[1, 1, 0]);
}

#[test]
fn a_moves_surge_raises_nothing() {
    let fleet = Fleet::shared();
    let mut web = deployment("web", 4);
    // Twice as many such pods would ask for 7.
    web["spec"]["template"]["metadata"]["annotations"][USAGE] = json!("cpu=8m");
    web["metadata"]["annotations"] = json!({"evenkeel.io/release-delay": "6s"});
    run_on(&fleet, &[1], &web);
    fleet.hub.apply(autoscaler("web", cpu()));
    await_says(&fleet, AUTOSCALER, ["MetricsComplete", "AllReported", ""]);
    let meter = fleet.meter("app=web");
    fleet.hub.apply(even_policy(named(&[2])));
    eventually_eq("the surge", [4, 4, 0], || meter.ready());
    await_sizes(&fleet, WEB, &[0, 4, 0]);
    meter.assert_never_below(4);
    assert_eq!(fleet.hub.get(AUTOSCALER)["status"]["lastScaleTime"], Value::Null);
}

#[test]
fn one_writer_owns_the_count() {
    let fleet = Fleet::shared();
    let at_least = |name: &str, least: u32| {
        let mut autoscaler = autoscaler(name, cpu());
        autoscaler["spec"]["minReplicas"] = json!(least);
        fleet.hub.apply(autoscaler);
    };
    at_least("web", 2);
    await_says(&fleet, AUTOSCALER, ["AbleToScale", "FailedGetScale", "not found"]);
    fleet.hub.apply(deployment("web", 1));
    await_says(&fleet, AUTOSCALER, ["ScalingActive", "FailedGetBinding", "policy"]);
    assert_eq!(count(&fleet), 2);

    let mut everything = even_policy(named(&[1]));
    let selectors = everything["spec"]["resourceSelectors"].as_array_mut().unwrap();
    selectors.push(json!({"apiVersion": API, "kind": "FederatedHPA"}));
    fleet.hub.apply(everything);
    at_least("web2", 5);
    await_says(&fleet, "federatedhpa/web2", ["ScalingActive", "AmbiguousSelector", "web "]);
    await_sizes(&fleet, WEB, &[2, 0, 0]);
    assert!(!fleet.hub.has("resourcebinding/web-federatedhpa"));

    let retained = json!({"resourcetemplate.karmada.io/retain-replicas": "true"});
    fleet.hub.patch(WEB, json!({"metadata": {"labels": retained}}));
    await_says(&fleet, AUTOSCALER, ["ScalingActive", "MemberAutoscaler", ""]);
    fleet.hub.delete(AUTOSCALER);
    await_says(&fleet, "federatedhpa/web2", ["ScalingActive", "MemberAutoscaler", ""]);
    fleet.hub.apply(cron(web(), json!({"targetReplicas": 8})));
    make_overdue(&fleet);
    eventually("the run to fail", || {
        text(&history(&fleet)["failedExecutions"][0]["message"]).contains("left to autoscalers")
    });
    assert_eq!(count(&fleet), 2);
}

#[test]
fn a_cron_rule_raises_a_count_of_zero_sets_bounds_and_records_a_refusal() {
    let fleet = Fleet::shared();
    divide_over(&fleet, &[1]);
    fleet.hub.apply(deployment("web", 0));
    fleet.hub.apply(autoscaler("web", cpu()));
    await_says(&fleet, AUTOSCALER, ["ScalingActive", "ScalingDisabled", ""]);
    let run = |target: Value, rule: Value, outcome: &str, number: usize| {
        fleet.hub.apply(cron(target, rule));
        make_overdue(&fleet);
        eventually("the run", || {
            Some(history(&fleet)[outcome].clone()).filter(|runs| each(runs, "").len() == number)
        })[0]
            .take()
    };
    let raised = run(web(), json!({"targetReplicas": 2}), "successfulExecutions", 1);
    assert_eq!(raised["appliedReplicas"], 2);
    await_sizes(&fleet, WEB, &[2, 0, 0]);

    let bounds = json!({"apiVersion": API, "kind": "FederatedHPA", "name": "web"});
    run(bounds.clone(), json!({"targetMinReplicas": 3}), "successfulExecutions", 2);
    await_sizes(&fleet, WEB, &[3, 0, 0]);
    let refused = run(bounds, json!({"targetMaxReplicas": 2}), "failedExecutions", 1);
    assert!(text(&refused["message"]).contains("minReplicas"), "{refused}");

    set_load(&fleet, json!({}));
    for (number, kind, name, words) in
        [(2, "ConfigMap", "load", "no scale"), (3, "Namespace", "default", "in namespaces")]
    {
        let target = json!({"apiVersion": "v1", "kind": kind, "name": name});
        let refused = run(target, json!({"targetReplicas": 1}), "failedExecutions", number);
        assert!(text(&refused["message"]).contains(words), "{refused}");
    }
}

#[test]
fn an_outage_of_a_member_lowers_nothing_and_one_of_the_control_plane_loses_no_run() {
    let fleet = Fleet::pulling(2, &[2]);
    set_load(&fleet, json!({"cpu": "40m"}));
    divide_over(&fleet, &[1, 2]);
    fleet.hub.apply(loaded(4));
    await_sizes(&fleet, WEB, &[2, 2]);
    fleet.hub.apply(autoscaler("web", cpu()));
    eventually_eq("the utilization", 100, || {
        fleet.hub.get(AUTOSCALER)["status"]["currentMetrics"][0]["resource"]["current"]["averageUtilization"].clone()
    });
    let bounds = json!({"apiVersion": API, "kind": "FederatedHPA", "name": "web"});
    fleet.hub.apply(cron(bounds, json!({"targetMaxReplicas": 30})));
    eventually("the rule's next time", || history(&fleet)["nextExecutionTime"].is_string());

    fleet.stop("member1");
    set_load(&fleet, json!({"cpu": "1m"}));
    await_says(&fleet, AUTOSCALER, ["MetricsComplete", "PartialData", "member1 has given no"]);
    fleet.kill("control-plane");
    make_overdue(&fleet);
    fleet.start("control-plane");
    eventually_eq("the bound", 30, || fleet.hub.get(AUTOSCALER)["spec"]["maxReplicas"].clone());
    stays("four or more", true, 4, || count(&fleet).as_i64() >= Some(4));
    assert_eq!(each(&history(&fleet)["successfulExecutions"], "appliedMaxReplicas"), [30]);

    fleet.start("member1");
    eventually_eq("the count", 1, || count(&fleet));
}
