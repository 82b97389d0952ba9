//! The flags of `evenkeel run` for FederatedHPAs, under the names that Kubernetes gives them.

use std::time::Duration;

use evenkeel_api::duration;
use evenkeel_core::scale::{ScaleSettings, Warmup};

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet autoscaling")]
pub(super) struct Autoscaling {
    /// How often each FederatedHPA reads its metrics
    #[arg(long = "horizontal-pod-autoscaler-sync-period", value_name = "DURATION", default_value = "15s", value_parser = period)]
    period: Duration,
    /// How far a metric may be from its target with no change, as a fraction of the target
    #[arg(long = "horizontal-pod-autoscaler-tolerance", value_name = "FRACTION", default_value = "0.1", value_parser = fraction)]
    tolerance: f64,
    /// A count falls only to the highest proposal of this long, unless its autoscaler says otherwise
    #[arg(long = "horizontal-pod-autoscaler-downscale-stabilization", value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    downscale_stabilization: Duration,
    /// For this long after its start, a pod's CPU counts only while the pod is Ready
    #[arg(long = "horizontal-pod-autoscaler-cpu-initialization-period", value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    cpu_initialization: Duration,
    /// An unready pod whose readiness last changed this soon after its start has never been Ready
    #[arg(long = "horizontal-pod-autoscaler-initial-readiness-delay", value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    initial_readiness: Duration,
}

impl Autoscaling {
    pub(super) fn settings(&self) -> ScaleSettings {
        let Self {
            period,
            tolerance,
            downscale_stabilization,
            cpu_initialization,
            initial_readiness,
        } = *self;
        let warmup = Warmup { cpu_initialization, initial_readiness };
        ScaleSettings { period, tolerance, downscale_stabilization, warmup }
    }
}

/// Each period costs requests to every member, and writes to the hub for those with agents.
fn period(text: &str) -> Result<Duration, String> {
    let period = Some(duration::parse(text)?).filter(|it| *it >= Duration::from_secs(1));
    period.ok_or_else(|| "must be at least 1s".into())
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let number = text.parse::<f64>().ok().filter(|it| it.is_finite() && *it >= 0.0);
    number.ok_or("must be a number, 0 or above")
}
