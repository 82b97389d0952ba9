use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

fn parse<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn test(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

#[test]
fn label_selectors_mean_what_they_do_in_kubernetes() {
    let labels = parse(&json!({"env": "prod", "example.com/tier": ""}));
    for (selector, expected) in [
        (json!({}), true),
        (json!({"matchLabels": {"env": "prod", "example.com/tier": ""}}), true),
        (json!({"matchLabels": {"env": "prod", "team": ""}}), false),
        (test("env", "In", &["dev", "prod"]), true),
        (test("team", "In", &[""]), false),
        (test("env", "NotIn", &["prod"]), false),
        (test("team", "NotIn", &["a"]), true),
        (test("example.com/tier", "Exists", &[]), true),
        (test("team", "Exists", &[]), false),
        (test("team", "DoesNotExist", &[]), true),
        (test("env", "DoesNotExist", &[]), false),
    ] {
        assert_eq!(labels_match(&parse(&selector), &labels), expected, "{selector}");
    }
}

#[test]
fn a_malformed_label_selector_matches_nothing() {
    for selector in [
        test("team", "NotIn", &[]),
        test("team", "NotIn", &["two words"]),
        test("team", "NotIn", &[&"x".repeat(64)]),
        test("team", "DoesNotExist", &["a"]),
        test("team", "notin", &["a"]),
        test("", "DoesNotExist", &[]),
        test("-team", "DoesNotExist", &[]),
        test("Example.com/team", "DoesNotExist", &[]),
        test("a/b/c", "DoesNotExist", &[]),
    ] {
        assert!(!labels_match(&parse(&selector), &BTreeMap::new()), "{selector}");
    }
}

#[test]
fn every_part_of_an_affinity_must_hold() {
    let cluster = parse(&json!({
        "metadata": {"name": "a", "labels": {"env": "prod"}},
        "spec": {"syncMode": "Push", "region": "east", "zones": ["east-1", "east-2"]},
    }));
    let field = |key, operator, values| json!({"fieldSelector": test(key, operator, values)});
    for (affinity, expected) in [
        (json!({}), true),
        (json!({"clusterNames": ["b", "a"]}), true),
        (json!({"clusterNames": ["b"]}), false),
        (json!({"clusterNames": ["a"], "exclude": ["a"]}), false),
        (json!({"clusterNames": ["a"], "labelSelector": test("env", "In", &["dev"])}), false),
        (field("region", "In", &["east"]), true),
        (field("region", "NotIn", &["east"]), false),
        (field("provider", "In", &[""]), false),
        (field("provider", "NotIn", &["aws"]), true),
        (field("provider", "NotIn", &[]), false),
        (field("zone", "In", &["east-2", "west-1"]), true),
        (field("zone", "NotIn", &["east-2"]), false),
        (field("zone", "NotIn", &["west-1"]), true),
    ] {
        assert_eq!(cluster_matches(&parse(&affinity), &cluster), expected, "{affinity}");
    }
}

#[test]
fn the_narrowest_matching_selector_counts() {
    let labels = parse(&json!({"app": "web"}));
    let subject =
        Subject { api_version: "v1", kind: "Pod", namespace: "shop", name: "web", labels: &labels };
    let other = test("app", "In", &["db"]);
    for (selectors, expected) in [
        (json!([]), None),
        (json!([{}]), Some(Specificity::All)),
        (json!([{"namespace": "shop", "labelSelector": {}}]), Some(Specificity::Labels)),
        (json!([{}, {"name": "web"}, {"labelSelector": {}}]), Some(Specificity::Name)),
        (json!([{"name": "web", "labelSelector": other}]), Some(Specificity::Name)),
        (json!([{"name": "db", "labelSelector": {}}]), None),
        (json!([{"labelSelector": other}]), None),
        (json!([{"namespace": "bank"}, {"apiVersion": "v2"}, {"kind": "pod"}]), None),
    ] {
        let complete = |fields: &Value| {
            let mut selector = json!({"apiVersion": "v1", "kind": "Pod"});
            json_patch::merge(&mut selector, fields);
            parse(&selector)
        };
        let parsed: Vec<_> = selectors.as_array().unwrap().iter().map(complete).collect();
        assert_eq!(specificity(&parsed, &subject), expected, "{selectors}");
    }
}

#[test]
fn tolerations_cover_taints_by_key_value_and_effect() {
    let taint = parse(&json!({"key": "team", "value": "a", "effect": "NoExecute"}));
    for (toleration, expected) in [
        (json!({"operator": "Exists"}), true),
        (json!({"key": "team", "value": "a", "tolerationSeconds": 0}), true),
        (json!({"key": "team", "operator": "Equal", "value": "b"}), false),
        (json!({"key": "team"}), false),
        (json!({"key": "other", "operator": "Exists"}), false),
        (json!({"operator": "Exists", "effect": "NoSchedule"}), false),
        (json!({"key": "team", "operator": "Gt", "value": "a"}), false),
    ] {
        assert_eq!(tolerates(&parse(&toleration), &taint), expected, "{toleration}");
    }
}
