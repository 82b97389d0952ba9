//! A member that is lost, and an empty cluster that takes its name.

use serde_json::json;

use super::assert_fails_with;
use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, stays};
use crate::once::{await_complete, job};
use crate::staging::{await_sizes, named, policy, stateful, uid, weighted};

const STORE: &str = "statefulset/store";
const ADVICE: &str =
    "run `evenkeel unjoin member1` with no --cluster-kubeconfig or --cluster-context";

#[test]
fn a_rebuilt_member_is_told_its_next_step_and_gets_its_share_back() {
    let quick = ["--cluster-status-update-frequency=1s", "--cluster-failure-threshold=2s"];
    let fleet = Fleet::private(3, &quick);
    // member3 is the rebuilt one.
    fleet.evenkeel(&["unjoin", "member3", "--cluster-context=member3"]).success();
    let as_rebuilt = |verb| fleet.evenkeel(&[verb, "member1", "--cluster-context=member3"]);
    let mut store = stateful(deployment("store", 4));
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    store["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    fleet.hub.apply(store);
    fleet.hub.apply(deployment("web", 1));
    fleet.hub.apply(policy("whole", &["Deployment"], json!({})));
    fleet.hub.apply(policy("shared", &["StatefulSet"], weighted(&[1, 1])));
    fleet.hub.apply(policy("once", &["Job"], json!({"clusterAffinity": named(&[1])})));
    fleet.hub.create(job("Succeeded", "task"));
    await_complete(&fleet);
    await_sizes(&fleet, WEB, &[1, 1, 0]);
    await_sizes(&fleet, STORE, &[2, 2, 0]);
    let bystanders = || [WEB, STORE].map(|workload| uid(fleet.member(2), workload));
    let before = bystanders();
    assert_fails_with(as_rebuilt("join"), "which is Ready at https://");

    fleet.kill("member1");
    eventually_eq("Ready", "False", || {
        condition(&fleet.hub.get("cluster/member1"), "Ready")["status"].take()
    });
    assert_fails_with(as_rebuilt("join"), ADVICE);
    assert_fails_with(as_rebuilt("unjoin"), ADVICE);
    // Nothing can be removed from it any more, and the advice leads out of that too.
    fleet.evenkeel(&["unjoin", "member1", "--delete", "--wait=0s"]).failure();
    assert_fails_with(as_rebuilt("join"), ADVICE);

    fleet.evenkeel(&["unjoin", "member1"]).success();
    as_rebuilt("join").success();
    let size = |member, workload| fleet.member(member).get(workload)["spec"]["replicas"].take();
    eventually("its share", || size(3, WEB) == 1 && size(3, STORE) == 2);
    assert_eq!((bystanders(), size(2, STORE)), (before, json!(2)));
    stays("a second run of the Job", false, 3, || fleet.member(3).has("job/task"));
}
