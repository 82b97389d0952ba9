//! What a member is asked for an autoscaler, and the sums that it answers with. An answer is as small
//! for a thousand pods as for one, since an agent sends it through the hub.

use std::collections::HashMap;
use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Pod, Source, Warmup};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadQuery {
    pub sources: Vec<Source>,
    pub warmup: Warmup,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub ready_pods: usize,
    /// One for each source of the query. An error says why it cannot be read.
    pub readings: Vec<Result<Reading, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    Pods(Tally),
    /// An Object or External metric, in thousandths.
    Whole(f64),
}

/// One pod's value of one metric.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// In thousandths.
    pub value: f64,
    pub taken: Timestamp,
    pub window: Duration,
}

/// Pods, grouped as Kubernetes' autoscaler groups them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub(super) measured: Group,
    /// Of the measured pods, in thousandths.
    pub(super) usage: f64,
    /// Those that are Pending, or whose sample may show their start.
    pub(super) unready: Group,
    /// Those that run and have no sample.
    pub(super) missing: Group,
    /// A container that does not request the resource, so that no utilization can be worked out.
    pub(super) unrequested_by: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Group {
    pub(super) pods: f64,
    /// In thousandths.
    pub(super) requests: f64,
}

impl Tally {
    /// `samples` are by the names of pods.
    pub fn of(
        pods: &[Pod],
        source: &Source,
        samples: &HashMap<String, Sample>,
        warmup: Warmup,
        now: Timestamp,
    ) -> Self {
        let is_cpu = matches!(source, Source::Resource { name, .. } if name == "cpu");
        let mut tally = Self::default();
        for pod in pods.iter().filter(|pod| pod.is_live()) {
            let request = match source {
                Source::Resource { name, container } => pod.request(name, container.as_deref()),
                _ => Ok(0.0),
            };
            if let Err(container) = request {
                tally.unrequested_by = Some(container.into());
            }
            let group = match samples.get(pod.name()) {
                _ if pod.is_pending() => &mut tally.unready,
                None => &mut tally.missing,
                Some(it) if is_cpu && pod.is_warming_up(it, warmup, now) => &mut tally.unready,
                Some(sample) => {
                    tally.usage += sample.value;
                    &mut tally.measured
                }
            };
            *group = *group + Group { pods: 1.0, requests: request.unwrap_or_default() };
        }
        tally
    }

    /// Whether pods run, and not one of them has a sample.
    pub(super) fn is_blind(&self) -> bool {
        self.missing.pods > 0.0 && self.measured.pods == 0.0
    }
}

impl Add<&Self> for Tally {
    type Output = Self;

    fn add(self, other: &Self) -> Self {
        Self {
            measured: self.measured + other.measured,
            usage: self.usage + other.usage,
            unready: self.unready + other.unready,
            missing: self.missing + other.missing,
            unrequested_by: self.unrequested_by.or_else(|| other.unrequested_by.clone()),
        }
    }
}

impl Group {
    /// So many of its pods, each with their average request.
    pub(super) fn at_most(self, pods: f64) -> Self {
        let pods = pods.max(0.0);
        if pods < self.pods {
            Self { pods, requests: self.requests * pods / self.pods }
        } else {
            self
        }
    }
}

impl Add for Group {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { pods: self.pods + other.pods, requests: self.requests + other.requests }
    }
}
