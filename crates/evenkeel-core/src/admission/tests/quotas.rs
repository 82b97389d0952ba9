use super::*;
use crate::claim::gates::{Gate, Gates};

fn quota(overall: Value, assigned: &[(&str, Value)]) -> Value {
    let assignments =
        assigned.iter().map(|(name, hard)| json!({"clusterName": name, "hard": hard}));
    object(
        FederatedResourceQuota,
        json!({"overall": overall, "staticAssignments": Value::from_iter(assignments)}),
    )
}

#[test]
fn a_quota_that_cannot_be_kept_is_refused() {
    let cpu = |amount: &str| json!({"cpu": amount});
    for (quota, fault) in [
        (quota(cpu("-1"), &[]), "spec.overall[cpu]: Invalid value"),
        (quota(json!({"cpus": 1}), &[]), "must be a standard resource for quota"),
        (quota(json!({"pods": "1500m"}), &[]), "must be an integer"),
        (quota(json!({"nvidia.com/gpu": "500m"}), &[]), "must be an integer"),
        (quota(json!({"a/b/c": 1}), &[]), "spec.overall[a/b/c]"),
        (quota(json!({"services": 1}), &[]), "would limit nothing"),
        (quota(json!({"requests.storage": "1Gi"}), &[]), "would limit nothing"),
        (quota(cpu("1"), &[("a", cpu("600m")), ("b", cpu("500m"))]), "assignments' sum, 1100m"),
        (quota(cpu("9"), &[("a", cpu("1")), ("a", cpu("1"))]), "[1].clusterName: Duplicate"),
        (quota(cpu("9"), &[("A", cpu("1"))]), "[0].clusterName: Invalid"),
        (quota(cpu("9"), &[("a", json!({"memory": 1}))]), "hard[memory]: Invalid"),
        (
            merged(quota(cpu("1"), &[]), json!({"metadata": {"name": "a".repeat(64)}})),
            "metadata.name",
        ),
    ] {
        let refusal = admit(FederatedResourceQuota, quota, None).unwrap_err().to_string();
        assert!(refusal.contains(fault), "{refusal}");
    }
}

#[test]
fn every_key_that_the_hub_or_a_member_limits_is_taken() {
    let overall = json!({
        "cpu": 1, "requests.memory": "1Gi", "limits.cpu": "2500m", "hugepages-2Mi": "4Mi", "pods": 9,
        "requests.nvidia.com/gpu": 1, "count/deployments.apps": 3, "requests.storage": "1Ti",
    });
    let quota =
        quota(overall, &[("a", json!({"count/deployments.apps": 3, "requests.storage": "1Gi"}))]);
    assert_eq!(admit(FederatedResourceQuota, quota.clone(), None), Ok(vec![]));

    let gates = Gates::default().with(Gate::FederatedQuotaEnforcement, false);
    let warnings = validate(
        FederatedResourceQuota,
        &quota,
        None,
        AdmissionSettings { gates, ..Default::default() },
    );
    assert_eq!(warnings.unwrap()[0].path, "spec.overall");
}

#[test]
fn a_remedy_that_can_never_hold_gets_a_warning() {
    let test = |status| json!([{"clusterConditionMatch": {"conditionType": "Ready", "operator": "Equal", "conditionStatus": status}}]);
    for (spec, warned) in [
        (json!({"decisionMatches": test("False")}), vec![]),
        (json!({"clusterAffinity": {"clusterNames": []}}), vec!["spec.clusterAffinity"]),
        (json!({"decisionMatches": []}), vec!["spec.decisionMatches"]),
        (
            json!({"decisionMatches": test("false")}),
            vec!["spec.decisionMatches[0].clusterConditionMatch.conditionStatus"],
        ),
    ] {
        assert_eq!(admit(Remedy, object(Remedy, spec), None).unwrap(), warned);
    }
}
