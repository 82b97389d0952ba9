//! Several replicas of the control plane, of which one leads.

use std::sync::{Arc, Mutex};

use evenkeel_lab::{CONTROL_PLANE, HUB};
use serde_json::json;
use sysinfo::Signal;

use crate::harness::{
    Call, Fault, Fleet, Plan, Proxy, Replica, Verb, WEB, deployment, eventually, eventually_eq,
    stays,
};
use crate::staging::{await_sizes, run_on};

const LEADS: &str = "leader_election_master_status";
const BRIEF_LEASE: [&str; 3] = [
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=500ms",
];

#[test]
fn a_standby_is_warm_and_silent_takes_over_at_once_and_yields_when_it_has_been_paused() {
    // No test waits for so long, so every handover from this one must be deliberate.
    let fleet = Fleet::private(1, &["--leader-elect-lease-duration=1h"]);
    let (plan, writes) = (Plan::calm(), Arc::<Mutex<Vec<String>>>::default());
    let (seen, faults) = (writes.clone(), plan.clone());
    let record = Plan::new(move |call: &Call| {
        let is_write = call.verb == Verb::Write && !call.path.contains("/leases");
        seen.lock().unwrap().extend(is_write.then(|| call.path.clone()));
        faults.decide(call)
    });
    let proxy = Proxy::start(&fleet.lab, HUB, &record);
    let scale = |size: u32| fleet.hub.patch(WEB, json!({"spec": {"replicas": size}}));
    let lists = || fleet.requests("member1", &[r#"verb="LIST""#, r#"resource="deployments""#]);
    run_on(&fleet, &[1], &deployment("web", 2));

    let before = lists();
    plan.set(|call| if call.path.ends_with("/works") { Fault::Hang } else { Fault::None });
    let mut second = Replica::start(&fleet, 2, &proxy.kubeconfig, &BRIEF_LEASE);
    eventually_eq("its health", Some(200), || second.probe("/healthz"));
    stays("its readiness without the Works", Some(503), 1, || second.probe("/readyz"));
    plan.clear();
    eventually_eq("its readiness", Some(200), || second.probe("/readyz"));
    eventually("the standby to list the member's Deployments", || lists() > before);
    second.await_leading(false);
    assert_eq!(second.review(&fleet, "{}").unwrap(), true);

    // It hears of the new Work, but not of the template and binding behind it.
    plan.set(|call| match call.path.rsplit('/').next() {
        Some("deployments" | "resourcebindings") if call.verb == Verb::Event => Fault::Hang,
        _ => Fault::None,
    });
    scale(4);
    eventually_eq("available", 4, || fleet.hub.get(WEB)["status"]["availableReplicas"].take());
    assert_eq!(*writes.lock().unwrap(), [""; 0]);
    let generation = || fleet.member(1).get(WEB)["metadata"]["generation"].take();
    let (scaled, listed) = (generation(), lists());
    fleet.stop(CONTROL_PLANE);
    second.await_leading(true);
    stays("the copy's generation", scaled, 2, generation);
    assert_eq!(lists(), listed, "the standby's cache of the member was cold");
    plan.clear();
    scale(3);
    await_sizes(&fleet, WEB, &[3]);

    fleet.start(CONTROL_PLANE);
    second.signal(Signal::Stop);
    eventually_eq("the first to lead", Some(1.0), || fleet.metric(LEADS));
    // With its lease out of reach, only its own clock can stop it.
    plan.set(|call| if call.path.contains("/leases") { Fault::Hang } else { Fault::None });
    fleet.kill(CONTROL_PLANE);
    scale(5);
    writes.lock().unwrap().clear();
    second.signal(Signal::Continue);
    let failures = r#"workqueue_retries_total{name="binding"}"#;
    let earlier = second.metric(failures);
    eventually("it to try", || second.metric(failures) > earlier);
    plan.clear();
    assert_eq!(second.await_exit(), Some(1));
    assert!(second.log().contains("another replica has taken the lease"));
    assert_eq!((&*writes.lock().unwrap(), fleet.sizes(WEB)), (&vec![], vec![Some(3)]));

    // A killed leader's successor on the same port does not wait for its lease.
    fleet.start(CONTROL_PLANE);
    await_sizes(&fleet, WEB, &[5]);
}
