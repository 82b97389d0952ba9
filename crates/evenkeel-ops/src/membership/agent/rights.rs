//! What an agent may do on the hub, and the token that lets it in.

use std::time::Duration;

use evenkeel_api::names::{self, CLUSTER_NAMESPACE};
use evenkeel_api::{Kind, ObjectKey, ObjectMeta};
use evenkeel_core::cluster;
use evenkeel_core::object::meta;
use evenkeel_member::hub::errand::CALL_BACK_AT;
use evenkeel_runtime::{Client, Error, Remote};
use evenkeel_server::identity::NAME;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use serde_json::{Value, json};

use crate::install::roles::{RBAC, READ, rule, rule_for};

/// Makes the accounts and roles of a Cluster's agent, all of which go with that Cluster, and returns
/// a new join token. Any earlier one is void.
pub(super) async fn grant(
    hub: &Client,
    cluster: &ObjectMeta,
    lasts: Duration,
) -> Result<String, Error> {
    let name = meta::name(cluster);
    let (agent, invited, space) =
        (names::agent(name), names::invitation(name), names::execution_namespace(name));
    let owned = |mut fields: Value| {
        json_patch::merge(
            &mut fields,
            &json!({"metadata": {"ownerReferences": [cluster::as_owner(cluster)]}}),
        );
        fields
    };
    let only = |name: &str, mut rule: Value| {
        json_patch::merge(&mut rule, &json!({"resourceNames": [name]}));
        rule
    };
    let account = |namespace: &str, name: &str| json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    let (as_agent, group) = (vec![account(CLUSTER_NAMESPACE, &agent)], Kind::Cluster.group());
    let renewal = || only(&agent, rule("", &["serviceaccounts/token"], &["create"]));

    let about_its_cluster = vec![
        only(name, rule_for(Kind::Cluster, READ)),
        only(name, rule(group, &["clusters/status"], &["patch"])),
        only(name, rule(group, &[&format!("clusters/{CALL_BACK_AT}")], &["get"])),
        rule_for(Kind::ResourceInterpreterCustomization, READ),
        rule_for(Kind::ResourceInterpreterWebhookConfiguration, READ),
    ];
    let about_its_works = vec![
        // Admission confines what it may patch in a Work.
        rule_for(Kind::Work, &[READ, &["patch", "delete"]].concat()),
        rule(Kind::Work.group(), &["works/status"], &["patch"]),
        // Its Works' content, and its errands.
        rule("", &["secrets"], &[READ, &["patch"]].concat()),
        rule("", &["events"], &["create"]),
        // A rule of its own, as the control plane adds it to an older role.
        rule("", &["events"], &["patch"]),
    ];
    let about_itself = vec![
        only(name, rule("coordination.k8s.io", &["leases"], &[READ, &["update"]].concat())),
        renewal(),
    ];
    // The webhook deletes the account when its token is used.
    let to_join = vec![renewal(), only(&invited, rule("", &["serviceaccounts"], &["delete"]))];
    let joiners =
        vec![account(CLUSTER_NAMESPACE, &invited), account(names::SYSTEM_NAMESPACE, NAME)];

    Remote::cluster_scoped::<Namespace>(hub)
        .ensure(&ObjectKey::cluster_scoped(&space), json!({}))
        .await?;
    for (key, rules, subjects) in [
        (ObjectKey::cluster_scoped(&agent), about_its_cluster, &as_agent),
        (ObjectKey::new(&space, &agent), about_its_works, &as_agent),
        (ObjectKey::new(CLUSTER_NAMESPACE, &agent), about_itself, &as_agent),
        (ObjectKey::new(CLUSTER_NAMESPACE, &invited), to_join, &joiners),
    ] {
        let (roles, bindings) = if key.namespace.is_empty() {
            (
                Remote::cluster_scoped::<ClusterRole>(hub),
                Remote::cluster_scoped::<ClusterRoleBinding>(hub),
            )
        } else {
            (Remote::namespaced::<Role>(hub), Remote::namespaced::<RoleBinding>(hub))
        };
        roles.ensure(&key, owned(json!({"rules": rules}))).await?;
        let role = json!({"apiGroup": RBAC, "kind": roles.kind().resource.kind, "name": key.name.as_str()});
        bindings.ensure(&key, owned(json!({"roleRef": role, "subjects": subjects}))).await?;
    }

    let key = |name| ObjectKey::new(CLUSTER_NAMESPACE, name);
    let accounts = Remote::namespaced::<ServiceAccount>(hub);
    Remote::namespaced::<Lease>(hub).ensure(&key(name), owned(json!({}))).await?;
    // A token is tied to its account's UID. So no agent of an earlier member of this name gets in.
    let earlier: Option<ServiceAccount> = accounts.read(&key(&agent)).await?;
    let owners = earlier.and_then(|it| it.metadata.owner_references).unwrap_or_default();
    if owners.iter().all(|owner| owner.uid != meta::uid(cluster)) {
        accounts.remove(&key(&agent)).await?;
    }
    accounts.remove(&key(&invited)).await?;
    for name in [&agent, &invited] {
        accounts.ensure(&key(name), owned(json!({}))).await?;
    }
    Ok(hub.request_token(&key(&invited), lasts).await?.0)
}
