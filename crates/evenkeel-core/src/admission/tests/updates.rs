use super::*;
use crate::admission::id_label;

#[test]
fn a_policy_keeps_its_scheduler_and_its_id() {
    let kind = PropagationPolicy;
    let old = defaulted(kind, object(kind, json!({"schedulerName": "ours"})), None);
    let id = |value: Value| json!({"metadata": {"labels": {label::POLICY_ID: value}}});
    for (change, verdict) in [
        (json!({"spec": {"priority": 3}}), Ok(vec![])),
        (json!({"spec": {"schedulerName": "theirs"}}), Err(Denial::SchedulerChanged)),
        (id(json!("other")), Err(Denial::IdChanged(label::POLICY_ID))),
        (id(Value::Null), Ok(vec![])),
    ] {
        assert_eq!(admit(kind, merged(old.clone(), change), Some(&old)), verdict);
    }
    assert_eq!(
        validate(kind, &object(kind, json!({})), None, AdmissionSettings::default()),
        Err(Denial::IdMissing(label::POLICY_ID))
    );
}

#[test]
fn a_policy_that_is_replaced_keeps_its_id_and_its_finalizer() {
    for kind in [PropagationPolicy, ClusterPropagationPolicy] {
        let written = object(kind, json!({}));
        let mut old = defaulted(kind, written.clone(), None);
        old["metadata"]["labels"][id_label(kind).unwrap()] = json!("first");
        assert_eq!(defaulted(kind, written, Some(&old)), old);
    }
}

#[test]
fn an_invalid_stored_policy_can_lose_its_finalizer_but_not_be_edited() {
    let kind = PropagationPolicy;
    let invalid = object(kind, json!({"placement": {"spreadConstraints": [{"minGroups": -1}]}}));
    let old = defaulted(kind, annotated(invalid, json!({annotation::MAX_SURGE: "?"})), None);
    let update = |change| admit(kind, merged(old.clone(), change), Some(&old));
    assert_eq!(update(json!({"metadata": {"finalizers": null}})), Ok(vec![]));
    assert!(matches!(update(json!({"spec": {"priority": 1}})), Err(Denial::Invalid(_))));
}

#[test]
fn a_rebalancers_spec_is_frozen_by_the_flag_or_the_annotation() {
    use annotation::IMMUTABLE;
    let edit = || json!({"spec": {"ttlSecondsAfterFinished": 5}});
    let mark = |value: Value| json!({"metadata": {"annotations": {IMMUTABLE: value}}});
    let others =
        || json!({"metadata": {"labels": {"a": "b"}}, "status": {"observedGeneration": 1}});
    let frozen = Some("the spec field should not be modified");
    let sticks = Some("metadata.annotations[evenkeel.io/immutable]: Forbidden");
    for (flag, marked, change, refusal) in [
        (false, None, edit(), None),
        (false, Some("false"), edit(), None),
        (false, None, merged(edit(), mark(json!("true"))), None),
        (true, None, edit(), frozen),
        (true, Some("false"), edit(), frozen),
        (false, Some("true"), edit(), frozen),
        (false, Some("true"), merged(edit(), mark(Value::Null)), frozen),
        (true, Some("true"), others(), None),
        (true, None, json!({"spec": {"pacing": {}}}), None),
        (false, Some("true"), mark(Value::Null), sticks),
        (false, Some("true"), mark(json!("false")), sticks),
    ] {
        let old = merged(object(WorkloadRebalancer, json!({})), mark(json!(marked)));
        let new = merged(old.clone(), change);
        let rules =
            AdmissionSettings { immutable_rebalancers: flag, ..AdmissionSettings::default() };
        assert_eq!(validate(WorkloadRebalancer, &old, None, rules), Ok(vec![]));
        match (validate(WorkloadRebalancer, &new, Some(&old), rules), refusal) {
            (Ok(_), None) => {}
            (Err(given), Some(words)) if given.to_string().contains(words) => {}
            (verdict, _) => panic!("flag {flag}: {old} to {new} gave {verdict:?}"),
        }
    }
}

#[test]
fn a_member_with_our_agent_is_given_no_credential() {
    let secret = json!({"namespace": "karmada-cluster", "name": "web"});
    let ours = || json!({annotation::AGENT: ""});
    for (annotations, stored, change, is_admitted) in [
        (ours(), json!({}), json!({"secretRef": secret}), false),
        (ours(), json!({}), json!({"impersonatorSecretRef": secret}), false),
        (ours(), json!({}), json!({"syncMode": "Push", "secretRef": secret}), true),
        (ours(), json!({"secretRef": secret}), json!({"region": "north"}), true),
        (json!({}), json!({}), json!({"secretRef": secret}), true),
    ] {
        let pulled = object(Cluster, merged(json!({"syncMode": "Pull"}), stored));
        let old = annotated(pulled, annotations);
        let verdict = admit(Cluster, merged(old.clone(), json!({"spec": change})), Some(&old));
        assert_eq!(verdict.is_ok(), is_admitted, "{old} with {change}: {verdict:?}");
    }
}
