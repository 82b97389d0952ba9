//! The watches behind the index, each with the way to write to its kind.

use std::sync::{Arc, Weak};

use evenkeel_api::keys::label;
use evenkeel_api::{
    Cluster, CronFederatedHpa, FederatedQuota, Kind, KindName, ObjectKey, RebalancePolicy,
    RolloutPolicy, WorkloadRebalancer, names,
};
use evenkeel_core::interpret::rules::{Definition, Rules};
use evenkeel_core::object::manifest::Identity;

use evenkeel_core::render::content;
use evenkeel_member::hub::{HubWorks, Rulebook, StoredCustomization, StoredHooks, Webhooks};
use evenkeel_runtime::{CacheChange, Cached, Client, Error, Remote, Store, WatchFilter, Whole};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::change::Observers;
use super::definitions::KindDefinitions;

use super::{
    Change, ContentSecret, Observer, RevisionSecret, Scoped, StoredAutoscaler, StoredBinding,
    StoredOverride, StoredPolicy, StoredTemplate, StoredWork, Templates, Versions,
};
use crate::Options;
use crate::links::Links;

const WEBHOOK_ANSWER_BYTES: usize = 32 << 20;

pub(crate) struct Stores {
    pub(crate) client: Client,
    pub(crate) links: Links,
    pub(crate) clusters: Store<Whole<Cluster>>,
    pub(crate) works: Store<StoredWork>,
    pub(crate) content_secrets: Store<ContentSecret>,
    pub(crate) rebalancers: Store<Whole<WorkloadRebalancer>>,
    pub(crate) rebalance_policies: Store<Whole<RebalancePolicy>>,
    pub(crate) autoscalers: Store<StoredAutoscaler>,
    pub(crate) cron_autoscalers: Store<Whole<CronFederatedHpa>>,
    pub(crate) revisions: Store<RevisionSecret>,
    pub(crate) quotas: Store<Whole<FederatedQuota>>,
    pub(super) rollout_policies: Store<Whole<RolloutPolicy>>,
    pub(super) policies: Scoped<StoredPolicy>,
    pub(super) overrides: Scoped<StoredOverride>,
    pub(super) bindings: Scoped<StoredBinding>,
    pub(super) templates: Templates,
    pub(crate) rulebook: Rulebook,
    definitions: KindDefinitions,
    observers: Arc<Observers>,
}

impl Stores {
    /// Begins to fill the caches. Templates follow kind by kind, with [`Self::watch_templates`].
    pub(crate) fn watch(client: Client, options: &Options) -> Self {
        let observers = Arc::<Observers>::default();
        let watcher = Watcher { client: &client, observers: &observers };
        let (told, answered) = (observers.clone(), observers.clone());
        let labelled = WatchFilter {
            labels: Some(format!("{}=true", content::LABEL)),
            ..WatchFilter::default()
        };
        let numbered = WatchFilter {
            namespace: Some(names::SYSTEM_NAMESPACE.into()),
            labels: Some(label::REVISION.into()),
            fields: None,
        };
        Self {
            links: Links::new(&client, options, move |name, change| {
                told.tell(&Change::Link(name, change))
            }),
            clusters: watcher.ours(Kind::Cluster, |all, it| all.tell(&Change::Cluster(it))),
            works: watcher.ours(Kind::Work, |all, it| all.tell(&Change::Work(it))),
            content_secrets: watcher.some(
                Remote::namespaced::<Secret>(&client),
                labelled,
                |all, it| all.tell(&Change::ContentSecret(it)),
            ),
            rebalancers: watcher
                .ours(Kind::WorkloadRebalancer, |all, it| all.tell(&Change::Rebalancer(it))),
            rebalance_policies: watcher
                .ours(Kind::RebalancePolicy, |all, it| all.tell(&Change::RebalancePolicy(it))),
            autoscalers: watcher
                .ours(Kind::FederatedHpa, |all, it| all.tell(&Change::Autoscaler(it))),
            cron_autoscalers: watcher
                .ours(Kind::CronFederatedHpa, |all, it| all.tell(&Change::CronAutoscaler(it))),
            revisions: watcher.some(Remote::namespaced::<Secret>(&client), numbered, |all, it| {
                all.tell(&Change::Revision(it))
            }),
            rollout_policies: watcher
                .ours(Kind::RolloutPolicy, |all, it| all.tell(&Change::RolloutPolicy(it))),
            quotas: watcher
                .ours(Kind::FederatedResourceQuota, |all, it| all.tell(&Change::Quota(it))),
            policies: watcher.twins(Kind::policy, |all, it| all.tell(&Change::Policy(it))),
            overrides: watcher
                .twins(Kind::override_policy, |all, it| all.tell(&Change::Override(it))),
            bindings: watcher.twins(Kind::binding, |all, it| all.tell(&Change::Binding(it))),
            templates: Templates::default(),
            rulebook: Rulebook {
                customizations: watcher
                    .ours(Kind::ResourceInterpreterCustomization, tell_of_scripts),
                hooks: watcher.ours(Kind::ResourceInterpreterWebhookConfiguration, tell_of_hooks),
                webhooks: Webhooks::new(Some(client.clone()), WEBHOOK_ANSWER_BYTES, move |asker| {
                    answered.tell(&Change::Answered(asker))
                }),
            },
            definitions: KindDefinitions::default(),
            observers,
            client,
        }
    }

    /// From now on, each change is told to these. Only the first call counts.
    pub(crate) fn subscribe(&self, observers: Vec<Weak<dyn Observer>>) {
        self.observers.set(observers);
    }

    pub(crate) fn tell_everything(&self) {
        self.observers.tell(&Change::Everything);
    }

    /// Waits until the caches hold every write made before `moment`. With none, waits until absence
    /// from a cache means absence from the hub.
    pub(crate) async fn catch_up(&self, moment: Option<tokio::time::Instant>) {
        tokio::join!(
            self.clusters.catch_up(moment),
            self.works.catch_up_by_marking(moment),
            self.content_secrets.catch_up(moment),
            self.rebalancers.catch_up(moment),
            self.rebalance_policies.catch_up(moment),
            self.autoscalers.catch_up(moment),
            self.cron_autoscalers.catch_up(moment),
            self.revisions.catch_up(moment),
            self.rollout_policies.catch_up(moment),
            self.quotas.catch_up(moment),
            self.policies.catch_up(moment),
            self.overrides.catch_up(moment),
            self.bindings.catch_up_by_marking(moment),
            self.templates.catch_up(moment),
            self.rulebook.catch_up(moment),
        );
    }

    /// Starts the watch on a kind, unless it runs. Returns false if the hub does not serve the kind.
    pub(crate) async fn watch_templates(&self, kind: &KindName) -> Result<bool, Error> {
        if self.templates.store(kind).is_some() {
            return Ok(true);
        }
        let Some(served) = self.client.discover(&kind.api_version, &kind.kind).await? else {
            return Ok(false);
        };
        let (observers, defined) = (self.observers.clone(), kind.clone());
        let redefined = move || observers.tell(&Change::Customized(&defined));
        self.definitions.watch(&self.client, (kind, &served), redefined).await?;
        let (observers, watched) = (self.observers.clone(), kind.clone());
        let listener = move |change: CacheChange<StoredTemplate>| match change {
            CacheChange::Object { key, old, new } => {
                observers.tell(&Change::Template(&watched, Versions { key, old, new }))
            }
            CacheChange::Synced => observers.tell(&Change::Listed(&watched)),
        };
        let remote = Remote::new(self.client.clone(), served);
        self.templates.add(kind, || Store::watch(remote, WatchFilter::default(), listener));
        Ok(true)
    }

    pub(crate) fn unwatch_templates(&self, kind: &KindName) {
        self.templates.remove(kind);
        self.definitions.unwatch(kind);
    }

    pub(crate) fn template_store(&self, kind: &KindName) -> Option<Arc<Store<StoredTemplate>>> {
        self.templates.store(kind)
    }

    pub(crate) fn policy_store(&self, key: &ObjectKey) -> &Store<StoredPolicy> {
        self.policies.store(key)
    }

    pub(crate) fn binding_store(&self, key: &ObjectKey) -> &Store<StoredBinding> {
        self.bindings.store(key)
    }

    pub(crate) fn template_rules(&self, template: &Value) -> Rules {
        let Identity { api_version, kind, .. } = Identity::of(template);
        let definition = self.definition(&KindName::new(api_version, kind));
        self.rulebook.for_template(template).defined_by(template, definition)
    }

    /// Of a kind whose templates are watched.
    pub(crate) fn definition(&self, kind: &KindName) -> Definition {
        self.definitions.of(kind)
    }

    pub(crate) fn hub_works(&self) -> HubWorks<'_> {
        HubWorks { works: &self.works, content_secrets: &self.content_secrets }
    }
}

fn tell_of_scripts(observers: &Observers, versions: Versions<StoredCustomization>) {
    if versions.differ_in(|it| &it.0.spec) {
        versions.both().for_each(|it| observers.tell(&Change::Customized(&it.target())));
    }
}

/// A webhook's rules may have wildcards, and are seldom edited.
fn tell_of_hooks(observers: &Observers, versions: Versions<StoredHooks>) {
    if versions.differ_in(StoredHooks::version) {
        observers.tell(&Change::Everything);
    }
}

struct Watcher<'a> {
    client: &'a Client,
    observers: &'a Arc<Observers>,
}

/// Tells the observers of a change to one kind.
type Notifier<T> = fn(&Observers, Versions<T>);

impl Watcher<'_> {
    fn twins<T: Cached>(&self, kind: fn(bool) -> Kind, notifier: Notifier<T>) -> Scoped<T> {
        Scoped::new(|is_namespaced| self.ours(kind(is_namespaced), notifier))
    }

    fn ours<T: Cached>(&self, kind: Kind, notifier: Notifier<T>) -> Store<T> {
        self.some(Remote::ours(self.client, kind), WatchFilter::default(), notifier)
    }

    fn some<T: Cached>(
        &self,
        remote: Remote,
        filter: WatchFilter,
        notifier: Notifier<T>,
    ) -> Store<T> {
        let observers = self.observers.clone();
        Store::watch(remote, filter, move |change| {
            if let CacheChange::Object { key, old, new } = change {
                notifier(&observers, Versions { key, old, new });
            }
        })
    }
}
