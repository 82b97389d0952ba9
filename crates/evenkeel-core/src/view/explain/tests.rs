use evenkeel_api::Policy;
use evenkeel_api::keys::annotation::APPLIED_OVERRIDES;
use serde_json::{Value, json};

use super::overrides::applied_overrides;
use super::placement::reasoning;
use super::policies::candidacies;
use super::*;
use crate::claim;
use crate::object::meta;
use crate::rebalance::plan::tests::{placed, snapshot};
use crate::testing::{deployment, sent, typed};

fn policy(namespace: &str, name: &str, priority: i32, selector: Value) -> Policy {
    let mut whole = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    json_patch::merge(&mut whole, &selector);
    typed(json!({
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"priority": priority, "resourceSelectors": [whole]},
    }))
}

#[test]
fn each_policy_for_the_kind_gets_its_reason() {
    let named = || json!({"name": "web"});
    let cases = [
        (policy("shop", "holder", 1, named()), Some("wins")),
        (
            policy("shop", "new", 2, named()),
            Some("loses: the winner claimed it first, and keeps it"),
        ),
        (
            policy("", "wide", 9, named()),
            Some("loses: a policy in the object's namespace comes first"),
        ),
        (policy("shop", "low", 0, named()), Some("loses: its priority 0 is below 1")),
        (
            policy("shop", "all", 1, json!({})),
            Some("loses: it selects by kind, and the winner by name"),
        ),
        (
            policy("shop", "twin", 1, named()),
            Some("loses: all else is equal, and its name sorts later"),
        ),
        (
            policy("shop", "old", 0, json!({"apiVersion": "v1"})),
            Some("does not select it: it asks for v1 Deployment, not apps/v1 Deployment"),
        ),
        (
            policy("shop", "db", 0, json!({"labelSelector": {"matchLabels": {"app": "db"}}})),
            Some("does not select it: it asks for the labels app=db"),
        ),
        (
            policy("shop", "api", 0, json!({"name": "api"})),
            Some("does not select it: it asks for the name api"),
        ),
        (
            policy("", "far", 0, json!({"namespace": "far"})),
            Some("does not select it: it asks for the namespace far"),
        ),
        (policy("shop", "jobs", 0, json!({"kind": "Job"})), None),
    ];
    let mut template = deployment(1);
    claim::mark(&mut template.meta, Some(&cases[0].0));
    let policies: Vec<_> = cases.iter().rev().map(|(policy, _)| policy).collect();
    let judged = candidacies(&template, &policies);
    assert_eq!(judged.first().map(|first| first.policy), Some(&cases[0].0));
    for (policy, expected) in &cases {
        let outcome = judged.iter().find(|it| it.policy == policy).map(|it| it.outcome.to_string());
        assert_eq!(outcome.as_deref(), *expected, "{:?}", policy.metadata.name);
    }
}

#[test]
fn the_arithmetic_is_the_schedulers() {
    let weight =
        |name, weight| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    let fixed = json!({"staticWeightList": [weight("a", 1), weight("b", 2), weight("c", 1)]});
    for (weights, frozen, expected) in [
        (fixed.clone(), false, vec![(1, 3), (2, 6), (1, 3)]),
        (fixed, true, vec![(2, 7), (1, 4)]),
        (json!({"dynamicWeight": "AvailableReplicas"}), false, vec![(10, 2), (20, 4), (30, 6)]),
    ] {
        let mut web = placed("web", &[("a", 1), ("b", 11)]);
        let rules = web.binding.spec.placement.as_mut().unwrap();
        rules.replica_scheduling.as_mut().unwrap().weight_preference = typed(weights);
        let mut snapshot = snapshot(&[("a", 9), ("b", 9), ("c", 30)], vec![web.clone()]);
        if frozen {
            snapshot.clusters[0].spec.taints = typed(json!([{"key": "x", "effect": "NoSchedule"}]));
        }
        let parts = reasoning(&snapshot, &web).arithmetic.unwrap().parts;
        assert_eq!(Vec::from_iter(parts.iter().map(|part| (part.weight, part.share))), expected);
    }
}

#[test]
fn overrides_are_named_without_their_values() {
    let recorded = json!([{"policyName": "regional", "overriders": {
        "plaintext": [{"path": "/data/key", "operator": "replace", "value": "hunter2"}],
        "labelsOverrider": [{"operator": "add", "value": {"zone": "hunter2"}}],
    }}]);
    let mut work = sent("a", 1);
    meta::set_json_annotation(&mut work.metadata, APPLIED_OVERRIDES, &recorded);
    let changes = vec!["add label zone".into(), "replace /data/key".into()];
    let expected = AppliedOverride { kind: "OverridePolicy", policy: "regional".into(), changes };
    assert_eq!(applied_overrides(&work), [expected]);
}
