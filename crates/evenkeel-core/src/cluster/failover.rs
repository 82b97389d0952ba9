//! When `--failover` gives a member up.

use std::time::Duration;

use evenkeel_api::keys::taint::FAILED;
use evenkeel_api::{Cluster, condition};
use jiff::Timestamp;

use super::health::{READY, is_ready};
use crate::object::meta;

/// Whether a member has been down for long enough that its workloads are to leave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailoverState {
    NotDue,
    Due,
    /// It would be due, but most members are down.
    Suspended,
}

impl FailoverState {
    /// `is_failing` says that the member failed its latest probe. The stored condition is not
    /// enough: it is stale after a restart, and lags while members return one by one.
    pub fn of(
        cluster: &Cluster,
        is_failing: bool,
        fleet: &[&Cluster],
        after: Duration,
        now: Timestamp,
    ) -> Self {
        let deadline = condition::find(&cluster.status.conditions, READY)
            .and_then(|ready| ready.last_transition_time.0.checked_add(after).ok());
        if is_ready(cluster) {
            Self::NotDue
        } else if cluster.spec.taints.iter().any(|taint| taint.key == FAILED) {
            Self::Due
        } else if !is_failing || deadline.is_none_or(|deadline| now < deadline) {
            Self::NotDue
        } else if most_are_down(fleet) {
            Self::Suspended
        } else {
            Self::Due
        }
    }
}

/// Whether at least two members, and more than half, are down. So many seldom fail together, so the
/// fault is more likely in the hub's own network. A member that has never been heard of, or is being
/// removed, is not counted.
pub fn most_are_down(clusters: &[&Cluster]) -> bool {
    let witnesses = clusters.iter().filter(|cluster| {
        condition::find(&cluster.status.conditions, READY)
            .is_some_and(|it| it.reason != super::health::NEVER_HEARD)
            && !meta::is_terminating(&cluster.metadata)
    });
    let down = witnesses.clone().filter(|cluster| !is_ready(cluster)).count();
    down >= 2 && down * 2 > witnesses.count()
}

#[cfg(test)]
mod tests {
    use evenkeel_api::Taint;

    use super::FailoverState::{Due, NotDue, Suspended};
    use super::*;
    use crate::testing::at;

    #[test]
    fn an_agent_that_has_never_called_does_not_suspend_a_failover() {
        let mut invited = member('?');
        crate::cluster::record_silence(&mut invited.status, at(100));
        assert!(!most_are_down(&[&member('+'), &member('-'), &invited]));
    }

    /// + is Ready and - is not, both since second 100; ? has not been probed yet.
    fn member(sign: char) -> Cluster {
        let mut cluster = Cluster::default();
        if sign != '?' {
            condition::set(&mut cluster.status.conditions, READY, sign == '+', "R", "", at(100));
        }
        cluster
    }

    #[test]
    fn the_first_member_is_given_up_only_on_fresh_and_lonely_evidence() {
        for (fleet, is_failing, is_tainted, second, expected) in [
            ("-++", true, false, 159, NotDue),
            ("-++", true, false, 160, Due),
            ("-++", false, false, 999, NotDue),
            ("?++", true, false, 999, NotDue),
            ("-+", true, false, 160, Due),
            ("--++", true, false, 160, Due),
            ("-+??", true, false, 160, Due),
            ("--+", true, false, 160, Suspended),
            ("--+", true, true, 160, Due),
            ("-++", false, true, 160, Due),
            ("+++", false, true, 160, NotDue),
        ] {
            let mut members: Vec<_> = fleet.chars().map(member).collect();
            let taint = Taint { key: FAILED.into(), ..Taint::default() };
            members[0].spec.taints.extend(is_tainted.then_some(taint));
            let (all, after) = (Vec::from_iter(&members), Duration::from_secs(60));
            let found = FailoverState::of(all[0], is_failing, &all, after, at(second));
            assert_eq!(found, expected, "{fleet} {is_failing} {is_tainted} {second}");
        }
    }
}
