//! A copy is gone when its pods have ended, and what they use stays until then.

use evenkeel_lab::kubelet::STATE;

use super::*;
use crate::commands::Background;

#[test]
fn a_direct_purge_starts_no_pod_before_the_old_ones_have_ended() {
    let fleet = Fleet::private(2, &["--graceful-eviction-timeout=1s"]);
    let (old, new) = (fleet.member(1), fleet.member(2));
    let group = |member| json!({"affinityName": format!("g{member}"), "clusterNames": named(&[member])["clusterNames"]});
    let failing_over = |seconds: u32| {
        let rules =
            json!({"purgeMode": "Directly", "decisionConditions": {"tolerationSeconds": seconds}});
        let placement = json!({"clusterAffinities": [group(1), group(2)]});
        let spec = json!({"placement": placement, "propagateDeps": true, "failover": {"application": rules}});
        fleet.hub.apply(policy_with("web", spec));
    };
    failing_over(3600);
    fleet.hub.apply(slow_to_end(deployment("web", 2)));
    eventually("its pods", || fleet.hub.get(WEB)["status"]["availableReplicas"] == 2);
    let sick = format!("pod/{}", text(&old.list("pods", "")[0]["metadata"]["name"]));
    old.patch(&sick, json!({"metadata": {"annotations": {STATE: "Unready"}}}));
    failing_over(1);

    await_condition(&fleet, WEB, ["Moving", "Stalled", "must be gone first, and Pod web-"]);
    failing_over(3600);
    stays("a new copy", false, 3, || new.has(WEB));
    end_pods(old, 2);
    await_uid(new, WEB);
    assert!(old.list("pods", "").iter().all(|pod| pod["status"]["phase"] == "Failed"));
}

#[test]
fn a_foreground_deletion_lasts_until_the_pods_have_ended_in_each_member_that_is_up() {
    let fleet = Fleet::private(2, &["--cluster-failure-threshold=1s"]);
    run_on(&fleet, &[1, 2], &slow_to_end(deployment("web", 2)));
    fleet.kubectl(&["delete", WEB, "--cascade=foreground", "--wait=false"]).success();
    end_pods(fleet.member(1), 1);
    await_sizes(&fleet, WEB, &[0, 0]);
    await_condition(&fleet, WEB, ["DeletionHeld", "CopiesEnding", "copy in member2 (Pod web-"]);
    assert!(fleet.evenkeel(&["get"]).success().contains("Deleting"));
    fleet.evenkeel(&["drain", "member1", "--timeout=1m"]).success();
    fleet.kubectl(&["delete", "propagationpolicy/web", "--timeout=1m"]).success();
    assert!(fleet.hub.has(WEB));
    fleet.kill("member2");
    eventually("the template to go", || !fleet.hub.has(WEB));
}

#[test]
fn a_move_leaves_a_copy_that_holds_a_key_of_the_members() {
    let (fleet, object) = (Fleet::shared(), "secret/tls");
    let metadata = json!({"name": "tls"});
    fleet.hub.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"ours": "x"}}));
    fleet.hub.apply(copy_to(&["Secret"], &[1, 2]));
    eventually_eq("copies", [1, 2], || fleet.holders(object));
    fleet.member(1).patch(object, json!({"stringData": {"theirs": "x"}}));
    fleet.hub.apply(copy_to(&["Secret"], &[3]));
    await_condition(&fleet, object, ["Kept", "CopyLeft", "it holds data"]);
    eventually_eq("copies", [1, 3], || fleet.holders(object));

    fleet.member(1).patch(object, json!({"data": {"theirs": null}}));
    eventually_eq("copies", [3], || fleet.holders(object));
}

#[test]
fn a_drain_waits_for_the_last_pod_of_every_kind_and_leaves_it_what_it_uses() {
    let fleet = Fleet::private(2, &[]);
    let (group, drained) = (define_gadgets(&fleet, &[1, 2]), fleet.member(1));
    let mut web = mounting(slow_to_end(deployment("web", 2)), json!({"configMap": {"name": "it"}}));
    web["spec"]["template"]["spec"]["serviceAccountName"] = json!("it");
    let mut policy = copy_to(&["Deployment"], &[1, 2]);
    let selectors = policy["spec"]["resourceSelectors"].as_array_mut().unwrap();
    selectors.push(json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget"}));
    selectors.push(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role"}));
    for object in [
        settings("it"),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "it"}}),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "it"}}),
        web,
        slow_to_end(deployment("deleted", 1)),
        gadget(&group, "it"),
        policy,
    ] {
        fleet.hub.apply(object);
    }
    // As its operator would.
    let mut child = slow_to_end(deployment("child", 1));
    let owner = await_uid(drained, &format!("gadget.{group}/it"));
    child["metadata"]["ownerReferences"] = json!([{"apiVersion": format!("{group}/v1"), "kind": "Gadget", "name": "it", "uid": owner}]);
    drained.create(child);
    let meter = fleet.meter("app");
    eventually_eq("ready pods", [4, 3], || meter.ready());
    let has = |objects: &[&str]| objects.iter().all(|object| !uid(drained, object).is_null());
    let used = ["role/it", "configmap/it", "serviceaccount/it"];
    eventually("what they use", || has(&used));

    fleet.hub.delete("deployment/deleted");
    let mut drain = Background::start(&fleet, "drain member1");
    for (app, needs) in [("web", &used[..]), ("deleted", &used[..1]), ("child", &used[..1])] {
        drain.await_line(&format!("Pod {app}-"));
        stays("what it uses", true, 3, || has(needs));
        for pod in drained.list("pods", &format!("app={app}")) {
            end_pod(drained, &pod);
        }
    }
    assert_eq!(drain.exit_code(), Some(0));
    assert!(drained.list("pods", "").iter().all(|pod| pod["status"]["phase"] == "Failed"));
    assert!(used.iter().all(|object| !drained.has(object)));
}
