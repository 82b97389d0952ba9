//! What a policy is doing, or what it waits for.

use std::fmt;

use evenkeel_api::{RebalancePolicyStatus, condition};
use jiff::Timestamp;

use crate::report::progress::Progress;

const ACTIVE: &str = "Active";

/// What a RebalancePolicy is doing, as its `Active` condition shows it.
#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    Idle {
        awaits: String,
    },
    Rebalancing {
        rebalancer: String,
        progress: String,
    },
    Suspended,
    Stabilizing {
        cluster: String,
        until: Timestamp,
    },
    Silent {
        cluster: String,
    },
    CoolingDown {
        trigger: String,
        until: Timestamp,
    },
    /// A selected workload is on its way somewhere, so a plan would soon be out of date.
    WaitingForMove {
        workload: String,
    },
    WaitingForList {
        kind: String,
    },
    InvalidSchedule(String),
    Retrying(String),
}

impl Activity {
    pub fn record(&self, status: &mut RebalancePolicyStatus, now: Timestamp) {
        let run = status.last_run.as_ref();
        let is_active = run.is_some_and(|run| run.finish_time.is_none());
        let conditions = &mut status.conditions;
        let message = self.to_string();
        condition::set(conditions, ACTIVE, is_active, self.reason(), &message, now);
        // A run is the policy's normal work, so it counts as done: tools that wait for the policy
        // to be ready, such as Flux, must not wait for the run.
        let progress = match self {
            Self::InvalidSchedule(_) => Progress::Stalled(self.reason(), &message),
            Self::Retrying(_) => Progress::Reconciling(self.reason(), &message),
            _ => Progress::Done,
        };
        progress.record(conditions, now);
        for condition in conditions {
            condition.observed_generation = Some(status.observed_generation);
        }
    }

    /// When to look again, if no change to a Cluster, the policy or its rebalancer will say so.
    pub(super) fn ends(&self, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Stabilizing { until, .. } | Self::CoolingDown { until, .. } => Some(*until),
            Self::WaitingForMove { .. } | Self::WaitingForList { .. } => Some(super::later(now, 2)),
            _ => None,
        }
    }

    fn reason(&self) -> &'static str {
        match self {
            Self::Idle { .. } => "Idle",
            Self::Rebalancing { .. } => "Rebalancing",
            Self::Suspended => "Suspended",
            Self::Stabilizing { .. } | Self::Silent { .. } => "Stabilizing",
            Self::CoolingDown { .. } => "CoolingDown",
            Self::WaitingForMove { .. } | Self::WaitingForList { .. } => "WaitingForWorkloads",
            Self::InvalidSchedule(_) => "InvalidSchedule",
            Self::Retrying(_) => "Retrying",
        }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Idle { awaits } => write!(f, "waiting for {awaits}"),
            Self::Rebalancing { rebalancer, progress } => write!(f, "{rebalancer}: {progress}"),
            Self::Suspended => f.write_str("spec.suspend is true"),
            Self::Stabilizing { cluster, until } => {
                write!(f, "{cluster} must stay Ready until {until}")
            }
            Self::Silent { cluster } => write!(f, "{cluster} is Ready but does not answer"),
            Self::CoolingDown { trigger, until } => {
                write!(f, "{trigger}; the cooldown ends at {until}")
            }
            Self::WaitingForMove { workload } => write!(f, "{workload} is still moving"),
            Self::WaitingForList { kind } => write!(f, "the hub has not listed {kind} yet"),
            Self::InvalidSchedule(why) => write!(f, "the schedule cannot be used: {why}"),
            Self::Retrying(why) => write!(f, "cannot create a rebalancer: {why}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::progress::tests::shown;
    use crate::testing::at;

    #[test]
    fn only_a_policy_that_cannot_do_its_work_is_not_current() {
        let mut status = RebalancePolicyStatus::default();
        for (activity, expected) in [
            (Activity::InvalidSchedule("why".into()), "Stalled InvalidSchedule"),
            (Activity::Retrying("why".into()), "Reconciling Retrying"),
            (Activity::Rebalancing { rebalancer: "a".into(), progress: "b".into() }, ""),
        ] {
            activity.record(&mut status, at(0));
            assert_eq!(shown(&status.conditions), expected);
        }
    }
}
