//! Looking at a move's copies and their pods, before replicas are released or the move is over.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_api::Work;
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::work::census::Census;
use evenkeel_core::work::holding::Holding;
use evenkeel_runtime::Next;
use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::timeout;

use super::Pass;
use crate::execution;

/// A member that takes longer to show its copy is taken for unreachable in this step.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
/// It has just answered, and may have thousands of pods to list.
const LIST_WITHIN: Duration = Duration::from_secs(15);
const LOOK_AGAIN_SOONEST: Duration = Duration::from_millis(500);
const LOOK_AGAIN_LATEST: Duration = Duration::from_secs(20);

impl Pass<'_> {
    /// The holdings as the members have them now. Brings `unreachable` up to date too.
    pub(super) async fn confirm(
        &mut self,
        record: &MoveRecord,
        unreachable: &mut BTreeSet<String>,
    ) -> Vec<Holding> {
        let looks = self.works.iter().zip(&self.holdings);
        let looks = join_all(looks.map(|(work, held)| self.look_at(work, held, record))).await;
        let (mut confirmed, mut is_unsettled) = (Vec::new(), false);
        for (held, look) in self.holdings.iter().zip(looks) {
            is_unsettled |= look.as_ref().is_none_or(Holding::is_unsettled);
            match look {
                Some(_) => unreachable.remove(&held.cluster),
                None => unreachable.insert(held.cluster.clone()),
            };
            confirmed.push(look.unwrap_or_else(|| held.clone()));
        }
        // No watch tells when a pod has ended, or a ReplicaSet has caught up.
        if is_unsettled {
            let progress = self.binding.status.move_progress.as_ref();
            let since = progress.map_or(record.since, |it| it.last_progress_time.0);
            let waited = Timestamp::now().duration_since(since).unsigned_abs();
            let again = (waited / 4).clamp(LOOK_AGAIN_SOONEST, LOOK_AGAIN_LATEST);
            self.next = self.next.or_sooner(Next::After(again));
        }
        confirmed
    }

    async fn look_at(&self, work: &Work, held: &Holding, record: &MoveRecord) -> Option<Holding> {
        let (hub, mut held) = (self.hub, held.clone());
        if hub.fleet.is_pulled(&held.cluster) {
            // Only its agent can look, so its report must do, if the agent is there.
            return hub.fleet.is_reachable(&held.cluster).then_some(held);
        }
        let copy = timeout(ANSWER_WITHIN, execution::look(hub, work)).await.ok()?.ok()?;
        held.observe(copy.as_ref(), self.located.template.rules());
        if let Some(copy) = copy.filter(|_| !held.leaving && !held.is_spare) {
            let census = execution::census(hub, &held, &copy, record.since);
            match timeout(LIST_WITHIN, census).await.ok()? {
                Ok(census) => held.census = census,
                Err(trouble) if trouble.is_passing() => return None,
                Err(trouble) => {
                    held.census = Census::unknown();
                    held.misread = Some(format!("its pods cannot be read: {trouble}"));
                }
            }
        }
        Some(held)
    }
}
