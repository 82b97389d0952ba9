//! WorkloadRebalancer: its results, its edits, and steering it.

use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, run, stays};
use crate::staging::{
    Rebalancer, allow, await_condition, await_sizes, binding, bring_up, copies, crowd_member1,
    deny, even_policy, gated, named, opened, run_on, stateful, text,
};

const BINDINGS: [&str; 2] = ["work.karmada.io", "resourcebindings"];

fn steer(rebalancer: &Rebalancer, key: &str, value: Option<&str>) {
    rebalancer.patch(json!({"metadata": {"annotations": {format!("evenkeel.io/{key}"): value}}}));
}

fn kubectl_wait(fleet: &Fleet, rebalancer: &Rebalancer, condition: &str) {
    let (wanted, object) =
        (format!("--for=condition={condition}"), format!("wr/{}", rebalancer.name));
    fleet.kubectl(&["wait", &wanted, &object, "--timeout=90s"]).success();
}

#[test]
fn results_are_sorted_and_follow_edits_of_the_spec() {
    let fleet = Fleet::shared();
    crowd_member1(&fleet, &[deployment("b", 3), deployment("c", 3), stateful(deployment("a", 3))]);
    let asked = ["StatefulSet/a", "Deployment/z", "Deployment/b", "Deployment/b"];
    let rebalancer = Rebalancer::start(&fleet, "edited", &asked, json!({}));
    kubectl_wait(&fleet, &rebalancer, "Failed");
    assert_eq!(
        rebalancer.results(),
        ["b Successful", "z Failed ReferencedBindingNotFound", "a Successful"]
    );
    let first = rebalancer.get();
    assert_eq!(condition(&first, "Complete")["status"], "False");
    let triggered = &binding(&fleet, "deployment/b")["spec"]["rescheduleTriggeredAt"];
    assert_eq!(*triggered, first["metadata"]["creationTimestamp"]);

    // Of those that leave the spec, only the successes stay.
    rebalancer.patch(json!({"spec": {"workloads": rebalancer.references(&["Deployment/c"])}}));
    kubectl_wait(&fleet, &rebalancer, "Complete");
    assert_eq!(rebalancer.results(), ["b Successful", "c Successful", "a Successful"]);
    assert_eq!(fleet.sizes("deployment/c"), copies(&[1, 1, 1]));
    let second = rebalancer.get();
    assert_eq!(second["status"]["observedGeneration"], 2);
    assert_eq!(condition(&second, "Failed")["status"], "False");
    assert!(text(&second["status"]["finishTime"]) >= text(&first["status"]["finishTime"]));

    let table = fleet.kubectl(&["get", "wr", &rebalancer.name]).success();
    assert!(table.contains("3 successful, 0 failed, 0 pending"), "{table}");
}

#[test]
fn a_workload_added_later_is_moved_though_it_was_placed_after_the_rebalancer_was_made() {
    let fleet = Fleet::shared();
    let rebalancer = Rebalancer::start(&fleet, "old", &["Deployment/web"], json!({}));
    rebalancer.await_results(&["web Failed ReferencedBindingNotFound"]);
    crowd_member1(&fleet, &[deployment("web", 3)]);
    stays("the sizes", copies(&[3, 0, 0]), 1, || fleet.sizes(WEB));

    // A failure is final until the workload is taken out and put back.
    rebalancer.patch(json!({"spec": {"workloads": rebalancer.references(&["Deployment/other"])}}));
    rebalancer.await_results(&["other Failed ReferencedBindingNotFound"]);
    rebalancer.patch(json!({"spec": {"workloads": rebalancer.references(&["Deployment/web"])}}));
    rebalancer.await_results(&["web Successful"]);
    assert_eq!(fleet.sizes(WEB), copies(&[1, 1, 1]));
}

#[test]
fn the_time_to_live_runs_from_the_finish_and_deleting_undoes_nothing() {
    let fleet = Fleet::shared();
    crowd_member1(&fleet, &[gated("web", 3)]);
    let ttl = |seconds: u32| json!({"ttlSecondsAfterFinished": seconds});
    let brief = Rebalancer::start(&fleet, "brief", &["Deployment/web"], ttl(0));
    brief.await_results(&["web Moving"]);
    stays("the results", ["web Moving"], 1, || brief.results());
    bring_up(fleet.member(2), "web", 1);
    bring_up(fleet.member(3), "web", 1);
    eventually("the rebalancer to go", || brief.get().is_null());
    assert_eq!(fleet.sizes(WEB), copies(&[1, 1, 1]));

    let kept = Rebalancer::start(&fleet, "kept", &["Deployment/web"], ttl(3600));
    kept.await_complete();
    stays("the results", ["web Successful"], 1, || kept.results());
    let edited = Instant::now();
    kept.patch(json!({"spec": ttl(3)}));
    eventually("the rebalancer to go", || kept.get().is_null());
    // `finishTime` is in whole seconds.
    assert!(edited.elapsed().as_secs() >= 2, "the edit did not restart the clock");
}

#[test]
fn max_concurrent_starts_a_workload_only_when_another_has_arrived() {
    let fleet = Fleet::shared();
    crowd_member1(&fleet, &[gated("a", 3), gated("b", 3)]);
    let pacing = json!({"pacing": {"maxConcurrent": 1}});
    let rebalancer = Rebalancer::start(&fleet, "one", &["Deployment/b", "Deployment/a"], pacing);
    await_sizes(&fleet, "deployment/a", &[3, 1, 1]);
    rebalancer.await_results(&["a Moving", "b"]);
    stays("b's sizes", copies(&[3, 0, 0]), 1, || fleet.sizes("deployment/b"));

    bring_up(fleet.member(2), "a", 1);
    bring_up(fleet.member(3), "a", 1);
    rebalancer.await_results(&["a Successful", "b Moving"]);
    await_sizes(&fleet, "deployment/b", &[3, 1, 1]);
}

#[test]
fn a_rebalance_can_be_paused_resumed_and_aborted_without_a_dip() {
    let fleet = Fleet::shared();
    crowd_member1(&fleet, &[gated("web", 6), deployment("xtra", 3)]);
    let meter = fleet.meter("app=web");
    let (asked, pacing) = (["Deployment/web", "Deployment/xtra"], json!({"maxConcurrent": 1}));
    let rebalancer = Rebalancer::start(&fleet, "steered", &asked, json!({"pacing": pacing}));
    await_sizes(&fleet, WEB, &[6, 2, 2]);

    steer(&rebalancer, "paused", Some("true"));
    rebalancer.await_results(&["web Paused", "xtra"]);
    bring_up(fleet.member(2), "web", 2);
    eventually_eq("available", 8, || fleet.hub.get(WEB)["status"]["availableReplicas"].clone());
    stays("the sizes", copies(&[6, 2, 2]), 1, || fleet.sizes(WEB));
    assert_eq!(condition(&rebalancer.get(), "Complete")["reason"], "Paused");

    steer(&rebalancer, "paused", None);
    await_sizes(&fleet, WEB, &[4, 2, 2]);
    eventually_eq("ready pods", [4, 2, 0], || meter.ready());

    steer(&rebalancer, "aborted", Some("true"));
    rebalancer.await_results(&["web Failed Aborted", "xtra Failed Aborted"]);
    await_sizes(&fleet, WEB, &[6, 2, 0]);
    bring_up(fleet.member(1), "web", 2);
    await_sizes(&fleet, WEB, &[6, 0, 0]);
    await_condition(&fleet, WEB, ["Moving", "Arrived", ""]);
    assert_eq!(fleet.sizes("deployment/xtra"), copies(&[3, 0, 0]));
    assert_eq!(condition(&rebalancer.get(), "Failed")["reason"], "Aborted");
    meter.assert_never_below(6);
}

#[test]
fn a_workload_its_policy_and_a_rebalancer_can_come_in_one_file() {
    let fleet = Fleet::shared();
    let rebalancer = Rebalancer::new(&fleet, "together");
    let manifest = rebalancer.manifest(&["Deployment/web"], json!({}));
    let items = [deployment("web", 3), even_policy(named(&[1, 2, 3])), manifest];
    let file = items.map(|item| format!("---\n{item}\n")).concat();
    run(fleet.kubectl_command(&["apply", "-f", "-"]), &file).success();
    rebalancer.await_results(&["web Successful"]);
    assert_eq!(fleet.sizes(WEB), copies(&[1, 1, 1]));
    fleet.hub.delete(&format!("workloadrebalancer/{}", rebalancer.name));
}

#[test]
fn a_result_that_changes_in_place_is_stored_and_one_failure_holds_up_no_other_entry() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("a", 1));
    run_on(&fleet, &[1], &deployment("b", 1));
    deny(&fleet, &fleet.hub, [BINDINGS[0], BINDINGS[1], "a-deployment"]);
    let asked = ["Deployment/a", "Deployment/b", "Deployment/c"];
    let rebalancer = Rebalancer::start(&fleet, "denied", &asked, json!({}));
    let missing = "c Failed ReferencedBindingNotFound";
    rebalancer.await_results(&["a Retrying", "b Successful", missing]);
    let stuck = rebalancer.get()["status"].clone();
    assert!(text(&stuck["observedWorkloads"][0]["message"]).contains("change freeze"), "{stuck}");
    assert_eq!(stuck["finishTime"], Value::Null);

    allow(&fleet, &fleet.hub);
    rebalancer.await_results(&["a Successful", "b Successful", missing]);
    assert!(rebalancer.get()["status"]["finishTime"].is_string());
}

#[test]
fn retries_follow_the_flags_and_a_batch_shares_one_ledger() {
    let flags = [
        "--rate-limiter-base-delay=1ms",
        "--rate-limiter-max-delay=20ms",
        "--rate-limiter-qps=5",
        "--rate-limiter-bucket-size=5",
        "--cluster-status-update-frequency=1s",
    ];
    let fleet = Fleet::private(2, &flags);
    let names: Vec<_> = (10..30).map(|number| format!("app{number}")).collect();
    let heavy = |name: &String| {
        let mut workload = deployment(name, 2);
        let container = &mut workload["spec"]["template"]["spec"]["containers"][0];
        container["resources"]["requests"]["cpu"] = json!("1500m");
        workload
    };
    // They take 60 of member1's 64 CPUs.
    crowd_member1(&fleet, &names.iter().map(heavy).collect::<Vec<_>>());
    a_batch_claims_no_more_than_a_small_member_has(&fleet, &names);
    a_denied_write_is_retried_for_ever_at_the_given_rate(&fleet);
}

fn a_batch_claims_no_more_than_a_small_member_has(fleet: &Fleet, names: &[String]) {
    // Room for 8 replicas. Each workload on its own would send one or both of its two there.
    for node in ["member2-node1", "member2-node2"] {
        let small = json!({"status": {"allocatable": {"cpu": "6"}}});
        fleet.member(2).patch(&format!("node/{node}/status"), small);
    }
    eventually_eq("member2's CPUs", "12", || {
        let summary = &fleet.hub.get("clusters/member2")["status"]["resourceSummary"];
        summary["allocatable"]["cpu"].clone()
    });
    let mut policy = even_policy(opened(fleet));
    policy["spec"]["placement"]["replicaScheduling"]["weightPreference"] =
        json!({"dynamicWeight": "AvailableReplicas"});
    fleet.hub.apply(policy);
    let bindings = || fleet.hub.list("resourcebindings", "");
    eventually("the new policy", || {
        bindings().iter().all(|it| it["spec"]["placement"].to_string().contains("dynamicWeight"))
    });

    let meter = fleet.meter("app");
    let asked: Vec<_> = names.iter().map(|name| format!("Deployment/{name}")).collect();
    let asked: Vec<_> = asked.iter().map(String::as_str).collect();
    let claimed = || -> u64 {
        let all = bindings();
        let shares = all.iter().flat_map(|it| it["spec"]["clusters"].as_array().unwrap());
        let there = shares.filter(|share| share["name"] == "member2");
        there.filter_map(|share| share["replicas"].as_u64()).sum()
    };
    let first = Rebalancer::start(fleet, "first", &asked, json!({}));
    eventually_eq("Complete", "True", || {
        let claimed = claimed();
        assert!(claimed <= 8, "{claimed} replicas were sent to room for 8");
        condition(&first.get(), "Complete")["status"].clone()
    });
    assert!((2..=8).contains(&claimed()), "{} replicas moved", claimed());

    let second = Rebalancer::start(fleet, "second", &asked, json!({}));
    second.await_complete();
    for (first, second) in first.entries().iter().zip(second.entries()) {
        assert_eq!([&second["from"], &second["to"]], [&first["to"]; 2], "{second}");
    }
    meter.assert_never_below(40);
}

fn a_denied_write_is_retried_for_ever_at_the_given_rate(fleet: &Fleet) {
    // With the default delays, the 30th attempt would come after hours.
    const ATTEMPTS: u64 = 30;
    let counted = || fleet.requests("hub", &[r#"code="422""#, BINDINGS[1]]);
    let earlier = counted();
    let denials = || counted() - earlier;
    deny(fleet, &fleet.hub, [BINDINGS[0], BINDINGS[1], "app10-deployment"]);
    let began = Instant::now();
    let rebalancer = Rebalancer::start(fleet, "denied", &["Deployment/app10"], json!({}));
    let made = eventually("the attempts", || Some(denials()).filter(|made| *made >= ATTEMPTS));
    // The first attempt, the burst and the refill. A slow machine only makes fewer.
    let allowed = 1 + 5 + 5 * (began.elapsed().as_secs() + 1);
    assert!(made <= allowed, "{made} attempts where the bucket allows {allowed}");
    assert_eq!(rebalancer.results(), ["app10 Retrying"]);

    allow(fleet, &fleet.hub);
    rebalancer.await_complete();
}
