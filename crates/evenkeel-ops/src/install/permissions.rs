//! What the control plane may do on the hub. Every test runs under exactly this.

use evenkeel_api::{Kind, names};
use evenkeel_core::cluster::Profile;
use evenkeel_server::identity::NAME;
use serde_json::{Value, json};

use super::roles::{RBAC, rule};

pub(super) fn role() -> Value {
    let made =
        [Kind::ResourceBinding, Kind::ClusterResourceBinding, Kind::Work, Kind::WorkloadRebalancer];
    let made = made.map(|kind| rule(kind.group(), &[&kind.plural()], &["create", "delete"]));
    let others = [
        // An object of any kind can be a template, which is read, claimed and given a status.
        rule("*", &["*"], &["get", "list", "watch", "patch"]),
        // A binding blocks its template's deletion.
        rule("*", &["*/finalizers"], &["update"]),
        // To an API server, even adding a label to a role or its binding grants the role's rights.
        rule(RBAC, &["roles", "clusterroles"], &["escalate", "bind"]),
        rule("", &["namespaces"], &["create", "delete"]),
        // For Works' content and for revisions. RBAC cannot name those, so a hook confines it.
        rule("", &["secrets"], &["create", "delete"]),
        rule("multicluster.x-k8s.io", &[Profile::PLURAL], &["create", "delete"]),
        rule("", &["events"], &["create"]),
        // The proxy hands a request for a Cluster back to the hub as its caller's.
        rule("", &["users", "groups", "serviceaccounts"], &["impersonate"]),
        rule("authentication.k8s.io", &["*"], &["impersonate"]),
        rule("coordination.k8s.io", &["leases"], &["create", "update"]),
    ];
    json!({"rules": Vec::from_iter(others.into_iter().chain(made))})
}

pub(super) fn binding() -> Value {
    json!({
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "namespace": names::SYSTEM_NAMESPACE, "name": NAME}],
    })
}
