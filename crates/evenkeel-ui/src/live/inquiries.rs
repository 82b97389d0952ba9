//! All that a screen shows and that no watch keeps current.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use evenkeel_api::{Kind, MetadataOnly, ObjectKey, RolloutPolicy, WorkloadReference};
use evenkeel_core::claim;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::rollout::ReleaseRecord;
use evenkeel_core::view::floor::Budgets;
use evenkeel_core::view::remainder::Remainder;
use evenkeel_core::view::text::{Block, Section, title};
use evenkeel_core::view::{drain, plan};
use evenkeel_ops::explain::explain;
use evenkeel_ops::reading::events::{self, HUB};
use evenkeel_ops::reading::kinds::Kinds;
use evenkeel_ops::reading::members::Member;
use evenkeel_ops::reading::pods::Lineage;
use evenkeel_ops::reading::{Sight, if_allowed};
use k8s_openapi::api::core::v1::Event;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Live;
use super::members::Local;
use super::recent::{Answer, READ_WITHIN, Recent};
use super::workload::binding_of;

const SECOND: Duration = Duration::from_secs(1);
/// As the commands give a member.
const GREETING_WITHIN: Duration = Duration::from_secs(4);

/// A verb, and what it is done to.
pub(crate) type Right = (&'static str, Kind, ObjectKey);

pub(super) struct Inquiries {
    kinds: Mutex<Option<Arc<Kinds>>>,
    rights: Recent<Right, bool>,
    allowances: Recent<WorkloadReference, Allowance>,
    explanations: Recent<WorkloadReference, Vec<Section>>,
    /// Also by the member, or the hub.
    events: Recent<(WorkloadReference, String), Vec<Event>>,
    /// Also by the member, and the pod that is chosen.
    locals: Recent<(WorkloadReference, String, String), Local>,
    drain_plans: Recent<String, Vec<Block>>,
    remainders: Recent<String, Option<Remainder>>,
}

pub(crate) struct Allowance {
    pub(crate) budgets: Arc<Budgets>,
    /// The policies that may state other budgets, and that the caller may not read.
    pub(crate) unseen: Vec<Kind>,
}

impl Default for Inquiries {
    fn default() -> Self {
        Self {
            kinds: Mutex::default(),
            rights: Recent::every(10 * SECOND),
            allowances: Recent::every(5 * SECOND),
            explanations: Recent::every(3 * SECOND),
            // A server reads all of a namespace's events to find any.
            events: Recent::every(5 * SECOND),
            locals: Recent::every(2 * SECOND),
            drain_plans: Recent::every(2 * SECOND),
            remainders: Recent::every(SECOND / 2),
        }
    }
}

impl Live {
    pub(crate) fn may(self: &Arc<Self>, right: Right) -> Answer<bool> {
        self.ask(&self.inquiries.rights, right, |live, (verb, kind, object)| async move {
            live.hub.may(verb, kind, &object).await
        })
    }

    pub(crate) fn allowance(self: &Arc<Self>, workload: &WorkloadReference) -> Answer<Allowance> {
        self.ask(&self.inquiries.allowances, workload.clone(), |live, workload| async move {
            live.read_allowance(&workload).await
        })
    }

    pub(crate) fn explanation(
        self: &Arc<Self>,
        workload: &WorkloadReference,
    ) -> Answer<Vec<Section>> {
        self.ask(&self.inquiries.explanations, workload.clone(), |live, workload| async move {
            let template = live.template(&workload).await?;
            let explanation = explain(&live.hub, &template).await?;
            Ok(explanation.sections(&workload))
        })
    }

    /// `cluster` may be [`HUB`].
    pub(crate) fn events(
        self: &Arc<Self>,
        workload: &WorkloadReference,
        cluster: &str,
    ) -> Answer<Vec<Event>> {
        let key = (workload.clone(), cluster.to_owned());
        self.ask(&self.inquiries.events, key, |live, (workload, cluster)| async move {
            if cluster == HUB {
                return events::about(&live.hub.client, &workload, None).await;
            }
            let (member, lineage) = live.reach(cluster, &workload).await?;
            events::about(&member.client, &workload, lineage.as_ref()).await
        })
    }

    pub(crate) fn local(
        self: &Arc<Self>,
        workload: &WorkloadReference,
        member: &str,
        pod: &str,
    ) -> Answer<Local> {
        let key = (workload.clone(), member.to_owned(), pod.to_owned());
        self.ask(&self.inquiries.locals, key, |live, (workload, member, pod)| async move {
            let (member, lineage) = live.reach(member, &workload).await?;
            Local::read(&member, lineage.as_ref(), &pod).await
        })
    }

    pub(crate) fn drain_plan(self: &Arc<Self>, cluster: &str) -> Answer<Vec<Block>> {
        self.ask(&self.inquiries.drain_plans, cluster.to_owned(), |live, cluster| async move {
            let Sight { snapshot, is_whole } = live.sight_for_drain(None).await?;
            let describe = move || match is_whole {
                true => plan::describe(&drain::plan(snapshot, &cluster)),
                false => plan::unforeseen(snapshot.placed_on(&cluster)),
            };
            Ok(spawn_blocking(describe).await?)
        })
    }

    pub(crate) fn drain_remainder(self: &Arc<Self>, cluster: &str) -> Answer<Option<Remainder>> {
        self.ask(&self.inquiries.remainders, cluster.to_owned(), |live, cluster| async move {
            live.remainder(&cluster).await
        })
    }

    fn ask<K, V, F>(
        self: &Arc<Self>,
        recent: &Recent<K, V>,
        key: K,
        read: impl Fn(Arc<Self>, K) -> F + Send + 'static,
    ) -> Answer<V>
    where
        K: Ord + Clone + Send + 'static,
        V: Send + Sync + 'static,
        F: Future<Output = anyhow::Result<V>> + Send,
    {
        let live = self.clone();
        recent.get(key, move |key| read(live.clone(), key))
    }

    /// A member that answers, with the workload's copy there if that has pods.
    async fn reach(
        &self,
        member: String,
        workload: &WorkloadReference,
    ) -> anyhow::Result<(Member, Option<Lineage>)> {
        let member = self.hub.member(member);
        let greeted = timeout(GREETING_WITHIN, member.client.greet(READ_WITHIN)).await;
        let greeted = greeted.map_err(|_| anyhow!("no answer in {GREETING_WITHIN:?}"))?;
        if greeted.is_err() {
            self.hub.ensure_proxy().await?;
        }
        greeted?;
        if !self.mirror.workload(&binding_of(workload)).is_some_and(|it| it.has_pods) {
            return Ok((member, None));
        }
        let kinds = self.kinds(workload).await?;
        let kind = kinds.exactly(&workload.api_version, &workload.kind);
        let lineage =
            Lineage::find(&member, kind.context("the hub lacks its kind")?, workload).await?;
        Ok((member, lineage))
    }

    async fn read_allowance(&self, workload: &WorkloadReference) -> anyhow::Result<Allowance> {
        let (template, mut unseen) = (self.template(workload).await?, Vec::new());
        let (mut policy, mut rollout) = (None, None);
        if let Some(key) = claim::claimant(&template.meta) {
            let kind = Kind::policy(!key.namespace.is_empty());
            let found = if_allowed(self.hub.get::<MetadataOnly>(kind, &key).await)?;
            unseen.extend(found.is_none().then_some(kind));
            policy = found.flatten().map(|it| it.metadata);
        }
        let binding =
            self.mirror.workload(&binding_of(workload)).map(|it| it.binding()).transpose()?;
        if let Some(record) =
            binding.as_ref().and_then(ReleaseRecord::of).filter(|it| !it.policy.is_empty())
        {
            let key = ObjectKey::cluster_scoped(&record.policy);
            let found = if_allowed(self.hub.get::<RolloutPolicy>(Kind::RolloutPolicy, &key).await)?;
            unseen.extend(found.is_none().then_some(Kind::RolloutPolicy));
            rollout = found.flatten();
        }
        Ok(Allowance {
            budgets: Arc::new(Budgets::of(&template, policy.as_ref(), rollout.as_ref())),
            unseen,
        })
    }

    async fn template(&self, workload: &WorkloadReference) -> anyhow::Result<Template> {
        let found = self.hub.template(&*self.kinds(workload).await?, workload).await?;
        found.with_context(|| format!("the hub has no {}", title(workload)))
    }

    /// They are discovered again only if the workload's is not among them.
    async fn kinds(&self, workload: &WorkloadReference) -> anyhow::Result<Arc<Kinds>> {
        let known = self.inquiries.kinds.lock().clone();
        if let Some(kinds) =
            known.filter(|it| it.exactly(&workload.api_version, &workload.kind).is_some())
        {
            return Ok(kinds);
        }
        let kinds = Arc::new(Kinds::discover(&self.hub.client).await?);
        Ok(self.inquiries.kinds.lock().insert(kinds).clone())
    }
}
