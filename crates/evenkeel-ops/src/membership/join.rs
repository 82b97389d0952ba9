//! Registering a member. Every step can be repeated, so a join that was cut short is just run again.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use evenkeel_api::names::CLUSTER_NAMESPACE;
use evenkeel_api::{Cluster, Kind, MetadataOnly, ObjectKey, SyncMode};
use evenkeel_core::admission::{self, AdmissionSettings, PerRequest, Warning};
use evenkeel_core::cluster;
use evenkeel_core::object::meta;
use evenkeel_runtime::{Client, Part, Remote};
use evenkeel_server::identity::as_installer;
use http::Uri;
use k8s_openapi::api::core::v1::Secret;
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::{Value, json};

use super::account::Account;
use super::{Error, cluster_id, registered};

/// A cluster as its administrator reaches it.
pub struct Connection {
    pub client: Client,
    /// The one that the hub is to use too.
    pub proxy: Option<Uri>,
}

#[derive(Debug)]
pub struct Joined {
    pub warnings: Vec<Warning>,
}

/// Gives the hub an account in `member` and records it as Cluster `name`. For a member that has
/// that name already, renews its address and credentials. The control plane need not be running.
pub async fn join(hub: &Client, member: &Connection, name: &str) -> Result<Joined, Error> {
    let (proxy, member) = (member.proxy.as_ref().and_then(Proxy::of), &member.client);
    let id = cluster_id(member, Error::Member).await?;
    if id == cluster_id(hub, Error::Hub).await? {
        return Err(Error::IsTheHub);
    }
    let known = known_as(registered(hub).await?, name, Some(&id))?;
    if known.as_ref().is_some_and(|it| it.spec.sync_mode == SyncMode::Pull) {
        return Err(Error::PullMode(name.into()));
    }

    let access = member.config();
    let connection = connection(name, &id, access, proxy.as_ref());
    let (cluster, warnings) = admitted(name, &connection)?;

    let token = Account::new(member, name).grant().await?;
    try_token(access, &token).await.map_err(Error::TokenUnusable)?;
    let credentials = credentials(access, proxy.as_ref(), &token);
    let record = if known.is_some() { Record::Renew(connection) } else { Record::Create(cluster) };
    register(hub, name, record, credentials).await.map_err(Error::Hub)?;
    Ok(Joined { warnings })
}

enum Record {
    Create(Value),
    Renew(Value),
}

/// A new Cluster with these fields. Our own writes skip the webhook, so its rules are applied here.
pub(super) fn admitted(name: &str, fields: &Value) -> Result<(Value, Vec<Warning>), Error> {
    let mut cluster = json!({"metadata": {"name": name}});
    json_patch::merge(&mut cluster, fields);
    let fresh = PerRequest { now: jiff::Timestamp::now(), id: "" };
    admission::apply_defaults(Kind::Cluster, &mut cluster, None, fresh);
    let warnings =
        admission::validate(Kind::Cluster, &cluster, None, AdmissionSettings::default())?;
    Ok((cluster, warnings))
}

/// The Cluster of this name, if there is one. Fails if the name or the member's `id` is another's.
pub(super) fn known_as(
    clusters: Vec<Cluster>,
    name: &str,
    id: Option<&str>,
) -> Result<Option<Cluster>, Error> {
    let (named, others): (Vec<_>, Vec<_>) =
        clusters.into_iter().partition(|cluster| meta::name(&cluster.metadata) == name);
    if let Some(twin) = others.iter().find(|cluster| Some(cluster.spec.id.as_str()) == id) {
        return Err(Error::IdTaken {
            id: twin.spec.id.clone(),
            name: meta::name(&twin.metadata).into(),
        });
    }
    let Some(known) = named.into_iter().next() else { return Ok(None) };
    // Until its agent has called, nobody knows which cluster a Pull member is.
    let is_unclaimed = known.spec.id.is_empty() && known.spec.sync_mode == SyncMode::Pull;
    if id.is_some_and(|id| known.spec.id != id) && !is_unclaimed {
        Err(Error::another_cluster(&known))
    } else if known.metadata.deletion_timestamp.is_some() {
        Err(Error::Leaving(name.into()))
    } else {
        Ok(Some(known))
    }
}

/// The fields of a Cluster that join owns, as a merge patch.
fn connection(name: &str, id: &str, access: &kube::Config, proxy: Option<&Proxy>) -> Value {
    let mut fields = json!({"spec": {
        "id": id,
        "syncMode": SyncMode::Push,
        "apiEndpoint": access.cluster_url.to_string().trim_end_matches('/'),
        "secretRef": {"namespace": CLUSTER_NAMESPACE, "name": name},
        "insecureSkipTLSVerification": access.accept_invalid_certs.then_some(true),
    }});
    if let Some(proxy) = proxy {
        json_patch::merge(&mut fields, &json!({"spec": {"proxyURL": proxy.url}}));
    }
    fields
}

/// The data of the member's Secret, as a merge patch.
fn credentials(access: &kube::Config, proxy: Option<&Proxy>, token: &str) -> Value {
    let bundle = match access.root_cert.as_deref() {
        Some(authorities) => Some(in_pem(authorities)),
        None if access.accept_invalid_certs => None,
        // An empty one stands for the system's roots.
        None => Some(String::new()),
    };
    let encoded = |text: Option<&str>| text.map(|text| BASE64.encode(text));
    let mut data = json!({"token": BASE64.encode(token), "caBundle": encoded(bundle.as_deref())});
    if let Some((proxy, data)) = proxy.zip(data.as_object_mut()) {
        data.insert("proxyAuth".into(), encoded(proxy.login).into());
    }
    data
}

/// A kubeconfig's proxy, with its password apart: that is for the Secret, not the Cluster.
struct Proxy<'a> {
    url: String,
    login: Option<&'a str>,
}

impl<'a> Proxy<'a> {
    fn of(proxy: &'a Uri) -> Option<Self> {
        let authority = proxy.authority()?.as_str();
        let (login, address) =
            authority.rsplit_once('@').map_or((None, authority), |it| (Some(it.0), it.1));
        Some(Self { url: format!("{}://{address}/", proxy.scheme_str()?), login })
    }
}

/// Connects with only what the hub will be given: a kubeconfig can hold more than a Cluster can.
async fn try_token(access: &kube::Config, token: &str) -> Result<(), evenkeel_runtime::Error> {
    let mut config = kube::Config::new(access.cluster_url.clone());
    config.root_cert = access.root_cert.clone();
    config.accept_invalid_certs = access.accept_invalid_certs;
    config.proxy_url = access.proxy_url.clone();
    config.auth_info.token = Some(token.into());
    Client::new(config)?.get_bytes("/api").await.map(drop)
}

async fn register(
    hub: &Client,
    name: &str,
    record: Record,
    credentials: Value,
) -> Result<(), evenkeel_runtime::Error> {
    let hub = &as_installer(hub)?;
    let (clusters, secrets) = (Remote::ours(hub, Kind::Cluster), Remote::namespaced::<Secret>(hub));
    let secret = ObjectKey::new(CLUSTER_NAMESPACE, name);
    let stored = match record {
        Record::Create(cluster) => {
            // The Secret comes first, so that the first health check succeeds. It may be left
            // from an earlier member of this name, whose ownership would get it collected.
            let unowned = json!({"metadata": {"ownerReferences": []}, "data": credentials});
            secrets.ensure(&secret, unowned).await?;
            clusters.create("", cluster).await?
        }
        Record::Renew(connection) => {
            clusters.patch(&ObjectKey::cluster_scoped(name), Part::Main, &connection).await?
        }
    };
    let owner = cluster::as_owner(&stored.decode::<MetadataOnly>()?.metadata);
    let owned = json!({"metadata": {"ownerReferences": [owner]}, "data": credentials});
    secrets.ensure(&secret, owned).await.map(drop)
}

pub(super) fn in_pem(certificates: &[Vec<u8>]) -> String {
    let blocks =
        Vec::from_iter(certificates.iter().map(|der| Pem::new("CERTIFICATE", der.as_slice())));
    pem::encode_many_config(&blocks, EncodeConfig::new().set_line_ending(LineEnding::LF))
}
