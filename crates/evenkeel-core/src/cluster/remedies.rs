//! The actions that Remedies call for.

use std::collections::BTreeSet;

use evenkeel_api::{
    Cluster, Condition, Remedy, RemedyOperator, RemedyTest, TRAFFIC_CONTROL, condition,
};

/// The `status.remedyActions` of the cluster `name`, if it has these conditions.
pub fn remedy_actions<'a>(
    name: &str,
    conditions: &[Condition],
    remedies: impl IntoIterator<Item = &'a Remedy>,
) -> Vec<String> {
    let applies = |Remedy { spec, .. }: &&Remedy| {
        let is_selected = spec
            .cluster_affinity
            .as_ref()
            .is_none_or(|it| it.cluster_names.iter().any(|it| it == name));
        let is_due = spec.decision_matches.as_ref().is_none_or(|matches| {
            let mut tests = matches.iter().filter_map(|it| it.cluster_condition_match.as_ref());
            tests.any(|test| holds(test, conditions))
        });
        is_selected && is_due
    };
    let actions = remedies.into_iter().filter(applies).flat_map(|it| &it.spec.actions);
    BTreeSet::from_iter(actions).into_iter().cloned().collect()
}

fn holds(test: &RemedyTest, conditions: &[Condition]) -> bool {
    condition::find(conditions, &test.condition_type).is_some_and(|found| {
        (found.status == test.condition_status) == (test.operator == RemedyOperator::Equal)
    })
}

/// Whether a Remedy asks for traffic to be kept from the cluster.
pub fn is_traffic_controlled(cluster: &Cluster) -> bool {
    cluster.status.remedy_actions.iter().any(|action| action == TRAFFIC_CONTROL)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{cluster, typed};

    fn test(kind: &str, operator: &str, status: &str) -> Value {
        json!({"clusterConditionMatch": {"conditionType": kind, "operator": operator, "conditionStatus": status}})
    }

    #[test]
    fn a_remedy_applies_to_the_clusters_that_it_names_while_any_test_holds() {
        let conditions = cluster("east", 1).status.conditions;
        let (holds, fails) = (test("Ready", "NotEqual", "False"), test("Ready", "Equal", "False"));
        for (mut spec, applies) in [
            (json!({}), true),
            (json!({"clusterAffinity": {"clusterNames": ["east"]}}), true),
            (json!({"clusterAffinity": {"clusterNames": ["west"]}}), false),
            (json!({"clusterAffinity": {}}), false),
            (json!({"decisionMatches": []}), false),
            (json!({"decisionMatches": [fails]}), false),
            (json!({"decisionMatches": [{}, fails, holds]}), true),
            (json!({"decisionMatches": [test("Ready", "Equal", "True")]}), true),
            (json!({"decisionMatches": [test("Absent", "NotEqual", "True")]}), false),
        ] {
            spec["actions"] = json!([TRAFFIC_CONTROL]);
            let remedy: Remedy = typed(json!({"spec": spec}));
            assert_eq!(
                remedy_actions("east", &conditions, [&remedy]).len(),
                usize::from(applies),
                "{spec}"
            );
        }
    }

    #[test]
    fn actions_are_listed_once_and_in_order() {
        let remedies: [Remedy; 2] =
            [["b", "c"], ["c", "a"]].map(|actions| typed(json!({"spec": {"actions": actions}})));
        assert_eq!(remedy_actions("east", &[], &remedies), ["a", "b", "c"]);
    }
}
