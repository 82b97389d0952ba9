//! Turns to be evicted that are given up.

use serde_json::{Value, json};

use super::{count_bindings, count_config_maps, create_config_maps, new_namespace, send_all};
use crate::harness::{Cluster, Fleet, eventually, eventually_eq};

/// A turn comes every 6.7 s.
pub(super) const FLAGS: [&str; 3] = [
    "--feature-gates=Failover=true",
    "--enable-no-execute-taint-eviction",
    "--resource-eviction-rate=0.05",
];
/// If their turns were still waited out, that would take longer than `eventually` waits.
const CANCELLED: usize = 18;

pub(super) fn cancelled_turns_delay_no_failover(fleet: &Fleet) {
    let (crowd, next) = (new_namespace(fleet, "tainted"), new_namespace(fleet, "next"));
    for (hub, namespace, count, member) in
        [(&crowd, "tainted", CANCELLED, 1), (&next, "next", 1, 2)]
    {
        create_config_maps(hub, count);
        hub.apply(send_all("ConfigMap", &[member]));
        let member = fleet.member(member).within(namespace);
        eventually_eq("the copies", count, || count_config_maps(&member));
    }
    let passes =
        || fleet.metric(r#"workqueue_work_duration_seconds_count{name="binding"}"#).unwrap();
    let before = passes();

    set_taint(fleet, "member1", true);
    eventually("one eviction to begin, and the rest to ask for their turns", || {
        evictions(&crowd) > 0
            && passes() >= before + CANCELLED as f64
            && fleet.metric(r#"workqueue_depth{name="binding"}"#) == Some(0.0)
    });
    assert!(evictions(&crowd) < CANCELLED / 4, "too few are left waiting for a turn");
    set_taint(fleet, "member1", false);
    eventually_eq("the evictions", 0, || evictions(&crowd));

    set_taint(fleet, "member2", true);
    eventually_eq("the evictions", [0, 1], || [&crowd, &next].map(evictions));
    set_taint(fleet, "member2", false);
    eventually_eq("the evictions", 0, || evictions(&next));
}

/// With nowhere to go, an eviction lasts as long as its taint.
fn evictions(hub: &Cluster) -> usize {
    count_bindings(hub, |it| it["spec"]["gracefulEvictionTasks"][0].is_object())
}

fn set_taint(fleet: &Fleet, member: &str, is_tainted: bool) {
    let taints = json!([{"key": "example.com/broken", "effect": "NoExecute"}]);
    let taints = if is_tainted { taints } else { Value::Null };
    fleet.hub.patch(&format!("cluster/{member}"), json!({"spec": {"taints": taints}}));
}
