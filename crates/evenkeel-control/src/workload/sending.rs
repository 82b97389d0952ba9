//! Writing the Works that a step asks for, and ordering the end of the others.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::keys::finalizer;
use evenkeel_api::{SyncMode, Work};
use evenkeel_core::interpret::kinds::Run;
use evenkeel_core::moves::Size;
use evenkeel_core::object::meta;
use evenkeel_core::place::runs;
use evenkeel_core::render::Renderer;
use evenkeel_core::work::holding::{Holding, staying};
use evenkeel_core::work::removal::{self, Nature, RemovalOrder};
use evenkeel_runtime::{Error, Next, Severity};
use futures::future::{join, join_all};

use super::dispatch::Dispatched;
use super::{Pass, companions};
use crate::hub::Subject;
use crate::works::{self, Slot};

impl Pass<'_> {
    /// The clusters that are `waiting` get their first copy in a later pass.
    pub(super) async fn write_works(
        &self,
        dispatched: &mut Dispatched,
        waiting: &BTreeSet<String>,
    ) -> Next {
        let template = &self.located.template;
        let overrides = self.hub.overrides.reaching(&self.key.namespace);
        let overrides: Vec<_> = overrides.iter().map(|(_, stored)| &stored.0).collect();
        let (minimums, next) = companions::minimums(self.hub, template);
        let renderer = Renderer::new(template, &overrides)
            .beside(&self.binding, &self.works)
            .with_minimums(minimums);

        let sizes = &dispatched.route.sizes;
        let is_over = |(_, held): &(&Work, &Holding)| {
            !held.leaving && !sizes.contains_key(&held.cluster) && self.may_change(&held.cluster)
        };
        let object = template.identity();
        let nature = Nature::named(object.api_version, object.kind);
        let order = |work: &Work| RemovalOrder::for_unplaced(nature, &work.metadata);
        // What has lost its policy keeps its last rendered form, unless it is only a dependency.
        let is_rendered = self.policy.is_some()
            || !self.parents.is_empty()
            || self.binding.spec.placement.is_none() && self.binding.spec.clusters.is_empty();
        // A spare copy is still managed, so it is rendered like any other, with its order.
        let (spare, over): (Vec<_>, Vec<_>) =
            (self.works.iter().zip(&self.holdings).filter(is_over))
                .partition(|(work, _)| order(work) == RemovalOrder::Spare && is_rendered);
        let spare = spare.iter().map(|(_, held)| {
            (&held.cluster, (Size { replicas: held.sent, resize: None }, Some(RemovalOrder::Spare)))
        });
        let is_due = |cluster: &&String| {
            let is_first = staying(&self.holdings, cluster).is_none();
            !(waiting.contains(*cluster)
                || is_first && runs::would_repeat(&template.object, &self.binding, cluster))
        };
        let wanted = sizes.iter().filter(|(cluster, _)| is_rendered && is_due(cluster));
        let due: BTreeMap<_, _> =
            wanted.map(|(cluster, size)| (cluster, (size.clone(), None))).chain(spare).collect();

        let (sent, deleted) = join(
            join_all(
                due.iter()
                    .map(|(cluster, (size, order))| self.send(&renderer, cluster, size, *order)),
            ),
            join_all(
                over.iter().map(|(work, _)| {
                    works::retire(self.hub, work, Some(&self.binding), order(work))
                }),
            ),
        )
        .await;
        for (cluster, outcome) in due.into_keys().zip(sent) {
            let obstacle = outcome.unwrap_or_else(|error| {
                let obstacle =
                    (!error.is_conflict()).then(|| format!("its Work cannot be written: {error}"));
                dispatched.error.get_or_insert(error);
                obstacle
            });
            dispatched.obstacles.extend(obstacle.map(|obstacle| (cluster.clone(), obstacle)));
        }
        dispatched.error = dispatched.error.take().or(deleted.into_iter().find_map(Result::err));
        next
    }

    /// A member that leaves the fleet keeps its copies as they are, unless it is to be emptied.
    fn may_change(&self, cluster: &str) -> bool {
        !self.hub.fleet.is_leaving(cluster)
            || self.hub.fleet.cluster(cluster).is_some_and(|it| removal::empties(&it))
    }

    /// Returns what keeps the cluster from getting its copy. It then keeps the last good one.
    async fn send(
        &self,
        renderer: &Renderer<'_>,
        name: &str,
        size: &Size,
        order: Option<RemovalOrder>,
    ) -> Result<Option<String>, Error> {
        let (template, held) = (&self.located.template, staying(&self.holdings, name));
        let is_leaving = self.hub.fleet.is_leaving(name);
        let Some(cluster) = self
            .hub
            .fleet
            .cluster(name)
            .filter(|_| !is_leaving || held.is_some() && self.may_change(name))
        else {
            return Ok(Some("it is no longer a member".into()));
        };
        let mut draft =
            match works::slot(self.hub, template, &cluster, Some(self.key), &self.works)? {
                Slot::Free(draft) => draft,
                Slot::Clearing => return Ok(None),
                Slot::Taken(why) => return Ok(Some(why)),
            };
        // Someone has deleted the Work. Its successor finds the copy, but only where the binding
        // is sure to ask for one, and it would not know of work that is done.
        let is_replaceable = order.is_none()
            && !is_leaving
            && cluster.spec.sync_mode == SyncMode::Push
            && self.binding.spec.is_wanted_on(name)
            && held.and_then(Holding::run).is_none_or(|run| run != Run::Finished);
        if meta::is_terminating(&draft.work.metadata) && is_replaceable {
            return self
                .hub
                .works
                .release(&draft.work.metadata, finalizer::WORK)
                .await
                .map(|()| None);
        }
        RemovalOrder::write(order, &mut draft.work.metadata);
        let obstacle = match renderer.bound(&mut draft.work, &self.binding, &cluster, size) {
            Err(error) => {
                let about = Subject::template(template);
                self.hub.tell(about, Severity::Warning, error.reason(), error.to_string());
                error.to_string()
            }
            Ok(()) if draft.drops_an_override() && self.has_lost_its_policy().await? => {
                "it would lose an override, and no policy is in force for it".into()
            }
            Ok(()) => return draft.store(self.hub).await.map(|()| None),
        };
        let stored = self.works.iter().zip(&self.holdings).find(|(_, it)| it.cluster == name);
        match stored.zip(order) {
            Some(((work, _), order)) => {
                works::retire(self.hub, work, Some(&self.binding), order).await?;
            }
            None => draft.keep(self.hub, &self.binding).await?,
        }
        Ok(Some(obstacle))
    }
}
