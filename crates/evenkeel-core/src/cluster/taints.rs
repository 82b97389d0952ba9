//! The taints that the control plane puts on a Cluster, and takes off.

use evenkeel_api::keys::taint::{DRAINING, FAILED, NOT_READY, UNREACHABLE};
use evenkeel_api::{Cluster, Taint, TaintEffect, TaintPolicy, Time, condition};
use jiff::Timestamp;

use super::health::READY;
use super::{FailoverState, taint_policies};

/// Gives the cluster the taints that the policies, its health and failover call for.
pub fn taint(
    cluster: &mut Cluster,
    policies: &[&TaintPolicy],
    failover: FailoverState,
    now: Timestamp,
) {
    let mut settled = cluster.spec.taints.clone();
    taint_policies::apply(cluster, policies, now);
    taint_by_health(cluster, now);
    let wanted = &mut cluster.spec.taints;
    wanted.retain(|taint| taint.key != FAILED);
    wanted.extend((failover == FailoverState::Due).then(|| Taint {
        key: FAILED.into(),
        value: String::new(),
        effect: TaintEffect::NoExecute,
        time_added: Some(Time(now)),
    }));

    // A taint that one rule removes and a later one adds stays as it is, with its clock running.
    let is_among = |taints: &[Taint], taint: &Taint| {
        taints.iter().any(|other| other.key == taint.key && other.effect == taint.effect)
    };
    settled.retain(|taint| is_among(wanted, taint));
    wanted.retain(|taint| !is_among(&settled, taint));
    wanted.splice(..0, settled);
}

/// Adds and lifts the two NoSchedule taints of health, and leaves all others alone.
fn taint_by_health(cluster: &mut Cluster, now: Timestamp) {
    let ready = condition::find(&cluster.status.conditions, READY);
    let (wanted, lifted): (_, &[&str]) = match ready.map(|ready| ready.status.as_str()) {
        Some("True") => (None, &[NOT_READY, UNREACHABLE]),
        Some("False") => (Some(NOT_READY), &[UNREACHABLE]),
        Some(_) => (Some(UNREACHABLE), &[NOT_READY]),
        None => (Some(NOT_READY), &[]),
    };
    let effect = TaintEffect::NoSchedule;
    let is = |taint: &Taint, key: &str| taint.key == key && taint.effect == effect;
    let taints = &mut cluster.spec.taints;
    taints.retain(|taint| !lifted.iter().any(|key| is(taint, key)));
    if let Some(key) = wanted.filter(|key| !taints.iter().any(|taint| is(taint, key))) {
        let time_added = Some(Time(now));
        taints.push(Taint { key: key.into(), value: String::new(), effect, time_added });
    }
}

/// A cluster's taints, as its events state them.
pub fn describe_taints(taints: &[Taint]) -> String {
    if taints.is_empty() {
        return "cluster now does not have taints".into();
    }
    let describe = |Taint { key, value, effect, .. }: &Taint| match value.as_str() {
        "" => format!("{{Key:{key},Effect:{}}}", effect.as_str()),
        value => format!("{{Key:{key},Value:{value},Effect:{}}}", effect.as_str()),
    };
    let described: Vec<_> = taints.iter().map(describe).collect();
    format!("cluster now has taints([{}])", described.join(","))
}

pub fn is_draining(cluster: &Cluster) -> bool {
    cluster.spec.taints.iter().any(|taint| taint.key == DRAINING)
}

#[cfg(test)]
mod tests {
    use evenkeel_api::keys::taint::UNSCHEDULABLE;

    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{at, typed};

    fn cluster(ready: Option<&str>, keys: &[&str]) -> Cluster {
        let mut cluster = Cluster::default();
        let taint = |key: &&str| Taint { key: (*key).into(), ..Default::default() };
        cluster.spec.taints = keys.iter().map(taint).collect();
        if let Some(status) = ready {
            let conditions = &mut cluster.status.conditions;
            condition::set(conditions, READY, true, "Reason", "", Timestamp::UNIX_EPOCH);
            conditions[0].status = status.into();
        }
        cluster
    }

    #[test]
    fn taints_follow_the_ready_condition() {
        let cases: [(_, &[&str], &[&str]); 6] = [
            (Some("True"), &[NOT_READY, UNSCHEDULABLE, UNREACHABLE], &[UNSCHEDULABLE]),
            (Some("False"), &[UNREACHABLE, UNSCHEDULABLE], &[UNSCHEDULABLE, NOT_READY]),
            (Some("False"), &[NOT_READY], &[NOT_READY]),
            (Some("Unknown"), &[NOT_READY], &[UNREACHABLE]),
            (None, &[], &[NOT_READY]),
            (None, &[UNREACHABLE], &[UNREACHABLE, NOT_READY]),
        ];
        for (ready, before, after) in cases {
            let mut cluster = cluster(ready, before);
            taint_by_health(&mut cluster, Timestamp::UNIX_EPOCH);
            let keys: Vec<_> = cluster.spec.taints.iter().map(|taint| &taint.key).collect();
            assert_eq!(keys, after, "Ready {ready:?} with {before:?}");

            let settled = cluster.clone();
            taint_by_health(&mut cluster, Timestamp::MAX);
            assert_eq!(cluster, settled, "a later pass changes nothing");
        }
    }

    fn policy(created: i64, mut spec: Value) -> TaintPolicy {
        spec["taints"] = json!([{"key": "ours", "effect": "NoSchedule"}]);
        typed(json!({"metadata": {"creationTimestamp": Time(at(created))}, "spec": spec}))
    }

    #[test]
    fn policies_add_and_remove_by_conditions_and_then_rest() {
        let test = |type_, operator, status| json!({"conditionType": type_, "operator": operator, "statusValues": [status]});
        let (holds, fails) = (test("Ready", "In", "True"), test("Ready", "NotIn", "True"));
        let adds = |created, tests| policy(created, json!({"addOnConditions": tests}));
        let removes = |created, tests| policy(created, json!({"removeOnConditions": tests}));
        let both = json!({"addOnConditions": [holds], "removeOnConditions": [holds]});
        let elsewhere =
            json!({"addOnConditions": [holds], "targetClusters": {"clusterNames": ["x"]}});
        for (policies, before, after) in [
            (vec![adds(1, json!([holds, test("Ready", "NotIn", "False")]))], false, true),
            (vec![adds(1, json!([holds, fails]))], false, false),
            (vec![adds(1, json!([test("Absent", "NotIn", "True")]))], false, false),
            (vec![adds(1, json!([]))], false, false),
            (vec![policy(1, elsewhere)], false, false),
            (vec![removes(1, json!([holds]))], true, false),
            (vec![removes(1, json!([fails]))], true, true),
            (vec![policy(1, both)], true, false),
            (vec![removes(2, json!([holds])), adds(1, json!([holds]))], true, false),
            (vec![adds(2, json!([holds])), removes(1, json!([holds]))], false, true),
            (vec![], true, true),
        ] {
            let mut cluster = cluster(Some("True"), if before { &["ours"] } else { &[] });
            let policies = Vec::from_iter(&policies);
            taint(&mut cluster, &policies, FailoverState::NotDue, at(10));
            assert_eq!(cluster.spec.taints.len(), usize::from(after), "{policies:?}");

            let settled = cluster.clone();
            taint(&mut cluster, &policies, FailoverState::NotDue, at(20));
            assert_eq!(cluster, settled, "a later pass changes nothing");
        }
    }

    #[test]
    fn the_failover_taint_keeps_its_time_until_it_is_lifted() {
        let mut cluster = cluster(Some("False"), &[NOT_READY]);
        let times = [
            FailoverState::Suspended,
            FailoverState::Due,
            FailoverState::Due,
            FailoverState::NotDue,
        ]
        .into_iter()
        .zip(1..)
        .map(|(failover, second)| {
            taint(&mut cluster, &[], failover, at(second));
            Some(cluster.spec.taints.get(1)?.time_added.clone()?.0)
        });
        assert_eq!(Vec::from_iter(times), [None, Some(at(2)), Some(at(2)), None]);
    }

    #[test]
    fn a_users_no_execute_taint_of_the_same_key_stays() {
        let mut cluster = cluster(Some("True"), &[NOT_READY, NOT_READY]);
        cluster.spec.taints[0].effect = TaintEffect::NoExecute;
        cluster.spec.taints[0].value = "drill".into();
        taint_by_health(&mut cluster, Timestamp::UNIX_EPOCH);
        assert_eq!(
            describe_taints(&cluster.spec.taints),
            format!("cluster now has taints([{{Key:{NOT_READY},Value:drill,Effect:NoExecute}}])")
        );
    }
}
