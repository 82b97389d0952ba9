use super::*;

fn autoscaler(spec: Value) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    object(FederatedHpa, merged(json!({"scaleTargetRef": target, "maxReplicas": 5}), spec))
}

fn cron(target: Value, rule: Value) -> Value {
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let rule = merged(json!({"name": "a", "schedule": "0 8 * * *"}), rule);
    object(CronFederatedHpa, json!({"scaleTargetRef": merged(web, target), "rules": [rule]}))
}

#[track_caller]
fn assert_fault(kind: Kind, object: Value, expected: &str) {
    let verdict = admit(kind, object.clone(), None);
    let Err(Denial::Invalid(faults)) = &verdict else { panic!("{object} gave {verdict:?}") };
    assert!(faults.len() == 1 && faults[0].contains(expected), "{object} gave {faults:?}");
}

#[test]
fn an_autoscaler_gets_kubernetes_defaults() {
    let written = autoscaler(json!({"behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}}));
    let spec = defaulted(FederatedHpa, written.clone(), None)["spec"].take();
    assert_eq!(spec["minReplicas"], 1);
    assert_eq!(spec["metrics"][0]["resource"]["target"]["averageUtilization"], 80);
    let all = json!({"type": "Percent", "value": 100, "periodSeconds": 15});
    let down = json!({"stabilizationWindowSeconds": 0, "selectPolicy": "Max", "policies": [all]});
    assert_eq!(spec["behavior"]["scaleDown"], down);
    assert_eq!(spec["behavior"]["scaleUp"]["policies"][0]["value"], 4);
    assert_eq!(admit(FederatedHpa, written, None), Ok(vec![]));
}

#[test]
#[rustfmt::skip]
fn an_autoscalers_faults_are_named() {
    let metric = |metric: Value| json!({"metrics": [metric]});
    let cpu = |target: Value| metric(json!({"type": "Resource", "resource": {"name": "cpu", "target": merged(json!({"type": "Utilization"}), target)}}));
    let queue = |name: &str| json!({"metric": {"name": name}, "target": {"type": "Value", "value": 5}});
    let container = |name: &str, container: &str| metric(json!({"type": "ContainerResource", "containerResource": {
        "name": name, "container": container, "target": {"type": "AverageValue", "averageValue": 1},
    }}));
    let up = |rules: Value| json!({"behavior": {"scaleUp": rules}});
    for (spec, expected) in [
        (json!({"minReplicas": 0}), "spec.minReplicas: Invalid"),
        (json!({"minReplicas": 6}), "spec.maxReplicas: Invalid"),
        (json!({"scaleTargetRef": {"name": "a/b"}}), "spec.scaleTargetRef.name: Invalid"),
        (metric(json!({"type": "Other"})), "metrics[0].type: Unsupported"),
        (metric(json!({"type": "Pods"})), "metrics[0].pods: Required"),
        (metric(json!({"type": "Pods", "pods": queue("a")})), "pods.target.averageValue: Required"),
        (metric(json!({"type": "External", "external": queue("a"), "pods": queue("a")})), "metrics[0].pods: Forbidden"),
        (metric(json!({"type": "External", "external": queue("..")})), "external.metric.name: Invalid"),
        (cpu(json!({})), "target.averageUtilization: Required"),
        (cpu(json!({"averageUtilization": 0})), "target.averageUtilization: Invalid"),
        (cpu(json!({"averageValue": "-1"})), "target.averageValue: Invalid"),
        (cpu(json!({"averageValue": 1, "averageUtilization": 1})), "target.averageValue: Forbidden"),
        (container("heat", "app"), "containerResource.name: Invalid"),
        (container("cpu", "App"), "containerResource.container: Invalid"),
        (json!({"metrics": vec![json!({"type": "External", "external": queue("a")}); 33]}), "spec.metrics: Too many"),
        (up(json!({"stabilizationWindowSeconds": 3601})), "stabilizationWindowSeconds: Invalid"),
        (up(json!({"selectPolicy": "Most"})), "selectPolicy: Unsupported"),
        (up(json!({"policies": []})), "policies: Required"),
        (up(json!({"policies": [{"type": "Pods", "value": 1, "periodSeconds": 0}]})), "periodSeconds: Invalid"),
    ] {
        assert_fault(FederatedHpa, autoscaler(spec), expected);
    }

    let external = autoscaler(metric(json!({"type": "External", "external": queue("jobs")})));
    let choosing = |text| annotated(external.clone(), json!({annotation::METRIC_AGGREGATION: text}));
    assert_eq!(admit(FederatedHpa, choosing("jobs=Sum"), None), Ok(vec![]));
    assert_fault(FederatedHpa, choosing("jobs=sum"), "METRIC=Sum");
    assert_fault(FederatedHpa, choosing("job=Sum"), "is not an Object or External metric");
}

#[test]
#[rustfmt::skip]
fn a_cron_rule_must_suit_its_target() {
    let bounds = json!({"apiVersion": "autoscaling.karmada.io/v1alpha1", "kind": "FederatedHPA"});
    let workload = json!({});
    for (target, rule, expected) in [
        (&workload, json!({}), "targetReplicas: Required"),
        (&workload, json!({"targetReplicas": -1}), "targetReplicas: Invalid"),
        (&workload, json!({"targetReplicas": 1, "schedule": "0 8 * *"}), "schedule: Invalid"),
        (&workload, json!({"targetReplicas": 1, "timeZone": "Mars/Olympus"}), "timeZone: Invalid"),
        (&bounds, json!({}), "targetMaxReplicas: Required"),
        (&bounds, json!({"targetMinReplicas": 0}), "targetMinReplicas: Invalid"),
        (&bounds, json!({"targetMinReplicas": 3, "targetMaxReplicas": 2}), "targetMinReplicas: Invalid"),
        (&merged(bounds.clone(), json!({"kind": "Other"})), json!({}), "scaleTargetRef.kind: Unsupported"),
    ] {
        assert_fault(CronFederatedHpa, cron(target.clone(), rule), expected);
    }
    let mut twice = cron(json!({}), json!({"targetReplicas": 0}));
    assert_eq!(admit(CronFederatedHpa, twice.clone(), None), Ok(vec![]));
    twice["spec"]["rules"] = json!([twice["spec"]["rules"][0], twice["spec"]["rules"][0]]);
    assert_fault(CronFederatedHpa, twice, "rules[1].name: Duplicate");
    let stray = cron(json!({}), json!({"targetReplicas": 1, "targetMinReplicas": 1}));
    assert_eq!(admit(CronFederatedHpa, stray, None), Ok(vec!["spec.rules[0].targetMinReplicas".into()]));
}
