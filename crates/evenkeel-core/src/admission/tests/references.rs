use super::*;
use crate::admission::References;
use crate::testing::typed;

#[test]
#[rustfmt::skip]
fn a_cluster_name_that_matches_nothing_is_warned_of_wherever_it_stands() {
    let (policy, names) = (PropagationPolicy, json!({"clusterNames": ["east", "wets"]}));
    let placed = |placement| json!({"placement": placement});
    for (kind, spec, path) in [
        (policy, placed(json!({"clusterAffinity": names})), "placement.clusterAffinity.clusterNames[1]"),
        (policy, placed(json!({"clusterAffinity": {"exclude": ["wets"]}})), "placement.clusterAffinity.exclude[0]"),
        (policy, placed(json!({"clusterAffinities": [{}, names]})), "placement.clusterAffinities[1].clusterNames[1]"),
        (policy, placed(json!({"clusterAffinities": [{"overflowAffinities": [names]}]})), "placement.clusterAffinities[0].overflowAffinities[0].clusterNames[1]"),
        (policy, placed(json!({"replicaScheduling": {"weightPreference": {"staticWeightList": [{"targetCluster": names}]}}})), "placement.replicaScheduling.weightPreference.staticWeightList[0].targetCluster.clusterNames[1]"),
        (ClusterPropagationPolicy, json!({"suspension": {"dispatchingOnClusters": names}}), "suspension.dispatchingOnClusters.clusterNames[1]"),
        (OverridePolicy, json!({"targetCluster": names}), "targetCluster.clusterNames[1]"),
        (ClusterOverridePolicy, json!({"overrideRules": [{"targetCluster": names}]}), "overrideRules[0].targetCluster.clusterNames[1]"),
    ] {
        let (object, known) = (object(kind, spec), ["east".into(), "west".into()]);
        let warnings = References::of(kind, &object, None).unknown_clusters(&known);
        let wanted = format!(r#"spec.{path}: no Cluster is named "wets" (did you mean "west"?)"#);
        assert_eq!(Vec::from_iter(warnings.iter().map(ToString::to_string)), [wanted]);
        assert_eq!(References::of(kind, &object, Some(&object)).unknown_clusters(&known), []);
    }
}

#[test]
fn a_custom_kind_is_divided_only_by_both_scripts() {
    let (count, resize) = ("replicaResource", "replicaRevision");
    for (api_version, division, scripts, warnings) in [
        ("example.com/v1", "Divided", &[][..], 1),
        ("example.com/v1", "Divided", &[count], 1),
        ("example.com/v1", "Divided", &[resize], 1),
        ("example.com/v1", "Divided", &[count, resize], 0),
        ("example.com/v2", "Divided", &[count, resize], 1),
        ("cluster.x-k8s.io/v1", "Divided", &[], 1),
        ("example.com/v1", "Duplicated", &[], 0),
        ("networking.k8s.io/v1", "Divided", &[], 0),
        ("apps/v1", "Divided", &[], 0),
    ] {
        let customization = |script: &&str| {
            let target = json!({"apiVersion": "example.com/v1", "kind": "Widget"});
            typed(
                json!({"spec": {"target": target, "customizations": {*script: {"luaScript": "x"}}}}),
            )
        };
        let policy = json!({"spec": {
            "resourceSelectors": [{"apiVersion": api_version, "kind": "Widget"}],
            "placement": {"replicaScheduling": {"replicaSchedulingType": division}},
        }});
        let stored = Vec::from_iter(scripts.iter().map(customization));
        let found =
            References::of(PropagationPolicy, &policy, None).indivisible_kinds(&stored, &[], &[]);
        assert_eq!(found.len(), warnings, "{api_version} {division} {scripts:?}");
    }
}

#[test]
fn movable_is_true_or_false() {
    for (value, is_allowed) in [("true", true), ("false", true), ("yes", false), ("", false)] {
        let policy = object(PropagationPolicy, json!({}));
        let policy = annotated(policy, json!({annotation::MOVABLE: value}));
        assert_eq!(admit(PropagationPolicy, policy, None).is_ok(), is_allowed, "{value}");
    }
}
