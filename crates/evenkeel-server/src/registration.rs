//! Telling the hub which writes to send to the webhook, and where.

use std::str::FromStr;

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{Kind, ObjectKey, crd, names};
use evenkeel_core::admission::{Bookkeeping, Confinement};
use evenkeel_runtime::{Client, Error, Remote};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use serde_json::{Value, json};

use super::identity;
use crate::certificate::Certificate;
use crate::hook::Hook;
use crate::identity::NAME;

const TIMEOUT_SECONDS: u32 = 10;

/// Where the hub's API server reaches the webhook.
#[derive(Clone, Debug, PartialEq)]
pub struct WebhookUrl(http::uri::Authority);

#[derive(Debug, thiserror::Error)]
#[error("expected https://HOST or https://HOST:PORT")]
pub struct InvalidWebhookUrl;

impl FromStr for WebhookUrl {
    type Err = InvalidWebhookUrl;

    fn from_str(text: &str) -> Result<Self, InvalidWebhookUrl> {
        let authority = text.strip_prefix("https://").ok_or(InvalidWebhookUrl)?;
        let url = Self(authority.trim_end_matches('/').parse().map_err(|_| InvalidWebhookUrl)?);
        let port = url.0.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        let is_host_and_port = url.0.as_str() == format!("{}{port}", url.0.host());
        let is_nameable = rustls::pki_types::ServerName::try_from(url.host()).is_ok();
        if is_host_and_port && is_nameable { Ok(url) } else { Err(InvalidWebhookUrl) }
    }
}

impl Default for WebhookUrl {
    fn default() -> Self {
        Self(http::uri::Authority::from_static("127.0.0.1:8443"))
    }
}

impl WebhookUrl {
    pub fn registered_in(configuration: &Value) -> Option<Self> {
        let url = configuration.pointer("/webhooks/0/clientConfig/url")?.as_str()?;
        url.parse::<http::Uri>().ok()?.authority().cloned().map(Self)
    }

    pub fn port(&self) -> u16 {
        self.0.port_u16().unwrap_or(443)
    }

    /// The host as a certificate names it.
    pub fn host(&self) -> &str {
        self.0.host().trim_matches(['[', ']'])
    }
}

pub fn mutating(url: &WebhookUrl, certificate: &Certificate) -> Value {
    configuration(Hook::mutating(), url, certificate)
}

pub fn validating(url: &WebhookUrl, certificate: &Certificate) -> Value {
    configuration(Hook::validating(), url, certificate)
}

fn configuration(
    hooks: impl Iterator<Item = Hook>,
    url: &WebhookUrl,
    certificate: &Certificate,
) -> Value {
    let webhook = |hook: Hook| {
        let domain = match hook {
            Hook::Validate(kind @ (Kind::RebalancePolicy | Kind::RolloutPolicy)) => kind.group(),
            Hook::KeepBookkeeping(_)
            | Hook::ConfineSecrets
            | Hook::Confine(_)
            | Hook::RedeemInvitation => "evenkeel.io",
            _ => "karmada.io",
        };
        let mut webhook = json!({
            "name": format!("{}.{domain}", hook.subject()),
            "clientConfig": {
                "url": format!("https://{}{}", url.0, hook.path()),
                "caBundle": certificate.authority,
            },
            "admissionReviewVersions": ["v1"],
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "timeoutSeconds": TIMEOUT_SECONDS,
        });
        json_patch::merge(&mut webhook, &scope(hook));
        webhook
    };
    json!({"webhooks": hooks.map(webhook).collect::<Vec<_>>()})
}

/// The requests that a hook sees. A rule that names no subresource leaves status writes alone.
fn scope(hook: Hook) -> Value {
    match hook {
        Hook::Mutate(kind) | Hook::Validate(kind) => json!({
            "rules": [rule(&["CREATE", "UPDATE"], kind.group(), &kind.plural())],
            "matchConditions": we_write_complete(kind).then(|| [not_our_own_write()]),
        }),
        Hook::ProtectDeletion => json!({
            "rules": [rule(&["DELETE"], "*", "*")],
            "objectSelector": {"matchLabels": {label::DELETION_PROTECTED: "Always"}},
        }),
        Hook::KeepBookkeeping(what) => deletions_of(what),
        Hook::Confine(what) => confined(what),
        Hook::RedeemInvitation => json!({
            "rules": [rule(&["CREATE"], "", "serviceaccounts/token")],
            "matchConditions": [{"name": "invited", "expression": is_account(names::INVITATION_PREFIX)}],
            "sideEffects": "NoneOnDryRun",
        }),
        Hook::ConfineSecrets => {
            let (user, prefix) = (identity::control_plane(), names::EXECUTION_NAMESPACE_PREFIX);
            let (system, revision) = (names::SYSTEM_NAMESPACE, names::REVISION_PREFIX);
            let strays = format!(
                "request.userInfo.username == '{user}' && !request.namespace.startsWith('{prefix}') \
                 && !(request.namespace == '{system}' && has(request.name) && request.name.startsWith('{revision}'))"
            );
            json!({
                "rules": [rule(&["CREATE", "DELETE"], "", "secrets")],
                "matchConditions": [{"name": "strays", "expression": strays}],
            })
        }
    }
}

/// The scope of a hook that sees only the writes of those with a narrow role.
fn confined(what: Confinement) -> Value {
    const QUOTAS: &str =
        "authorizer.group('').resource('resourcequotas').namespace(request.namespace)";
    let (operations, is_confined): (&[_], _) = match what {
        Confinement::Agent => (&["UPDATE"], is_account(names::AGENT_PREFIX)),
        Confinement::Steering | Confinement::Tainting => {
            (&["UPDATE"], "!authorizer.requestResource.check('update').allowed()".into())
        }

        // The namespace controller may delete quotas, and not update them.
        Confinement::Placing | Confinement::Overriding => (
            &["CREATE", "UPDATE", "DELETE"],
            format!(
                "!{QUOTAS}.check(request.operation == 'DELETE' ? 'delete' : 'update').allowed()"
            ),
        ),
    };
    json!({
        "rules": [rule(operations, what.kind().group(), &what.kind().plural())],
        "matchConditions": [not_our_own_write(), {"name": "confined", "expression": is_confined}],
    })
}

/// Whether the writer is an account of the cluster namespace whose name begins so.
fn is_account(prefix: &str) -> String {
    format!("request.userInfo.username.startsWith('{}')", names::cluster_account(prefix))
}

/// The scope of a hook on deletions. It matches on the stored object's name, since a request to
/// delete a collection names no object.
fn deletions_of(what: Bookkeeping) -> Value {
    let prefix = names::EXECUTION_NAMESPACE_PREFIX;
    let (group, resource, is_ours) = match what {
        Bookkeeping::Definition => (
            "apiextensions.k8s.io",
            "customresourcedefinitions",
            format!("oldObject.metadata.name in {}", json!(Kind::ALL.map(crd::name))),
        ),
        Bookkeeping::ExecutionNamespace => {
            ("", "namespaces", format!("oldObject.metadata.name.startsWith('{prefix}')"))
        }
        Bookkeeping::PulledWork => (
            Kind::Work.group(),
            "works",
            format!(
                "request.namespace.startsWith('{prefix}') && has(oldObject.metadata.annotations) \
                 && '{}' in oldObject.metadata.annotations",
                annotation::PULLED
            ),
        ),
    };
    json!({
        "rules": [rule(&["DELETE"], group, resource)],
        "matchConditions": [{"name": "bookkeeping", "expression": is_ours}, not_our_own_write()],
    })
}

fn rule(operations: &[&str], group: &str, resource: &str) -> Value {
    json!({"operations": operations, "apiGroups": [group], "apiVersions": ["*"], "resources": [resource]})
}

/// Whether our own writes of a kind already carry their defaults, and can save the round trip.
fn we_write_complete(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::Work | Kind::ResourceBinding | Kind::ClusterResourceBinding | Kind::Cluster
    )
}

/// The condition by which Evenkeel's own writes skip the webhook. A control plane that runs as any
/// other user is not exempt, and has its writes reviewed by its own server.
fn not_our_own_write() -> Value {
    let ours = json!([identity::control_plane(), identity::INSTALLER]);
    json!({"name": "not-evenkeel", "expression": format!("!(request.userInfo.username in {ours})")})
}

pub fn configurations(hub: &Client) -> [Remote; 2] {
    [
        Remote::cluster_scoped::<MutatingWebhookConfiguration>(hub),
        Remote::cluster_scoped::<ValidatingWebhookConfiguration>(hub),
    ]
}

/// Where the hub sends its admission requests now, if it has been told.
pub async fn installed_url(hub: &Client) -> Result<Option<WebhookUrl>, Error> {
    for remote in configurations(hub) {
        let stored: Option<Value> = remote.read(&ObjectKey::cluster_scoped(NAME)).await?;
        if let Some(url) = stored.as_ref().and_then(WebhookUrl::registered_in) {
            return Ok(Some(url));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_url_is_https_with_a_host_and_at_most_a_port() {
        for (text, host) in [
            ("https://127.0.0.1:8443", Some("127.0.0.1")),
            ("https://evenkeel.example.com/", Some("evenkeel.example.com")),
            ("https://[::1]:8443", Some("::1")),
            ("http://127.0.0.1:8443", None),
            ("127.0.0.1:8443", None),
            ("https://", None),
            ("https://:8443", None),
            ("https://host:port", None),
            ("https://host:70000", None),
            ("https://host/path", None),
            ("https://host?query", None),
            ("https://user@host", None),
        ] {
            assert_eq!(
                text.parse::<WebhookUrl>().ok().as_ref().map(WebhookUrl::host),
                host,
                "{text}"
            );
        }
    }
}
