//! Repeated events are counted, and those that describe a state are not.

use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, stays};
use crate::staging::{await_sizes, run_on, text};

const MEMBERS: [&str; 2] = ["member1", "member2"];
const QUICK_PROBES: [&str; 3] = [
    "--cluster-status-update-frequency=1s",
    "--cluster-failure-threshold=1s",
    "--cluster-success-threshold=1s",
];

fn about(fleet: &Fleet, name: &str, reason: &str) -> Vec<Value> {
    let mut all = fleet.hub.list("events.", "");
    all.retain(|it| it["involvedObject"]["name"] == name && it["reason"] == reason);
    all
}

fn counts(events: &[Value]) -> Vec<u64> {
    events.iter().map(|it| it["count"].as_u64().unwrap()).collect()
}

#[test]
fn each_outage_counts_once_with_an_agent_too() {
    let fleet = Fleet::pulling_with(2, &[2], &QUICK_PROBES);
    a_state_is_not_counted_at_each_pass(&fleet);

    // As it was before agents counted their events.
    let (space, role) = (fleet.hub.within("karmada-es-member2"), "role/evenkeel-agent-member2");
    let granted = space.get(role)["rules"].take();
    let (last, earlier) = granted.as_array().unwrap().split_last().unwrap();
    assert_eq!([&last["resources"][0], &last["verbs"][0]], ["events", "patch"]);
    fleet.kill("control-plane");
    space.patch(role, json!({"rules": earlier}));
    fleet.start("control-plane");
    eventually_eq("the agent's rights", granted, || space.get(role)["rules"].take());

    let readiness = || {
        MEMBERS
            .map(|it| condition(&fleet.hub.get(&format!("cluster/{it}")), "Ready")["status"].take())
    };
    let outages = |member| {
        let all = ["ClusterNotReachable", "ClusterNotReady"].map(|it| about(&fleet, member, it));
        counts(&all.concat()).iter().sum::<u64>()
    };
    let returns = |member| counts(&about(&fleet, member, "ClusterReady")).into_iter().max();
    for outage in 1..=3 {
        if outage == 3 {
            eventually_eq("the returns", [Some(2); 2], || MEMBERS.map(returns));
            // As when the agent's own events expire.
            fleet.kubectl(&["delete", "events", "--all", "-n", "karmada-es-member2"]).success();
        }
        let before = MEMBERS.map(outages);
        MEMBERS.iter().for_each(|it| fleet.kill(it));
        eventually_eq("readiness", ["False"; 2], readiness);
        eventually(&format!("word of outage {outage}"), || {
            MEMBERS.iter().zip(before).all(|(member, before)| outages(member) > before)
        });
        MEMBERS.iter().for_each(|it| fleet.start(it));
        eventually_eq("readiness", ["True"; 2], readiness);
    }
    for member in MEMBERS {
        let counted = eventually("one event for all returns", || {
            about(&fleet, member, "ClusterReady").into_iter().find(|it| it["count"] == 3)
        });
        assert!(text(&counted["lastTimestamp"]) > text(&counted["firstTimestamp"]), "{counted}");
    }
}

fn a_state_is_not_counted_at_each_pass(fleet: &Fleet) {
    let mut web = deployment("web", 1);
    web["metadata"]["annotations"] = json!({"evenkeel.io/movable": "maybe"});
    run_on(fleet, &[1], &web);
    let warnings = || counts(&about(fleet, "web", "InvalidMoveOption"));
    eventually_eq("the warning's count", [1], warnings);
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 2}}));
    await_sizes(fleet, WEB, &[2, 0]);
    stays("the warning's count", [1], 2, warnings);
}
