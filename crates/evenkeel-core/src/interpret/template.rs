//! A user's object on the hub, and whether it may be propagated at all.

use std::collections::BTreeMap;
use std::str::FromStr;

use evenkeel_api::{Kind, KindName, ObjectMeta, ObjectReference, names};
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::interpret::kinds;
use crate::interpret::rules::Rules;
use crate::object::manifest::{self, Identity, group};
use crate::object::meta;
use crate::object::select::Subject;

const OWN_GROUPS: [&str; 8] =
    ["apps", "autoscaling", "cluster", "config", "networking", "policy", "remedy", "work"];
const DEFAULT_SKIPPED_NAMESPACES: &str = "kube-.*";

#[derive(Clone, Debug)]
pub struct Template {
    pub meta: ObjectMeta,
    pub object: Value,
    rules: Rules,
    /// As JSON, which few kinds have a reason to read.
    managed_fields: Option<Box<str>>,
    /// The object is nested too deeply to be read, and `object` has only its kind and metadata.
    pub is_outline: bool,
}

impl Template {
    /// With its kind's built-in rules.
    pub fn new(object: Value) -> Result<Self, serde_json::Error> {
        Self::with_rules(Rules::of(&object), object)
    }

    pub fn with_rules(rules: Rules, object: Value) -> Result<Self, serde_json::Error> {
        let meta = ObjectMeta::deserialize(manifest::at(&object, &["metadata"]))?;
        Ok(Self { meta, object, rules, managed_fields: None, is_outline: false })
    }

    /// With the `managedFields` that the object was read without.
    #[must_use]
    pub fn written_by(self, managed_fields: Option<&str>) -> Self {
        Self { managed_fields: managed_fields.map(Into::into), ..self }
    }

    pub(crate) fn managed_fields(&self) -> Option<Value> {
        serde_json::from_str(self.managed_fields.as_ref()?).ok()
    }

    pub fn identity(&self) -> Identity<'_> {
        Identity::of(&self.object)
    }

    pub fn kind(&self) -> KindName {
        KindName::new(self.identity().api_version, self.identity().kind)
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn subject(&self) -> Subject<'_> {
        static NO_LABELS: BTreeMap<String, String> = BTreeMap::new();
        let Identity { api_version, kind, namespace, name } = self.identity();
        let labels = self.meta.labels.as_ref().unwrap_or(&NO_LABELS);
        Subject { api_version, kind, namespace, name, labels }
    }

    pub fn reference(&self) -> ObjectReference {
        let Identity { api_version, kind, namespace, name } = self.identity();
        ObjectReference {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            uid: meta::uid(&self.meta).into(),
            resource_version: self.meta.resource_version.clone().unwrap_or_default(),
        }
    }

    /// By the built-in rules. Zero for a kind that has none.
    pub fn replicas(&self) -> i32 {
        self.rules.built_in().replicas(&self.object).unwrap_or(0)
    }

    /// The object as a member should get it, before any override.
    pub(crate) fn pruned(&self) -> Value {
        let mut manifest = self.object.clone();
        kinds::prune(&mut manifest);
        manifest
    }
}

/// What is never propagated, whatever a policy selects.
#[derive(Clone, Debug)]
pub struct Exclusions {
    pub namespaces: Vec<NamespacePattern>,
    pub apis: Vec<ApiPattern>,
}

impl Default for Exclusions {
    fn default() -> Self {
        let namespaces = DEFAULT_SKIPPED_NAMESPACES.parse().into_iter().collect();
        Self { namespaces, apis: Vec::new() }
    }
}

impl Exclusions {
    pub fn has_kind(&self, api_version: &str, kind: &str) -> bool {
        let group = group(api_version);
        group.strip_suffix(".karmada.io").is_some_and(|own| OWN_GROUPS.contains(&own))
            || group == Kind::RebalancePolicy.group()
            || matches!((group, kind), ("events.k8s.io", _) | ("", "Event"))
            || api_version == "coordination.k8s.io/v1"
            || self.apis.iter().any(|pattern| pattern.matches(api_version, kind))
    }

    pub fn has_namespace(&self, namespace: &str) -> bool {
        [names::SYSTEM_NAMESPACE, names::CLUSTER_NAMESPACE].contains(&namespace)
            || namespace.starts_with(names::EXECUTION_NAMESPACE_PREFIX)
            || self.namespaces.iter().any(|pattern| pattern.0.is_match(namespace))
    }

    pub fn has(&self, object: Identity) -> bool {
        let Identity { api_version, kind, namespace, name } = object;
        self.has_kind(api_version, kind)
            || !namespace.is_empty() && self.has_namespace(namespace)
            || (kind, namespace, name)
                == ("ConfigMap", "kube-system", "extension-apiserver-authentication")
    }
}

/// A regular expression for the whole of a namespace's name.
#[derive(Clone, Debug)]
pub struct NamespacePattern(Regex);

impl FromStr for NamespacePattern {
    type Err = regex_lite::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Regex::new(text)?;
        Regex::new(&format!("^(?:{text})$")).map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApiPattern {
    Group(String),
    Version(String),
    Kinds { api_version: String, kinds: Vec<String> },
}

#[derive(Debug, thiserror::Error)]
#[error("must be GROUP, GROUP/VERSION, GROUP/VERSION/KIND,KIND or v1/KIND,KIND")]
pub struct InvalidApiPattern;

impl FromStr for ApiPattern {
    type Err = InvalidApiPattern;

    fn from_str(text: &str) -> Result<Self, InvalidApiPattern> {
        let kinds = |api_version: String, list: &str| Self::Kinds {
            api_version,
            kinds: list.split(',').map(|kind| kind.trim().to_owned()).collect(),
        };
        match text.trim().split('/').collect::<Vec<_>>().as_slice() {
            parts if parts.contains(&"") => Err(InvalidApiPattern),
            [group] => Ok(Self::Group((*group).into())),
            ["v1", list] => Ok(kinds("v1".into(), list)),
            [group, version] => Ok(Self::Version(format!("{group}/{version}"))),
            [group, version, list] => Ok(kinds(format!("{group}/{version}"), list)),
            _ => Err(InvalidApiPattern),
        }
    }
}

impl ApiPattern {
    fn matches(&self, api_version: &str, kind: &str) -> bool {
        match self {
            Self::Group(name) => name == group(api_version),
            Self::Version(version) => version == api_version,
            Self::Kinds { api_version: version, kinds } => {
                version == api_version && kinds.iter().any(|named| named.eq_ignore_ascii_case(kind))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exclusions_cover_the_system_and_what_the_flags_name() {
        let apis = ["batch", "networking.k8s.io/v1", "v1/secret,Pod", "apps/v1/DaemonSet"];
        let exclusions =
            Exclusions { apis: apis.map(|api| api.parse().unwrap()).into(), ..Default::default() };
        for (api_version, kind, namespace, excluded) in [
            ("v1", "ConfigMap", "shop", false),
            ("v1", "ConfigMap", "my-kube-tools", false),
            ("v1", "ConfigMap", "kube-public", true),
            ("v1", "ConfigMap", "karmada-es-east", true),
            ("v1", "Secret", "shop", true),
            ("v1", "Event", "shop", true),
            ("batch/v1", "Job", "shop", true),
            ("networking.k8s.io/v1", "Ingress", "shop", true),
            ("apps/v1", "DaemonSet", "shop", true),
            ("apps/v1", "Deployment", "shop", false),
            ("work.karmada.io/v1alpha1", "Work", "shop", true),
            ("evenkeel.io/v1alpha1", "RebalancePolicy", "", true),
            ("rbac.authorization.k8s.io/v1", "ClusterRole", "", false),
        ] {
            let object = Identity { api_version, kind, namespace, name: "a" };
            assert_eq!(exclusions.has(object), excluded, "{object:?}");
        }
    }

    #[test]
    fn malformed_patterns_are_refused() {
        assert!("a/b/c/d".parse::<ApiPattern>().is_err());
        assert!("apps/".parse::<ApiPattern>().is_err());
        assert!("a)|(b".parse::<NamespacePattern>().is_err());
    }
}
