//! The hub's RBAC, as far as it grants the proxy to groups.

use evenkeel_api::ObjectKey;
use evenkeel_core::cluster::{Groups, ProxyGrant};
use evenkeel_runtime::{Cached, Client, RawObject, Remote, Store, WatchFilter};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};

pub(super) struct Grants {
    roles: Store<Role>,
    bindings: Store<GroupBinding>,
}

struct Role(ProxyGrant);

struct GroupBinding {
    role: ObjectKey,
    groups: Vec<String>,
}

impl Cached for Role {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        Ok(Self(ProxyGrant::of(&object.decode::<ClusterRole>()?.rules.unwrap_or_default())))
    }
}

impl Cached for GroupBinding {
    /// The name of a group.
    type Tag = String;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        let ClusterRoleBinding { role_ref, subjects, .. } = object.decode()?;
        let groups = subjects.into_iter().flatten().filter(|it| it.kind == "Group");
        Ok(Self {
            role: ObjectKey::cluster_scoped(&role_ref.name),
            groups: groups.map(|it| it.name).collect(),
        })
    }

    fn tags(&self, _key: &ObjectKey) -> Vec<String> {
        self.groups.clone()
    }
}

impl Grants {
    pub(super) fn watch(hub: &Client) -> Self {
        let all = WatchFilter::default;
        Self {
            roles: Store::watch(Remote::cluster_scoped::<ClusterRole>(hub), all(), |_| ()),
            bindings: Store::watch(
                Remote::cluster_scoped::<ClusterRoleBinding>(hub),
                all(),
                |_| (),
            ),
        }
    }

    pub(super) async fn groups(&self, callers: &[String], cluster: &str) -> Groups {
        tokio::join!(self.roles.synced(), self.bindings.synced());
        Groups::of(callers, |group| {
            let mut bindings = self.bindings.tagged(&group.into()).into_iter();
            bindings.any(|(_, it)| {
                self.roles.get(&it.role).found().is_some_and(|role| role.0.covers(cluster))
            })
        })
    }
}
