//! The end of a move. It is over when the replicas that it took away have really ended, and not as
//! soon as the members have been told to end them.

use evenkeel_api::Binding;

use super::route::{Circumstances, Route, UNREACHABLE, silence};
use super::wanted;
use crate::binding::record::MoveRecord;
use crate::work::census::{CountWithReason, keeps_too_many};
use crate::work::holding::{Delivery, Holding};

/// Adds the donors' last pods to what remains. Those of a cluster that is down cannot be known.
pub(super) fn await_donors(
    route: &mut Route,
    binding: &Binding,
    holdings: &[Holding],
    conditions: &Circumstances,
) {
    let Some(record) = MoveRecord::of(binding) else { return };
    let wanted = wanted(binding);
    let is_last_step = route.remaining == 0;
    let may_have_shrunk = |cluster: &str| {
        let mut before = record.from.iter().filter(|from| from.name == cluster);
        wanted.get(cluster).is_some_and(|want| {
            record.receivers.contains(cluster) || before.any(|from| from.replicas > *want)
        })
    };
    let mut is_worth_a_look = is_last_step;
    let in_service =
        || holdings.iter().filter(|it| !conditions.out_of_service.contains(&it.cluster));
    route.frees_autoscalers = is_last_step
        && !record.is_released
        && holdings.iter().any(|held| held.retained)
        && in_service().all(|held| held.leaving || held.delivery == Delivery::Applied);
    for held in in_service().filter(|held| !held.is_spare) {
        let is_going = held.leaving || !route.sizes.contains_key(&held.cluster);
        if !is_going && (!may_have_shrunk(&held.cluster) || held.is_untraceable) {
            continue;
        }
        let silence = if is_going {
            Some(held.kept.clone().unwrap_or_else(|| "its copy has yet to end".into()))
        } else {
            (!has_answered(held)).then(|| silence(held))
        };
        is_worth_a_look &= silence.is_none();
        let is_unreachable = conditions.unreachable.contains(&held.cluster);
        let silence = is_unreachable.then(|| UNREACHABLE.into()).or(silence);
        let count = held.spare_pods().max(1);
        if let Some(CountWithReason { count, why }) =
            silence.map(|why| CountWithReason { count, why }).or_else(|| surplus(held))
        {
            route.remaining += i64::from(count);
            if is_last_step {
                route.blame(&held.cluster, &why);
            }
        }
    }
    route.needs_look |= is_worth_a_look;
}

/// Whether the member has acted on the copy's latest size. An agent's report cannot always show
/// that, so for a Pull member an applied Work is enough, and the count of its pods shows what is
/// left to end.
fn has_answered(held: &Holding) -> bool {
    held.current_counts().is_some() || held.is_pulled && held.delivery == Delivery::Applied
}

fn surplus(held: &Holding) -> Option<CountWithReason> {
    let count = held.spare_pods();
    let reported = (count > 0).then(|| CountWithReason { count, why: keeps_too_many(count) });
    held.census.surplus.clone().or(reported)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use evenkeel_api::{MoveOptions, MoveStrategy, Time};

    use super::*;
    use crate::moves::route;
    use crate::testing::{
        at, autoscaled, binding, counters, holdings, reported, running, sent, stale, targets,
    };

    #[test]
    fn autoscalers_are_free_while_the_last_pods_end() {
        let mut binding = binding(&[("b", 4)]);
        let (from, receivers) = (targets(&[("a", 4)]), ["b".into()].into());
        let record = MoveRecord { from, receivers, ..MoveRecord::default() };
        record.store(&mut binding);
        let mut leaving = running("a", 4, 4);
        leaving.metadata.deletion_timestamp = Some(Time(at(0)));
        let step = |binding: &Binding, live| {
            let holdings = holdings(&[leaving.clone(), autoscaled("b", 4, live)]);
            let next = route(binding, &holdings, &Circumstances::default());
            (next.frees_autoscalers, next.sizes["b"].resize.is_some(), next.remaining > 0)
        };
        assert_eq!(
            [4, 9].map(|live| step(&binding, live)),
            [(true, false, true), (false, true, true)]
        );
        record.release(&mut binding);
        assert_eq!(step(&binding, 9), (false, false, true));
    }

    #[test]
    fn a_pull_copy_that_is_still_shrinking_grows_at_once_if_nothing_is_held_for_it() {
        let mut binding = binding(&[("a", 6)]);
        let (from, receivers) = (targets(&[("a", 2), ("b", 4)]), ["a".into()].into());
        MoveRecord { from, receivers, ..MoveRecord::default() }.store(&mut binding);
        let mut holdings =
            holdings(&[reported(sent("a", 2), 2, counters(6, 6)), running("b", 4, 4)]);
        holdings[0].is_pulled = true;
        let options = MoveOptions { strategy: Some(MoveStrategy::Immediate), ..Default::default() };
        let out_of_service = &BTreeSet::from(["b".into()]);
        for (conditions, size) in [
            (Circumstances::default(), 2),
            (Circumstances { options, ..Circumstances::default() }, 6),
            (Circumstances { out_of_service, ..Circumstances::default() }, 6),
        ] {
            assert_eq!(route(&binding, &holdings, &conditions).sizes["a"].replicas, size);
        }
    }

    #[test]
    fn a_move_waits_for_each_donor_that_is_not_down() {
        let mut binding = binding(&[("a", 2), ("b", 4)]);
        let (from, receivers) = (targets(&[("a", 4), ("c", 2)]), ["b".into()].into());
        MoveRecord { from, receivers, ..MoveRecord::default() }.store(&mut binding);
        let mut leaving = running("c", 2, 2);
        leaving.metadata.deletion_timestamp = Some(Time(at(0)));
        let down = &BTreeSet::from(["a".into(), "c".into()]);
        for (donors, wait) in [
            (vec![running("a", 2, 1)], None),
            (vec![stale(running("a", 2, 2))], Some("a is to shrink (it has not reported")),
            (
                vec![reported(sent("a", 2), 2, counters(4, 3))],
                Some("a is to shrink (it still has 2"),
            ),
            (vec![running("a", 2, 2), leaving], Some("c is to shrink (its copy has yet to end")),
        ] {
            let holdings = holdings(&[donors, vec![running("b", 4, 4)]].concat());
            let next = route(&binding, &holdings, &Circumstances::default());
            let waits = Vec::from_iter(next.waits.iter().map(ToString::to_string));
            assert_eq!(next.remaining > 0, wait.is_some(), "{waits:?}");
            assert!(wait.is_none_or(|wait| waits[0].starts_with(wait)), "{waits:?}");
            let outage = Circumstances { out_of_service: down, ..Circumstances::default() };
            assert_eq!(route(&binding, &holdings, &outage).remaining, 0);
        }
    }
}
