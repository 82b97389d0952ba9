//! Work is done once, and what must not run twice never does.

use evenkeel_lab::kubelet::STATE;
use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, stays};
use crate::staging::*;

const TASK: &str = "job/task";

pub(crate) fn job(state: &str, image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "task", "image": format!("registry.invalid/{image}")}]});
    let template = json!({"metadata": {"annotations": {STATE: state}}, "spec": pod});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "task"}, "spec": {"template": template}})
}

fn cron_job() -> Value {
    let run = json!({"spec": job("Ready", "task")["spec"]});
    let spec = json!({"schedule": "0 0 29 2 *", "concurrencyPolicy": "Forbid", "jobTemplate": run});
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "task"}, "spec": spec})
}

fn pods(fleet: &Fleet) -> Vec<usize> {
    fleet.members.iter().map(|member| member.list("pods", "").len()).collect()
}

#[track_caller]
fn schedule_on_member1(fleet: &Fleet) {
    fleet.hub.apply(copy_to(&["CronJob"], &[1]));
    fleet.hub.create(cron_job());
    await_uid(fleet.member(1), "cronjob/task");
}

#[track_caller]
fn start_a_run(fleet: &Fleet) {
    fleet.kubectl(&["--context=member1", "create", "job", "run", "--from=cronjob/task"]).success();
    eventually_eq("pods", [1, 0, 0], || pods(fleet));
}

fn finish_pods(fleet: &Fleet, member: usize) {
    for pod in fleet.member(member).list("pods", "") {
        let name = format!("pod/{}", text(&pod["metadata"]["name"]));
        fleet
            .member(member)
            .patch(&name, json!({"metadata": {"annotations": {STATE: "Succeeded"}}}));
    }
}

#[track_caller]
pub(crate) fn await_complete(fleet: &Fleet) {
    eventually("Complete", || condition(&fleet.hub.get(TASK), "Complete")["status"] == "True");
}

#[test]
fn a_job_with_a_running_pod_finishes_where_it_is() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_to(&["Job"], &[1]));
    // It runs, but is not ready, which a Job's status cannot tell from not having started.
    fleet.hub.create(job("Unready", "task"));
    eventually("its pod to run", || {
        fleet.member(1).list("pods", "").iter().any(|it| it["status"]["phase"] == "Running")
    });
    eventually("the hub to know of it", || fleet.hub.get(TASK)["status"]["active"] == 1);
    fleet.hub.apply(copy_to(&["Job"], &[2]));
    await_condition(&fleet, TASK, ["Scheduled", "WorkUnderWay", "member1"]);
    finish_pods(&fleet, 1);
    await_complete(&fleet);
    stays("copies in the new member", false, 2, || fleet.member(2).has(TASK));
}

#[test]
fn a_job_whose_pods_cannot_start_fails_over() {
    let fleet = Fleet::shared();
    let mut policy = copy_to(&["Job"], &[]);
    let group = |name: &str, member| json!({"affinityName": name, "clusterNames": named(&[member])["clusterNames"]});
    policy["spec"]["placement"] =
        json!({"clusterAffinities": [group("main", 1), group("spare", 2)]});
    policy["spec"]["failover"] =
        json!({"application": {"decisionConditions": {"tolerationSeconds": 2}}});
    fleet.hub.apply(policy);
    fleet.hub.create(job("Ready", "task:never"));
    eventually_eq("its holders", [2], || fleet.holders(TASK));
}

#[test]
fn finished_work_is_not_made_again_but_a_new_job_of_that_name_runs() {
    let fleet = Fleet::shared();
    fleet.hub.apply(copy_to(&["Job", "Pod"], &[1]));
    let mut pod = job("Succeeded", "task")["spec"]["template"].clone();
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) =
        (json!("v1"), json!("Pod"), json!("task"));
    pod["spec"]["automountServiceAccountToken"] = json!(false);
    eventually("the hub to take a Pod", || fleet.hub.try_create(&pod));
    fleet.hub.create(job("Succeeded", "task:1"));
    await_complete(&fleet);
    eventually("the Pod to end", || fleet.hub.get("pod/task")["status"]["phase"] == "Succeeded");
    for object in [TASK, "pod/task"] {
        fleet.member(1).delete(object);
    }
    eventually_eq("pods", [0; 3], || pods(&fleet));
    stays("pods", [0; 3], 3, || pods(&fleet));
    await_condition(&fleet, TASK, ["FullyApplied", "FullyAppliedSuccess", ""]);

    for (cascade, image) in
        [("background", "task:2"), ("orphan", "task:3"), ("background", "task:4")]
    {
        fleet.kubectl(&["delete", TASK, &format!("--cascade={cascade}")]).success();
        fleet.hub.create(job("Succeeded", image));
        await_complete(&fleet);
        let ran = &fleet.member(1).get(TASK)["spec"]["template"]["spec"]["containers"][0]["image"];
        assert!(text(ran).ends_with(image), "{ran}");
    }
}

#[test]
fn a_job_that_cannot_take_over_a_members_own_does_not_end_with_it() {
    let fleet = Fleet::shared();
    let member = fleet.member(1);
    eventually("the namespace", || member.try_create(job("Succeeded", "theirs")));
    eventually("its end", || condition(&member.get(TASK), "Complete")["status"] == "True");
    let mut policy = copy_to(&["Job"], &[1]);
    policy["spec"]["conflictResolution"] = json!("Overwrite");
    fleet.hub.apply(policy);
    fleet.hub.create(job("Succeeded", "ours"));
    await_condition(&fleet, TASK, ["FullyApplied", "FullyAppliedFailed", "immutable"]);
    assert_eq!(binding(&fleet, TASK)["status"]["aggregatedStatus"][0]["status"], Value::Null);

    member.delete(TASK);
    await_complete(&fleet);
    let ran = &member.get(TASK)["spec"]["template"]["spec"]["containers"][0]["image"];
    assert!(text(ran).ends_with("ours"), "{ran}");
}

#[test]
fn an_indexed_job_and_a_cron_job_are_not_divided() {
    let fleet = Fleet::shared();
    fleet.hub.apply(policy("web", &["Job", "CronJob"], weighted(&[1, 2, 1])));
    let mut indexed = job("Succeeded", "task");
    for (field, value) in
        [("completionMode", json!("Indexed")), ("completions", json!(4)), ("parallelism", json!(4))]
    {
        indexed["spec"][field] = value;
    }
    fleet.hub.create(indexed);
    fleet.hub.create(cron_job());
    await_complete(&fleet);
    assert_eq!(pods(&fleet), [0, 4, 0]);
    await_condition(&fleet, "cronjob/task", ["FullyApplied", "FullyAppliedSuccess", ""]);
    assert_eq!(fleet.holders("cronjob/task"), [2]);
}

#[test]
fn a_moving_cron_job_is_suspended_and_finishes_its_run_first() {
    let (fleet, schedule) = (Fleet::shared(), "cronjob/task");
    schedule_on_member1(&fleet);
    start_a_run(&fleet);

    fleet.hub.apply(copy_to(&["CronJob"], &[2]));
    await_condition(&fleet, schedule, ["Moving", "Moving", "Job run still needs it"]);
    assert_eq!(fleet.member(1).get(schedule)["spec"]["suspend"], true);
    assert_eq!((fleet.holders(schedule), pods(&fleet)), (vec![1], vec![1, 0, 0]));
    finish_pods(&fleet, 1);
    eventually_eq("its holders", [2], || fleet.holders(schedule));
    assert_eq!(fleet.member(2).get(schedule)["spec"]["suspend"], false);
}

#[test]
fn a_singleton_is_not_rebalanced_and_its_old_pod_ends_before_its_new_one_starts() {
    let fleet = Fleet::shared();
    let mut singleton = deployment("web", 1);
    singleton["spec"]["strategy"] = json!({"type": "Recreate"});

    let mut placement = weighted(&[1, 9]);
    placement["clusterAffinity"] = opened(&fleet);
    open(&fleet, &[1]);
    fleet.hub.apply(policy("web", &["Deployment"], placement));
    fleet.hub.apply(singleton);
    eventually_eq("available", 1, || fleet.hub.get(WEB)["status"]["availableReplicas"].clone());
    open(&fleet, &[2]);
    Rebalancer::start(&fleet, "pinned", &["Deployment/web"], json!({}))
        .await_results(&["web Failed Pinned"]);

    // The old copy's finalizer keeps its pod running.
    fleet.member(1).patch(WEB, json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    fleet.hub.apply(copy_to(&["Deployment"], &[2]));
    await_condition(&fleet, WEB, ["Moving", "Moving", "example.com/slow"]);
    assert_eq!(pods(&fleet), [1, 0, 0]);
    fleet.member(1).patch(WEB, json!({"metadata": {"finalizers": null}}));
    await_sizes(&fleet, WEB, &[0, 1, 0]);
    let old = fleet.member(1).list("pods", "");
    assert!(old.iter().all(|pod| pod["status"]["phase"] != "Running"), "{old:?}");
}

#[test]
fn emptying_a_member_lets_its_job_finish_and_moves_its_cron_job() {
    let (fleet, schedule) = (Fleet::private(2, &[]), "cronjob/task");
    let whole = |member| {
        let mut policy = even_policy(named(member));
        policy["spec"]["resourceSelectors"] =
            ["Job", "CronJob"].map(|kind| json!({"apiVersion": "batch/v1", "kind": kind})).into();
        policy["spec"]["placement"]["replicaScheduling"]["replicaDivisionPreference"] =
            json!("Aggregated");
        policy
    };
    fleet.hub.apply(whole(&[1]));
    fleet.hub.create(job("Ready", "task"));
    fleet.hub.create(cron_job());
    eventually("its pod to run", || fleet.hub.get(TASK)["status"]["ready"] == 1);
    fleet.hub.apply(whole(&[1, 2]));
    eventually("both to be placed anew", || {
        [TASK, schedule].iter().all(|it| {
            let applied = &binding(&fleet, it)["metadata"]["annotations"];
            text(&applied["policy.karmada.io/applied-placement"]).contains("member2")
        })
    });
    assert_eq!([TASK, schedule].map(|it| fleet.holders(it)), [[1], [1]]);

    eventually("unjoin to name what it waits for", || {
        let waited = fleet.evenkeel(&["unjoin", "member1", "--delete", "--wait=1s"]);
        waited.failure().contains("Job task has yet to end")
    });
    eventually_eq("the schedule's holders", [2], || fleet.holders(schedule));
    assert_eq!(pods(&fleet), [1, 0]);
    finish_pods(&fleet, 1);
    eventually("the member to go", || !fleet.hub.has("cluster/member1"));
    await_complete(&fleet);
    stays("copies of the Job", 0, 2, || fleet.holders(TASK).len());
}

#[test]
fn a_finished_job_that_no_other_member_may_take_holds_up_no_drain() {
    let fleet = Fleet::private(1, &[]);
    fleet.hub.apply(copy_to(&["Job"], &[1]));
    fleet.hub.create(job("Succeeded", "task"));
    await_complete(&fleet);

    fleet.evenkeel(&["drain", "member1", "--yes"]).success();
    assert!(!fleet.member(1).has(TASK));
    await_condition(&fleet, TASK, ["Scheduled", "Success", ""]);
    fleet.evenkeel(&["uncordon", "member1"]).success();
    stays("copies of the Job", 0, 2, || fleet.holders(TASK).len());
}

#[test]
fn a_renamed_cron_job_finishes_its_run_first() {
    let (fleet, schedule) = (Fleet::shared(), "cronjob/task");
    schedule_on_member1(&fleet);
    start_a_run(&fleet);

    fleet.hub.apply(renaming(&fleet, json!({"apiVersion": "batch/v1", "kind": "CronJob"}), "new"));
    await_condition(&fleet, schedule, ["FullyApplied", "FullyAppliedFailed", "member1"]);
    eventually("its suspension", || fleet.member(1).get(schedule)["spec"]["suspend"] == true);
    assert!(!fleet.member(1).has("cronjob/new"));
    finish_pods(&fleet, 1);
    await_uid(fleet.member(1), "cronjob/new");
    assert!(!fleet.member(1).has(schedule));
}

#[test]
fn a_cron_job_is_not_stopped_for_a_member_that_would_refuse_it() {
    let (fleet, schedule) = (Fleet::shared(), "cronjob/task");
    schedule_on_member1(&fleet);
    let is_held_for = |cause| {
        await_condition(&fleet, schedule, ["Moving", "Moving", cause]);
        assert_eq!(fleet.member(1).get(schedule)["spec"]["suspend"], false);
    };
    fleet.member(2).create(cron_job());
    fleet.hub.apply(copy_to(&["CronJob"], &[2]));
    is_held_for("not managed from the hub");

    let none = json!({"hard": {"count/cronjobs.batch": 0}});
    fleet.member(2).create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": none}));
    fleet.member(2).delete(schedule);
    is_held_for("quota");
    fleet.member(2).delete("resourcequota/none");
    eventually_eq("its holders", [2], || fleet.holders(schedule));
}
