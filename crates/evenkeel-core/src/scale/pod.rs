//! As little of a pod, and of its metrics, as an autoscaler needs. A copy may have thousands.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_api::Quantity;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Sample;

type Amounts = BTreeMap<String, Quantity>;

/// How long a new pod's CPU is put down to its start, and not to load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warmup {
    /// For so long after its start, a sample counts only if the pod was Ready for all of it.
    pub cpu_initialization: Duration,
    /// An unready pod whose readiness last changed so soon after its start has never been Ready.
    pub initial_readiness: Duration,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    deletion_timestamp: Option<Timestamp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_policy: String,
    resources: Requirements,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Amounts,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<Timestamp>,
    conditions: Vec<Condition>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

impl Pod {
    pub(super) fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Whether it runs or is about to, and is not on its way out.
    pub fn is_live(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && !matches!(self.status.phase.as_str(), "Failed" | "Succeeded")
    }

    pub fn is_pending(&self) -> bool {
        self.status.phase == "Pending"
    }

    pub fn is_ready(&self) -> bool {
        self.is_live() && self.readiness().is_some_and(|it| it.status == "True")
    }

    /// Whether a sample of its CPU may show its start.
    pub(super) fn is_warming_up(&self, sample: &Sample, warmup: Warmup, now: Timestamp) -> bool {
        let (Some(readiness), Some(start)) = (self.readiness(), self.status.start_time) else {
            return true;
        };
        let is_within = |span: Duration, from: Timestamp, time: Timestamp| {
            time.duration_since(from) < span.try_into().unwrap_or(SignedDuration::MAX)
        };
        let is_unready = readiness.status == "False";
        let changed = readiness.last_transition_time.unwrap_or_default();
        if is_within(warmup.cpu_initialization, start, now) {
            is_unready || is_within(sample.window, changed, sample.taken)
        } else {
            is_unready && is_within(warmup.initial_readiness, start, changed)
        }
    }

    /// In thousandths, of one container or of all that keep running. An error names a container that
    /// requests none.
    pub(super) fn request(&self, resource: &str, container: Option<&str>) -> Result<f64, &str> {
        let Spec { containers, init_containers, resources } = &self.spec;
        if let Some(whole) = resources.requests.get(resource).filter(|_| container.is_none()) {
            return Ok(whole.millis() as f64);
        }
        let sidecars = init_containers.iter().filter(|it| it.restart_policy == "Always");
        (containers.iter().chain(sidecars))
            .filter(|it| container.is_none_or(|name| it.name == name))
            .map(|it| match it.resources.requests.get(resource) {
                Some(request) => Ok(request.millis() as f64),
                None => Err(it.name.as_str()),
            })
            .sum()
    }

    fn readiness(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|it| it.r#type == "Ready")
    }
}

/// A PodMetrics of `metrics.k8s.io`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodUsage {
    metadata: Metadata,
    timestamp: Option<Timestamp>,
    window: String,
    containers: Option<Vec<ContainerUsage>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerUsage {
    name: String,
    usage: Option<Amounts>,
}

impl PodUsage {
    /// With the pod's name. `None` unless every container that counts has been measured.
    pub fn sample(&self, resource: &str, container: Option<&str>) -> Option<(String, Sample)> {
        let counted = self.containers.iter().flatten();
        let amounts: Vec<_> = counted
            .filter(|it| container.is_none_or(|name| it.name == name))
            .map(|it| Some(it.usage.as_ref()?.get(resource)?.millis() as f64))
            .collect::<Option<_>>()?;
        let sample = Sample {
            value: amounts.into_iter().reduce(|sum, amount| sum + amount)?,
            taken: self.timestamp.unwrap_or_default(),
            window: evenkeel_api::duration::parse(&self.window).unwrap_or_default(),
        };
        Some((self.metadata.name.clone(), sample))
    }
}
