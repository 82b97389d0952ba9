//! The taints that follow from the Ready condition.

use evenkeel_api::keys::taint::{NOT_READY, UNREACHABLE};
use evenkeel_api::{Cluster, Taint, TaintEffect, Time, condition};
use jiff::Timestamp;

use super::health::READY;

/// Adds and lifts the two NoSchedule taints of health, and leaves all others alone.
pub fn taint_by_health(cluster: &mut Cluster, now: Timestamp) {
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

#[cfg(test)]
mod tests {
    use evenkeel_api::keys::taint::UNSCHEDULABLE;

    use super::*;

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
