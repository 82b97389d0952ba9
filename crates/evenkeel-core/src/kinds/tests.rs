use serde_json::json;

use super::*;

fn deployment(spec_replicas: i32, status: Value) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": spec_replicas}, "status": status,
        "metadata": {"generation": 2, "annotations": {"resourcetemplate.karmada.io/generation": "5"}},
    })
}

fn reporting(statuses: &[Option<Value>]) -> Vec<AggregatedStatus> {
    let member =
        |status: &Option<Value>| AggregatedStatus { status: status.clone(), ..Default::default() };
    statuses.iter().map(member).collect()
}

#[test]
fn a_deployment_is_healthy_when_its_current_spec_is_fully_available() {
    for (status, health) in [
        (
            json!({"observedGeneration": 2, "updatedReplicas": 3, "availableReplicas": 3}),
            Health::Healthy,
        ),
        (
            json!({"observedGeneration": 1, "updatedReplicas": 3, "availableReplicas": 3}),
            Health::Unhealthy,
        ),
        (
            json!({"observedGeneration": 2, "updatedReplicas": 2, "availableReplicas": 3}),
            Health::Unhealthy,
        ),
        (
            json!({"observedGeneration": 2, "updatedReplicas": 3, "availableReplicas": 2}),
            Health::Unhealthy,
        ),
    ] {
        let object = deployment(3, status);
        assert_eq!(of(&object).health(&object), health, "{object}");
    }
}

#[test]
fn counts_tell_desired_replicas_from_a_rollouts_pods() {
    let status = json!({"observedGeneration": 2, "replicas": 5, "updatedReplicas": 2, "availableReplicas": 3});
    let object = deployment(4, status);
    let rules = of(&object);
    assert_eq!(
        rules.counts(&rules.reflect(&object).unwrap()),
        Some(Counts { desired: 4, pods: 5, available: 3, observed: true, shrinks_blindly: true })
    );
    assert_eq!(rules.counts(&json!({})), None);
}

#[test]
fn the_templates_observed_generation_waits_for_every_member() {
    let template =
        json!({"metadata": {"generation": 5}, "status": {"observedGeneration": 4, "replicas": 9}});
    let report = |observed, of_template| {
        Some(
            json!({"generation": 2, "observedGeneration": observed, "resourceTemplateGeneration": of_template, "replicas": 2}),
        )
    };
    for (second, observed, replicas) in
        [(report(2, 5), 5, 4), (report(1, 5), 4, 4), (report(2, 4), 4, 4), (None, 4, 2)]
    {
        for kind in ["Deployment", "StatefulSet"] {
            let members = reporting(&[report(2, 5), second.clone()]);
            assert_eq!(
                named("apps/v1", kind).aggregate(&template, &members, crate::testing::at(0)),
                Some(json!({"observedGeneration": observed, "replicas": replicas}))
            );
        }
    }
}

#[test]
fn requests_sum_containers_and_cover_init_containers() {
    let pod = json!({
        "containers": [
            {"resources": {"requests": {"cpu": "100m", "memory": "0"}, "limits": {"cpu": "1", "example.com/gpu": "1"}}},
            {"resources": {"limits": {"cpu": "200m"}}},
        ],
        "initContainers": [{"resources": {"requests": {"cpu": "250m", "ephemeral-storage": "1Gi"}}}],
        "overhead": {"cpu": "10m"},
    });
    assert_eq!(
        json!(pod_template::requirements(&pod)),
        json!({"resourceRequest": {"cpu": "310m", "ephemeral-storage": "1Gi", "example.com/gpu": "1"}})
    );
    assert_eq!(pod_template::requirements(&json!({"containers": [{}]})), None);
}

#[test]
fn a_kind_of_another_group_gets_no_rules_by_its_name() {
    assert!(!named("example.com/v1", "Deployment").has_replicas());
}

#[test]
fn a_hubs_token_stays_on_the_hub() {
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token", "data": {"token": "hub"}});
    let rules = of(&secret);
    rules.prune(&mut secret);
    assert_eq!(secret.get("data"), None);
    rules.retain(&mut secret, &json!({"data": {"token": "member"}}));
    assert_eq!(secret["data"], json!({"token": "member"}));
}
