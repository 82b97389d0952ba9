//! A member that runs on, out of the hub's reach.

use super::release::{DEDICATED, Host, await_pods, container, web};
use crate::harness::{WEB, eventually_eq};
use crate::staging::{even_policy, named};

#[test]
#[ignore = "needs Docker"]
fn a_member_that_is_cut_off_is_replaced_and_cleared_when_it_returns() {
    let host = Host::start();
    let failover = "--failover,--failover-after=1s,--cluster-failure-threshold=1s,\
        --cluster-success-threshold=1s,--cluster-status-update-frequency=1s,--release-delay=1s";
    host.install(&format!("{DEDICATED},args={{{failover}}}"));
    let hub = host.hub();
    let members = host.members(&hub);
    let [cut, other] = members.each_ref();
    hub.apply(&even_policy(named(&[1, 2])));
    hub.apply(&web(4, 0));
    await_pods([cut, other], [2, 2]);
    let stranded = cut.api.list("pods", "");

    host.network.disconnect(&cut.container);
    hub.await_ready("member1", "False");
    await_pods([other], [4]);
    assert_eq!(cut.kubectl_inside(&["get", WEB, "-ojsonpath={.status.readyReplicas}"]), "2");
    let running = || stranded.iter().filter_map(|pod| host.network.address(container(pod))).count();
    assert_eq!(running(), 2);

    host.network.connect(&cut.container, cut.address);
    hub.await_ready("member1", "True");
    eventually_eq("the stranded servers that still run", 0, running);
    eventually_eq("the ready replicas", 4, || hub.api.get(WEB)["status"]["readyReplicas"].take());

    hub.evenkeel(&["rebalance", WEB, "--yes"]).success();
    await_pods([cut, other], [2, 2]);
}
