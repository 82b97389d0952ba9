//! What a Work remembers so that it outlasts the pods of a copy that has been deleted.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_api::keys::{annotation, finalizer};
use evenkeel_api::{ObjectMeta, Work};

use crate::interpret::family::Family;
use crate::interpret::kinds::{self, Run};
use crate::object::manifest::at;
use crate::object::meta;
use crate::work::holding::Holding;

const DEFAULT_GRACE_SECONDS: u64 = 30;

/// The UIDs of a custom resource and its controllers. Once those are gone, nothing else would tell
/// whose the last pods are.
pub fn pod_owners(work: &ObjectMeta) -> BTreeSet<String> {
    let stored = meta::annotation(work, annotation::POD_OWNERS);
    stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn note_pod_owners(work: &mut ObjectMeta, family: &Family) {
    let owners = &pod_owners(work) | family.uids();
    meta::set_json_annotation(work, annotation::POD_OWNERS, &owners);
}

/// Adds a finalizer that keeps a Pull member's Work while its pods may still be ending. The agent
/// lets the Work go as soon as it has asked for the copy's deletion, which would pass for the
/// copy's end.
pub fn outlast_agent(work: &mut Work) {
    let held = Holding::of(work);
    if held.is_pulled
        && held.run() != Some(Run::Finished)
        && work.spec.preserve_resources_on_deletion != Some(true)
        && !meta::is_terminating(&work.metadata)
        && grace_period(work).is_some()
    {
        meta::add_finalizer(&mut work.metadata, finalizer::PODS_ENDING);
    }
}

/// The longest that a copy's pods may run once they are deleted. `None` if it is not known to run any.
pub fn grace_period(work: &Work) -> Option<Duration> {
    let manifest = work.spec.workload.manifests.first()?;
    let pod = kinds::of(manifest).pod(manifest);
    let asked = pod.and_then(|pod| at(pod, &["spec", "terminationGracePeriodSeconds"]).as_u64());
    (pod.is_some() || Holding::of(work).is_sized)
        .then(|| Duration::from_secs(asked.unwrap_or(DEFAULT_GRACE_SECONDS)))
}
