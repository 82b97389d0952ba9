//! Adding a member to the hub, and removing it.

mod account;
pub mod agent;
mod join;
mod unjoin;

use std::time::Duration;

use evenkeel_api::{Cluster, Kind, ObjectKey};
use evenkeel_core::admission::Denial;
use evenkeel_core::cluster::is_ready;
use evenkeel_core::object::meta;
use evenkeel_runtime::{Client, Remote};

pub use self::join::{Connection, Joined, join};
pub use self::unjoin::{Departure, Unjoined, check_departure, unjoin};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("on the hub")]
    Hub(#[source] evenkeel_runtime::Error),
    #[error("in the member")]
    Member(#[source] evenkeel_runtime::Error),
    #[error("this hub does not serve Clusters; run `evenkeel init` first")]
    NotInstalled,
    #[error(transparent)]
    Invalid(#[from] Denial),
    #[error("the server has no kube-system namespace, whose UID identifies a cluster")]
    NoIdentity,
    #[error(
        "that is the hub itself; name the member with --cluster-kubeconfig or --cluster-context"
    )]
    IsTheHub,
    #[error("this cluster (id {id}) has been registered already, as {name:?}")]
    IdTaken { id: String, name: String },
    #[error(
        "the name {name:?} has been registered for another cluster (id {id}), which is Ready at \
         {address}; nothing was changed. Check the name and the member's context. If it was \
         rebuilt there, first run `evenkeel unjoin {name}` with no --cluster-kubeconfig or \
         --cluster-context"
    )]
    NameTaken { id: String, name: String, address: String },
    #[error(
        "the name {name:?} has been registered for another cluster (id {id}), which is not Ready; \
         nothing was changed. If that one is gone for good, as after a rebuild, run \
         `evenkeel unjoin {name}` with no --cluster-kubeconfig or --cluster-context, which deletes \
         nothing in any member. The name is then free to join"
    )]
    Replaced { id: String, name: String },
    #[error("cluster {0:?} is served by an agent; add --pull, or unjoin it first")]
    PullMode(String),
    #[error(
        "cluster {0:?} has joined without Evenkeel's agent, and changes over only once that is seen to run; leave out -o"
    )]
    HasNoAgent(String),
    #[error(
        "Karmada's agent serves {0:?}; replace it with `evenkeel join {0} --pull`, or remove the member with `kubectl delete cluster {0}`"
    )]
    KarmadasAgent(String),
    #[error(
        "an agent must be able to verify the hub: use an https address, and a kubeconfig without insecure-skip-tls-verify"
    )]
    HubUnverified,
    #[error("cluster {0:?} is still being removed; let `evenkeel unjoin` finish first")]
    Leaving(String),
    #[error("the member's namespace {0} is still being deleted")]
    NamespaceLeaving(&'static str),
    #[error("the member put no token in Secret {0}; is its controller manager running?")]
    NoToken(ObjectKey),
    #[error("the member cannot be reached with its service account's token, as the hub would do")]
    TokenUnusable(#[source] evenkeel_runtime::Error),
    #[error(
        "cluster {name:?} is still being removed after {waited:?}. Run this again to wait longer, or \
         with --force to leave these there as they are. If none gives a reason, see that \
         `evenkeel run` is running and able to reach the member:\n  {}", left.join("\n  ")
    )]
    StillLeaving { name: String, waited: Duration, left: Vec<String> },
}

impl Error {
    /// For a member that is not the cluster which is `known` by its name.
    fn another_cluster(known: &Cluster) -> Self {
        let (id, name) = (known.spec.id.clone(), meta::name(&known.metadata).to_owned());
        if is_ready(known) {
            Self::NameTaken { id, name, address: known.spec.api_endpoint.clone() }
        } else {
            Self::Replaced { id, name }
        }
    }
}

async fn registered(hub: &Client) -> Result<Vec<Cluster>, Error> {
    let clusters = match Remote::ours(hub, Kind::Cluster).list("").await {
        Err(error) if error.is_not_found() => return Err(Error::NotInstalled),
        listed => listed.map_err(Error::Hub)?,
    };
    // The resource quantities are not decoded, so that a bad one in one Cluster stops no other's
    // join.
    let identify = |cluster: &evenkeel_runtime::RawObject| {
        let mut object: serde_json::Value = cluster.decode()?;
        let omit = serde_json::json!({"status": {"resourceSummary": null}, "spec": {"resourceModels": null}});
        json_patch::merge(&mut object, &omit);
        serde_json::from_value(object)
    };
    clusters.iter().map(identify).collect::<Result<_, _>>().map_err(|e| Error::Hub(e.into()))
}

async fn cluster_id(
    server: &Client,
    side: fn(evenkeel_runtime::Error) -> Error,
) -> Result<String, Error> {
    evenkeel_runtime::cluster_id(server).await.map_err(side)?.ok_or(Error::NoIdentity)
}
