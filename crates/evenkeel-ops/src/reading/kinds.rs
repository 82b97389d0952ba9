//! Kinds as kubectl spells them: `deploy`, `Deployment`, `deployments.apps`, `deployments.v1.apps`.

use anyhow::{Context, anyhow};
use evenkeel_runtime::{Client, ServedKind};
use kube::core::discovery::v2::APIGroupDiscovery;

use super::in_time;

/// Each kind with its names, in the server's order of preference.
pub struct Kinds(Vec<(ServedKind, Names)>);

struct Names {
    full: Vec<String>,
    short: Vec<String>,
    /// Its objects can be listed and made, unlike those of a kind that is only a request.
    is_stored: bool,
}

impl Kinds {
    pub async fn discover(client: &Client) -> anyhow::Result<Self> {
        let kube = client.kube();
        let both = async {
            tokio::try_join!(
                kube.list_core_api_versions_aggregated(),
                kube.list_api_groups_aggregated()
            )
        };
        let listed = in_time(both).await?.map_err(|error| match error {
            kube::Error::Api(status) => anyhow::anyhow!(status.message),
            error => error.into(),
        });
        let (core, named) = listed.context("cannot list the kinds")?;
        Ok(Self::new(core.items.into_iter().chain(named.items)))
    }

    fn new(groups: impl Iterator<Item = APIGroupDiscovery>) -> Self {
        let mut kinds = Vec::new();
        for group in groups {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for served in group.versions {
                let api_version = format!("{name}/{}", served.version.unwrap_or_default());
                let api_version = api_version.trim_start_matches('/');
                kinds.extend(served.resources.into_iter().filter_map(|found| {
                    let (kind, plural) = (found.response_kind?.kind?, found.resource?);
                    let namespaced = found.scope.as_deref() == Some("Namespaced");
                    let served = ServedKind::new(api_version, &kind, &plural, namespaced);
                    let full = [kind, plural].into_iter().chain(found.singular_resource).collect();
                    let is_stored = ["list", "create"]
                        .iter()
                        .all(|verb| found.verbs.iter().any(|it| it == verb));
                    Some((served, Names { full, short: found.short_names, is_stored }))
                }));
            }
        }
        Self(kinds)
    }

    /// A full name wins over another kind's short one.
    pub fn resolve(&self, text: &str) -> anyhow::Result<ServedKind> {
        let lower = text.to_lowercase();
        let (name, place) = lower.split_once('.').unwrap_or((&lower, ""));
        let is_there = |kind: &ServedKind| {
            let (group, version) = (&kind.resource.group, &kind.resource.version);
            let versionless = place.strip_prefix(&format!("{version}."));
            // As in kubectl, `storage` is enough for `storage.k8s.io`.
            place.is_empty()
                || versionless == Some(group)
                || format!("{group}.").starts_with(&format!("{place}."))
        };
        let among = |names: &[String]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        let there = self.0.iter().filter(|(kind, _)| is_there(kind));
        let found = there.clone().find(|(_, names)| among(&names.full));
        let found = found.or_else(|| there.clone().find(|(_, names)| among(&names.short)));
        found.map(|(kind, _)| kind.clone()).ok_or_else(|| {
            anyhow!("the hub has no kind {text:?}; name an object as KIND/NAME, such as deploy/web")
        })
    }

    /// The kind in the version that the server prefers.
    pub fn preferred(&self, like: &ServedKind) -> Option<&ServedKind> {
        let mut served = self.0.iter().map(|(served, _)| served);
        served.find(|it| {
            it.resource.group == like.resource.group && it.resource.kind == like.resource.kind
        })
    }

    /// Every kind whose objects a namespace can hold, once.
    pub fn namespaced(&self) -> impl Iterator<Item = &ServedKind> {
        let stored = self.0.iter().filter(|(served, names)| served.namespaced && names.is_stored);
        stored.map(|(served, _)| served).filter(|served| self.preferred(served) == Some(served))
    }

    pub fn exactly(&self, api_version: &str, kind: &str) -> Option<&ServedKind> {
        let mut served = self.0.iter().map(|(served, _)| served);
        served.find(|it| it.resource.api_version == api_version && it.resource.kind == kind)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kinds_are_spelled_as_for_kubectl() {
        let group = |group: &str, kind: &str, short: &str| {
            let resource = json!({
                "resource": format!("{}s", kind.to_lowercase()),
                "responseKind": {"kind": kind},
                "shortNames": [short],
            });
            let versions = ["v1", "v2"].map(|v| json!({"version": v, "resources": [resource]}));
            serde_json::from_value(json!({"metadata": {"name": group}, "versions": versions}))
                .unwrap()
        };
        let groups = [
            group("", "Secret", "widget"),
            group("apps", "Deployment", "deploy"),
            group("example.com", "Deployment", "dep"),
            group("example.com", "Widget", "w"),
        ];
        let kinds = Kinds::new(groups.into_iter());
        for (text, expected) in [
            ("deploy", Some("apps/v1")),
            ("DEPLOY", Some("apps/v1")),
            ("Deployment", Some("apps/v1")),
            ("deployments.apps", Some("apps/v1")),
            ("deploy.apps", Some("apps/v1")),
            ("deployments.v2.apps", Some("apps/v2")),
            ("deployment.example.com", Some("example.com/v1")),
            ("deployment.example", Some("example.com/v1")),
            ("widget", Some("example.com/v1")),
            ("secrets", Some("v1")),
            ("secrets.v1.", Some("v1")),
            ("deployments.batch", None),
            ("web", None),
            ("", None),
        ] {
            let found = kinds.resolve(text).ok().map(|kind| kind.resource.api_version);
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }
}
