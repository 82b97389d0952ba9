mod batch;
mod objects;
mod rollouts;
mod waiting;

use serde_json::json;

use super::*;

fn deployment(spec_replicas: i32, status: Value) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": spec_replicas}, "status": status,
        "metadata": {"generation": 2, "annotations": {"resourcetemplate.karmada.io/generation": "5"}},
    })
}

fn object(api_version: &str, kind: &str, mut fields: Value) -> Value {
    manifest::set_kind(&mut fields, api_version, kind);
    fields
}

/// Members named a, b and so on. Null stands for one that has not reported.
fn reporting(statuses: &[Value]) -> Vec<AggregatedStatus> {
    let member = |(name, status): (char, &Value)| AggregatedStatus {
        cluster_name: name.into(),
        status: Some(status.clone()).filter(|status| !status.is_null()),
        ..Default::default()
    };
    ('a'..).zip(statuses).map(member).collect()
}

const WHOLE: Tally = Tally::LeastAdvanced { sizes_are_final: true };

fn summed(template: &Value, members: &[AggregatedStatus]) -> Value {
    tallied(template, members, Tally::Sum)
}

/// The template's next status, which a later pass over the same reports must not change.
fn tallied(template: &Value, members: &[AggregatedStatus], tally: Tally) -> Value {
    let at =
        |second| Summing { tally, release: Release::AsReported, now: crate::testing::at(second) };
    let status = of(template).aggregate(template, members, at(0)).unwrap();
    let mut stored = template.clone();
    stored["status"] = status.clone();
    let again = of(template).aggregate(&stored, members, at(9));
    assert!(again.as_ref().is_none_or(|again| *again == status), "{status} became {again:?}");
    status
}

fn retained(mut desired: Value, existing: &Value) -> Value {
    of(&desired).prune(&mut desired);
    of(&desired).retain(&mut desired, existing);
    desired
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
    let status = json!({"observedGeneration": 2, "replicas": 5, "updatedReplicas": 2, "availableReplicas": 3, "unavailableReplicas": 2});
    let object = deployment(4, status);
    let rules = of(&object);
    assert_eq!(
        rules.counts(&rules.reflect(&object).unwrap()),
        Some(Counts {
            desired: 4,
            pods: 5,
            available: 3,
            observed: true,
            shrinks_blindly: true,
            shrink_margin: 1
        })
    );
    assert_eq!(rules.counts(&json!({})), None);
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
