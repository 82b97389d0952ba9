//! What an operator can choose about the control plane.

use std::time::Duration;

use evenkeel_core::cluster::AgentSettings;
use evenkeel_core::facts::{EventLevel, Settings};
use evenkeel_core::scale::ScaleSettings;
use evenkeel_member::probe::Probing;
use evenkeel_runtime::RetryLimits;
use jiff::SignedDuration;

pub struct Options {
    /// All that decisions depend on.
    pub settings: Settings,
    pub probing: Probing,
    /// How long a Pull member's agent may be silent.
    pub agent_grace_period: Duration,
    /// How long a member may be not Ready before it is evacuated. `None` means for ever.
    pub failover_after: Option<Duration>,
    pub retries: RetryLimits,
    pub scaling: ScaleSettings,
}

impl Options {
    pub(crate) fn for_agents(&self) -> AgentSettings {
        let signed = |time: Duration| time.try_into().unwrap_or(SignedDuration::MAX);
        AgentSettings {
            marks_autoscaled: self.settings.controllers.marker,
            tells_successes: self.settings.events == EventLevel::All,
            probe_interval: signed(self.probing.interval),
            success_threshold: signed(self.probing.thresholds.success),
            failure_threshold: signed(self.probing.thresholds.failure),
        }
    }
}
