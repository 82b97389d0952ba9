//! Turning a Kubernetes API server into a hub.

pub mod chart;
pub(crate) mod fitness;
mod hub_keys;

mod permissions;
pub(crate) mod roles;

use std::time::Duration;

use evenkeel_api::{Kind, ObjectKey, crd, names};
use evenkeel_runtime::{Client, Ensured, Remote};
use evenkeel_server::certificate::{self, Certificate};
use evenkeel_server::identity::NAME;
use evenkeel_server::proxy::route;
use evenkeel_server::registration::{self, WebhookUrl, configurations, installed_url};
use k8s_openapi::api::core::v1::{Namespace, Secret, Service, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

pub use self::fitness::{refuse_karmada, runs_workloads};

const ESTABLISHED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot install {object}")]
    Install { object: String, source: evenkeel_runtime::Error },
    #[error("on the hub")]
    Hub(#[from] evenkeel_runtime::Error),
    #[error("cannot issue the webhook's certificate")]
    Certificate(#[from] rcgen::Error),
    #[error("the webhook's authority must be PEM certificates, with no private key")]
    BadAuthority,
    #[error(
        "the hub cannot reach the proxy at an IPv6 address; give --webhook-url a name, or pass --proxy=false"
    )]
    ProxyNeedsName,
    #[error("the hub did not serve {0} within {ESTABLISHED_WITHIN:?}; see that CRD's conditions")]
    NotEstablished(String),
    #[error("Karmada is installed on this hub; `evenkeel adopt` takes it over")]
    KarmadaPresent,
    #[error("{0} has not finished on this hub; run it again")]
    HandoverUnfinished(String),
    #[error(transparent)]
    Loss(#[from] chart::Loss),
}

/// How the hub reaches the webhook. What is not given stays as it is installed.
#[derive(Clone, Debug)]
pub struct Webhook {
    pub url: Option<WebhookUrl>,
    /// In PEM, for a certificate that someone else issues.
    pub authority: Option<Vec<u8>>,
    /// Whether the same server is to be the proxy to the members.
    pub proxy: Option<bool>,
}

/// One object that the hub needs, and what was done about it.
#[derive(Clone, Debug)]
pub struct InstalledObject {
    /// As kubectl names it: `kind/name`.
    pub object: String,
    pub outcome: Ensured,
}

/// Installs whatever is missing or out of date, and returns once the hub serves our kinds.
pub async fn install(
    hub: &Client,
    webhook: &Webhook,
    report: fn(InstalledObject),
) -> Result<(), Error> {
    refuse_karmada(hub).await?;
    let installer = Installer { hub, report };
    // Before the kinds, so that no object can ever be stored without its defaults.
    installer.foundations(webhook).await?;
    installer.kinds().await
}

type Fields = fn(&WebhookUrl, &Certificate) -> Value;

pub(crate) struct Installer<'a> {
    pub(crate) hub: &'a Client,
    pub(crate) report: fn(InstalledObject),
}

impl Installer<'_> {
    /// The namespaces, the roles, the control plane's account, the webhooks and the proxy.
    pub(crate) async fn foundations(&self, webhook: &Webhook) -> Result<(), Error> {
        let hub = self.hub;
        let url = match &webhook.url {
            Some(url) => url.clone(),
            None => installed_url(hub).await?.unwrap_or_default(),
        };
        let certificate = match &webhook.authority {
            Some(authority) => Certificate::external(authority).ok_or(Error::BadAuthority)?,
            None => {
                let stored = Certificate::read(hub).await?.unwrap_or_default();
                stored.renewed(url.host(), jiff::Timestamp::now())?
            }
        };
        for name in [names::SYSTEM_NAMESPACE, names::CLUSTER_NAMESPACE] {
            self.ensure(
                &Remote::cluster_scoped::<Namespace>(hub),
                &ObjectKey::cluster_scoped(name),
                json!({}),
            )
            .await?;
        }
        for (remote, key, fields) in self.own_objects() {
            self.ensure(&remote, &key, fields(&url, &certificate)).await?;
        }
        for (name, role) in roles::for_people() {
            self.ensure(
                &Remote::cluster_scoped::<ClusterRole>(hub),
                &ObjectKey::cluster_scoped(name),
                role,
            )
            .await?;
        }
        self.proxy(&url, webhook.proxy).await
    }

    async fn proxy(&self, url: &WebhookUrl, is_asked: Option<bool>) -> Result<(), Error> {
        let (services, key) = (Remote::namespaced::<Service>(self.hub), route::service_key());
        if !is_asked.unwrap_or(services.get(&key).await?.is_some()) {
            return Ok(remove_proxy(self.hub).await?);
        }
        if url.host().contains(':') {
            return Err(Error::ProxyNeedsName);
        }
        self.ensure(&services, &key, route::service(url)).await
    }

    /// Takes away all of the foundations that Karmada does not share.
    pub(crate) async fn remove_foundations(&self) -> Result<(), Error> {
        for (remote, key, _) in self.own_objects() {
            remote.remove(&key).await?;
        }
        for (name, _) in roles::for_people() {
            Remote::cluster_scoped::<ClusterRole>(self.hub)
                .remove(&ObjectKey::cluster_scoped(name))
                .await?;
        }
        Ok(remove_proxy(self.hub).await?)
    }

    pub(crate) async fn kinds(&self) -> Result<(), Error> {
        let crds = Remote::cluster_scoped::<CustomResourceDefinition>(self.hub);
        let keys = Kind::ALL.map(|kind| ObjectKey::cluster_scoped(&crd::name(kind)));
        for (key, kind) in keys.iter().zip(Kind::ALL) {
            self.ensure(&crds, key, crd::definition(kind)).await?;
        }
        for key in &keys {
            let established = crds.wait_for(key, ESTABLISHED_WITHIN, established).await?;
            established.ok_or_else(|| Error::NotEstablished(key.to_string()))?;
        }
        Ok(())
    }

    fn own_objects(&self) -> [(Remote, ObjectKey, Fields); 8] {
        let (hub, key) = (self.hub, || ObjectKey::cluster_scoped(NAME));
        let [mutating, validating] = configurations(hub);
        let account = ObjectKey::new(names::SYSTEM_NAMESPACE, NAME);
        let reader = || ObjectKey::new(names::SYSTEM_NAMESPACE, roles::LEADER_READER);
        [
            (Remote::namespaced::<Role>(hub), reader(), |_, _| roles::leader_reader()),
            (Remote::namespaced::<RoleBinding>(hub), reader(), |_, _| roles::leader_readers()),
            (Remote::namespaced::<ServiceAccount>(hub), account, |_, _| json!({})),
            (Remote::cluster_scoped::<ClusterRole>(hub), key(), |_, _| permissions::role()),
            (Remote::cluster_scoped::<ClusterRoleBinding>(hub), key(), |_, _| {
                permissions::binding()
            }),
            (mutating, key(), registration::mutating),
            (validating, key(), registration::validating),
            // Last, so that the hub trusts a certificate before it is served.
            (Remote::namespaced::<Secret>(hub), certificate::secret_key(), |_, served| {
                served.secret()
            }),
        ]
    }

    async fn ensure(&self, remote: &Remote, key: &ObjectKey, fields: Value) -> Result<(), Error> {
        let object = format!("{}/{}", remote.kind().resource.kind.to_lowercase(), key.name);
        match remote.ensure(key, fields).await {
            Ok(outcome) => (self.report)(InstalledObject { object, outcome }),
            Err(source) => return Err(Error::Install { object, source }),
        }
        Ok(())
    }
}

async fn remove_proxy(hub: &Client) -> Result<(), evenkeel_runtime::Error> {
    Remote::namespaced::<Service>(hub).remove(&route::service_key()).await?;
    route::turn_off(hub).await
}

fn established(crd: Option<CustomResourceDefinition>) -> Option<()> {
    let mut conditions = crd?.status?.conditions?.into_iter();
    conditions.find(|found| found.type_ == "Established" && found.status == "True").map(drop)
}
