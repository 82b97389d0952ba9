//! Servers that stop answering for a long time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use evenkeel_lab::HUB;
use serde_json::json;

use super::rig::Rig;
use super::stories::{REPLICAS, clear};
use crate::harness::{Fault, Verb, WEB, deployment, eventually, eventually_eq, stays};
use crate::staging::{
    Rebalancer, await_condition, await_sizes, bring_up, copies, crowd_member1, gated, run_on,
};

#[test]
fn a_member_that_hangs_and_a_hub_that_restarts_cost_no_replica() {
    let rig = Rig::new(2);
    let fleet = &rig.fleet;
    a_member_that_hangs_holds_up_no_other_and_is_failed_over(&rig);
    clear(fleet);

    crowd_member1(fleet, &[gated("web", REPLICAS)]);
    let meter = fleet.meter("app=web");
    let rebalancer = Rebalancer::start(fleet, "spread", &["Deployment/web"], json!({}));
    await_sizes(fleet, WEB, &[4, 2]);
    a_move_waits_for_a_member_that_reports_but_cannot_be_read(&rig);
    a_move_outlasts_a_restart_of_the_hub(&rig, &rebalancer);
    eventually_eq("the ready pods", [2, 2], || meter.ready());
    meter.assert_never_below(REPLICAS as usize);
}

fn a_member_that_hangs_holds_up_no_other_and_is_failed_over(rig: &Rig) {
    let fleet = &rig.fleet;
    let scale = |size: u32| fleet.hub.patch(WEB, json!({"spec": {"replicas": size}}));
    run_on(fleet, &[1, 2], &deployment("web", REPLICAS));
    let meter = fleet.meter("app=web");

    // While it passes its probes, it is still sent its share.
    let write_hangs = Arc::<AtomicBool>::default();
    let noted = write_hangs.clone();
    rig.plan.set(move |call| {
        if call.server != "member2" || call.path == "/readyz" {
            return Fault::None;
        }
        noted.fetch_or(call.is_step(), Ordering::SeqCst);
        Fault::Hang
    });
    scale(6);
    eventually("a write to member2", || write_hangs.load(Ordering::SeqCst));
    scale(8);
    await_sizes(fleet, WEB, &[4, 2]);

    rig.plan.set(|call| if call.server == "member2" { Fault::Hang } else { Fault::None });
    eventually_eq("the ready pods", [8, 2], || meter.ready());
    rig.plan.clear();
    await_sizes(fleet, WEB, &[8, 0]);
    meter.assert_never_below(REPLICAS as usize);
}

fn a_move_waits_for_a_member_that_reports_but_cannot_be_read(rig: &Rig) {
    let fleet = &rig.fleet;
    rig.plan.set(|call| match call.verb {
        Verb::Read if call.server == "member2" && call.path != "/readyz" => Fault::Hang,
        _ => Fault::None,
    });
    bring_up(fleet.member(2), "web", 1);
    await_condition(fleet, WEB, ["Moving", "Moving", "it is unreachable"]);
    stays("the sizes", copies(&[4, 2]), 1, || fleet.sizes(WEB));
    rig.plan.clear();
    await_sizes(fleet, WEB, &[3, 2]);
}

fn a_move_outlasts_a_restart_of_the_hub(rig: &Rig, rebalancer: &Rebalancer) {
    let fleet = &rig.fleet;
    fleet.kill(HUB);
    rig.replica().await_leading(false);
    bring_up(fleet.member(2), "web", 1);
    fleet.start(HUB);
    rebalancer.await_results(&["web Successful"]);
}
