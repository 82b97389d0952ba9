use super::*;

#[test]
#[rustfmt::skip]
fn each_doubtful_field_is_named_by_its_path() {
    let policy = ClusterPropagationPolicy;
    let placed = |placement| json!({"placement": placement});
    for (kind, spec, path) in [
        (policy, json!({"association": true}), "association"),
        (policy, json!({"preemption": "Always"}), "preemption"),
        (policy, placed(json!({"spreadConstraints": [{}, {"spreadByLabel": "rack"}]})), "placement.spreadConstraints[1].spreadByLabel"),
        (policy, placed(json!({"clusterTolerations": [{"tolerationSeconds": 0}]})), "placement.clusterTolerations[0].tolerationSeconds"),
        (policy, placed(json!({"clusterAffinity": {"labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}})), "placement.clusterAffinity.labelSelector.matchExpressions[0]"),
        (OverridePolicy, json!({"overrideRules": [{"overriders": {"plaintext": [{"path": "spec", "operator": "remove"}]}}]}), "overrideRules[0].overriders.plaintext[0].path"),
        (Cluster, json!({"impersonatorSecretRef": {"namespace": "a", "name": "b"}}), "impersonatorSecretRef"),
        (Cluster, json!({"proxyHeader": {"a": "b"}}), "proxyHeader"),
        (Cluster, json!({"taints": [{"key": "a", "effect": "NoSchedule"}, {"key": "a", "effect": "NoExecute"}]}), "taints[1].effect"),
        (Cluster, json!({"insecureSkipTLSVerification": true}), "insecureSkipTLSVerification"),
        (Cluster, json!({"apiEndpoint": "HTTP://east.example"}), "apiEndpoint"),
    ] {
        assert_eq!(admit(kind, object(kind, spec), None), Ok(vec![format!("spec.{path}")]));
    }
}

#[test]
fn fields_that_work_or_are_switched_off_get_no_warning() {
    let spec = json!({
        "conflictResolution": "Overwrite",
        "preserveResourcesOnDeletion": true,
        "dependentOverrides": ["a"],
        "schedulerName": "other",
        "preemption": "Never",
        "propagateDeps": false,
        "suspension": {"dispatching": true},
        "activationPreference": "Lazy",
    });
    assert_eq!(admit(PropagationPolicy, object(PropagationPolicy, spec), None), Ok(vec![]));
}
