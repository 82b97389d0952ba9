//! The binding's `evenkeel.io/scheduling` annotation.
//!
//! An annotation is stored in the same write as `spec.clusters`, and a status is not. So a crash
//! cannot leave a request placed but looking unserved. The scheduler's part of the status is
//! derived from it.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, TargetCluster};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::meta;
use crate::schedule::Failure;

/// Requests are forgotten once answered; this bounds the annotation if that fails.
const MOST_REQUESTS: usize = 16;

/// What the scheduler remembers about one binding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// When placing last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// The `clusterAffinities` group in use.
    #[serde(rename = "affinityName", skip_serializing_if = "Option::is_none")]
    pub term: Option<String>,
    /// The `spec.rescheduleTriggeredAt` that has been served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) trigger: Option<Timestamp>,
    /// A rebalance found no place, and none has been found since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) retry: bool,
    /// The last placement lowers copies without being a move, as scaling down does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) shrinks: bool,
    /// It lowers them although the workload was not scaled, as when a policy turns from Duplicated
    /// to Divided.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) rearranges: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) live_total: Option<LiveTotal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fresh: Option<LastRebalance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) regrouped: Option<Regrouping>,
    /// The shares that a workload with claims had when it was scaled to zero.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) stopped: Vec<TargetCluster>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Served>,
}

/// The last placement divided the total that the members' autoscalers had reached (`placed`), and
/// not the template's count (`asked`). Without this note, the difference would look like scaling.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LiveTotal {
    pub(crate) asked: i32,
    pub(crate) placed: i64,
}

/// The last move of its affinity group that it has led or followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Regrouping {
    pub(crate) group: String,
    pub(crate) at: Timestamp,
}

/// The last rebalance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastRebalance {
    pub(crate) at: Timestamp,
    pub(crate) inputs: u32,
    /// Why the `clusterAffinities` groups before the one that it chose did not fit.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) skipped: String,
}

/// One entry of one rebalancer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestId {
    pub rebalancer: String,
    pub uid: String,
    pub generation: i64,
}

/// A request that has had its placement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Served {
    #[serde(flatten)]
    pub id: RequestId,
    pub from: Vec<TargetCluster>,
    #[serde(default, rename = "affinityName", skip_serializing_if = "Option::is_none")]
    pub term: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
}

/// Why a placement was not made, as a condition's reason and message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: String,
    pub message: String,
}

impl Refusal {
    pub const ABORTED: &str = "Aborted";
}

impl From<&Failure> for Refusal {
    fn from(failure: &Failure) -> Self {
        Self { reason: failure.reason().into(), message: failure.to_string() }
    }
}

impl History {
    pub fn of(binding: &Binding) -> Self {
        let stored = meta::annotation(&binding.metadata, annotation::SCHEDULING);
        stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| {
            // Placed by Karmada, which keeps these in the status.
            let at = binding.status.last_scheduled_time.as_ref().map(|time| time.0);
            let term = Some(binding.status.scheduler_observing_affinity_name.clone());
            Self { at, trigger: at, term: term.filter(|name| !name.is_empty()), ..Self::default() }
        })
    }

    pub fn served(&self, id: &RequestId) -> Option<&Served> {
        self.requests.iter().find(|served| served.id == *id)
    }

    /// Why the last rebalance did not get to the first `clusterAffinities` group.
    pub(crate) fn skipped(&self) -> Option<&str> {
        self.fresh.as_ref().map(|fresh| fresh.skipped.as_str()).filter(|why| !why.is_empty())
    }

    /// Drops the requests whose rebalancers no longer wait for them.
    pub fn forget(binding: &mut Binding, is_awaited: impl Fn(&RequestId) -> bool) {
        let mut history = Self::of(binding);
        if history.requests.iter().any(|served| !is_awaited(&served.id)) {
            history.requests.retain(|served| is_awaited(&served.id));
            history.store(binding);
        }
    }

    pub(crate) fn remember(&mut self, served: Served) {
        self.requests.retain(|earlier| earlier.id.uid != served.id.uid);
        self.requests.push(served);
        self.requests.drain(..self.requests.len().saturating_sub(MOST_REQUESTS));
    }

    pub(crate) fn store(&self, binding: &mut Binding) {
        meta::set_json_annotation(&mut binding.metadata, annotation::SCHEDULING, self);
    }
}
