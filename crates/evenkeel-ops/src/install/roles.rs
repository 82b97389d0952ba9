//! The roles that come with a hub, for teams and for operators.

use evenkeel_api::{Kind, names};
use evenkeel_core::cluster::AUTHENTICATED;
use serde_json::{Value, json};

pub(crate) const RBAC: &str = "rbac.authorization.k8s.io";
pub(crate) const READ: &[&str] = &["get", "list", "watch"];
pub(super) const LEADER_READER: &str = "evenkeel-leader-reader";
const WRITE: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];

pub(crate) fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

pub(crate) fn rule_for(kind: Kind, verbs: &[&str]) -> Value {
    rule(kind.group(), &[&kind.plural()], verbs)
}

/// Whoever reads a status must be able to tell whether a control plane keeps it current.
pub(super) fn leader_reader() -> Value {
    let leases = [names::LEADER_LEASE, names::UNELECTED_LEASE];
    json!({"rules": [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": leases, "verbs": ["get"]}]})
}

pub(super) fn leader_readers() -> Value {
    json!({
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": LEADER_READER},
        "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": AUTHENTICATED}],
    })
}

/// Each ClusterRole's name and fields.
pub(super) fn for_people() -> [(&'static str, Value); 8] {
    use Kind::*;
    let rules = |kinds: &[Kind], verbs: &[&str]| {
        Vec::from_iter(kinds.iter().map(|kind| rule_for(*kind, verbs)))
    };
    let part_of = |label: &str, rules: Vec<Value>| json!({"metadata": {"labels": {label: "true"}}, "rules": rules});
    let built_in = |role: &str, rules| part_of(&format!("{RBAC}/aggregate-to-{role}"), rules);
    let seen_by_operators = [
        Cluster,
        ResourceBinding,
        ClusterResourceBinding,
        PropagationPolicy,
        ClusterPropagationPolicy,
        WorkloadRebalancer,
        RebalancePolicy,
        RolloutPolicy,
        FederatedHpa,
        CronFederatedHpa,
        FederatedResourceQuota,
        Remedy,
    ];
    let operating = [
        rules(&seen_by_operators, READ),
        // Admission lets those who may patch but not update change only taints.
        rules(&[Cluster], &["patch"]),
        rules(&[WorkloadRebalancer], WRITE),
        vec![
            rule("apps", &["deployments", "statefulsets", "daemonsets", "replicasets"], READ),
            rule("batch", &["jobs", "cronjobs"], READ),
            rule("", &["events", "namespaces"], READ),
            rule("coordination.k8s.io", &["leases"], &["get"]),
        ],
    ];
    let selector = json!({"matchLabels": {names::AGGREGATE_TO_OPERATOR: "true"}});
    [
        (
            "evenkeel-view",
            built_in(
                "view",
                rules(
                    &[
                        PropagationPolicy,
                        ResourceBinding,
                        FederatedHpa,
                        CronFederatedHpa,
                        FederatedResourceQuota,
                    ],
                    READ,
                ),
            ),
        ),
        (
            "evenkeel-edit",
            built_in(
                "edit",
                rules(
                    &[PropagationPolicy, OverridePolicy, FederatedHpa, CronFederatedHpa],
                    &[READ, WRITE].concat(),
                ),
            ),
        ),
        // Likewise only to rebalance, and to steer releases.
        ("evenkeel-admin", built_in("admin", rules(&[ResourceBinding], &["patch"]))),
        ("evenkeel-proxy", json!({"rules": [rule(Cluster.group(), &["clusters/proxy"], &["*"])]})),
        ("evenkeel-operator", json!({"aggregationRule": {"clusterRoleSelectors": [selector]}})),
        ("evenkeel-operator-base", part_of(names::AGGREGATE_TO_OPERATOR, operating.concat())),
        // The control plane makes these a part of the viewer's and the operator's role.
        (names::OVERRIDE_READER_ROLE, json!({"rules": rules(&[OverridePolicy], READ)})),
        (names::WORK_READER_ROLE, json!({"rules": rules(&[Work], READ)})),
    ]
}
