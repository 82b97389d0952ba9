//! The little that a CRD says about how its kind is handled. Its schema is never decoded.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::hook::group_and_version;
use super::scale::Scale;

/// Of one version of a kind. The default suits a kind that has no CRD.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Definition {
    /// There is no `status` subresource. So the status is written with the rest of an object, and
    /// raises its generation.
    pub has_inline_status: bool,
    pub(super) scale: Option<Scale>,
}

impl Definition {
    pub fn has_scale(&self) -> bool {
        self.scale.is_some()
    }
}

/// A CustomResourceDefinition.
#[derive(Deserialize)]
pub struct Definitions {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    #[serde(default)]
    subresources: Subresources,
}

#[derive(Default, Deserialize)]
struct Subresources {
    status: Option<IgnoredAny>,
    scale: Option<Scale>,
}

impl Definitions {
    /// Whether a kind's CRD is worth looking for. A group with no dot cannot have one.
    pub fn may_cover(api_version: &str) -> bool {
        const KUBERNETES_OWN: [&str; 8] = [
            "admissionregistration",
            "apiextensions",
            "coordination",
            "networking",
            "node",
            "rbac.authorization",
            "scheduling",
            "storage",
        ];
        let (group, _) = group_and_version(api_version);
        group.contains('.')
            && !group.strip_suffix(".k8s.io").is_some_and(|it| KUBERNETES_OWN.contains(&it))
    }

    pub fn of(&self, api_version: &str) -> Option<Definition> {
        let (_, version) = group_and_version(api_version);
        let Subresources { status, scale } =
            &self.spec.versions.iter().find(|it| it.name == version)?.subresources;
        Some(Definition { has_inline_status: status.is_none(), scale: scale.clone() })
    }
}
