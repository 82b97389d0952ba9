//! FederatedResourceQuota: static assignments in Push and Pull members, and the overall limit.

use serde_json::{Value, json};

use crate::commands::assert_says;
use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, example};
use crate::staging::{
    await_condition, await_sizes, binding, deployments_named, even_policy, named, policy_with,
    run_on,
};

const QUOTA: &str = "federatedresourcequota/team";
const COPY: &str = "resourcequota/team";

fn limit(fleet: &Fleet, overall: Value) {
    let (api_version, spec) = ("policy.karmada.io/v1alpha1", json!({"overall": overall}));
    fleet.hub.apply(json!({"apiVersion": api_version, "kind": "FederatedResourceQuota", "metadata": {"name": "team"}, "spec": spec}));
    eventually_eq("the quota's status", overall, || {
        fleet.hub.get(QUOTA)["status"]["overall"].take()
    });
}

#[track_caller]
fn await_used(fleet: &Fleet, used: Value) {
    eventually_eq("the usage", used, || fleet.hub.get(QUOTA)["status"]["overallUsed"].take());
}

#[test]
fn the_manuals_assignments_reach_their_members_and_leave_with_the_quota() {
    let fleet = Fleet::shared();
    fleet.hub.apply(example("concepts/quotas.md", 0));
    run_on(&fleet, &[1, 2], &deployment("web", 4));
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "own"}, "spec": {"ports": [{"port": 80}]}});
    for number in [1, 2] {
        eventually("the member to count", || {
            fleet.member(number).get(COPY)["status"]["used"].is_object()
        });
        fleet.member(number).apply(&service);
    }
    let member = |name, cpu| json!({"clusterName": name, "hard": {"requests.cpu": cpu, "services": "4"}, "used": {"requests.cpu": "20m", "services": "1"}});
    eventually_eq(
        "the members' usage",
        json!([member("member1", "6"), member("member2", "4")]),
        || fleet.hub.get(QUOTA)["status"]["aggregatedStatus"].take(),
    );
    await_used(&fleet, json!({"requests.cpu": "40m", "services": "2"}));
    eventually_eq("Assigned", json!("True"), || {
        condition(&fleet.hub.get(QUOTA), "Assigned")["status"].take()
    });
    assert_eq!(fleet.holders(COPY), [1, 2]);

    let reassign = |name| json!([{"op": "replace", "path": "/spec/staticAssignments/0/clusterName", "value": name}]);
    fleet.hub.patch(QUOTA, reassign("member3"));
    eventually_eq("the holders", vec![2, 3], || fleet.holders(COPY));
    let refusal = fleet.hub.try_patch(QUOTA, json!({"spec": {"overall": {"requests.cpu": "9"}}}));
    assert_says(&refusal.unwrap_err().message, &["is less than the static assignments' sum, 10"]);
    fleet.hub.delete(QUOTA);
    eventually("the copies to go", || fleet.holders(COPY).is_empty());
}

#[test]
fn a_refused_edit_reaches_no_member_and_holds_up_no_move() {
    let fleet = Fleet::shared();
    limit(&fleet, json!({"limits.cpu": "40m"}));
    run_on(&fleet, &[1], &deployment("web", 4));
    await_used(&fleet, json!({"limits.cpu": "40m"}));

    let mut larger = deployment("web", 6);
    larger["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] =
        json!({"cpu": "20m"});
    fleet.hub.apply(larger);
    let numbers = "too little limits.cpu: it needs 80m more, with 40m of 40m in use";
    await_condition(&fleet, WEB, ["Scheduled", "QuotaExceeded", numbers]);
    assert_says(&fleet.evenkeel(&["explain", WEB, "-n", &fleet.namespace]).success(), &[numbers]);

    let meter = fleet.meter("app=web");
    fleet.hub.apply(even_policy(named(&[2, 3])));
    await_sizes(&fleet, WEB, &[0, 2, 2]);
    meter.assert_never_below(4);
    let limits = |number| {
        fleet.member(number).get(WEB)["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"].take()
    };
    assert_eq!([limits(2), limits(3)], [Value::Null, Value::Null]);

    limit(&fleet, json!({"limits.cpu": "120m"}));
    await_sizes(&fleet, WEB, &[0, 3, 3]);
    eventually_eq("the edit", json!({"cpu": "20m"}), || limits(2));
    await_used(&fleet, json!({"limits.cpu": "120m"}));
}

#[test]
fn workloads_that_come_at_once_share_the_last_room_and_the_rest_are_woken() {
    let fleet = Fleet::shared();
    limit(&fleet, json!({"pods": "3"}));
    let names = Vec::from_iter((0..8).map(|number| format!("web{number}")));
    names.iter().for_each(|name| drop(fleet.hub.apply(deployment(name, 1))));
    let selectors = Vec::from_iter(names.iter().map(|name| deployments_named(name)));
    let placement = json!({"clusterAffinity": named(&[1])});
    fleet
        .hub
        .apply(policy_with("all", json!({"resourceSelectors": selectors, "placement": placement})));
    let with_reason = |reason: &str| {
        let workloads = names.iter().map(|name| format!("deployment/{name}"));
        Vec::from_iter(
            workloads.filter(|it| condition(&binding(&fleet, it), "Scheduled")["reason"] == reason),
        )
    };
    let counts = || ["Success", "QuotaExceeded"].map(|reason| with_reason(reason).len());
    eventually_eq("the admitted and the refused", [3, 5], counts);

    let urgent = "deployment/urgent";
    fleet.hub.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $NAMESPACE}, value: 9}");
    let class =
        json!({"priorityClassSource": "KubePriorityClass", "priorityClassName": fleet.namespace});
    let spec = json!({"schedulePriority": class, "placement": placement});
    fleet.hub.apply(policy_with("urgent", spec));
    fleet.hub.apply(deployment("urgent", 1));
    eventually_eq("its priority", json!(9), || {
        binding(&fleet, urgent)["spec"]["schedulePriority"]["priority"].take()
    });
    await_condition(&fleet, urgent, ["Scheduled", "QuotaExceeded", "3 of 3"]);

    fleet.hub.delete(&with_reason("Success")[0]);
    await_condition(&fleet, urgent, ["Scheduled", "Success", ""]);
    eventually_eq("the admitted and the refused", [2, 5], counts);
    fleet.hub.delete(urgent);
    eventually_eq("the admitted and the refused", [3, 4], counts);
    eventually_eq("the copies", 3, || fleet.member(1).list("deployments", "").len());
    await_used(&fleet, json!({"pods": "3"}));
}
