//! The hub's objects, read once or followed, for commands, which do not have the control plane's
//! index.

pub mod events;
pub mod kinds;
pub mod leader;
pub mod members;
pub mod pods;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use evenkeel_api::{Binding, Cluster, Customization, Kind, ObjectKey, Work, WorkloadReference};
use evenkeel_core::interpret::rules::{Hook, Rules};
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::rebalance::plan::{BindingKey, Snapshot};
use evenkeel_core::render;
use evenkeel_core::view::text::title;
use evenkeel_core::work::holding::Holding;
use evenkeel_core::work::owner;
use evenkeel_interpret::SharedSandbox;
use evenkeel_runtime::{Client, Error, Remote, Store, Task, WatchFilter, Whole, watch};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Notify;

use self::kinds::Kinds;

const ANSWER_WITHIN: Duration = Duration::from_secs(60);
/// Changes that come together are shown together.
const COALESCE: Duration = Duration::from_millis(200);

pub struct HubReader {
    pub client: Client,
    changed: Arc<Notify>,
}

pub struct Sight {
    pub snapshot: Snapshot,
    /// Without the clusters and the Works, no placement can be foreseen.
    pub is_whole: bool,
}

/// The objects of one kind, kept current.
pub struct Mirror<T: DeserializeOwned + Send + Sync + 'static>(Store<Whole<T>>);

impl HubReader {
    /// Fails if the server is not a hub.
    pub async fn new(client: Client) -> anyhow::Result<Self> {
        if client.resources(&Kind::Cluster.direct_api_version()).await?.is_none() {
            let server = &client.config().cluster_url;
            bail!(
                "{server} is not a hub of this release: choose one with --context, or run `evenkeel init` on it"
            );
        }
        Ok(Self { client, changed: Arc::default() })
    }

    pub fn remote(&self, kind: Kind) -> Remote {
        Remote::ours(&self.client, kind)
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        kind: Kind,
        key: &ObjectKey,
    ) -> anyhow::Result<Option<T>> {
        let read = async {
            Ok::<_, Error>(self.remote(kind).get(key).await?.map(|it| it.decode()).transpose()?)
        };
        read.await.with_context(|| format!("cannot read {kind} {key}"))
    }

    /// An empty namespace stands for all. An unreadable object is left out, with a warning.
    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
    ) -> anyhow::Result<impl Iterator<Item = T> + use<T>> {
        let listed = self.remote(kind).list(namespace).await;
        let listed = listed.with_context(|| format!("cannot list {}", kind.plural()))?;
        Ok(listed.into_iter().filter_map(move |object| {
            let warn = |_: &_| tracing::warn!("ignoring {kind} {}: it is unreadable", object.key());
            object.decode().inspect_err(warn).ok()
        }))
    }

    pub async fn cluster(&self, name: &str) -> anyhow::Result<Cluster> {
        let found = self.get(Kind::Cluster, &ObjectKey::cluster_scoped(name)).await?;
        found.ok_or_else(|| anyhow!("the hub has no cluster {name:?}; see `evenkeel get clusters`"))
    }

    /// `None` if the hub has no such object, or no such kind.
    pub async fn template(
        &self,
        served: &Kinds,
        object: &WorkloadReference,
    ) -> anyhow::Result<Option<Template>> {
        let Some(kind) = served.exactly(&object.api_version, &object.kind) else { return Ok(None) };
        let key = ObjectKey::new(&object.namespace, &object.name);
        let found = Remote::new(self.client.clone(), kind.clone()).get(&key).await;
        let found = found.with_context(|| format!("cannot read {}", title(object)))?;
        let Some(found) = found else { return Ok(None) };
        // A parser's message may quote the object, which may be a Secret. Only nesting can keep
        // what a server sends from being read as JSON.
        let too_deep =
            |_| anyhow!("{} cannot be read or sent: {}", title(object), render::Error::TooDeep);
        let mut found = found.decode().map_err(too_deep)?;
        manifest::set_kind(&mut found, &object.api_version, &object.kind);
        Template::new(found).map(Some).map_err(|_| anyhow!("{} is unreadable", title(object)))
    }

    /// Everything that a placement depends on.
    pub async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        let (clusters, namespaced, cluster_scoped, works) = tokio::try_join!(
            self.list::<Cluster>(Kind::Cluster, ""),
            self.list::<Binding>(Kind::ResourceBinding, ""),
            self.list::<Binding>(Kind::ClusterResourceBinding, ""),
            self.list::<Work>(Kind::Work, ""),
        )?;
        let copies = works.filter_map(|work| copy_in(&work));
        let bindings = namespaced.chain(cluster_scoped);
        Ok(Snapshot::new(clusters.collect(), bindings, copies, Timestamp::now()))
    }

    /// The snapshot, or for a caller who may not read the whole fleet, the bindings of one namespace alone.
    pub async fn sight(&self, namespace: &str) -> anyhow::Result<Sight> {
        if let Some(snapshot) = if_allowed(self.snapshot().await)? {
            return Ok(Sight { snapshot, is_whole: true });
        }
        let bindings = self.list(Kind::ResourceBinding, namespace).await?;
        let snapshot = Snapshot::new(Vec::new(), bindings, [], Timestamp::now());
        Ok(Sight { snapshot, is_whole: false })
    }

    /// The rules of any object's kind. They are the built-in ones if the caller may not read customizations.
    pub async fn rules(&self) -> anyhow::Result<impl Fn(&Value) -> Rules + use<>> {
        let listed = if_allowed(self.list(Kind::ResourceInterpreterCustomization, "").await)?;
        let customizations: Vec<Arc<Customization>> = listed.into_iter().flatten().collect();
        Ok(move |object: &Value| {
            let Identity { api_version, kind, .. } = Identity::of(object);
            let own = customizations.iter().filter(|it| {
                it.spec.target.api_version == api_version && it.spec.target.kind == kind
            });
            own.fold(Rules::of(object), |rules, it| rules.with(it.clone(), &SharedSandbox))
        })
    }

    /// The interpreter webhooks, if the caller may read them.
    pub async fn hooks(&self) -> anyhow::Result<Vec<Arc<Hook>>> {
        let listed = self.list(Kind::ResourceInterpreterWebhookConfiguration, "").await;
        Ok(if_allowed(listed)?.into_iter().flatten().flat_map(Hook::all_of).collect())
    }

    /// An empty namespace or name in `object` stands for all.
    pub async fn may(&self, verb: &str, kind: Kind, object: &ObjectKey) -> anyhow::Result<bool> {
        let request = json!({
            "verb": verb, "group": kind.group(), "resource": kind.plural(),
            "namespace": object.namespace, "name": object.name,
        });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let review: Value =
            self.client.post(path, &json!({"spec": {"resourceAttributes": request}})).await?;
        Ok(review.pointer("/status/allowed") == Some(&Value::Bool(true)))
    }

    /// Follows a kind in one namespace, or in all if that is empty.
    pub async fn mirror<T: DeserializeOwned + Send + Sync + 'static>(
        &self,
        kind: Kind,
        namespace: &str,
    ) -> anyhow::Result<Mirror<T>> {
        let namespace = Some(namespace.to_owned()).filter(|name| !name.is_empty());
        self.mirror_matching(kind, WatchFilter { namespace, ..Default::default() }).await
    }

    pub async fn mirror_matching<T: DeserializeOwned + Send + Sync + 'static>(
        &self,
        kind: Kind,
        filter: WatchFilter,
    ) -> anyhow::Result<Mirror<T>> {
        // A watch would try for ever, and say only in the log that it is refused.
        let glance =
            WatchFilter { fields: Some("metadata.name=none".into()), ..WatchFilter::default() };
        let glance = if filter.fields.is_some() { &filter } else { &glance };
        let tried = self
            .remote(kind)
            .list_matching(filter.namespace.as_deref().unwrap_or_default(), glance)
            .await;
        tried.with_context(|| format!("cannot list {}", kind.plural()))?;
        let changed = self.changed.clone();
        let store = Store::watch(self.remote(kind), filter, move |_| changed.notify_one());
        in_time(store.synced()).await.with_context(|| format!("cannot list {}", kind.plural()))?;
        Ok(Mirror(store))
    }

    /// Has [`Self::changed`] return for changes to these objects too, until the result is dropped.
    pub fn heed(&self, remote: Remote, filter: WatchFilter) -> Task {
        let changed = self.changed.clone();
        Task::spawn(watch(remote, filter, move |_| changed.notify_one()))
    }

    /// Waits until any mirror has changed.
    pub async fn changed(&self) {
        self.changed.notified().await;
        tokio::time::sleep(COALESCE).await;
    }
}

/// What a Work holds, and for which binding.
pub(crate) fn copy_in(work: &Work) -> Option<(BindingKey, Holding)> {
    let (namespace, name) = owner::binding_of(&work.metadata)?;
    Some(((namespace.into(), name.into()), Holding::of(work)))
}

/// `None` if the caller lacks the right.
pub fn if_allowed<T>(outcome: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match outcome {
        Err(error) if error.downcast_ref().is_some_and(Error::is_forbidden) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Why a write failed. The control plane serves the hub's webhooks, so writes need it.
pub fn refusal(error: Error) -> anyhow::Error {
    match error {
        Error::Refused { code: 500, message, .. } if message.contains("failed calling webhook") => {
            anyhow!("{message}; see that `evenkeel run` is running")
        }
        error => error.into(),
    }
}

/// Gives a deadline to a request that has none of its own.
pub async fn in_time<T>(request: impl Future<Output = T>) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(ANSWER_WITHIN, request).await;
    answer.map_err(|_| anyhow!("no answer from the hub in {ANSWER_WITHIN:?}"))
}

impl<T: DeserializeOwned + Send + Sync + 'static> Mirror<T> {
    pub fn all(&self) -> impl Iterator<Item = Arc<T>> + use<T> {
        self.0.all().into_iter().map(|(_, whole)| whole.0.clone())
    }
}
