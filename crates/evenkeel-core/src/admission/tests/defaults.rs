use super::*;

#[test]
fn specs_are_filled_in_and_nothing_else_changes() {
    let spread = |list| json!({"placement": {"spreadConstraints": list}});
    let scheduling = |fields| json!({"placement": {"replicaScheduling": fields}});
    let failover = |fields| json!({"failover": {"application": fields}});
    let import = json!({"apiVersion": "multicluster.x-k8s.io/v1alpha1", "kind": "ServiceImport"});
    let policy = ClusterPropagationPolicy;
    let cases = [
        (policy, json!({"fromTheFuture": {"kept": 0}}), json!({})),
        (
            policy,
            spread(json!([{}, {"spreadByLabel": "rack", "minGroups": 0}])),
            spread(json!([
                {"spreadByField": "cluster", "minGroups": 1},
                {"spreadByLabel": "rack", "minGroups": 1},
            ])),
        ),
        (policy, spread(json!([{"spreadByField": "zone", "minGroups": 2}])), json!({})),
        (
            policy,
            scheduling(json!({"replicaSchedulingType": "Divided"})),
            scheduling(json!({"replicaDivisionPreference": "Weighted"})),
        ),
        (policy, scheduling(json!({"replicaSchedulingType": "Duplicated"})), json!({})),
        (
            policy,
            failover(json!({"purgeMode": "Graciously"})),
            failover(json!({"gracePeriodSeconds": 600})),
        ),
        (policy, failover(json!({"purgeMode": "Gracefully", "gracePeriodSeconds": 0})), json!({})),
        (policy, failover(json!({"purgeMode": "Never"})), json!({})),
        (policy, json!({"resourceSelectors": [import]}), json!({"propagateDeps": true})),
        (
            PropagationPolicy,
            json!({"resourceSelectors": [{}, {"namespace": "other"}]}),
            json!({"resourceSelectors": [{"namespace": "shop"}, {"namespace": "other"}]}),
        ),
        (
            OverridePolicy,
            json!({"resourceSelectors": [{"namespace": ""}]}),
            json!({"resourceSelectors": [{"namespace": "shop"}]}),
        ),
        (Cluster, json!({"zone": "a"}), json!({"zone": null, "zones": ["a"]})),
        (
            Cluster,
            json!({"taints": [
                {"effect": "NoExecute"},
                {"effect": "NoExecute", "timeAdded": "earlier"},
                {"effect": "NoSchedule"},
            ]}),
            json!({"taints": [
                {"effect": "NoExecute", "timeAdded": NOW},
                {"effect": "NoExecute", "timeAdded": "earlier"},
                {"effect": "NoSchedule"},
            ]}),
        ),
        (
            Cluster,
            json!({"resourceModels": [
                {"grade": 7, "ranges": [{"min": 2, "max": 3}]},
                {"grade": 1, "ranges": [{"min": 1, "max": 2}]},
            ]}),
            json!({"resourceModels": [
                {"grade": 1, "ranges": [{"min": "0", "max": 2}]},
                {"grade": 7, "ranges": [{"min": 2, "max": i64::MAX.to_string()}]},
            ]}),
        ),
    ];
    for (kind, spec, added) in cases {
        let given = object(kind, spec);
        let expected = merged(given["spec"].clone(), added);
        assert_eq!(defaulted(kind, given.clone(), Some(&given))["spec"], expected);
    }
}

#[test]
fn a_new_cluster_gets_nine_valid_grades() {
    let cluster = defaulted(Cluster, object(Cluster, json!({})), None);
    let models = cluster["spec"]["resourceModels"].as_array().unwrap();
    assert_eq!(models.len(), 9);
    assert_eq!(
        models[2],
        json!({"grade": 2, "ranges": [
            {"name": "cpu", "min": "2", "max": "4"},
            {"name": "memory", "min": "16Gi", "max": "32Gi"},
        ]})
    );
    assert_eq!(admit(Cluster, cluster, None), Ok(vec![]));
}

#[test]
fn a_new_policy_always_gets_a_new_id_and_other_kinds_keep_theirs() {
    for (kind, key, over_a_supplied_id, finalizers) in [
        (PropagationPolicy, label::POLICY_ID, "fresh", json!([finalizer::POLICY])),
        (
            ClusterPropagationPolicy,
            label::CLUSTER_POLICY_ID,
            "fresh",
            json!([finalizer::CLUSTER_POLICY]),
        ),
        (ResourceBinding, label::BINDING_ID, "supplied", Value::Null),
        (ClusterResourceBinding, label::CLUSTER_BINDING_ID, "supplied", Value::Null),
        (Work, label::WORK_ID, "supplied", Value::Null),
    ] {
        let bare = object(kind, json!({}));
        let created = defaulted(kind, bare.clone(), None);
        assert_eq!(created["metadata"]["labels"], json!({key: "fresh"}));
        assert_eq!(created["metadata"]["finalizers"], finalizers);

        let supplied = merged(bare, json!({"metadata": {"labels": {key: "supplied"}}}));
        assert_eq!(defaulted(kind, supplied, None)["metadata"]["labels"][key], over_a_supplied_id);
    }
}

#[test]
fn a_works_manifests_are_pruned_and_carry_its_id() {
    let manifest = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b"},
        "metadata": {"name": "settings", "uid": "1", "labels": {"app": "web"}},
    });
    let work = defaulted(Work, object(Work, json!({"workload": {"manifests": [manifest]}})), None);
    let manifest = &work["spec"]["workload"]["manifests"][0];
    assert_eq!(manifest["data"], json!({"a": "b"}));
    assert_eq!(manifest["metadata"].get("uid"), None);
    assert_eq!(manifest["metadata"]["labels"][label::WORK_ID], "fresh");
    assert_eq!(
        manifest["metadata"]["annotations"][annotation::MANAGED_LABELS],
        format!("app,{}", label::WORK_ID)
    );
}
