//! What GitOps tools find on the hub: counts, health, and objects that they neither prune nor fight.

use evenkeel_api::Kind;
use evenkeel_api::keys::label;
use evenkeel_core::interpret::rules::{Engine, Operation};
use evenkeel_interpret::Sandbox;
use serde_json::{Value, json};

use super::run;
use crate::commands::assert_says;
use crate::harness::{self, Fleet, WEB, condition, deployment, eventually, eventually_eq, stays};
use crate::staging::{
    Rebalancer, await_uid, binding, bring_up, copy_to, crowd_member1, gated, override_policy,
    plaintext, text, uid, work_for,
};

const SETTINGS: &str = include_str!("../../../../../integrations/argocd-health.yaml");

/// What the shipped script for the object's kind tells Argo CD, which lacks these two libraries.
fn health(object: &Value) -> String {
    let settings: Value = serde_saphyr::from_str(SETTINGS).unwrap();
    let Some((group, _)) = text(&object["apiVersion"]).split_once('/') else {
        return "Missing".into();
    };
    let key = format!("resource.customizations.health.{group}_{}", text(&object["kind"]));
    let script = settings["data"][&key].as_str().unwrap_or_else(|| panic!("there is no {key}"));
    let script = format!("function InterpretHealth(obj) local string, math\n{script}\nend");
    let [verdict, _] = Sandbox.run(Operation::InterpretHealth, &script, &[object]).unwrap();
    text(&verdict["status"]).to_owned()
}

#[test]
fn argo_cd_has_a_verdict_on_every_kind_with_a_status() {
    let with = |kind, status, reason| json!({"conditions": [{"type": kind, "status": status, "reason": reason, "message": "why"}]});
    let old = json!({"observedGeneration": 1, "conditions": with("Complete", "True", "Successful")["conditions"]});
    let mut stale = with("Applied", "True", "AppliedSuccessful");
    stale["conditions"][0]["observedGeneration"] = json!(1);
    for (kind, status, expected) in [
        (Kind::WorkloadRebalancer, json!({"observedGeneration": 0}), "Progressing"),
        (Kind::WorkloadRebalancer, old, "Progressing"),
        (Kind::RebalancePolicy, with("Active", "False", "Idle"), "Healthy"),
        (Kind::RebalancePolicy, with("Active", "False", "Suspended"), "Suspended"),
        (Kind::RebalancePolicy, with("Stalled", "True", "InvalidSchedule"), "Degraded"),
        (Kind::ResourceBinding, Value::Null, "Progressing"),
        (Kind::ClusterResourceBinding, with("Reconciling", "True", "Moving"), "Progressing"),
        (Kind::Work, stale, "Progressing"),
        (Kind::Work, with("Applied", "False", "AppliedFailed"), "Degraded"),
        (Kind::Cluster, Value::Null, "Progressing"),
        (Kind::Cluster, with("Ready", "Unknown", "ClusterStatusUnknown"), "Degraded"),
    ] {
        let object = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"generation": 2}, "status": status});
        assert_eq!(health(&object), expected, "{object}");
    }
}

#[test]
fn whole_copies_show_the_slowest_member_and_get_shows_the_total() {
    let fleet = Fleet::shared();
    let resized = plaintext("replace", "/spec/replicas", json!(1));
    let rules = json!([{"targetCluster": {"clusterNames": ["member3"]}, "overriders": resized}]);
    fleet.hub.apply(override_policy("small", rules));
    let mut policy = copy_to(&["Deployment"], &[1, 2, 3]);
    policy["spec"]["dependentOverrides"] = json!(["small"]);
    fleet.hub.apply(policy);
    fleet.hub.apply(gated("web", 2));
    let counts = || {
        let status = fleet.hub.get(WEB)["status"].take();
        ["replicas", "availableReplicas"].map(|name| status[name].as_i64().unwrap_or(0))
    };
    let (space, work) = work_for(&fleet, 2, WEB);
    let verdicts = || [health(&binding(&fleet, WEB)), health(&space.get(&work))];

    for (member, pods) in [(1, 2), (2, 1), (3, 1)] {
        bring_up(fleet.member(member), "web", pods);
    }
    eventually_eq("the counts", [2, 1], counts);
    assert_eq!(verdicts(), ["Progressing"; 2]);
    assert_eq!(condition(&binding(&fleet, WEB), "Reconciling")["reason"], "NotReady");

    bring_up(fleet.member(2), "web", 1);
    eventually_eq("the counts", [2, 2], counts);
    eventually_eq("the verdicts", ["Healthy"; 2], verdicts);
    assert_says(&run(&fleet, "get deploy/web").success(), &["5/5 Ready"]);
    assert_eq!(health(&fleet.hub.get("cluster/member1")), "Healthy");
}

#[test]
fn a_rebalancer_is_current_only_once_it_has_succeeded() {
    let fleet = Fleet::shared();
    crowd_member1(&fleet, &[gated("web", 3)]);
    let rebalancer = Rebalancer::new(&fleet, "watched");
    let created = fleet.hub.create(rebalancer.manifest(&["Deployment/web"], json!({})));
    assert_eq!(created["status"], json!({"observedGeneration": 0}));
    let seen = || {
        let it = rebalancer.get();
        json!([
            health(&it),
            condition(&it, "Reconciling")["reason"],
            condition(&it, "Stalled")["reason"]
        ])
    };
    let pause = |value: Value| json!({"metadata": {"annotations": {"evenkeel.io/paused": value}}});

    eventually_eq("a move", json!(["Progressing", "InProgress", null]), seen);
    rebalancer.patch(pause(json!("true")));
    eventually_eq("a pause", json!(["Suspended", "Paused", null]), seen);
    rebalancer.patch(pause(Value::Null));
    fleet.members[1..].iter().for_each(|member| bring_up(member, "web", 1));
    eventually_eq("its end", json!(["Healthy", null, null]), seen);

    rebalancer.patch(json!({"spec": {"workloads": rebalancer.references(&["Deployment/absent"])}}));
    eventually_eq("a failure", json!(["Degraded", null, "WorkloadsFailed"]), seen);
}

#[test]
fn a_tool_finds_nothing_to_prune_or_correct_and_may_replace_what_it_wrote() {
    const MARK: &str = "shop-in-git";
    let fleet = Fleet::shared();
    let mut written = [copy_to(&["Deployment"], &[1]), deployment("web", 1)];
    for object in &mut written {
        object["metadata"]["labels"] = json!({"app.kubernetes.io/instance": MARK});
        object["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": MARK});
    }
    let manifests = json!({"apiVersion": "v1", "kind": "List", "items": written}).to_string();
    let kubectl = |args: &[&str]| {
        harness::run(fleet.kubectl_command(&[args, &["--filename=-"]].concat()), &manifests)
            .success()
    };
    kubectl(&["apply", "--server-side"]);
    let copy = await_uid(fleet.member(1), WEB);
    fleet.kubectl(&["rollout", "status", WEB, "--timeout=90s"]).success();

    let (space, work) = work_for(&fleet, 1, WEB);
    for made in [binding(&fleet, WEB), space.get(&work)] {
        assert!(!made["metadata"].to_string().contains(MARK), "{made}");
    }
    assert_eq!(binding(&fleet, WEB)["metadata"]["ownerReferences"][0]["kind"], "Deployment");
    assert_eq!(fleet.member(1).get(WEB)["metadata"]["labels"]["app.kubernetes.io/instance"], MARK);
    assert_eq!(kubectl(&["diff", "--server-side"]), "");

    let identity = || {
        let metadata = fleet.hub.get("propagationpolicy/web")["metadata"].take();
        json!([
            metadata["labels"][label::POLICY_ID],
            metadata["finalizers"],
            metadata["generation"]
        ])
    };
    let before = identity();
    kubectl(&["replace"]);
    assert_eq!(identity(), before);
    eventually("the claim", || {
        fleet.hub.get(WEB)["metadata"]["labels"][label::POLICY_ID] == before[0]
    });
    fleet.kubectl(&["rollout", "status", WEB, "--timeout=90s"]).success();
    stays("the copy", copy, 1, || uid(fleet.member(1), WEB));
}
