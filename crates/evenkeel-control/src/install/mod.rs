//! Turning a Kubernetes API server into a hub.

mod registration;

use std::time::Duration;

use evenkeel_api::{Kind, crd, names};
use evenkeel_runtime::{Client, ObjectKey, Remote, ServedKind};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

pub use self::registration::{InvalidWebhookUrl, WebhookUrl};
pub use crate::setup::Outcome;
use crate::setup::{self, global, namespaced};
use crate::webhook::certificate::{self, Certificate};

/// The name of both webhook configurations.
const CONFIGURATION: &str = "evenkeel";
const ESTABLISHED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot install {object}")]
    Install { object: String, source: evenkeel_runtime::Error },
    #[error("cannot read the hub")]
    Read(#[from] evenkeel_runtime::Error),
    #[error("cannot issue the webhook's certificate")]
    Certificate(#[from] rcgen::Error),
    #[error("the hub did not serve {0} within {ESTABLISHED_WITHIN:?}; see that CRD's conditions")]
    NotEstablished(String),
    #[error(
        "Karmada is installed on this hub (its aggregated API server serves Clusters), \
         and installing over it would break it; nothing was changed"
    )]
    KarmadaPresent,
}

/// One object that the hub needs, and what was done about it.
#[derive(Clone, Debug)]
pub struct Step {
    /// As kubectl names it: `kind/name`.
    pub object: String,
    pub outcome: Outcome,
}

/// What an installation means for a control plane that is already running.
#[derive(Clone, Copy, Debug)]
pub struct Installed {
    /// It serves a certificate that the hub no longer trusts, and must be restarted.
    pub certificate_replaced: bool,
}

/// Where the hub sends its admission requests now, if it has been told.
pub async fn installed_url(hub: &Client) -> Result<Option<WebhookUrl>, Error> {
    let key = ObjectKey::cluster_scoped(CONFIGURATION);
    for configurations in
        [global::<MutatingWebhookConfiguration>(hub), global::<ValidatingWebhookConfiguration>(hub)]
    {
        let stored: Option<Value> = setup::read(&configurations, &key).await?;
        if let Some(url) = stored.as_ref().and_then(WebhookUrl::registered_in) {
            return Ok(Some(url));
        }
    }
    Ok(None)
}

/// Installs whatever is missing or out of date, and returns once the hub serves our kinds.
pub async fn install(
    hub: &Client,
    url: &WebhookUrl,
    mut report: impl FnMut(Step),
) -> Result<Installed, Error> {
    refuse_karmada(hub).await?;
    let mut ensure = async |remote: Remote, key: ObjectKey, fields: Value| {
        let object = format!("{}/{}", remote.kind().resource.kind.to_lowercase(), key.name);
        match setup::ensure(&remote, &key, fields).await {
            Ok(outcome) => {
                report(Step { object, outcome });
                Ok(())
            }
            Err(source) => Err(Error::Install { object, source }),
        }
    };

    for name in [names::SYSTEM_NAMESPACE, names::CLUSTER_NAMESPACE] {
        ensure(global::<Namespace>(hub), ObjectKey::cluster_scoped(name), json!({})).await?;
    }

    let now = jiff::Timestamp::now();
    let stored = Certificate::read(hub).await?;
    let (certificate, certificate_replaced) = match stored {
        Some(stored) if stored.will_serve(url.host(), now) => (stored, false),
        unfit => (Certificate::issue(url.host(), now)?, unfit.is_some()),
    };
    ensure(namespaced::<Secret>(hub), certificate::secret_key(), certificate.secret()).await?;

    // Before the CRDs, so that no object can ever be stored without its defaults.
    let key = ObjectKey::cluster_scoped(CONFIGURATION);
    let mutating = registration::mutating(url, &certificate);
    ensure(global::<MutatingWebhookConfiguration>(hub), key.clone(), mutating).await?;
    let validating = registration::validating(url, &certificate);
    ensure(global::<ValidatingWebhookConfiguration>(hub), key, validating).await?;

    for kind in Kind::ALL {
        let key = ObjectKey::cluster_scoped(&crd::name(kind));
        ensure(global::<CustomResourceDefinition>(hub), key, crd::definition(kind)).await?;
    }
    for kind in Kind::ALL {
        wait_until_established(hub, crd::name(kind)).await?;
    }
    Ok(Installed { certificate_replaced })
}

async fn refuse_karmada(hub: &Client) -> Result<(), Error> {
    let kind = ServedKind::new("apiregistration.k8s.io/v1", "APIService", "apiservices", false);
    let name = format!("{}.{}", Kind::Cluster.version(), Kind::Cluster.group());
    let route: Option<Value> =
        setup::read(&Remote::new(hub.clone(), kind), &ObjectKey::cluster_scoped(&name)).await?;
    match route.as_ref().and_then(|route| route.pointer("/spec/service/name")) {
        Some(_) => Err(Error::KarmadaPresent),
        None => Ok(()),
    }
}

async fn wait_until_established(hub: &Client, name: String) -> Result<(), Error> {
    let established = |crd: Option<CustomResourceDefinition>| {
        let mut conditions = crd?.status?.conditions?.into_iter();
        conditions.find(|found| found.type_ == "Established" && found.status == "True").map(drop)
    };
    let (crds, key) = (global::<CustomResourceDefinition>(hub), ObjectKey::cluster_scoped(&name));
    let established = setup::wait_for(&crds, &key, ESTABLISHED_WITHIN, established).await?;
    established.ok_or(Error::NotEstablished(name))
}
