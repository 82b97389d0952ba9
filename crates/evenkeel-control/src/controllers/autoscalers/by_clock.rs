//! CronFederatedHPAs: each makes the runs that are due, and sleeps until the next.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::{CronFederatedHpa, NamespacedReference, ObjectKey};
use evenkeel_core::facts::Facts;
use evenkeel_core::object::meta;
use evenkeel_core::scale::Footprint;
use evenkeel_core::scale::cron::{Agenda, Order};
use evenkeel_runtime::{Error, Next, Part, Queue, describe};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::WORKERS;
use super::target::Target;
use crate::controllers::handles::now;
use crate::controllers::{Controller, Handles};
use crate::index::{Change, Observer};

/// Timers follow the wall clock, which can jump while we sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// A run that the hub has not answered stays due. A growing back-off would make it later than need be.
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(10);

pub(in crate::controllers) struct CronAutoscalers {
    handles: Arc<Handles>,
    queue: Arc<Queue<ObjectKey>>,
}

impl CronAutoscalers {
    pub(in crate::controllers) fn new(handles: &Arc<Handles>) -> Arc<Self> {
        let queue = super::queue("cron-autoscaler", handles.retries);
        Arc::new(Self { handles: handles.clone(), queue })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let Handles { index, writer, .. } = &*self.handles;
        let is_active = |it: &Arc<CronFederatedHpa>| {
            index.settings().controllers.cron_autoscaler && !meta::is_terminating(&it.metadata)
        };
        let stored = index.cron_autoscalers().get(&key).found().map(|it| it.0.clone());
        let Some(cron) = stored.filter(is_active) else { return Ok(Next::OnChange) };

        let agenda = Agenda::of(&cron, now().wall);
        let failure = match agenda.order() {
            Some(order) => self.carry_out(&key, &cron.spec.scale_target_ref, order).await.err(),
            None => None,
        };
        let why = failure.as_ref().map(|error| describe(error));
        let outcome = why.as_deref().map_or(Ok(()), Err);
        let next = if failure.as_ref().is_some_and(may_pass) {
            Some(TRY_AGAIN_AFTER)
        } else {
            let statuses = (&cron.status, &agenda.status(outcome));
            writer.stores.cron_autoscalers.update_status(&cron.metadata, statuses).await?;
            agenda.next_time().map(|time| now().until(time).min(LONGEST_SLEEP))
        };
        agenda.events(outcome).into_iter().for_each(|event| writer.tell(event));
        Ok(next.into())
    }

    /// It writes without a look at the target, which could be out of date.
    async fn carry_out(
        &self,
        key: &ObjectKey,
        target: &NamespacedReference,
        order: Order,
    ) -> Result<(), Error> {
        let stores = &self.handles.writer.stores;
        if let Some(replicas) = order.replicas {
            let footprint = Footprint::find(&self.handles.index, &key.namespace, target);
            if let Some(why) = footprint.ok().and_then(|it| it.why_undone(replicas)) {
                let (reason, message) = ("MemberAutoscaler".into(), why.into());
                return Err(Error::Refused { code: 422, reason, message });
            }
            return Target::find(stores, &key.namespace, target).await?.set(replicas).await;
        }
        let patch = json!({"spec": Value::from_iter(order.fields())});
        let autoscaler = ObjectKey::new(&key.namespace, &target.name);
        stores.autoscalers.remote().patch(&autoscaler, Part::Main, &patch).await.map(drop)
    }
}

fn may_pass(error: &Error) -> bool {
    error.leaves_doubt()
        || matches!(error, Error::Fenced | Error::Refused { code: 401 | 409 | 429, .. })
}

impl Observer for CronAutoscalers {
    fn notice(&self, change: &Change) {
        match change {
            // The status too, since it holds the times that are awaited.
            Change::CronAutoscaler(cron) => self.queue.add(cron.key.clone()),
            Change::Everything => {
                let all = self.handles.index.cron_autoscalers().all();
                all.into_iter().for_each(|(key, _)| self.queue.add(key));
            }
            _ => {}
        }
    }
}

impl Controller for CronAutoscalers {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, WORKERS, |key| self.clone().reconcile(key)).await
        })
    }
}
