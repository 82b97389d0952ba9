//! The flags of `evenkeel run` by which replicas choose a leader.

use std::time::Duration;

use anyhow::ensure;
use evenkeel_api::duration;
use evenkeel_runtime::LeaseTiming;

use crate::switch::Switch;

#[derive(clap::Args)]
#[command(next_help_heading = "Replicas")]
pub(super) struct Replicas {
    /// Write only while holding the hub's lease. Never run two replicas without it
    #[arg(long, switch_with_default = true)]
    leader_elect: bool,
    /// How long the other replicas wait for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::parse_positive)]
    leader_elect_lease_duration: Duration,
    /// How long a leader goes on writing when it cannot renew its lease
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse_positive)]
    leader_elect_renew_deadline: Duration,
    /// The time between renewals
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration::parse_positive)]
    leader_elect_retry_period: Duration,
}

impl Replicas {
    pub(super) fn timing(&self) -> anyhow::Result<Option<LeaseTiming>> {
        let (duration, renew_deadline, retry_period) = (
            self.leader_elect_lease_duration,
            self.leader_elect_renew_deadline,
            self.leader_elect_retry_period,
        );
        ensure!(
            retry_period < renew_deadline && renew_deadline < duration,
            "--leader-elect-retry-period must be below --leader-elect-renew-deadline, \
             and that below --leader-elect-lease-duration"
        );
        Ok(self.leader_elect.then_some(LeaseTiming { duration, renew_deadline, retry_period }))
    }
}
