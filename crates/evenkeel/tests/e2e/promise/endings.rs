//! A terminating pod is not available, and a move is over only when its donors' pods have ended.

use super::*;

const DB: &str = "statefulset/db";

/// The move back has been decided on, and member1 claims all four replicas while it has two.
#[track_caller]
fn holds_the_way_back(fleet: &Fleet, workload: &str, why: &str) {
    fleet.hub.apply(even_policy(named(&[1])));
    await_condition(fleet, workload, ["Moving", "Moving", why]);
    assert_eq!(fleet.member(1).get(workload)["status"]["availableReplicas"], 4);
    stays("sizes", copies(&[4, 2, 0]), 2, || fleet.sizes(workload));
}

#[track_caller]
fn await_arrival(fleet: &Fleet, workload: &str) {
    await_condition(fleet, workload, ["Moving", "Arrived", ""]);
}

#[test]
fn a_stateful_sets_terminating_pods_replace_nothing() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &stateful(slow_to_end(deployment("db", 4))));
    let meter = fleet.meter("app=db");
    fleet.hub.apply(even_policy(named(&[1, 2])));
    await_condition(
        &fleet,
        DB,
        ["Moving", "Moving", "member1 is to shrink (Pod db-2 has yet to end"],
    );

    holds_the_way_back(&fleet, DB, "member1 has 2 of 4 available (its status counts Pod db-2");
    end_pods(fleet.member(1), 2);
    await_condition(&fleet, DB, ["Moving", "Moving", "member2 is to shrink (Pod db-"]);
    end_pods(fleet.member(2), 2);
    await_arrival(&fleet, DB);
    assert_eq!(meter.ready(), [4, 0, 0]);
    meter.assert_never_below(4);
}

/// A webhook that is slow to admit deletions holds a ReplicaSet's status back in the same way, but
/// only for as long as the API server's patience lasts.
#[test]
fn a_deployment_is_not_believed_while_its_replica_set_lags() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &gated("web", 4));
    let (meter, donor) = (fleet.meter("app=web"), fleet.member(1));
    let replica_set = donor.list("replicasets", "").remove(0);
    deny(&fleet, donor, ["apps", "replicasets/status", text(&replica_set["metadata"]["name"])]);
    fleet.hub.apply(even_policy(named(&[1, 2])));
    bring_up(fleet.member(2), "web", 2);
    eventually_eq("ready pods", [2, 2, 0], || meter.ready());

    holds_the_way_back(&fleet, WEB, "member1 has 0 of 4 available (its controllers have yet to");
    allow(&fleet, donor);
    bring_up(donor, "web", 2);
    await_arrival(&fleet, WEB);
    assert_eq!(meter.ready(), [4, 0, 0]);
    meter.assert_never_below(4);
}

/// Shrunk by one, such a Deployment ends two ready pods: one for its size, and one for its surge.
#[test]
fn a_donor_whose_rollout_is_stuck_gives_up_no_more_than_has_arrived() {
    let (fleet, mut workload) = (Fleet::shared(), gated("web", 9));
    workload["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 0}});
    run_on(&fleet, &[1], &workload);
    let meter = fleet.meter("app=web");
    let broken = plaintext("replace", "/spec/template/spec/containers/0/image", json!("never"));
    let rule = json!({"targetCluster": named(&[1]), "overriders": broken});
    fleet.hub.apply(override_policy("broken", json!([rule])));
    eventually("the surge", || fleet.hub.get(WEB)["status"]["unavailableReplicas"] == 3);

    fleet.hub.apply(even_policy(named(&[2])));
    for (more, sizes) in [(1, [9, 9, 0]), (2, [8, 9, 0]), (6, [0, 9, 0])] {
        bring_up(fleet.member(2), "web", more);
        await_sizes(&fleet, WEB, &sizes);
        stays("sizes", copies(&sizes), 2, || fleet.sizes(WEB));
    }
    await_arrival(&fleet, WEB);
    meter.assert_never_below(9);
}

#[test]
fn a_rapid_run_of_policy_edits_costs_no_replica() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 6));
    let meter = fleet.meter("app=web");
    // Each edit follows the first release of the one before.
    for (donor, members) in [(1, &[1, 2][..]), (2, &[1]), (1, &[1, 2, 3]), (3, &[1, 2]), (2, &[1])]
    {
        let size = || fleet.sizes(WEB)[donor - 1];
        let before = size();
        fleet.hub.apply(even_policy(named(members)));
        eventually("a release", || size() < before);
    }
    await_sizes(&fleet, WEB, &[6, 0, 0]);
    await_arrival(&fleet, WEB);
    meter.assert_never_below(6);
}

#[test]
fn a_rebalance_does_not_succeed_while_an_ordered_donor_keeps_its_pods() {
    let (fleet, mut ordered) = (Fleet::shared(), stateful(deployment("db", 4)));
    ordered["spec"]["podManagementPolicy"] = json!("OrderedReady");
    confine_to_member1(&fleet, &[ordered]);
    open(&fleet, &[2]);
    let donor = fleet.member(1);
    donor.patch("pod/db-0", json!({"metadata": {"annotations": {STATE: "Unready"}}}));
    eventually("the hub to know", || fleet.hub.get(DB)["status"]["readyReplicas"] == 3);

    let rebalancer = Rebalancer::start(&fleet, "halve", &["StatefulSet/db"], json!({}));
    let why = "it still has 2 of the pods that it is to give up, and shrinks only once Pod db-0";
    await_condition(&fleet, DB, ["Moving", "Moving", why]);
    rebalancer.await_results(&["db Moving"]);
    stays("the results", ["db Moving"], 1, || rebalancer.results());

    donor.delete("pod/db-2");
    donor.delete("pod/db-3");
    rebalancer.await_results(&["db Successful"]);
    assert_eq!(donor.list("pods", "").len(), 2);
}

#[test]
fn a_claim_that_waits_for_its_first_consumer_does_not_hold_its_move() {
    let (fleet, object) = (Fleet::shared(), "persistentvolumeclaim/data");
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": fleet.namespace},
        "provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer",
    });
    let size = json!({"requests": {"storage": "1Gi"}});
    let spec = json!({"storageClassName": fleet.namespace, "accessModes": ["ReadWriteOnce"], "resources": size});
    fleet.hub.apply(copy_to(&["PersistentVolumeClaim"], &[1]));
    fleet.hub.apply(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}));
    await_uid(fleet.member(1), object);

    fleet.hub.apply(copy_to(&["PersistentVolumeClaim"], &[2]));
    await_condition(&fleet, object, ["Moving", "Moving", "it is not bound to a volume"]);
    fleet.member(2).apply(class);
    await_arrival(&fleet, object);
    eventually_eq("its holders", [2], || fleet.holders(object));
    assert_eq!(fleet.member(2).get(object)["status"]["phase"], "Pending");
}
