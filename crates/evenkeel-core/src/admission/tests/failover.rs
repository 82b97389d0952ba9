use super::*;

fn judged(kind: Kind, spec: &Value, rules: AdmissionSettings) -> Result<Vec<String>, String> {
    let verdict = validate(kind, &defaulted(kind, object(kind, spec.clone()), None), None, rules);
    let paths = |warnings: Vec<crate::admission::Warning>| warnings.into_iter().map(|it| it.path);
    verdict.map(|warnings| paths(warnings).collect()).map_err(|refusal| refusal.to_string())
}

fn all_on() -> AdmissionSettings {
    AdmissionSettings {
        gates: "AllAlpha=true,AllBeta=true".parse().unwrap(),
        evicts_by_taints: true,
        allows_no_execute_taint_policies: true,
        ..AdmissionSettings::default()
    }
}

#[test]
#[rustfmt::skip]
fn a_field_is_warned_about_exactly_while_its_switch_is_off() {
    let no_eviction = AdmissionSettings { evicts_by_taints: false, ..all_on() };
    let no_state = AdmissionSettings { gates: "AllBeta=true".parse().unwrap(), ..all_on() };
    let no_policies = AdmissionSettings { gates: "AllAlpha=true".parse().unwrap(), ..all_on() };
    let state = json!({"statePreservation": {"rules": [{"aliasLabelName": "a", "jsonPath": "{.a}"}]}});
    let application = merged(state.clone(), json!({"decisionConditions": {}, "purgeMode": "Directly"}));
    let taints = |effect| json!({"taints": [{"key": "a", "effect": effect}]});
    for (kind, spec, off, path) in [
        (Cluster, taints("NoExecute"), no_eviction, "spec.taints[0].effect"),
        (ClusterTaintPolicy, taints("NoExecute"), no_eviction, "spec.taints[0].effect"),
        (ClusterTaintPolicy, taints("NoSchedule"), no_policies, "spec"),
        (PropagationPolicy, json!({"placement": {"clusterTolerations": [{"tolerationSeconds": 0}]}}), no_eviction, "spec.placement.clusterTolerations[0].tolerationSeconds"),
        (PropagationPolicy, json!({"failover": {"cluster": {}}}), no_eviction, "spec.failover.cluster"),
        (PropagationPolicy, json!({"failover": {"cluster": state}}), no_state, "spec.failover.cluster.statePreservation"),
        (PropagationPolicy, json!({"propagateDeps": true, "failover": {"application": application}}), no_state, "spec.failover.application.statePreservation"),
    ] {
        assert_eq!(judged(kind, &spec, off), Ok(vec![path.into()]));
        assert_eq!(judged(kind, &spec, all_on()), Ok(vec![]), "{path}");
    }
}

#[test]
#[rustfmt::skip]
fn what_can_never_match_is_warned_about() {
    let test = |operator, status| json!({
        "taints": [{"key": "a", "effect": "NoSchedule"}],
        "addOnConditions": [{"conditionType": "Ready", "operator": operator, "statusValues": [status]}],
    });
    let state = json!({"statePreservation": {"rules": [{"aliasLabelName": "a", "jsonPath": "{.a[*].b}"}]}});
    for (kind, spec, path) in [
        (ClusterTaintPolicy, test("Is", "False"), "spec.addOnConditions[0].operator"),
        (ClusterTaintPolicy, test("In", "false"), "spec.addOnConditions[0].statusValues[0]"),
        (PropagationPolicy, json!({"failover": {"cluster": state}}), "spec.failover.cluster.statePreservation.rules[0].jsonPath"),
    ] {
        assert_eq!(judged(kind, &spec, all_on()), Ok(vec![path.into()]));
    }
}

#[test]
fn a_taint_policy_is_refused_for_a_taint_that_no_cluster_may_get() {
    let taint = |key, effect| json!({"key": key, "effect": effect});
    for (taints, start) in [
        (json!([taint("a", "NoExecute")]), "spec.taints[0]: Forbidden: Configuring taint"),
        (json!([taint("a b", "NoSchedule")]), "spec.taints[0].key: Invalid value"),
        (json!([taint("a", "PreferNoSchedule")]), "spec.taints[0].effect: Unsupported value"),
        (
            json!([taint("a", "NoSchedule"), taint("a", "NoSchedule")]),
            "spec.taints[1]: Duplicate value: \"Duplicate taint with the same key(a)",
        ),
    ] {
        let verdict =
            judged(ClusterTaintPolicy, &json!({"taints": taints}), AdmissionSettings::default());
        assert!(verdict.as_ref().is_err_and(|why| why.starts_with(start)), "{verdict:?}");
    }
}
