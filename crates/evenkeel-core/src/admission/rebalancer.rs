//! The rules of WorkloadRebalancer.

use evenkeel_api::keys::annotation::IMMUTABLE;
use evenkeel_api::{MoveOptions, Pacing, WorkloadRebalancer};
use serde_json::Value;

use super::{AdmissionSettings, Denial, FieldPath, Objections, annotation, decode};
use crate::object::manifest::size;

/// With more, the status would not fit in one object.
const MAX_WORKLOADS: usize = 5_000;
/// etcd takes 1.5 MiB.
const MAX_OBJECT_BYTES: usize = 1_550_000;
/// What the status adds to a workload's name at the least: a result and a reason.
const RESULT_BYTES: usize = 70;

pub(super) fn check_immutability(
    rebalancer: &Value,
    old: Option<&Value>,
    rules: AdmissionSettings,
    findings: &mut Objections,
) -> Result<(), Denial> {
    let before = old.and_then(|old| annotation(old, IMMUTABLE));
    let after = annotation(rebalancer, IMMUTABLE);
    if let Some(old) = old
        && (rules.immutable_rebalancers || before == Some("true"))
    {
        // Decoded, so that a client that only respells an empty field changes nothing.
        let spec = |object| decode::<WorkloadRebalancer>(object).map(|decoded| decoded.spec);
        if spec(old)? != spec(rebalancer)? {
            return Err(Denial::SpecFrozen);
        }
    }
    if before == Some("true") && after != before {
        let detail = "may not be changed or removed once it is true";
        findings.forbidden(FieldPath::annotation(IMMUTABLE), detail);
    }
    Ok(())
}

pub(super) fn check(rebalancer: &WorkloadRebalancer, findings: &mut Objections) {
    let spec = &rebalancer.spec;
    let at = FieldPath::new("spec.workloads");
    let status_bytes = size(&spec.workloads) + spec.workloads.len() * RESULT_BYTES;
    if spec.workloads.len() > MAX_WORKLOADS {
        findings.too_many(at, spec.workloads.len(), MAX_WORKLOADS);
    } else if size(&(&rebalancer.metadata, spec)) + status_bytes > MAX_OBJECT_BYTES {
        findings.forbidden(
            at,
            "with names this long the results would not fit in one object: split the list",
        );
    }
    check_pacing(&spec.pacing, findings);
}

pub(super) fn check_pacing(pacing: &Pacing, findings: &mut Objections) {
    let at = FieldPath::new("spec.pacing");
    match MoveOptions::from_pacing(pacing) {
        Err(bad) => findings.invalid(at.field(bad.key), &bad.value, &bad.problem),
        Ok(options) if options.leaves_no_room() => findings.invalid(
            at.field("maxSurge"),
            &pacing.max_surge,
            "may not be 0 when maxUnavailable is 0, because no move could start",
        ),
        Ok(_) => {}
    }
}
