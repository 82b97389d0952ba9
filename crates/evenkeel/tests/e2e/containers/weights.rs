//! Releases and a move, as a client sees them through a balancer that knows nothing but the weights.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use evenkeel_api::keys::annotation;
use serde_json::{Value, json};

use super::docker::docker;
use super::release::{DEDICATED, Host, Hub, await_pods, web};
use super::traffic::under_load;
use crate::harness::{WEB, each, eventually, eventually_eq};
use crate::releases::traffic::{ROUTE, define_kinds, route};
use crate::staging::{even_policy, named, policy, text};

/// It checks no server and repeats no request, so a weight that comes too late costs one.
fn config(services: &[Ipv4Addr], weights: &[Value]) -> String {
    let servers = services
        .iter()
        .zip(weights)
        .map(|(at, weight)| format!(" server {at} {at}:80 weight {weight}\n"));
    let options = "mode http\n retries 0\n option httpclose\n timeout connect 5s\n timeout client 10s\n timeout server 10s";
    format!("listen web\n bind :80\n {options}\n{}", String::from_iter(servers))
}

fn weights(hub: &Hub) -> Vec<Value> {
    each(&hub.api.get(ROUTE)["spec"]["rules"][0]["backendRefs"], "weight")[..2].to_vec()
}

/// Ends the loop that follows the route, however the test ends.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
#[ignore = "needs Docker"]
fn no_request_fails_in_a_release_a_bad_release_or_a_move() {
    let host = Host::start();
    host.install(DEDICATED);
    let hub = host.hub();
    let members = host.members(&hub);
    define_kinds(&hub.api);
    hub.apply(&route());
    let stages = json!([{"name": "canary", "clusters": named(&[1]), "soakSeconds": 2}]);
    let spec = json!({"stages": stages, "onFailure": "Rollback", "progressDeadlineSeconds": 25});
    hub.apply(&json!({"apiVersion": "evenkeel.io/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": "careful"}, "spec": spec}));
    hub.apply(&even_policy(named(&[1, 2])));
    hub.apply(&policy("service", &["Service"], json!({})));
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]});
    hub.apply(
        &json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}),
    );
    // Each cluster has one pod, and loses it for a while in every release.
    let version = |start_seconds| {
        let mut workload = web(2, start_seconds);
        workload["spec"]["strategy"] =
            json!({"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}});
        // Its Service gets a new pod a moment after the pod is ready.
        workload["spec"]["minReadySeconds"] = json!(3);
        workload["metadata"]["annotations"] = json!({annotation::ROLLOUT: "careful", annotation::TRAFFIC: "HTTPRoute/web", annotation::RELEASE_DELAY: "4s"});
        workload
    };
    hub.apply(&version(1));
    await_pods(members.each_ref(), [1, 1]);
    eventually("both to be available", || hub.api.get(WEB)["status"]["availableReplicas"] == 2);
    eventually_eq("the weights", [1, 1], || weights(&hub));

    let services = members.each_ref().map(|member| {
        eventually("the Service", || {
            text(&member.api.get("service/web")["spec"]["externalIPs"][0]).parse().ok()
        })
    });
    let (id, file) = host.network.start_haproxy("balancer", &config(&services, &weights(&hub)));
    let balancer = SocketAddr::from((host.network.address(&id).unwrap(), 80));
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                let weights = weights(&hub);
                let latest = config(&services, &weights);
                if fs::read_to_string(&file).unwrap() != latest {
                    fs::write(&file, latest).unwrap();
                    docker(&["kill", "--signal=USR2", &id]).success();
                    eprintln!(
                        "{}: the balancer has the weights {weights:?}",
                        jiff::Timestamp::now()
                    );
                }
                thread::sleep(Duration::from_millis(300));
            }
        });
        let follow = || hub.evenkeel(&["rollout", "status", WEB, "--timeout=4m"]);
        let tally = under_load(balancer, || {
            hub.apply(&version(2));
            follow().success();
            hub.apply(&version(3600));
            assert!(follow().failure().contains("revision 3 has failed"));
            eventually_eq("the weights after the rollback", [1, 1], || weights(&hub));
            hub.apply(&even_policy(named(&[2])));
            await_pods(members.each_ref(), [0, 2]);
        });
        assert!(tally.failed == 0 && tally.servers.len() >= 5, "{tally:?}");
        assert_eq!(weights(&hub), [0, 2]);
    });
}
