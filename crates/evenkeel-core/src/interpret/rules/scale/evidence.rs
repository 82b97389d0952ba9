//! How many of a copy's replicas are ready. The `scale` subresource only says how many exist.

use evenkeel_api::Health;
use evenkeel_api::keys::annotation;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Path, Scale, count};
use crate::interpret::family::Pod;
use crate::interpret::kinds::{self, Counts, plain};
use crate::interpret::rules::is_behind;
use crate::object::manifest::{self, Identity, Section, at};

/// The field of a report that holds its [`Reading`], beside the copy's own status.
pub(super) const READING: &str = "evenkeel.io/scale";
/// The field of a copy, in memory only, that says how many of its pods were found ready.
const READY_PODS: &str = "evenkeel.io/readyPods";
const READY_COUNTERS: [&str; 2] = ["availableReplicas", "readyReplicas"];

#[derive(Clone, Copy)]
pub(in crate::interpret::rules) struct Evidence<'a> {
    pub(super) scale: &'a Scale,
    pub(super) pods: &'a Path,
}

/// What was read off one copy, in a form that needs no paths.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reading {
    size: i32,
    pods: i32,
    /// Absent if nothing tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ready: Option<i32>,
    pub(super) observed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) template_generation: Option<i64>,
    /// The last order to resize it that a retained copy has carried out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resized: Option<String>,
}

impl Evidence<'_> {
    pub(super) fn pods_to_count(self, copy: &Value) -> Option<&str> {
        let selector = self.scale.label_selector_path.as_ref()?.read(copy).as_str()?;
        let is_needed = counted_by_controller(copy).is_none() && self.size(copy) > 0;
        let is_narrow = !selector.trim().is_empty() && !Identity::of(copy).namespace.is_empty();
        (is_needed && is_narrow).then_some(selector)
    }

    pub(in crate::interpret::rules) fn reflect(self, copy: &Value) -> Value {
        let mut report = kinds::of(copy).reflect(copy).unwrap_or_default();
        manifest::set(&mut report, &[READING], json!(self.read(copy)));
        report
    }

    pub(in crate::interpret::rules) fn health(self, copy: &Value) -> Health {
        let Reading { size, pods, ready, observed, .. } = self.read(copy);
        match ready {
            _ if size > 0 && is_said_to_be_down(copy) => Health::Unhealthy,
            _ if ready.unwrap_or(pods) < size => Health::Unhealthy,
            None if size > 0 => Health::Unknown,
            _ if !observed => Health::Unknown,
            _ => Health::Healthy,
        }
    }

    /// Whether its controller calls it ready, and writes no count of its replicas.
    pub(in crate::interpret::rules) fn is_up_but_uncounted(self, copy: &Value) -> bool {
        count(self.pods.read(copy)).or(counted_by_controller(copy)).is_none()
            && plain::readiness(&copy["status"]) == Some(true)
    }

    /// An object that leaves its size to its controller is to have what exists, and is not up with none.
    fn size(self, copy: &Value) -> i32 {
        let least = (plain::readiness(&copy["status"]) != Some(true)).into();
        self.scale.size(copy).unwrap_or_else(|| count(self.pods.read(copy)).unwrap_or(0).max(least))
    }

    fn read(self, copy: &Value) -> Reading {
        let size = self.size(copy);
        let pods = count(self.pods.read(copy)).unwrap_or(0);
        // The selector may also find the pods of others.
        let by_pods = || count(&copy[READY_PODS]).map(|found| found.min(pods));
        let by_condition = || (plain::readiness(&copy["status"]) == Some(true)).then_some(pods);
        let ready = counted_by_controller(copy).or_else(by_pods).or_else(by_condition);
        // With every replica ready, whatever is wrong may be wrong with all of them.
        let is_hollow = ready >= Some(size) && is_said_to_be_down(copy);
        let generation = Section::Annotations.get(copy, annotation::TEMPLATE_GENERATION);
        Reading {
            size,
            pods,
            ready: if is_hollow { Some(0) } else { ready },
            observed: !is_behind(copy),
            template_generation: generation.and_then(|it| it.parse().ok()),
            resized: Section::Annotations.get(copy, annotation::RESIZE).map(Into::into),
        }
    }
}

impl Reading {
    pub(super) fn of(report: &Value) -> Option<Self> {
        Self::deserialize(report.get(READING)?).ok()
    }
}

/// Adds to a copy what its selector has found. If that is nothing, its replicas may not be pods.
pub fn note_pods(copy: &mut Value, pods: &[Pod]) {
    if !pods.is_empty() {
        let ready = pods.iter().filter(|pod| !pod.is_deleted() && pod.ready_since().is_some());
        manifest::set(copy, &[READY_PODS], ready.count().into());
    }
}

/// Nothing says which replicas an unknown controller ends first.
pub(crate) fn counts(report: &Value) -> Option<Counts> {
    let Reading { size, pods, ready, observed, .. } = Reading::of(report)?;
    Some(Counts {
        desired: size.max(0),
        pods: pods.max(0),
        available: ready.unwrap_or(0).max(0),
        observed,
        shrinks_blindly: size > 1,
        shrink_margin: 0,
    })
}

pub(crate) fn last_resize(report: &Value) -> Option<&str> {
    report.get(READING)?.get("resized")?.as_str()
}

fn counted_by_controller(copy: &Value) -> Option<i32> {
    READY_COUNTERS.iter().filter_map(|name| count(at(copy, &["status", name]))).min()
}

/// By its conditions or its phase.
fn is_said_to_be_down(copy: &Value) -> bool {
    kinds::of(copy).health(copy) == Health::Unhealthy
}
