//! The ready meter, on which every claim of "no dip" rests.

use serde_json::json;

use crate::harness::{Fleet, deployment, eventually_eq};

#[test]
fn the_meter_tells_a_safe_move_from_a_dip() {
    let fleet = Fleet::bare(2);
    let resize = |member, replicas| fleet.member(member).apply(deployment("web", replicas));
    let from_nothing = fleet.meter("app=web");
    fleet.member(1).apply(deployment("bystander", 1));
    resize(1, 4);
    eventually_eq("ready pods", [4, 0], || from_nothing.ready());
    assert_eq!(from_nothing.read().minimum(), 0);

    let meter = fleet.meter("app=web");
    resize(2, 2);
    eventually_eq("ready pods", [4, 2], || meter.ready());
    resize(1, 2);
    eventually_eq("ready pods", [2, 2], || meter.ready());
    assert_eq!(meter.read().timeline(), [[4, 0], [4, 1], [4, 2], [3, 2], [2, 2]]);
    meter.assert_never_below(4);

    // With no kubelet to say otherwise, the deleted pod's conditions still claim that it is ready.
    fleet.stop("kubelet");
    let pod = fleet.member(2).list("pods", "app=web").remove(0);
    fleet.member(2).delete(&format!("pod/{}", pod["metadata"]["name"].as_str().unwrap()));
    assert_eq!(meter.ready(), [2, 1]);
    fleet.start("kubelet");
    eventually_eq("ready pods", [2, 2], || meter.ready());
    assert_eq!(meter.read().minimum(), 3);
}

#[test]
fn the_meter_sees_the_briefest_dip_and_outlasts_a_restart() {
    let fleet = Fleet::bare(1);
    let member = fleet.member(1);
    member.apply(deployment("web", 1));
    eventually_eq("ready pods", [1], || fleet.meter("app=web").ready());
    let meter = fleet.meter("app=web");

    // The kubelet puts this right at once, and nothing reads the meter in between.
    let pod = member.list("pods", "app=web").remove(0);
    let status = format!("pod/{}/status", pod["metadata"]["name"].as_str().unwrap());
    member
        .patch(&status, json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
    eventually_eq("ready pods", [1], || fleet.meter("app=web").ready());
    assert_eq!(meter.read().timeline(), [[1], [0], [1]]);

    fleet.kill("member1");
    fleet.start("member1");
    assert_eq!(meter.ready(), [1]);
    member.apply(deployment("web", 2));
    eventually_eq("ready pods", [2], || meter.ready());
}
