//! The flags of `evenkeel run` that take workloads away from failing members.

use std::time::Duration;

use anyhow::ensure;
use evenkeel_api::{PurgeMode, duration};
use evenkeel_core::claim::gates::{Gate, Gates};
use evenkeel_core::place::eviction::EvictionSettings;

use crate::switch::Switch;

const FAILOVER_AFTER: Duration = Duration::from_secs(300);
/// What Karmada makes of a rate of 0.
const SLOWEST: Duration = Duration::from_secs(1800);

#[derive(clap::Args)]
#[command(next_help_heading = "Failover")]
pub(super) struct Evictions {
    /// Evacuate a member that stays not Ready. Also turns on the gate Failover and eviction by taints
    #[arg(long, switch_with_default = false)]
    failover: bool,
    /// How long a member must be not Ready before --failover evacuates it [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    failover_after: Option<Duration>,
    /// Let a ClusterTaintPolicy have NoExecute taints
    #[arg(long, switch_with_default = false)]
    pub(super) allow_no_execute_taint_policy: bool,
    /// Let NoExecute taints evict workloads; needs the gate Failover
    #[arg(long, switch_with_default = false)]
    enable_no_execute_taint_eviction: bool,
    /// false stops every eviction by taint
    #[arg(long, switch_with_default = true)]
    enable_taint_manager: bool,
    /// When an evicted copy goes, unless its policy says: Gracefully or Directly
    #[arg(long, value_name = "MODE", default_value = "Gracefully", value_parser = purge_mode)]
    no_execute_taint_eviction_purge_mode: PurgeMode,
    /// Evictions by taint per second; as in Karmada, the whole hub makes three times as many
    /// [default: 0.5, or 0.5 for each 100 members if that is more]
    #[arg(long, value_name = "RATE", value_parser = interval)]
    resource_eviction_rate: Option<Duration>,
    /// After this long a graceful eviction is reported as stalled, and a direct one stops waiting
    /// for the old copy in a member that is down
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse_positive)]
    graceful_eviction_timeout: Duration,
    /// How often a member that is short of its share is checked for pods that have no room
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse_positive)]
    pub(super) descheduling_interval: Duration,
    /// How long a pod must have had no room before it is placed on another member
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    pub(super) unschedulable_threshold: Duration,
}

impl Evictions {
    /// The gates that are in force, if the flags agree with each other.
    pub(super) fn check(&self, asked: Gates) -> anyhow::Result<Gates> {
        let gates = asked.with(Gate::Failover, self.failover || asked.has(Gate::Failover));
        ensure!(
            self.failover || self.failover_after.is_none(),
            "--failover-after needs --failover"
        );
        ensure!(
            !self.failover || self.enable_taint_manager,
            "--failover cannot work with --enable-taint-manager=false"
        );
        ensure!(
            !self.enable_no_execute_taint_eviction || gates.has(Gate::Failover),
            "--enable-no-execute-taint-eviction needs --feature-gates=Failover=true"
        );
        Ok(gates)
    }

    pub(super) fn failover_after(&self) -> Option<Duration> {
        self.failover.then_some(self.failover_after.unwrap_or(FAILOVER_AFTER))
    }

    pub(super) fn by_taints(&self) -> bool {
        self.enable_taint_manager && (self.failover || self.enable_no_execute_taint_eviction)
    }

    pub(super) fn settings(&self, gates: Gates) -> EvictionSettings {
        EvictionSettings {
            by_taints: self.by_taints(),
            purge_mode: self.no_execute_taint_eviction_purge_mode,
            timeout: self.graceful_eviction_timeout,
            preserves_state: gates.has(Gate::StatefulFailoverInjection),
        }
    }

    pub(super) fn between(&self) -> Option<Duration> {
        self.resource_eviction_rate
    }
}

fn purge_mode(text: &str) -> Result<PurgeMode, &'static str> {
    match text {
        "Gracefully" => Ok(PurgeMode::Gracefully),
        "Directly" => Ok(PurgeMode::Directly),
        _ => Err("must be Gracefully or Directly"),
    }
}

fn interval(rate: &str) -> Result<Duration, &'static str> {
    let rate = rate
        .parse::<f64>()
        .ok()
        .filter(|rate| *rate >= 0.0)
        .ok_or("must be a number, 0 or above")?;
    Ok(Duration::try_from_secs_f64(rate.recip()).map_or(SLOWEST, |between| between.min(SLOWEST)))
}
