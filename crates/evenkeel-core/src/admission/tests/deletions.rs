use evenkeel_api::ObjectMeta;

use super::*;
use crate::admission::Bookkeeping::{Definition, ExecutionNamespace, PulledWork};
use crate::testing::typed;

#[test]
fn definitions_and_execution_namespaces_outlast_the_members_that_need_them() {
    let fleet: Vec<ObjectMeta> =
        typed(json!([{"name": "east", "deletionTimestamp": NOW}, {"name": "west"}]));
    let remain = || Some(Denial::MembersRemain("east".into()));
    for (what, name, clusters, refusal) in [
        (Definition, "works.work.karmada.io", &fleet[..], remain()),
        (Definition, "rebalancepolicies.evenkeel.io", &fleet[..1], remain()),
        (Definition, "works.work.karmada.io", &[], None),
        (Definition, "multiclusteringresses.networking.karmada.io", &fleet, None),
        (ExecutionNamespace, "karmada-es-west", &fleet, Some(Denial::HoldsWorks("west".into()))),
        (ExecutionNamespace, "karmada-es-east", &fleet, None),
        (ExecutionNamespace, "karmada-es-north", &fleet, None),
        (ExecutionNamespace, "west", &fleet, None),
    ] {
        let object = json!({"metadata": {"name": name}});
        assert_eq!(what.validate_deletion(&object, clusters).err(), refusal, "{name}");
    }
}

#[test]
fn a_pulled_work_goes_only_if_its_copy_is_meant_to_go_or_stays() {
    let noted = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    for (change, is_allowed) in [
        (json!({}), false),
        (json!({"spec": {"preserveResourcesOnDeletion": false}}), false),
        (noted(annotation::REMOVAL, json!("Spare")), false),
        (noted(annotation::REMOVAL, json!("Deleted")), true),
        (noted(annotation::REMOVAL, json!("Unplaced")), true),
        (noted(annotation::PULLED, Value::Null), true),
        (json!({"spec": {"preserveResourcesOnDeletion": true}}), true),
        (json!({"metadata": {"deletionTimestamp": NOW}}), true),
        (json!({"metadata": {"namespace": "shop"}}), true),
    ] {
        let work = json!({"metadata": {"namespace": "karmada-es-east"}});
        let work = merged(annotated(work, json!({annotation::PULLED: "true"})), change.clone());
        assert_eq!(PulledWork.validate_deletion(&work, &[]).is_ok(), is_allowed, "{change}");
    }
}
