//! Releases on real controllers: the budget, the stages, the way back, and the commands.

pub(crate) mod traffic;

use evenkeel_api::keys::annotation;
use serde_json::{Value, json};

use crate::commands::{assert_says, words};
use crate::harness::{Fleet, Output, WEB, condition, deployment, eventually, eventually_eq};
use crate::staging::{await_condition, binding, even_policy, events, named, policy, run_on, text};

const OLD: &str = "registry.invalid/app:1";
const NEW: &str = "registry.invalid/app:2";
/// The lab cannot pull it.
pub(crate) const BAD: &str = "fake/app:3";

fn run(fleet: &Fleet, line: &str) -> Output {
    fleet.evenkeel(&words(&format!("{line} -n {}", fleet.namespace)))
}

/// A Deployment that replaces one pod at a time, with no surge.
pub(crate) fn one_at_a_time(replicas: u32) -> Value {
    let mut workload = deployment("web", replicas);
    workload["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}});
    workload
}

pub(crate) fn ship(fleet: &Fleet, workload: &str, image: &str) {
    let path = "/spec/template/spec/containers/0/image";
    fleet.hub.patch(workload, json!([{"op": "replace", "path": path, "value": image}]));
}

fn images(fleet: &Fleet, workload: &str) -> Vec<Value> {
    let image = |copy: Value| copy["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    fleet.members.iter().map(|member| image(member.get(workload))).collect()
}

/// Stores a policy whose canary is member1, and returns the workload with its annotation.
pub(crate) fn staged(fleet: &Fleet, mut workload: Value, edit: Value) -> Value {
    let mut spec =
        json!({"stages": [{"name": "canary", "clusters": named(&[1]), "soakSeconds": 1}]});
    json_patch::merge(&mut spec, &edit);
    let metadata = json!({"name": fleet.namespace});
    fleet.hub.apply(json!({"apiVersion": "evenkeel.io/v1alpha1", "kind": "RolloutPolicy", "metadata": metadata, "spec": spec}));
    workload["metadata"]["annotations"] = json!({annotation::ROLLOUT: fleet.namespace});
    workload
}

pub(crate) fn revisions(fleet: &Fleet) -> usize {
    let all = fleet.hub.within("karmada-system").list("secrets", "evenkeel.io/revision");
    let own = format!("/{}/", fleet.namespace);
    all.iter()
        .filter(|it| text(&it["metadata"]["annotations"]["evenkeel.io/workload"]).contains(&own))
        .count()
}

#[test]
fn by_default_the_budget_is_spent_once_and_a_bad_image_stops_in_one_cluster() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1, 2, 3], &one_at_a_time(3));
    let meter = fleet.meter("app=web");
    ship(&fleet, WEB, NEW);
    fleet.kubectl(&["rollout", "status", WEB, "--timeout=90s"]).success();
    assert_eq!((images(&fleet, WEB), meter.ready()), (vec![json!(NEW); 3], vec![1; 3]));

    fleet.hub.patch(WEB, json!({"spec": {"progressDeadlineSeconds": 5}}));
    ship(&fleet, WEB, BAD);
    let failure = fleet.kubectl(&["rollout", "status", WEB, "--timeout=90s"]).failure();
    assert_says(&failure, &["exceeded its progress deadline"]);
    assert_eq!(images(&fleet, WEB).iter().filter(|it| *it == BAD).count(), 1);
    let shown = eventually("the member's report", || {
        Some(run(&fleet, "get deploy/web").success()).filter(|it| it.contains(":Failing"))
    });
    assert_says(&shown, &["2/3 Failed", "=0/1@", ":Waiting"]);
    assert_says(&run(&fleet, "rollout undo deploy/web").failure(), &["without a RolloutPolicy"]);

    fleet.hub.patch(WEB, json!({"spec": {"progressDeadlineSeconds": 600}}));
    ship(&fleet, WEB, OLD);
    assert_says(
        &run(&fleet, "rollout status deploy/web --timeout=90s").success(),
        &["is complete"],
    );
    meter.assert_never_below(2);
    assert_eq!(revisions(&fleet), 0);
}

#[test]
fn a_secret_enters_each_stage_with_its_workload_and_is_undone_with_it() {
    const KEYS: &str = "secret/keys";
    let fleet = Fleet::shared();
    let keys = |password| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"password": password}});
    let passwords = || {
        Vec::from_iter(fleet.members[..2].iter().map(|it| it.get(KEYS)["data"]["password"].clone()))
    };
    let [first, second] = ["Zmlyc3Q=", "c2Vjb25k"];
    let stages =
        json!([{"name": "canary", "clusters": named(&[1])}, {"name": "rest", "approval": true}]);
    let mut workload = staged(
        &fleet,
        deployment("web", 2),
        json!({"stages": stages, "restartOnConfigChange": true}),
    );
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "keys"}}]);
    let mut divided = even_policy(named(&[1, 2]));
    divided["spec"]["propagateDeps"] = json!(true);
    [keys("first"), divided, workload].iter().for_each(|it| _ = fleet.hub.apply(it));
    run(&fleet, "rollout status deploy/web --timeout=90s").success();
    let (meter, untouched) = (fleet.meter("app=web"), fleet.member(2).list("pods", ""));

    fleet.hub.apply(keys("second"));
    await_condition(&fleet, WEB, ["RollingOut", "AwaitingApproval", "stage rest"]);
    assert_eq!(passwords(), [second, first]);
    assert_eq!(fleet.member(1).list("replicasets", "").len(), 2);
    assert_eq!(fleet.member(2).list("pods", ""), untouched);
    assert_says(
        &run(&fleet, "explain deploy/web").success(),
        &["member1 2:Healthy 1", "member2 1:Waiting 1"],
    );
    assert_says(
        &run(&fleet, "rollout approve deploy/web --revision 1").failure(),
        &["latest revision"],
    );
    assert_says(&run(&fleet, "rollout approve deploy/web").success(), &["approved 2/rest"]);
    run(&fleet, "rollout status deploy/web --timeout=90s").success();
    assert_eq!(passwords(), [second; 2]);

    assert_says(
        &run(&fleet, "rollout undo deploy/web --timeout=90s").success(),
        &["rolled back to revision 1"],
    );
    assert_eq!(passwords(), [first; 2]);
    assert_eq!(fleet.hub.get(KEYS)["data"]["password"], second);
    assert_says(
        &run(&fleet, "rollout history deploy/web").success(),
        &["Complete member1,member2", "RolledBack - Secret keys"],
    );
    meter.assert_never_below(2);
    let works = fleet.hub.within("karmada-es-member1").list("works", "");
    let readable =
        json!([works, fleet.hub.list("resourcebindings", ""), fleet.hub.list("events.", "")])
            .to_string();
    assert!(!readable.contains(first) && !readable.contains(second));

    assert_eq!(revisions(&fleet), 2);

    // What was deleted may have leaked, so no member that waits gets it back.
    fleet.hub.delete(KEYS);
    fleet.hub.apply(keys("third"));
    await_condition(&fleet, WEB, ["RollingOut", "AwaitingApproval", "stage rest"]);
    for member in &fleet.members[..2] {
        eventually("the new Secret", || {
            member.list("secrets", "").iter().any(|it| it["data"]["password"] == "dGhpcmQ=")
        });
    }
    run(&fleet, "rollout abort deploy/web --timeout=90s").success();
    assert_eq!(passwords(), ["dGhpcmQ="; 2]);
    fleet.hub.delete(WEB);
    eventually_eq("the revisions", 0, || revisions(&fleet));
}

fn reading_settings(mut workload: Value) -> Value {
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    workload
}

fn settings(mode: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"mode": mode}})
}

fn divide_with_dependencies(fleet: &Fleet) {
    let mut divided = even_policy(named(&[1, 2]));
    divided["spec"]["resourceSelectors"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    divided["spec"]["propagateDeps"] = json!(true);
    fleet.hub.apply(divided);
}

#[test]
fn an_immutable_config_map_is_replaced_by_stages_and_undone() {
    let fleet = Fleet::shared();
    let immutable = |mode| {
        let mut object = settings(mode);
        object["immutable"] = json!(true);
        object
    };
    let modes = || {
        Vec::from_iter(
            fleet.members[..2]
                .iter()
                .map(|it| it.get("configmap/settings")["data"]["mode"].clone()),
        )
    };
    fleet.hub.apply(immutable("old"));
    divide_with_dependencies(&fleet);
    let rules = json!({"restartOnConfigChange": true});
    fleet.hub.apply(reading_settings(staged(&fleet, deployment("web", 2), rules)));
    run(&fleet, "rollout status deploy/web --timeout=90s").success();
    assert_eq!(fleet.member(1).get("configmap/settings")["immutable"], true);

    fleet.hub.delete("configmap/settings");
    fleet.hub.apply(immutable("new"));
    await_condition(&fleet, WEB, ["RollingOut", "Progressing", "stage canary"]);
    run(&fleet, "rollout status deploy/web --timeout=90s").success();
    assert_eq!(modes(), ["new"; 2]);
    run(&fleet, "rollout undo deploy/web --to-revision 1 --timeout=90s").success();
    assert_eq!(modes(), ["old"; 2]);
}

#[test]
fn a_turn_that_waits_for_another_workloads_configuration_holds_up_no_later_edit() {
    const LATER: &str = "deployment/worker";
    let fleet = Fleet::shared();
    fleet.hub.apply(settings("old"));
    divide_with_dependencies(&fleet);
    let rules = json!({"restartOnConfigChange": true, "stages": [{"name": "canary", "clusters": named(&[1])}, {"name": "rest", "approval": true}]});
    for name in ["web", "worker"] {
        let mut workload = staged(&fleet, deployment(name, 2), rules.clone());
        workload["spec"]["strategy"] = one_at_a_time(2)["spec"]["strategy"].take();
        fleet.hub.apply(reading_settings(workload));
        run(&fleet, &format!("rollout status deploy/{name} --timeout=90s")).success();
    }
    fleet.hub.apply(settings("new"));
    await_condition(&fleet, LATER, ["RollingOut", "AwaitingApproval", "stage rest"]);
    run(&fleet, "rollout approve deploy/worker").success();
    await_condition(&fleet, LATER, ["RollingOut", "Progressing", "comes with the release of"]);

    ship(&fleet, LATER, NEW);
    await_condition(&fleet, LATER, ["RollingOut", "AwaitingApproval", "Revision 3"]);
}

/// Kubernetes by itself would leave the broken pod there for ever.
#[test]
fn a_stateful_set_is_rolled_back_and_the_hub_shows_the_failure() {
    const SET: &str = "statefulset/web";
    let fleet = Fleet::shared();
    let mut set = staged(
        &fleet,
        deployment("web", 4),
        json!({"onFailure": "Rollback", "progressDeadlineSeconds": 4}),
    );
    set["kind"] = json!("StatefulSet");
    run_on(&fleet, &[1, 2], &set);
    let meter = fleet.meter("app=web");
    ship(&fleet, SET, BAD);
    await_condition(
        &fleet,
        SET,
        ["RollingOut", "RolledBack", "in stage canary, no progress for 4s"],
    );
    eventually_eq("the ready pods", vec![2, 2, 0], || meter.ready());
    meter.assert_never_below(3);
    assert_eq!(images(&fleet, SET)[..2], [OLD; 2]);
    assert_says(&run(&fleet, "rollout status sts/web").failure(), &["revision 2 has failed"]);
    let shown = eventually("the failure", || {
        Some(fleet.hub.get(SET)).filter(|it| condition(it, "Stalled")["status"] == "True")
    });
    assert_eq!(shown["status"]["observedGeneration"], shown["metadata"]["generation"]);
    assert_eq!(shown["spec"]["template"]["spec"]["containers"][0]["image"], BAD);
    eventually("the events", || {
        ["ReleaseStarted", "ReleaseFailed", "ReleaseRolledBack"]
            .iter()
            .all(|it| events(&fleet, "StatefulSet", it).len() == 1)
    });

    ship(&fleet, SET, OLD);
    fleet.kubectl(&["rollout", "status", SET, "--timeout=90s"]).success();
    assert_eq!(condition(&fleet.hub.get(SET), "Stalled"), Value::Null);
}

#[test]
fn a_daemon_set_is_held_until_its_policy_exists_and_then_goes_cluster_by_cluster() {
    const AGENT: &str = "daemonset/web";
    let fleet = Fleet::shared();
    let mut agent = deployment("web", 1);
    agent["spec"].as_object_mut().unwrap().remove("replicas");
    agent["kind"] = json!("DaemonSet");
    fleet.hub.apply(&agent);
    let mut copied = policy("web", &["DaemonSet"], json!({"clusterAffinity": named(&[1, 2])}));
    copied["metadata"]["annotations"] = json!({annotation::ROLLOUT: fleet.namespace});
    fleet.hub.apply(copied);
    fleet.kubectl(&["rollout", "status", AGENT, "--timeout=90s"]).success();
    let meter = fleet.meter("app=web");
    let pods: usize = meter.ready().iter().sum();

    ship(&fleet, AGENT, NEW);
    await_condition(
        &fleet,
        AGENT,
        ["RollingOut", "Held", "The latest edit is held: the RolloutPolicy"],
    );
    assert_eq!(images(&fleet, AGENT)[..2], [OLD; 2]);
    assert_eq!(condition(&binding(&fleet, AGENT), "Stalled")["reason"], "ReleaseHeld");
    staged(&fleet, agent, json!({}));
    fleet.kubectl(&["rollout", "status", AGENT, "--timeout=90s"]).success();
    assert_eq!(images(&fleet, AGENT)[..2], [NEW; 2]);
    meter.assert_never_below(pods - 1);
}
