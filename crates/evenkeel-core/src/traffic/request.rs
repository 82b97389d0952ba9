//! Which objects a workload asks to have its weights written to.

use std::fmt;

use evenkeel_api::keys::annotation::{TRAFFIC, TRAFFIC_BACKEND};
use evenkeel_api::{Binding, KindName, ObjectKey, ObjectMeta};

use crate::object::meta;

pub(super) const CLUSTER: &str = "{cluster}";
const MOST_TARGETS: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub(crate) targets: Vec<Target>,
    /// The ways in which a target may name a cluster's backend. The first that it uses counts.
    pub(super) patterns: Vec<String>,
}

/// An object on the hub, always in the workload's own namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) kind: KindName,
    pub(crate) key: ObjectKey,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRequest {
    #[error(
        "{TRAFFIC} has {0:?}, which is not HTTPRoute/NAME or DNSEndpoint/NAME; the object must be in the workload's namespace"
    )]
    Target(String),
    #[error("{TRAFFIC} must name 1 to {MOST_TARGETS} objects")]
    Count,
    #[error("{TRAFFIC_BACKEND} must contain {CLUSTER}")]
    Pattern,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.key.name)
    }
}

impl Request {
    /// Copies what a workload asks to its binding, by which the objects are then watched.
    pub(crate) fn declare(binding: &mut Binding, workload: Option<&ObjectMeta>) {
        for key in [TRAFFIC, TRAFFIC_BACKEND] {
            meta::set_annotation(
                &mut binding.metadata,
                key,
                workload.and_then(|it| meta::annotation(it, key)),
            );
        }
    }

    pub fn of(binding: &Binding) -> Option<Result<Self, InvalidRequest>> {
        Some(Self::parse(meta::annotation(&binding.metadata, TRAFFIC)?, binding))
    }

    pub fn objects(&self) -> impl Iterator<Item = (&KindName, &ObjectKey)> {
        self.targets.iter().map(|target| (&target.kind, &target.key))
    }

    fn parse(list: &str, binding: &Binding) -> Result<Self, InvalidRequest> {
        let workload = &binding.spec.resource;
        let target = |word: &str| {
            let (kind, name) = word.split_once('/')?;
            let is_meant = |known: &KindName| {
                known.kind.eq_ignore_ascii_case(kind.trim_end_matches(['s', 'S']))
            };
            let kind = [KindName::HTTP_ROUTE, KindName::DNS_ENDPOINT].into_iter().find(is_meant)?;
            let is_local =
                !name.is_empty() && !name.contains('/') && !workload.namespace.is_empty();
            is_local.then(|| Target { kind, key: ObjectKey::new(&workload.namespace, name) })
        };
        let mut targets = Vec::new();
        for word in list.split([',', ' ', '\t', '\r', '\n']).filter(|word| !word.is_empty()) {
            let target = target(word)
                .ok_or_else(|| InvalidRequest::Target(word.chars().take(100).collect()))?;
            targets.extend((!targets.contains(&target)).then_some(target));
            if targets.len() > MOST_TARGETS {
                return Err(InvalidRequest::Count);
            }
        }
        let patterns = match meta::annotation(&binding.metadata, TRAFFIC_BACKEND).map(str::trim) {
            _ if targets.is_empty() => return Err(InvalidRequest::Count),
            Some(pattern) if pattern.contains(CLUSTER) => vec![pattern.into()],
            Some(_) => return Err(InvalidRequest::Pattern),
            None => vec![format!("{}-{CLUSTER}", workload.name), CLUSTER.into()],
        };
        Ok(Self { targets, patterns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::binding;

    #[test]
    fn a_request_names_objects_of_its_own_namespace_alone() {
        for (text, wanted) in [
            ("HTTPRoute/web", Some("shop/web")),
            (" httproutes/web,\r\n DNSEndpoint/dns, HTTPRoute/web\n", Some("shop/web shop/dns")),
            ("HTTPRoute/other/web", None),
            ("other/HTTPRoute/web", None),
            ("Secret/web", None),
            ("web", None),
            ("", None),
        ] {
            let keys = |it: Request| {
                Vec::from_iter(it.objects().map(|(_, key)| key.to_string())).join(" ")
            };
            assert_eq!(
                Request::parse(text, &binding(&[])).map(keys).ok().as_deref(),
                wanted,
                "{text}"
            );
        }
    }
}
