//! The little that an agent may see of the hub: its Cluster, its Works, and the rules for kinds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use evenkeel_api::{Cluster, Kind, Lookup, MetadataOnly, ObjectKey, Work, names};

use evenkeel_core::cluster::{self, AgentSettings};
use evenkeel_core::event::{Event, Importance};
use evenkeel_core::facts::{
    Briefing, Contact, EventLevel, MemberFacts, MemberView, Orders, WorkSummary,
};
use evenkeel_core::interpret::rules::Rules;
use evenkeel_core::object::meta;
use evenkeel_core::render::content;
use evenkeel_member::hub::{
    Asker, ContentSecret, Duty, Events, HubWorks, Rulebook, StoredWork, Upstream, Webhooks,
};
use evenkeel_runtime::{CacheChange, Client, Error, Remote, Store, WatchFilter, Whole, describe};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

const WEBHOOK_ANSWER_BYTES: usize = 2 << 20;

/// What the executor or the prober must hear of.
pub(crate) enum News {
    Work(ObjectKey),
    /// Any Work may be affected.
    Everything,
    /// The member has begun or ceased to answer.
    Reachability,
}

pub(crate) struct View {
    pub(crate) name: String,
    /// Of the cluster that the agent runs in.
    pub(crate) id: String,
    /// Both clients write only while the agent holds its Lease.
    pub(crate) member: Client,
    pub(crate) hub: Client,
    pub(crate) clusters: Store<Whole<Cluster>>,
    pub(crate) works: Store<StoredWork>,
    pub(crate) contact: Mutex<Contact>,
    pub(crate) cluster_changed: Arc<Notify>,
    content_secrets: Store<ContentSecret>,
    rulebook: Rulebook,
    events: Events,
    has_caught_up: AtomicBool,
}

impl View {
    pub(crate) fn watch(
        name: &str,
        id: String,
        [member, hub]: [Client; 2],
        news: &UnboundedSender<News>,
    ) -> Self {
        let space = names::execution_namespace(name);
        let own = WatchFilter { namespace: Some(space.clone()), ..WatchFilter::default() };
        let contents =
            WatchFilter { labels: Some(format!("{}=true", content::LABEL)), ..own.clone() };
        let teller = || {
            let news = news.clone();
            move |it| drop(news.send(it))
        };
        let (tell, cluster_changed) = (teller(), Arc::<Notify>::default());
        let changed = cluster_changed.clone();
        let on_cluster = move |change: CacheChange<Whole<Cluster>>| {
            let CacheChange::Object { old, new, .. } = change else { return };
            changed.notify_one();
            let is_routine = old.zip(new).is_some_and(|(old, new)| {
                cluster::difference([Some(&old.0), Some(&new.0)]) != cluster::Difference::More
                    && old.0.metadata.annotations == new.0.metadata.annotations
            });
            if !is_routine {
                tell(News::Everything);
            }
        };
        let tell = teller();
        let on_work = move |change: CacheChange<StoredWork>| {
            if let CacheChange::Object { key, old, new } = change
                && old.map(|it| it.summary.orders) != new.map(|it| it.summary.orders)
            {
                tell(News::Work(key.clone()));
            }
        };
        let (of_script, of_hook, of_answer) = (teller(), teller(), teller());
        let rulebook = Rulebook {
            customizations: Store::watch(
                Remote::ours(&hub, Kind::ResourceInterpreterCustomization),
                WatchFilter::default(),
                move |_| of_script(News::Everything),
            ),
            hooks: Store::watch(
                Remote::ours(&hub, Kind::ResourceInterpreterWebhookConfiguration),
                WatchFilter::default(),
                move |_| of_hook(News::Everything),
            ),
            // The hub's Services have addresses that mean nothing in this cluster.
            webhooks: Webhooks::new(None, WEBHOOK_ANSWER_BYTES, move |asker| {
                if let Asker::Work(key) = asker {
                    of_answer(News::Work(key.clone()));
                }
            }),
        };
        Self {
            clusters: Store::watch(
                Remote::ours(&hub, Kind::Cluster),
                WatchFilter::named(&ObjectKey::cluster_scoped(name)),
                on_cluster,
            ),
            works: Store::watch(Remote::ours(&hub, Kind::Work), own, on_work),
            content_secrets: Store::watch(Remote::namespaced::<Secret>(&hub), contents, |_| ()),
            rulebook,
            events: Events::new(&hub, EventLevel::All, Some(&space)),
            contact: Mutex::new(Contact::NONE),
            has_caught_up: AtomicBool::new(false),
            name: name.into(),
            cluster_changed,
            id,
            member,
            hub,
        }
    }

    /// Nothing is done in the member until the caches hold every write made so far.
    pub(crate) async fn catch_up(&self) {
        self.has_caught_up.store(false, Ordering::Release);
        let now = Some(Instant::now());
        tokio::join!(
            self.clusters.catch_up(now),
            self.works.catch_up(now),
            self.content_secrets.catch_up(now),
            self.rulebook.catch_up(now),
        );
        self.has_caught_up.store(true, Ordering::Release);
    }

    pub(crate) fn cluster(&self) -> Option<Arc<Cluster>> {
        Some(self.clusters.listed(&ObjectKey::cluster_scoped(&self.name))?.0.clone())
    }

    /// Present once the hub has taken this agent, in this cluster, for the member's.
    pub(crate) fn settings(&self) -> Option<AgentSettings> {
        AgentSettings::of(&*self.cluster().filter(|it| it.spec.id == self.id)?)
    }

    pub(crate) fn holds_lease(&self) -> bool {
        self.hub.fence().is_some_and(|fence| fence.is_open())
    }

    /// Why the agent does nothing just now.
    pub(crate) fn obstacle(&self) -> Option<&'static str> {
        if !self.holds_lease() {
            Some("it does not hold its Lease on the hub")
        } else if !self.has_caught_up.load(Ordering::Acquire) {
            Some("it has yet to read its Works")
        } else {
            self.settings().is_none().then_some("the control plane has not admitted it")
        }
    }
}

impl MemberFacts for View {
    fn member(&self) -> MemberView {
        let cluster = self.cluster();
        let is_leaving = cluster.as_ref().is_some_and(|it| meta::is_terminating(&it.metadata));
        MemberView { cluster, is_leaving, contact: *self.contact.lock() }
    }

    fn rules(&self, object: &Value) -> Rules {
        self.rulebook.for_copy(object)
    }

    fn marks_autoscaled(&self) -> bool {
        self.settings().is_some_and(|it| it.marks_autoscaled)
    }

    fn work(&self, name: &str) -> Option<Work> {
        self.works().get(&ObjectKey::new(&names::execution_namespace(&self.name), name)).ok()?
    }

    fn find_work(
        &self,
        is_wanted: &mut dyn FnMut(&ObjectKey, &WorkSummary) -> bool,
    ) -> Option<(ObjectKey, Arc<WorkSummary>)> {
        let space = names::execution_namespace(&self.name);
        let (key, stored) =
            self.works.find_in_namespace(&space, |key, it| is_wanted(key, &it.summary))?;
        Some((key, stored.summary.clone()))
    }

    fn briefing(&self, work: &Work) -> Briefing {
        Briefing::on(&work.metadata)
    }

    fn is_orphan(&self, work: &WorkSummary) -> bool {
        work.is_noted_as_orphan
    }
}

impl Upstream for View {
    fn duty(&self) -> Duty {
        if self.obstacle().is_none() { Duty::Serve } else { Duty::Standby }
    }

    fn connection(&self) -> Option<Client> {
        Some(self.member.clone())
    }

    fn works(&self) -> HubWorks<'_> {
        HubWorks { works: &self.works, content_secrets: &self.content_secrets }
    }

    fn tell(&self, event: Event) {
        if event.importance != Importance::Success
            || self.settings().is_some_and(|it| it.tells_successes)
        {
            self.events.publish(event);
        }
    }

    fn confirm<'a>(&'a self, work: &'a Work) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            // Whatever goes wrong is no fault of the manifest's, and must not be reported as one.
            let unconfirmed = |cause| Error::Unreachable { server: "the hub".into(), cause };
            let stored = self.works.remote().get(&ObjectKey::of(&work.metadata)).await;
            let stored = stored.map_err(|error| unconfirmed(describe(&error)))?;
            let Some(stored) = stored else { return Err(unconfirmed("the Work is gone".into())) };
            self.works.put_reply(&stored);
            let MetadataOnly { metadata } = stored.decode()?;
            if metadata.uid == work.metadata.uid
                && Orders::on(&metadata) == Orders::on(&work.metadata)
            {
                return Ok(());
            }
            Err(Error::Refused {
                code: 409,
                reason: "Conflict".into(),
                message: "the Work has changed".into(),
            })
        })
    }

    /// The hub answers on the Work: it lets that go, or orders the copy's removal.
    fn its_namespace<'a>(&'a self, _: &'a Work) -> BoxFuture<'a, Result<Lookup<()>, Error>> {
        Box::pin(async { Ok(Lookup::Unknown) })
    }
}
