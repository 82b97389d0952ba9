//! What is never propagated, whatever a policy selects.

use std::fmt;
use std::str::FromStr;

use evenkeel_api::{Kind, names};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::object::manifest::{Identity, group};

const OWN_GROUPS: [&str; 8] =
    ["apps", "autoscaling", "cluster", "config", "networking", "policy", "remedy", "work"];
const DEFAULT_SKIPPED_NAMESPACES: &str = "kube-.*";

#[derive(Clone, Debug)]
pub struct Exclusions {
    pub namespaces: Vec<NamespacePattern>,
    pub apis: Vec<ApiPattern>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    namespaces: Vec<String>,
    apis: Vec<String>,
}

impl Default for Exclusions {
    fn default() -> Self {
        let namespaces = DEFAULT_SKIPPED_NAMESPACES.parse().into_iter().collect();
        Self { namespaces, apis: Vec::new() }
    }
}

impl Exclusions {
    /// As the leader's Lease has them, for commands that explain what it does.
    pub fn to_note(&self) -> String {
        let namespaces =
            self.namespaces.iter().map(|pattern| pattern.0.as_str().to_owned()).collect();
        json!(Note { namespaces, apis: self.apis.iter().map(ApiPattern::to_string).collect() })
            .to_string()
    }

    pub fn from_note(note: &str) -> Option<Self> {
        let Note { namespaces, apis } = serde_json::from_str(note).ok()?;
        Some(Self {
            namespaces: namespaces.iter().map(|it| it.parse().ok()).collect::<Option<_>>()?,
            apis: apis.iter().map(|it| it.parse().ok()).collect::<Option<_>>()?,
        })
    }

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

impl fmt::Display for ApiPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(name) | Self::Version(name) => f.write_str(name),
            Self::Kinds { api_version, kinds } => write!(f, "{api_version}/{}", kinds.join(",")),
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

    #[test]
    fn the_note_on_the_lease_excludes_the_same() {
        let apis = ["example.com", "apps/v1", "v1/Secret,ConfigMap", "batch/v1/Job"]
            .map(|it| it.parse().unwrap());
        let told =
            Exclusions { namespaces: vec!["dev|test-.*".parse().unwrap()], apis: apis.into() };
        let read = Exclusions::from_note(&told.to_note()).unwrap();
        assert_eq!(read.apis, told.apis);
        assert_eq!(
            ["test-a", "devs", "kube-system"].map(|it| read.has_namespace(it)),
            [true, false, false]
        );
    }
}
