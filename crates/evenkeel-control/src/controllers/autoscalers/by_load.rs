//! FederatedHPAs: once in a period, each asks the members of its workload for their load.

use std::collections::HashMap;
use std::sync::Arc;

use evenkeel_api::{FederatedHpa, ObjectKey, names};
use evenkeel_core::facts::Facts;
use evenkeel_core::object::meta;
use evenkeel_core::pass::{Answer, Inquiry, Question};
use evenkeel_core::scale::{self, Footprint, Host, Load, LoadQuery, Report, Review, ScaleHistory};
use evenkeel_member::Urgency;
use evenkeel_runtime::{Error, Next, Queue, describe};
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;

use super::WORKERS;
use super::target::Target;
use crate::controllers::handles::now;
use crate::controllers::works::Works;
use crate::controllers::{Controller, Handles};
use crate::index::{Change, Observer};

pub(in crate::controllers) struct Autoscalers {
    handles: Arc<Handles>,
    works: Arc<Works>,
    queue: Arc<Queue<ObjectKey>>,
    /// Each with the autoscaler's version that it was last used for.
    histories: Mutex<HashMap<ObjectKey, (Arc<FederatedHpa>, ScaleHistory)>>,
}

impl Autoscalers {
    pub(in crate::controllers) fn new(handles: &Arc<Handles>, works: Arc<Works>) -> Arc<Self> {
        let queue = super::queue("autoscaler", handles.retries);
        Arc::new(Self { handles: handles.clone(), works, queue, histories: Mutex::default() })
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let Handles { writer, scaling, .. } = &*self.handles;
        let remembered = self.histories.lock().remove(&key);
        let Some(autoscaler) = self.active(&key) else { return Ok(Next::OnChange) };
        let subject =
            |it: &FederatedHpa| (it.metadata.uid.clone(), it.spec.scale_target_ref.clone());
        let remembered = remembered.filter(|(earlier, _)| subject(earlier) == subject(&autoscaler));
        let mut history = remembered.map(|(_, history)| history).unwrap_or_default();
        let report = self.review(&key, &autoscaler, &mut history).await;
        self.histories.lock().insert(key.clone(), (autoscaler.clone(), history));

        // Its labels may have changed while the members were asked, and its status still has to be kept.
        let latest = self.active(&key).filter(|it| it.metadata.uid == autoscaler.metadata.uid);
        if let Some((mut report, latest)) = report.zip(latest) {
            report.settle(&latest.status);
            let statuses = (&latest.status, &report.status);
            // A retry would ask every member again, so it waits for the next period too.
            if let Err(error) =
                writer.stores.autoscalers.update_status(&latest.metadata, statuses).await
            {
                tracing::warn!(
                    "cannot write the status of FederatedHPA {key}: {}",
                    describe(&error)
                );
            }
            report.events.into_iter().for_each(|event| writer.tell(event));
        }
        Ok(Next::After(scaling.period))
    }

    fn active(&self, key: &ObjectKey) -> Option<Arc<FederatedHpa>> {
        let index = &self.handles.index;
        let autoscaler = index.autoscalers().get(key).found()?.0.clone();
        let is_on = index.settings().controllers.autoscaler;
        (is_on && !meta::is_terminating(&autoscaler.metadata)).then_some(autoscaler)
    }

    /// `None` if the autoscaler or the count was changed meanwhile, so that the decision is void.
    async fn review(
        &self,
        key: &ObjectKey,
        autoscaler: &FederatedHpa,
        history: &mut ScaleHistory,
    ) -> Option<Report> {
        let Handles { index, writer, scaling, .. } = &*self.handles;
        let workload = &autoscaler.spec.scale_target_ref;
        let found = async {
            let target = Target::find(&writer.stores, &key.namespace, workload).await?;
            Ok::<_, Error>((target.replicas().await?, target))
        };
        let (replicas, target) = match found.await {
            Ok(found) => found,
            Err(why) => {
                return Some(Report::without_target(autoscaler, &describe(&why), now().wall));
            }
        };
        let review = Review {
            autoscaler,
            replicas,
            elder: self.elder(key, autoscaler),
            footprint: Footprint::find(index, &key.namespace, workload),
            settings: scaling,
        };
        let answers = match (review.query(), &review.footprint) {
            (Some(query), Ok(it)) => join_all(it.hosts.iter().map(|it| self.ask(it, &query))).await,
            _ => Vec::new(),
        };
        let version = |it: &FederatedHpa| (it.metadata.uid.clone(), it.metadata.generation);
        self.active(key).filter(|latest| version(latest) == version(autoscaler))?;

        let (mut report, rescale) = review.decide(&answers, history, now());
        if let Some(rescale) = rescale {
            let written = match target.change(replicas, rescale.to).await {
                Ok(false) => return None,
                written => written.map(drop),
            };
            if written.as_ref().err().is_none_or(Error::leaves_doubt) {
                history.record((replicas, rescale.to), written.is_ok(), now());
            }
            report.rescaled(&rescale, written.map_err(|error| describe(&error)));
        }
        Some(report)
    }

    fn elder(&self, key: &ObjectKey, autoscaler: &FederatedHpa) -> Option<String> {
        let workload = &autoscaler.spec.scale_target_ref;
        let rivals = self
            .handles
            .index
            .autoscalers()
            .tagged(&ObjectKey::new(&key.namespace, &workload.name));
        let owner = scale::owner(rivals.iter().map(|(_, it)| &*it.0), workload)?;
        Some(meta::name(&owner.metadata)).filter(|name| *name != key.name).map(Into::into)
    }

    async fn ask(&self, host: &Host, query: &LoadQuery) -> Result<Load, String> {
        let (cluster, manifest) = (host.cluster.clone(), host.copy.clone()?);
        let question = Question { cluster, manifest, inquiry: Inquiry::Load(query.clone()) };
        match self.works.ask(&question, Urgency::InTurn).await {
            Answer::Load(load) => Ok(load),
            Answer::Failed(why) => Err(why),
            _ if self.handles.index.has_agent(&host.cluster) => {
                Err("its agent has not answered in time, or is of an earlier release".into())
            }
            _ => Err("it has not answered in time".into()),
        }
    }
}

impl Observer for Autoscalers {
    fn notice(&self, change: &Change) {
        match change {
            Change::Autoscaler(autoscaler)
                if autoscaler.differ_in(|it| (&it.0.metadata.uid, it.0.metadata.generation)) =>
            {
                self.queue.add(autoscaler.key.clone());
            }
            // Spread over a period, or the members would get every question at once, in each period.
            Change::Everything => {
                for (key, _) in self.handles.index.autoscalers().all() {
                    let phase = f64::from(names::fnv1a32(&key.to_string()) % 1000) / 1000.0;
                    self.queue.add_within(key, self.handles.scaling.period.mul_f64(phase));
                }
            }
            _ => {}
        }
    }
}

impl Controller for Autoscalers {
    fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.handles.lead(&self.queue, WORKERS, |key| self.clone().reconcile(key)).await
        })
    }
}
