//! One agent, from its first call to the hub until it ends.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Cluster, Kind, ObjectKey, names};
use evenkeel_core::cluster::{AgentNote, agents_patience};
use evenkeel_member::Executor;
use evenkeel_runtime::{
    Client, Deposed, Election, LeaseTiming, Remote, RetryLimits, Task, cluster_id, describe,
    identity,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::sleep;

use crate::credential::Credential;
use crate::errands;
use crate::health::Health;
use crate::view::{News, View};

const LEASE: LeaseTiming = LeaseTiming {
    duration: Duration::from_secs(20),
    renew_deadline: Duration::from_secs(15),
    retry_period: Duration::from_secs(4),
};
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// The hub cannot hurry a refused Work for which a move waits, as it does for a Push member.
const RETRY_WORKS_WITHIN: Duration = Duration::from_secs(20);

pub struct Options {
    pub cluster: String,
    pub token_lifetime: Duration,
    /// A port that this process holds, which tells it from any other on its Lease.
    pub address: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the hub knows {name} as the cluster with the id {known}, and this one's is {own}")]
    OtherCluster { name: String, known: String, own: String },
    #[error("the Secret from `evenkeel join --pull` now names another hub")]
    OtherHub,
    #[error(transparent)]
    Deposed(#[from] Deposed),
}

/// Says whether the agent is at work, or could be. A standby is ready, so that a rollout ends the old
/// agent only for one that reaches the hub.
#[derive(Clone, Default)]
pub struct Readiness(Arc<OnceLock<Arc<View>>>);

impl Readiness {
    pub fn obstacle(&self) -> Option<&'static str> {
        match self.0.get() {
            None => Some("it has not joined the hub"),
            Some(view) if !view.hub.was_served_within(LEASE.renew_deadline) => {
                Some("the hub does not serve it")
            }
            Some(view) => view.obstacle().filter(|_| view.holds_lease()),
        }
    }
}

/// Serves the member until `ending` comes, and then frees its Lease.
pub async fn run(
    member: Client,
    options: Options,
    readiness: Readiness,
    ending: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mut election = None;
    let outcome = tokio::select! {
        failure = join(member, options, readiness, &mut election) => Err(failure),
        () = ending => Ok(()),
    };
    if let Some(election) = election {
        election.resign().await;
    }
    outcome
}

async fn join(
    member: Client,
    options: Options,
    readiness: Readiness,
    election: &mut Option<Election>,
) -> Error {
    let name = options.cluster.as_str();
    let own = until("the member's namespace kube-system", || cluster_id(&member)).await;
    let mut credential = Credential::new(&member, name, options.token_lifetime);
    let hub = credential.connect().await;

    let serving = async {
        let (clusters, key) = (Remote::ours(&hub, Kind::Cluster), ObjectKey::cluster_scoped(name));
        let known = until("its Cluster", || clusters.read::<Cluster>(&key)).await.spec.id;
        if !known.is_empty() && known != own {
            return Error::OtherCluster { name: name.into(), known, own };
        }
        let note = Arc::new(Mutex::new(AgentNote { id: own.clone(), ..AgentNote::default() }));
        let (lease, noted) = (ObjectKey::new(names::CLUSTER_NAMESPACE, name), note.clone());
        let election = election.insert(
            Election::new(&hub, lease, identity(options.address), LEASE)
                .waiting(agents_patience)
                .noting(annotation::AGENT_NOTE, move || json!(*noted.lock()).to_string())
                .noting(annotation::VERSION, || env!("CARGO_PKG_VERSION").into()),
        );

        let (news, heard) = unbounded_channel();
        let clients = [&member, &hub].map(|it| it.clone().behind(Some(election.fence())));
        let view =
            readiness.0.get_or_init(|| View::watch(name, own, clients, &news).into()).clone();
        let retries = RetryLimits { max_delay: RETRY_WORKS_WITHIN, ..RetryLimits::default() };
        let executor = Arc::new(Executor::start(name, view.clone(), retries, Arc::default()));
        let health =
            Health { view: view.clone(), note, note_changed: election.news(), news: news.clone() };
        let (fence, resumed) = (election.fence(), view.clone());
        let _parts = [
            Task::spawn(health.run()),
            Task::spawn(errands::run(view.clone(), executor.clone())),
            Task::spawn(hand_on(heard, view, executor)),
            Task::spawn(async move {
                loop {
                    fence.opened().await;
                    resumed.catch_up().await;
                    tracing::info!("in touch with the hub");
                    resumed.cluster_changed.notify_one();
                    let _unless_it_is_ending = news.send(News::Everything);
                }
            }),
        ];
        election.run().await.into()
    };
    tokio::select! {
        failure = serving => failure,
        () = credential.keep_up(&hub) => Error::OtherHub,
    }
}

async fn hand_on(mut heard: UnboundedReceiver<News>, view: Arc<View>, executor: Arc<Executor>) {
    let send_all = || view.works.all().into_iter().for_each(|(key, _)| executor.send(key));
    while let Some(news) = heard.recv().await {
        match news {
            News::Work(key) => executor.send(key),
            News::Everything => send_all(),
            News::Reachability => {
                executor.reconnect();
                send_all();
            }
        }
    }
}

/// Reads something until it is there, and says once that it waits.
async fn until<T, F: Future<Output = Result<Option<T>, evenkeel_runtime::Error>>>(
    what: &str,
    read: impl Fn() -> F,
) -> T {
    let mut has_said = false;
    loop {
        let why = match read().await {
            Ok(Some(found)) => return found,
            Ok(None) => "there is none".into(),
            Err(error) => describe(&error),
        };
        if !std::mem::replace(&mut has_said, true) {
            tracing::warn!("cannot read {what}, still trying: {why}");
        }
        sleep(RETRY_AFTER).await;
    }
}
