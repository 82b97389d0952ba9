//! Joining a member through an agent. Every step can be repeated.

pub(super) mod manifests;
mod predecessor;
mod rights;

use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::names::{self, CLUSTER_NAMESPACE};
use evenkeel_api::{Cluster, Kind, ObjectKey, SyncMode};
use evenkeel_core::cluster::{self, AgentNote, AgentSettings, Link};

use evenkeel_member::hub::invitation::Invitation;
use evenkeel_runtime::{Client, Remote};
use evenkeel_server::identity::as_installer;
use http::Uri;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::json;

pub use self::manifests::Manifests;
use super::account::{Account, await_namespace};
use super::join::{admitted, in_pem, known_as};
use super::{Error, cluster_id, registered};

pub struct AgentOptions {
    pub image: String,
    /// Where the member reaches the hub, if not where this program does.
    pub hub_url: Option<Uri>,
    pub token_lasts: Duration,
}

/// Registers the member, and returns what is to be applied there. With access to `member`, it is
/// known from the start which cluster that is.
pub async fn invite(
    hub: &Client,
    member: Option<&Client>,
    name: &str,
    options: &AgentOptions,
) -> Result<Manifests, Error> {
    let access = hub.config();
    let server = options.hub_url.as_ref().unwrap_or(&access.cluster_url);
    if server.scheme_str() != Some("https") || access.accept_invalid_certs {
        return Err(Error::HubUnverified);
    }
    let id = match member {
        Some(member) => Some(cluster_id(member, Error::Member).await?),
        None => None,
    };
    if id == Some(cluster_id(hub, Error::Hub).await?) {
        return Err(Error::IsTheHub);
    }
    let installer = &as_installer(hub).map_err(Error::Hub)?;
    let cluster = match known_as(registered(hub).await?, name, id.as_deref())? {
        Some(known) if Link::of(&known) != Link::Agent && member.is_none() => {
            return Err(Error::HasNoAgent(name.into()));
        }
        Some(known) => known,
        None => {
            let spec = json!({"id": id, "syncMode": SyncMode::Pull});
            let (new, _) = admitted(
                name,
                &json!({"metadata": {"annotations": {annotation::AGENT: ""}}, "spec": spec}),
            )?;
            let created = Remote::ours(installer, Kind::Cluster).create("", new).await;
            created.and_then(|it| Ok(it.decode()?)).map_err(Error::Hub)?
        }
    };
    // At another address, the hub still shows the certificate that has just been accepted.
    let own_host = access.cluster_url.host().filter(|host| Some(*host) != server.host());
    let server_name = access.tls_server_name.as_deref().or(own_host).unwrap_or_default();
    let invitation = Invitation {
        server: server.to_string(),
        server_name: server_name.trim_matches(['[', ']']).into(),
        authorities: access.root_cert.as_deref().map(in_pem).unwrap_or_default(),
        token: rights::grant(hub, &cluster.metadata, options.token_lasts)
            .await
            .map_err(Error::Hub)?,
    };
    Ok(Manifests::new(name, &options.image, &invitation))
}

pub async fn install(member: &Client, manifests: &Manifests) -> Result<(), Error> {
    await_namespace(member).await?;
    manifests.apply(member).await.map_err(Error::Member)
}

/// Takes an installed agent's join as far as it can go now, and says what it waits for. Nothing is
/// taken from a predecessor until the agent has shown that it runs and reaches the hub.
pub async fn advance(hub: &Client, member: &Client, name: &str) -> Result<Option<String>, Error> {
    let key = |name: &str| ObjectKey::new(CLUSTER_NAMESPACE, name);
    let (accounts, leases) =
        (Remote::namespaced::<ServiceAccount>(hub), Remote::namespaced::<Lease>(hub));
    if accounts.get(&key(&names::invitation(name))).await.map_err(Error::Hub)?.is_some() {
        let deployment = names::agent(name);
        return Ok(Some(format!(
            "the agent to call the hub; in the member, see `kubectl -n {CLUSTER_NAMESPACE} logs deploy/{deployment}`"
        )));
    }
    let cluster =
        Remote::ours(hub, Kind::Cluster).read::<Cluster>(&ObjectKey::cluster_scoped(name)).await;
    let cluster = cluster.map_err(Error::Hub)?.ok_or_else(|| Error::Leaving(name.into()))?;
    let lease: Lease = leases.read(&key(name)).await.map_err(Error::Hub)?.unwrap_or_default();
    if cluster::is_held_by_karmada(&lease) {
        return predecessor::retire_karmadas(hub, member, &lease).await.map(Some);
    }
    let Some(AgentNote { is_reachable, .. }) = AgentNote::on(&lease) else {
        return Ok(Some("the agent to take its Lease".into()));
    };
    let installer = as_installer(hub).map_err(Error::Hub)?;
    predecessor::forget_credentials(&installer, &cluster).await.map_err(Error::Hub)?;

    if AgentSettings::of(&cluster).is_none() {
        return Ok(Some(
            "the control plane to admit the agent; see that `evenkeel run` is running".into(),
        ));
    } else if !is_reachable || !cluster::is_ready(&cluster) {
        return Ok(Some(format!("{name} to be Ready")));
    }
    Account::new(member, name).revoke().await.map_err(Error::Member)?;
    Ok(None)
}
