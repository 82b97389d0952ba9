//! The promise, as a client sees it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::release::{DEDICATED, Host, await_pods, web};
use crate::harness::{WEB, eventually, http_get};
use crate::staging::even_policy;

const REPLICAS: usize = 2;
const START_SECONDS: u32 = 6;
/// At most 50 requests a second.
const PAUSE: Duration = Duration::from_millis(20);

/// It checks every address that a pod may get, knows nothing of Kubernetes, and repeats no request.
/// Through DNS it would send requests to a new server before its first check.
const BALANCER: &str = "
listen web
  bind :80
  mode http
  retries 0
  timeout connect 5s
  timeout client 10s
  timeout server 10s
  option httpchk GET /up
  timeout check 5s
  default-server check inter 500ms downinter 1s fall 2 rise 1
";

#[derive(Debug, Default)]
pub(super) struct Tally {
    served: usize,
    pub(super) failed: usize,
    pub(super) servers: BTreeSet<String>,
}

/// Sends requests until `action` returns.
pub(super) fn under_load(balancer: SocketAddr, action: impl FnOnce() + Send) -> Tally {
    let answer = || http_get(balancer, "/").filter(|(status, _)| *status == 200);
    eventually("the balancer to have found every server", || {
        let servers: Option<BTreeSet<_>> = (0..4 * REPLICAS).map(|_| answer()).collect();
        servers.is_some_and(|servers| servers.len() == REPLICAS)
    });
    thread::scope(|scope| {
        let (action, mut tally) = (scope.spawn(action), Tally::default());
        while !action.is_finished() {
            match answer() {
                Some((_, server)) => {
                    tally.served += 1;
                    tally.servers.insert(server);
                }
                None => {
                    eprintln!("{}: a request failed", jiff::Timestamp::now());
                    tally.failed += 1;
                }
            }
            thread::sleep(PAUSE);
        }
        eprintln!("{} requests were served, and {} failed", tally.served, tally.failed);
        tally
    })
}

#[test]
#[ignore = "needs Docker"]
fn no_request_fails_in_a_rebalance_or_a_drain_unless_moves_are_immediate() {
    let host = Host::start();
    host.install(DEDICATED);
    let hub = host.hub();
    let members = host.members(&hub);
    let pool = host.network.pool().map(|address| format!("  server {address} {address}:8080\n"));
    let config = BALANCER.to_owned() + &String::from_iter(pool);
    let (balancer, _) = host.network.start_haproxy("balancer", &config);
    let balancer = SocketAddr::from((host.network.address(&balancer).unwrap(), 80));

    // Every replica moves each time, so that no old one can hide a gap.
    let mut policy = even_policy(json!(null));
    let groups = [1, 2].map(|number| {
        let member = format!("member{number}");
        json!({"affinityName": member, "clusterNames": [member]})
    });
    let placement = policy["spec"]["placement"].as_object_mut().unwrap();
    placement.remove("clusterAffinity");
    placement.insert("clusterAffinities".into(), json!(groups));
    hub.evenkeel(&["cordon", "member1"]).success();
    hub.apply(&policy);
    hub.apply(&web(REPLICAS as u32, START_SECONDS));
    await_pods(members.each_ref(), [0, REPLICAS]);

    let rebalance = || {
        hub.evenkeel(&["uncordon", "member1"]).success();
        hub.evenkeel(&["rebalance", WEB, "--yes"]).success();
        await_pods(members.each_ref(), [REPLICAS, 0]);
    };
    let drain = || {
        hub.evenkeel(&["drain", "member1", "--yes"]).success();
        assert!(members[0].api.list("pods", "").is_empty(), "the drain left pods running");
        await_pods(members.each_ref(), [0, REPLICAS]);
    };
    for tally in [under_load(balancer, rebalance), under_load(balancer, drain)] {
        assert!(tally.failed == 0 && tally.servers.len() == 2 * REPLICAS, "{tally:?}");
    }

    host.install(&format!("{DEDICATED},args={{--move-strategy=Immediate}}"));
    eventually("the old replicas to end", || host.pods("control-plane").len() == 2);
    let tally = under_load(balancer, rebalance);
    assert!(tally.failed > 0 && tally.served > 0, "{tally:?}");
}
