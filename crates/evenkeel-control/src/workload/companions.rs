//! A Service's and a disruption budget's side: finding the workloads whose pods they select.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_core::binding::dependencies::Parent;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::place::companions;
use evenkeel_runtime::{Next, ObjectKey};

use crate::hub::{BindingTag, Hub, KindName, Templates, claimant};

/// While a budget's slack does not go round, a node's cordon is noticed within this time.
const LEND_EVERY: Duration = Duration::from_secs(5);

/// The workloads of a Service's own policy that it selects, and must follow wherever they go.
pub(super) fn served(hub: &Hub, template: &Template) -> Vec<(ObjectKey, Parent)> {
    let object = template.identity();
    let is_service = KindName::new(object.api_version, object.kind) == Templates::services();
    let Some(policy) = claimant(&template.meta).filter(|_| is_service) else { return Vec::new() };
    let neighbours = hub.bindings.tagged(&BindingTag::PodsIn(object.namespace.into()));
    let followed = neighbours.into_iter().filter_map(|(key, stored)| {
        let pods = stored.pods.as_ref().filter(|_| stored.claimant.as_ref() == Some(&policy))?;
        (pods.may_stray && pods.serve(&template.object)).then_some(())?;
        Some((key, Parent::followed(&stored.packed.unpack().ok()?)))
    });
    followed.collect()
}

/// Each cluster's part of a budget's `minAvailable`, and when to divide it again.
pub(super) fn minimums(hub: &Hub, template: &Template) -> (Option<BTreeMap<String, i32>>, Next) {
    if companions::minimum(&template.object).is_none() {
        return (None, Next::OnChange);
    }
    let neighbours = hub.bindings.tagged(&BindingTag::PodsIn(template.identity().namespace.into()));
    let workloads = neighbours.iter().filter_map(|(_, stored)| stored.pods.as_deref());
    let divided =
        companions::divide(&template.object, workloads, |name| hub.fleet.has_cordoned_node(name));
    let is_scarce = divided.as_ref().is_some_and(|it| it.is_scarce);
    (
        divided.map(|it| it.by_cluster),
        if is_scarce { Next::After(LEND_EVERY) } else { Next::OnChange },
    )
}
