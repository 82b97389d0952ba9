//! Finding the replicas that their member has no room for.

use std::collections::BTreeMap;

use evenkeel_api::{Binding, Work};
use evenkeel_core::binding::shape;
use evenkeel_core::moves;
use evenkeel_core::place::placing::Instruction;
use evenkeel_core::work::holding::Holding;
use evenkeel_runtime::{Next, ObjectKey};
use jiff::Timestamp;

use super::diagnosis;
use crate::hub::{Delay, Hub};

/// Asks the members that stay short of their share, once per interval, what they have no room for.
pub(super) async fn cramped(
    hub: &Hub,
    key: &ObjectKey,
    binding: &Binding,
    works: &[Work],
    holdings: &[Holding],
) -> (Option<Instruction>, Next) {
    let is_short = |(_, held): &(&Work, &Holding)| {
        held.current_counts().is_some_and(|counts| counts.available < held.sent)
            && !held.retained
            && !held.is_spare
            && held.autoscaled.is_none()
    };
    let short: Vec<_> = works.iter().zip(holdings).filter(is_short).collect();
    let (delay, every) = ((Delay::Descheduling, key.clone()), hub.options.descheduling_interval);
    if short.is_empty() || !shape::follows_capacity(&binding.spec) {
        hub.delays.clear(&delay);
        return (None, Next::OnChange);
    }
    if let Some(left) = hub.delays.wait(&delay, every) {
        return (None, Next::After(left));
    }
    hub.delays.clear(&delay);
    hub.delays.wait(&delay, every);
    let mut unplaced = BTreeMap::new();
    for (work, held) in short.into_iter().filter(|(_, held)| hub.fleet.is_reachable(&held.cluster))
    {
        let pods = diagnosis::pods(hub, &held.cluster, work).await.unwrap_or_default();
        let count =
            moves::unschedulable(&pods, hub.options.unschedulable_threshold, Timestamp::now());
        unplaced.extend((count > 0).then(|| (held.cluster.clone(), count)));
    }
    ((!unplaced.is_empty()).then_some(Instruction::GiveUp(unplaced)), Next::After(every))
}
