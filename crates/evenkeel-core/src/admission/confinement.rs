//! What those with a narrow role may change. RBAC grants a whole object, and to write a whole Work,
//! binding or Cluster is to control the members.

use evenkeel_api::keys::annotation::{
    ABORTED, APPROVED, FORMER_COPIES, IGNORE_BUDGET, PAUSED, POD_OWNERS, REMOVAL, RETRIED,
};
use evenkeel_api::{Kind, ResourceSelector};
use serde::Deserialize;
use serde_json::Value;

use super::Denial;
use crate::interpret::kinds::items;
use crate::object::manifest::{self, Section, at};

const STEERING: [&str; 5] = [PAUSED, ABORTED, APPROVED, RETRIED, IGNORE_BUDGET];
const FINALIZERS: [&str; 2] = ["metadata", "finalizers"];
const SELECTORS: [&str; 2] = ["spec", "resourceSelectors"];
/// They bound a team, and Kubernetes' `admin` may not write them.
const LIMITS: [&str; 2] = ["ResourceQuota", "LimitRange"];
/// The hub checks that their author has the rights that they grant, and an override would not be.
const RIGHTS: [&str; 2] = ["Role", "RoleBinding"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confinement {
    /// An agent's update of one of its Works.
    Agent,
    /// A patch of a binding by someone who may not update it.
    Steering,
    /// The same for a Cluster.
    Tainting,
    /// A namespaced policy by someone who may not write the namespace's quotas.
    Placing,
    /// The same for an override.
    Overriding,
}

impl Confinement {
    pub const ALL: [Self; 5] =
        [Self::Agent, Self::Steering, Self::Tainting, Self::Placing, Self::Overriding];

    pub fn kind(self) -> Kind {
        match self {
            Self::Agent => Kind::Work,
            Self::Steering => Kind::ResourceBinding,
            Self::Tainting => Kind::Cluster,
            Self::Placing => Kind::PropagationPolicy,
            Self::Overriding => Kind::OverridePolicy,
        }
    }

    /// `old` is null on create, and `new` on delete.
    pub fn validate(self, new: &Value, old: &Value) -> Result<(), Denial> {
        let is_same_but = |annotations, field| {
            without(new, annotations, field) == without(old, annotations, field)
        };
        let leaves_alone = |kinds: &[&str]| {
            at(new, &["spec"]) == at(old, &["spec"])
                || [new, old].iter().all(|it| it.is_null() || !may_select(it, kinds))
        };
        let (is_allowed, rule) = match self {
            Self::Agent => (
                is_same_but(&[FORMER_COPIES, POD_OWNERS, REMOVAL], &FINALIZERS)
                    && items(at(new, &FINALIZERS))
                        .all(|it| items(at(old, &FINALIZERS)).any(|held| held == it)),
                "an agent may change only what a Work says of its copy's removal",
            ),
            Self::Steering => (
                is_same_but(&STEERING, &["spec", "rescheduleTriggeredAt"]),
                "without the right to update bindings, you may only rebalance and steer releases",
            ),
            Self::Tainting => (
                is_same_but(&[], &["spec", "taints"]),
                "without the right to update Clusters, you may change only their taints",
            ),
            Self::Placing => (
                leaves_alone(&LIMITS),
                "without the right to update this namespace's quotas, you may not select a \
                 ResourceQuota or a LimitRange, nor change the spec of a policy that does, or delete it",
            ),
            Self::Overriding => (
                leaves_alone(&LIMITS) && leaves_alone(&RIGHTS),
                "without the right to update this namespace's quotas, you must give resourceSelectors, \
                 and may touch no override of a ResourceQuota, a LimitRange, a Role or a RoleBinding",
            ),
        };
        if is_allowed { Ok(()) } else { Err(Denial::Confined(rule)) }
    }
}

/// The object without these annotations and this field, and without what its server keeps up.
fn without(object: &Value, annotations: &[&str], field: &[&str]) -> Value {
    let mut rest = object.clone();
    Section::ensure_both(&mut rest);
    annotations.iter().for_each(|key| Section::Annotations.remove(&mut rest, key));
    for path in [field, &["metadata", "managedFields"], &["metadata", "generation"]] {
        manifest::remove(&mut rest, path);
    }
    rest
}

/// A policy without selectors selects everything.
fn may_select(policy: &Value, kinds: &[&str]) -> bool {
    items(at(policy, &SELECTORS)).next().is_none() || names_any(policy, kinds)
}

fn names_any(policy: &Value, kinds: &[&str]) -> bool {
    let mut selectors =
        items(at(policy, &SELECTORS)).filter_map(|it| ResourceSelector::deserialize(it).ok());
    selectors.any(|it| kinds.contains(&it.kind.as_str()) && !manifest::is_custom(&it.api_version))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Confinement::*;
    use super::*;

    #[test]
    fn each_narrow_role_may_make_its_own_changes_and_no_other() {
        let old = json!({"metadata": {"name": "web", "finalizers": ["a", "b"]}, "spec": {"resourceSelectors": [{"kind": "Service"}]}});
        let noting = |key: &str| json!({"metadata": {"annotations": {key: "x"}}});
        let selecting = |api_version: &str, kind: &str| json!({"spec": {"resourceSelectors": [{"apiVersion": api_version, "kind": kind}]}});
        let rbac = "rbac.authorization.k8s.io/v1";
        for (confinement, patch, is_allowed) in [
            (Agent, noting(POD_OWNERS), true),
            (Agent, json!({"metadata": {"finalizers": ["b"], "generation": 2}}), true),
            (Agent, json!({"metadata": {"finalizers": ["c"]}}), false),
            (Agent, noting("resourcebinding.karmada.io/name"), false),
            (Agent, json!({"spec": {"workload": {}}}), false),
            (Steering, noting(APPROVED), true),
            (Steering, json!({"spec": {"rescheduleTriggeredAt": "now"}}), true),
            (Steering, noting("evenkeel.io/move"), false),
            (Steering, json!({"spec": {"clusters": []}}), false),
            (Steering, json!({"metadata": {"finalizers": null}}), false),
            (Tainting, json!({"spec": {"taints": [{}]}}), true),
            (Tainting, json!({"spec": {"apiEndpoint": "https://mine"}}), false),
            (Tainting, json!({"metadata": {"labels": {"tier": "gold"}}}), false),
            (Placing, selecting(rbac, "RoleBinding"), true),
            (Placing, selecting("v1", "ResourceQuota"), false),
            (Overriding, selecting("apps/v1", "Deployment"), true),
            (Overriding, selecting("iam.example.com/v1", "Role"), true),
            (Overriding, selecting(rbac, "RoleBinding"), false),
            (Overriding, json!({"spec": {"resourceSelectors": null}}), false),
            (Overriding, noting("any"), true),
        ] {
            let mut new = old.clone();
            json_patch::merge(&mut new, &patch);
            assert_eq!(
                confinement.validate(&new, &old).is_ok(),
                is_allowed,
                "{confinement:?} {patch}"
            );
        }
    }

    #[test]
    fn a_team_cannot_cut_its_quota_off_from_the_members() {
        let selecting = |kind: &str| json!({"spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": kind}]}});
        for confinement in [Placing, Overriding] {
            for platforms in [selecting("ResourceQuota"), json!({"spec": {}})] {
                assert!(confinement.validate(&Value::Null, &platforms).is_err());
                assert!(confinement.validate(&selecting("Service"), &platforms).is_err());
            }
            assert_eq!(confinement.validate(&Value::Null, &selecting("Service")), Ok(()));
        }
    }
}
