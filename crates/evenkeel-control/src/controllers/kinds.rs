//! Watches the kinds of templates that something needs, and no others. A standby does so too.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::KindName;
use evenkeel_core::facts::{BindingTag, Facts, Settings};
use evenkeel_runtime::{Error, Next, Queue};
use futures::future::BoxFuture;

use super::{Controller, Handles};
use crate::index::{Change, Observer, PolicyTag, StoredBinding, StoredPolicy};

const WORKERS: usize = 4;
/// A kind that is no longer needed stays watched for this long, in case it is needed again.
const UNWATCH_AFTER: Duration = Duration::from_secs(30);
/// How often to ask again for a kind that a policy names and the hub does not serve.
const REDISCOVER_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Kinds {
    handles: Arc<Handles>,
    queue: Arc<Queue<KindName>>,
}

impl Kinds {
    pub(super) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        Arc::new(Self { handles: handles.clone(), queue: Queue::new("kind", handles.retries) })
    }

    async fn reconcile(self: Arc<Self>, kind: KindName) -> Result<Next, Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let is_selected = index.policies().has_tag(&PolicyTag::Kind(kind.clone()))
            && !index.settings().exclusions.has_kind(&kind.api_version, &kind.kind);
        let is_bound = index.bindings().has_tag(&BindingTag::Kind(kind.clone()))
            || kind == KindName::PRIORITY_CLASS
                && index.policies().has_tag(&PolicyTag::Prioritizes);
        if !is_selected && !is_bound && !standing_kinds(index.settings()).contains(&kind) {
            writer.stores.unwatch_templates(&kind);
            return Ok(Next::OnChange);
        }
        match writer.stores.watch_templates(&kind).await {
            Ok(true) | Err(Error::InvalidName(_)) => Ok(Next::OnChange),
            Ok(false) => Ok(Next::After(REDISCOVER_AFTER)),
            Err(error) => Err(error),
        }
    }

    fn queue<T>(&self, old: Option<&T>, new: Option<&T>, kinds_of: fn(&T) -> Vec<KindName>) {
        let [old, new] = [old, new].map(|version| version.map(kinds_of).unwrap_or_default());
        for kind in old.iter().filter(|kind| !new.contains(kind)) {
            self.queue.add_within(kind.clone(), UNWATCH_AFTER);
        }
        new.into_iter().filter(|kind| !old.contains(kind)).for_each(|kind| self.queue.add(kind));
    }
}

impl Observer for Kinds {
    fn notice(&self, change: &Change) {
        match change {
            Change::Policy(policy) => self.queue(policy.old, policy.new, selected_by),
            Change::Binding(binding) => self.queue(binding.old, binding.new, bound_by),
            Change::Everything => {
                let index = &self.handles.index;
                index
                    .policies()
                    .all()
                    .iter()
                    .for_each(|(_, it)| self.queue(None, Some(&**it), selected_by));
                index
                    .bindings()
                    .all()
                    .iter()
                    .for_each(|(_, it)| self.queue(None, Some(&**it), bound_by));
            }
            _ => {}
        }
    }
}

impl Controller for Kinds {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move { self.queue.run(WORKERS, |kind| self.clone().reconcile(kind)).await })
    }
}

fn selected_by(stored: &StoredPolicy) -> Vec<KindName> {
    stored
        .policy
        .spec
        .resource_selectors
        .iter()
        .map(|it| KindName::new(&it.api_version, &it.kind))
        .chain(stored.policy.spec.schedule_priority.iter().map(|_| KindName::PRIORITY_CLASS))
        .collect()
}

fn bound_by(stored: &StoredBinding) -> Vec<KindName> {
    stored.summary.kinds()
}

/// The kinds that are needed whatever the policies say.
fn standing_kinds(Settings { controllers, .. }: &Settings) -> Vec<KindName> {
    let marked = ["Deployment", "StatefulSet"].map(|kind| KindName::new("apps/v1", kind));
    let for_the_marker =
        marked.into_iter().chain([KindName::AUTOSCALER]).filter(|_| controllers.marker);
    for_the_marker.chain(controllers.namespace.then_some(KindName::NAMESPACE)).collect()
}

/// Starts the watches that are always needed. No pass may run before this has returned.
pub(crate) async fn watch_standing_kinds(
    Handles { index, writer, .. }: &Handles,
) -> Result<(), Error> {
    for kind in standing_kinds(index.settings()) {
        writer.stores.watch_templates(&kind).await?;
    }
    // A workload that an autoscaler targets gets the retain-replicas label. Until the autoscalers
    // are listed, a pass would send it without that label.
    if let Some(autoscalers) = writer.stores.template_store(&KindName::AUTOSCALER) {
        autoscalers.synced().await;
    }
    Ok(())
}
