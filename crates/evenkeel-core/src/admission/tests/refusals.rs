use super::*;

/// Each case must have exactly one fault: at `prefix` + its path, with its words in the detail.
#[track_caller]
fn assert_faults<const N: usize>(
    kind: Kind,
    prefix: &str,
    build: impl Fn(Value) -> Value,
    cases: [(Value, &str, &str); N],
) {
    for (part, path, words) in cases {
        let verdict = admit(kind, build(part.clone()), None);
        let Err(Denial::Invalid(faults)) = &verdict else { panic!("{part} gave {verdict:?}") };
        let [fault] = faults.as_slice() else { panic!("{part} gave {faults:#?}") };
        assert!(
            fault.starts_with(&format!("{prefix}{path}: ")) && fault.contains(words),
            "{fault}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn placements() {
    let field = |key, operator| json!({"matchExpressions": [{"key": key, "operator": operator}]});
    let overflow = |term: Value, name| json!({
        "clusterAffinities": [merged(term, json!({"affinityName": "a", "overflowAffinities": [{"affinityName": name}]}))],
        "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"},
    });
    let east = || json!({"clusterNames": ["east"]});
    let spread = |list| json!({"spreadConstraints": list});
    let group = |key| json!({"groupByLabelKey": key});
    let build = |placement| object(PropagationPolicy, json!({"placement": placement}));
    assert_eq!(admit(PropagationPolicy, build(overflow(east(), "b")), None), Ok(vec![]));
    assert_faults(PropagationPolicy, "spec.placement", build, [
        (json!({"clusterAffinity": {}, "clusterAffinities": [{"affinityName": "a"}]}), "", "cannot co-exist"),
        (json!({"clusterAffinity": {"fieldSelector": field("rack", "In")}}), ".clusterAffinity.fieldSelector", r#"unsupported key "rack""#),
        (json!({"clusterAffinities": [{"affinityName": "a", "fieldSelector": field("zone", "Exists")}]}), ".clusterAffinities[0].fieldSelector", "unsupported operator"),
        (json!({"clusterAffinities": [{"affinityName": "a b"}]}), ".clusterAffinities[0]", "name part"),
        (json!({"clusterAffinities": [{"affinityName": "a"}, {"affinityName": "a"}]}), ".clusterAffinities", "unique name"),
        (merged(overflow(east(), "b"), json!({"replicaScheduling": null})), ".clusterAffinities[0].overflowAffinities", "dynamic weight or aggregated"),
        (overflow(json!({}), "b"), ".clusterAffinities[0].overflowAffinities", "inline ClusterAffinity"),
        (overflow(east(), "a"), ".clusterAffinities[0].overflowAffinities[0].affinityName", "must be unique"),
        (overflow(east(), "Up/b"), ".clusterAffinities[0].overflowAffinities[0].affinityName", "prefix part"),
        (spread(json!([{"spreadByField": "cluster", "spreadByLabel": "rack"}])), ".spreadConstraints[0]", "should not co-exist"),
        (spread(json!([{"minGroups": -1}])), ".spreadConstraints[0]", "minGroups lower than 0"),
        (spread(json!([{"maxGroups": -1}])), ".spreadConstraints[0]", "maxGroups lower than 0"),
        (spread(json!([{"minGroups": 2, "maxGroups": 1}])), ".spreadConstraints[0]", "lower than minGroups"),
        (spread(json!([{}, {}, {}])), ".spreadConstraints", "multiple cluster spread"),
        (spread(json!([{"spreadByField": "zone"}])), ".spreadConstraints", "must be enabled"),
        (json!({"workloadAffinity": {"antiAffinity": group("-")}}), ".workloadAffinity.antiAffinity.groupByLabelKey", "name part"),
        (json!({"workloadAffinity": {"affinity": group("a"), "antiAffinity": group("a")}}), ".workloadAffinity", "the same groupByLabelKey"),
        (json!({"clusterTolerations": [{}, {"operator": "Gt"}]}), ".clusterTolerations[1].operator", "Unsupported value"),
    ]);
}

#[test]
#[rustfmt::skip]
fn policies() {
    let application = |fields| json!({
        "propagateDeps": true,
        "failover": {"application": merged(json!({"decisionConditions": {}, "purgeMode": "Gracefully"}), fields)},
    });
    let state = || json!({"statePreservation": {"rules": [{"aliasLabelName": "", "jsonPath": "{.a}"}]}});
    let pods = |namespace| json!([{"apiVersion": "v1", "kind": "Pod", "namespace": namespace}]);
    assert_faults(PropagationPolicy, "spec.", |spec| object(PropagationPolicy, spec), [
        (merged(application(json!({})), json!({"propagateDeps": false})), "propagateDeps", "must be true"),
        (application(json!({"decisionConditions": {"tolerationSeconds": -1}})), "failover.application.decisionConditions.tolerationSeconds", "or equal to 0"),
        (application(json!({"purgeMode": "Never", "gracePeriodSeconds": 1})), "failover.application.gracePeriodSeconds", "only takes effect"),
        (application(json!({"gracePeriodSeconds": 0})), "failover.application.gracePeriodSeconds", "greater than 0"),
        (application(state()), "failover.application.statePreservation.rules[0].aliasLabelName", "name part"),
        (json!({"failover": {"cluster": state()}}), "failover.cluster.statePreservation.rules[0].aliasLabelName", "name part"),
        (json!({"resourceSelectors": pods("other")}), "resourceSelectors[0].namespace", "must be the same"),
        (json!({"resourceSelectors": pods(""), "preemption": "Always"}), "resourceSelectors[0].name", "cannot be empty"),
        (json!({"suspension": {"dispatching": true, "dispatchingOnClusters": {"clusterNames": ["a"]}}}), "suspension", "cannot co-exist"),
    ]);
    let anywhere = object(ClusterPropagationPolicy, json!({"resourceSelectors": pods("other")}));
    assert!(admit(ClusterPropagationPolicy, anywhere, None).is_ok());
}

#[test]
#[rustfmt::skip]
fn move_options() {
    use annotation::{MAX_SURGE, MAX_UNAVAILABLE, MOVE_STRATEGY};
    let policy = |annotations| annotated(object(PropagationPolicy, json!({})), annotations);
    assert!(admit(PropagationPolicy, policy(json!({MAX_SURGE: "0", MAX_UNAVAILABLE: "25%"})), None).is_ok());
    assert_faults(PropagationPolicy, "metadata.annotations", policy, [
        (json!({MOVE_STRATEGY: "Fast"}), "[evenkeel.io/move-strategy]", "Safe or Immediate"),
        (json!({MAX_UNAVAILABLE: "-1"}), "[evenkeel.io/max-unavailable]", "not negative"),
        (json!({MAX_SURGE: "0"}), "[evenkeel.io/max-surge]", "no move could start"),
    ]);
    let rebalancer = |pacing| object(WorkloadRebalancer, json!({"pacing": pacing}));
    assert!(admit(WorkloadRebalancer, rebalancer(json!({"maxSurge": 0, "maxUnavailable": 1})), None).is_ok());
    assert_faults(WorkloadRebalancer, "spec.pacing.", rebalancer, [
        (json!({"maxUnavailable": "some"}), "maxUnavailable", "whole number"),
        (json!({"maxSurge": "0%", "maxUnavailable": 0}), "maxSurge", "no move could start"),
    ]);
}

#[test]
fn a_rebalancers_switches_are_true_or_false() {
    let rebalancer = |annotations| annotated(object(WorkloadRebalancer, json!({})), annotations);
    for key in [annotation::IMMUTABLE, annotation::PAUSED, annotation::ABORTED] {
        assert_eq!(admit(WorkloadRebalancer, rebalancer(json!({key: "true"})), None), Ok(vec![]));
        let misspelt = [(json!({key: "True"}), "", "Unsupported value")];
        let path = format!("metadata.annotations[{key}]");
        assert_faults(WorkloadRebalancer, &path, rebalancer, misspelt);
    }
}

#[test]
fn a_rebalancer_holds_at_most_5000_workloads() {
    let admit_many = |count| {
        let workloads = vec![json!({"apiVersion": "v1", "kind": "Pod", "name": "a"}); count];
        let rebalancer = object(WorkloadRebalancer, json!({"workloads": workloads}));
        admit(WorkloadRebalancer, rebalancer, None)
    };
    assert_eq!(admit_many(5000), Ok(vec![]));
    assert_eq!(
        admit_many(5001).unwrap_err().to_string(),
        "spec.workloads: Too many: 5001: must have at most 5000 items"
    );
}

#[test]
#[rustfmt::skip]
fn overrides() {
    let rules = || json!([{"overriders": {}}]);
    let by_rack = || json!({"fieldSelector": {"matchExpressions": [{"key": "rack", "operator": "In"}]}});
    assert_faults(OverridePolicy, "spec.", |spec| object(OverridePolicy, spec), [
        (json!({"targetCluster": by_rack()}), "targetCluster.fieldSelector", "unsupported key"),
        (json!({"overrideRules": [{"targetCluster": by_rack(), "overriders": {}}]}), "overrideRules[0].targetCluster.fieldSelector", "unsupported key"),
        (json!({"overrideRules": rules(), "targetCluster": {}}), "targetCluster", "can't co-exist"),
        (json!({"overrideRules": rules(), "overriders": {"plaintext": [{"path": "/a", "operator": "remove"}]}}), "overriders", "can't co-exist"),
        (json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "Pod", "namespace": "other"}]}), "resourceSelectors[0].namespace", "must be the same"),
    ]);

    let add = |value| json!([{"operator": "add", "value": value}]);
    let remove = |path| json!([{"subPath": path, "operator": "remove"}]);
    let field = |fields| json!({"fieldOverrider": [merged(json!({"fieldPath": "/data/a"}), fields)]});
    let build = |overriders| object(ClusterOverridePolicy, json!({"overrideRules": [{"overriders": overriders}]}));
    assert!(admit(ClusterOverridePolicy, build(json!({"annotationsOverrider": add(json!({"Example.com/a": "b c"}))})), None).is_ok());
    assert_faults(ClusterOverridePolicy, "spec.overrideRules[0].overriders.", build, [
        (json!({"annotationsOverrider": add(json!({"a/b/c": ""}))}), "annotationsOverrider[0].value", "name part"),
        (json!({"annotationsOverrider": add(json!({"a": "x".repeat(256 << 10)}))}), "annotationsOverrider[0].value", "262144 bytes"),
        (json!({"labelsOverrider": add(json!({"Example.com/a": ""}))}), "labelsOverrider[0].value", "prefix part"),
        (json!({"labelsOverrider": add(json!({"a": "x".repeat(64)}))}), "labelsOverrider[0].value", "a valid label"),
        (json!({"imageOverrider": [{"component": "Tag", "operator": "remove", "predicate": {"path": "spec"}}]}), "imageOverrider[0].predicate.path", "JSON pointer"),
        (field(json!({})), "fieldOverrider[0]", "Required value"),
        (field(json!({"json": remove("/a"), "yaml": remove("/a")})), "fieldOverrider[0]", "both YAML and JSON"),
        (field(json!({"fieldPath": "data", "json": remove("/a")})), "fieldOverrider[0].fieldPath", "JSON pointer"),
        (field(json!({"yaml": remove("a")})), "fieldOverrider[0].yaml[0].subPath", "JSON pointer"),
        (field(json!({"json": [{"subPath": "/a", "operator": "add"}]})), "fieldOverrider[0].json[0].value", "is required"),
        (field(json!({"json": [{"subPath": "/a", "operator": "remove", "value": 1}]})), "fieldOverrider[0].json[0].value", "not allowed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn clusters() {
    let named = |name| merged(object(Cluster, json!({})), json!({"metadata": {"name": name}}));
    assert_eq!(admit(Cluster, named(json!("x".repeat(48))), None), Ok(vec![]));
    assert_faults(Cluster, "metadata.name", named, [
        (json!("x".repeat(49)), "", "1 to 48"),
        (json!("east.example"), "", "lower case"),
    ]);

    let taint = |key, effect| json!({"key": key, "effect": effect});
    let grade = |grade, name, min, max| json!({"grade": grade, "ranges": [{"name": name, "min": min, "max": max}]});
    let above_first = |second| json!({"resourceModels": [grade(0, "cpu", 0, 2), second]});
    assert_faults(Cluster, "spec.", |spec| object(Cluster, spec), [
        (json!({"apiEndpoint": "east:6443"}), "apiEndpoint", "with a host"),
        (json!({"apiEndpoint": "https://me:secret@east"}), "apiEndpoint", "Forbidden: user information"),
        (json!({"apiEndpoint": "https://east?a"}), "apiEndpoint", "query"),
        (json!({"apiEndpoint": "https://east/#a"}), "apiEndpoint", "fragments"),
        (json!({"proxyURL": "ftp://proxy"}), "proxyURL", "socks5"),
        (json!({"secretRef": {"namespace": "", "name": "a"}}), "secretRef.namespace", "Required value"),
        (json!({"impersonatorSecretRef": {"namespace": "a", "name": ""}}), "impersonatorSecretRef.name", "Required value"),
        (json!({"provider": "a b"}), "provider", "a valid label"),
        (json!({"region": "é"}), "region", "a valid label"),
        (json!({"zone": "-"}), "zones[0]", "a valid label"),
        (json!({"zone": "a", "zones": ["b"]}), "zone", "cannot co-exist"),
        (json!({"taints": [taint("", "NoSchedule")]}), "taints[0].key", "name part"),
        (json!({"taints": [taint("a", "PreferNoSchedule")]}), "taints[0].effect", "Unsupported value"),
        (json!({"taints": [taint("a", "NoSchedule"), taint("a", "NoExecute"), taint("a", "NoSchedule")]}), "taints[2]", "unique by key and effect"),
        (above_first(grade(0, "cpu", 2, 3)), "resourceModels[1].grade", "distinct"),
        (above_first(grade(1, "memory", 2, 3)), "resourceModels[1].ranges", "the same resources"),
        (above_first(grade(1, "cpu", 3, 4)), "resourceModels[1].ranges[0].min", "the grade below, 2"),
        (json!({"resourceModels": [grade(0, "cpu", 0, 0), grade(1, "cpu", 0, 1)]}), "resourceModels[0].ranges[0].max", "greater than min"),
    ]);
}

#[test]
fn a_bindings_dependencies_must_be_a_list() {
    const KEY: &str = "resourcebinding.karmada.io/dependencies";
    let binding = |text| annotated(object(ResourceBinding, json!({})), json!({KEY: text}));
    for text in ["null", r#"[{"kind":"Secret"}]"#] {
        assert_eq!(admit(ResourceBinding, binding(json!(text)), None), Ok(vec![]));
    }
    let path = format!("metadata.annotations[{KEY}]");
    assert_faults(ResourceBinding, &path, binding, [(json!("{}"), "", "valid JSON")]);
}

#[test]
fn lists_too_large_to_serve_are_refused() {
    let named = |length| {
        let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "w".repeat(length)});
        json!({"workloads": vec![workload; 5_000]})
    };
    let rebalancer = |spec| object(WorkloadRebalancer, spec);
    assert_eq!(admit(WorkloadRebalancer, rebalancer(named(40)), None), Ok(vec![]));
    assert_faults(
        WorkloadRebalancer,
        "spec.",
        rebalancer,
        [(named(60), "workloads", "split the list")],
    );

    let groups = |count| {
        let terms: Vec<_> = (0..count).map(|i| json!({"affinityName": format!("g{i}")})).collect();
        json!({"placement": {"clusterAffinities": terms}})
    };
    let policy = |spec| object(PropagationPolicy, spec);
    assert_eq!(admit(PropagationPolicy, policy(groups(100)), None), Ok(vec![]));
    let cases = [(groups(101), "clusterAffinities", "at most 100")];
    assert_faults(PropagationPolicy, "spec.placement.", policy, cases);
}

#[test]
fn a_refusal_stays_short_however_much_is_wrong() {
    let cluster = object(Cluster, json!({"zones": vec!["é".repeat(10_000); 100]}));
    let message = admit(Cluster, cluster, None).unwrap_err().to_string();
    assert!(message.starts_with("[spec.zones[0]: ") && message.ends_with(", and 80 more]"));
    assert!(message.len() < 16 << 10, "{} bytes", message.len());
}

#[test]
fn what_passes_the_schema_but_cannot_be_read_is_refused_by_path() {
    let policy = object(PropagationPolicy, json!({"priority": i64::MAX}));
    let refusal = admit(PropagationPolicy, policy, None).unwrap_err();
    assert!(refusal.to_string().starts_with("unreadable object: spec.priority: "), "{refusal}");
}

#[test]
#[rustfmt::skip]
fn rebalance_policies() {
    let least = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "triggers": {"clusterJoined": true}});
    let build = |spec| object(RebalancePolicy, merged(least.clone(), spec));
    let cron = |schedule, zone| json!({"triggers": {"schedule": schedule, "timeZone": zone}});
    assert_eq!(admit(RebalancePolicy, build(cron("0 3 * * MON", "Europe/Oslo")), None), Ok(vec![]));
    assert_faults(RebalancePolicy, "spec", build, [
        (json!({"triggers": {"clusterJoined": false}}), ".triggers", "set clusterRecovered"),
        (cron("0 0 3 * * *", ""), ".triggers.schedule", "five fields"),
        (cron("TZ=UTC 0 3 * * *", ""), ".triggers.schedule", "five fields"),
        (cron("é 61 * * *", ""), ".triggers.schedule", "five fields"),
        (cron("0 3 30 2 *", ""), ".triggers.schedule", "no date"),
        (cron("0 3 * * *", "Europe/Atlantis"), ".triggers.timeZone", "time zone database"),
        (cron("", "Europe/Oslo"), ".triggers.schedule", "timeZone is set"),
        (json!({"pacing": {"maxSurge": 0}}), ".pacing.maxSurge", "no move could start"),
    ]);
}

#[test]
#[rustfmt::skip]
fn rollout_policies() {
    let build = |spec| object(RolloutPolicy, spec);
    let canary = |name| json!({"name": name, "clusters": {"clusterNames": ["a"]}});
    let stages = json!([canary("canary"), {"name": "remaining", "maxConcurrent": "25%"}]);
    assert_eq!(admit(RolloutPolicy, build(json!({"stages": stages, "maxUnavailable": 0})), None), Ok(vec![]));
    assert_faults(RolloutPolicy, "spec", build, [
        (json!({"maxUnavailable": "ten"}), ".maxUnavailable", "whole number or a percentage"),
        (json!({"stages": [canary("a"), canary("a")]}), ".stages[1].name", "Duplicate"),
        (json!({"stages": [canary("a/b")]}), ".stages[0].name", "alphanumeric"),
        (json!({"stages": [canary("")]}), ".stages[0].name", "Required"),
        (json!({"stages": [canary("remaining")]}), ".stages[0].name", "no stage selects"),
        (json!({"stages": [{"name": "all"}, canary("late")]}), ".stages[1]", "takes all that are left"),
        (json!({"stages": [{"name": "all", "maxConcurrent": 0}]}), ".stages[0].maxConcurrent", "no cluster could start"),
    ]);
}
