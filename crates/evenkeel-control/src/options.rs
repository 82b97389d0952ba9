//! What an operator can choose about the control plane.

use std::time::Duration;

use evenkeel_core::facts::Settings;
use evenkeel_member::probe::Probing;
use evenkeel_runtime::RetryLimits;

pub struct Options {
    /// All that decisions depend on.
    pub settings: Settings,
    pub probing: Probing,
    /// How long a Pull member's agent may be silent.
    pub agent_grace_period: Duration,
    /// How long a member may be not Ready before it is evacuated. `None` means for ever.
    pub failover_after: Option<Duration>,
    pub retries: RetryLimits,
}
