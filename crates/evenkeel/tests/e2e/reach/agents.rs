//! An agent's way in, its rights, and what it does without the hub. That it does all else as Push does
//! is shown by the shared lab, whose member2 has one.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use evenkeel_lab::HUB;
use serde_json::{Value, json};

use super::{evenkeel, kubectl, outcome, pods};
use crate::commands::{Background, assert_says, words};
use crate::harness::{Fleet, Output, WEB, deployment, eventually, eventually_eq, stays};
use crate::staging::{await_sizes, copies, even_policy, events, named, run_on, text, work_for};

const OWN: &str = "karmada-cluster";

fn token_in(secret: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["token"])).unwrap()).unwrap()
}

fn token_of_member2(fleet: &Fleet) -> String {
    token_in(&fleet.member(2).within(OWN).get("secret/evenkeel-agent-member2"))
}

fn with_token(fleet: &Fleet, token: &str, line: &str) -> Output {
    let file = fleet.kubeconfig(HUB, &json!({}), &json!({"token": token}));
    kubectl(fleet, &format!("--kubeconfig={} {line}", file.display()))
}

/// No pod runs in a lab, so this is the program that the agent's Deployment would start.
fn start_agent(fleet: &Fleet, name: &str, member: &str, flags: &str) -> Background {
    let ports = "--health-probe-bind-address=127.0.0.1:0 --metrics-bind-address=0";
    Background::start(
        fleet,
        &format!("agent --cluster-name={name} --context={member} {ports} {flags}"),
    )
}

#[test]
fn an_agent_is_refused_all_that_is_not_its_clusters() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1, 2], &deployment("web", 2));
    let ((_, own), (_, other)) = (work_for(&fleet, 2, WEB), work_for(&fleet, 1, WEB));
    let token = token_of_member2(&fleet);
    let agent = |line: &str| with_token(&fleet, &token, line);
    let (cluster, patch) =
        ("clusters.direct.cluster.karmada.io", "patch --dry-run=server --type=merge -p");

    agent(&format!("get {cluster} member2")).success();
    agent(&format!("get {own} -n karmada-es-member2")).success();
    for line in [
        format!("get {cluster}"),
        format!("get {cluster} member1"),
        format!("{patch} {{}} {cluster} member2"),
        format!("{patch} {{}} {cluster} member1 --subresource=status"),
        format!("get {other} -n karmada-es-member1"),
        format!("delete {other} -n karmada-es-member1 --dry-run=server"),
        "get works -A".into(),
        "get secrets -n karmada-es-member1".into(),
        format!("get secret member1 -n {OWN}"),
        format!("get lease member1 -n {OWN}"),
        format!("{patch} {{}} lease evenkeel -n karmada-system"),
        "get leases -n karmada-system".into(),
        "create token evenkeel -n karmada-system".into(),
        "create secret generic mine -n karmada-es-member2".into(),
        "get deployments".into(),
        "get resourcebindings".into(),
        "get --raw /apis/cluster.karmada.io/v1alpha1/clusters/member1/proxy/api".into(),
        "get --raw /apis/cluster.karmada.io/v1alpha1/clusters/member1/attach".into(),
    ] {
        let refusal = agent(&line).failure();
        assert!(refusal.to_lowercase().contains("forbidden"), "{line}: {refusal}");
    }
    // Its own Work could otherwise be made to speak for another's workload.
    for forgery in [
        json!({"metadata": {"annotations": {"resourcebinding.karmada.io/name": "other"}}}),
        json!({"spec": {"suspendDispatching": true}}),
    ] {
        let refusal = agent(&format!("{patch} {forgery} {own} -n karmada-es-member2")).failure();
        assert_says(&refusal, &["an agent may change only"]);
    }
}

#[test]
fn a_join_token_admits_one_named_cluster_once() {
    let fleet = Fleet::pulling(2, &[2]);
    let invite = || {
        let printed = fleet.evenkeel(&words("join edge --pull --image=it -o json")).success();
        serde_json::from_str::<Value>(&printed).unwrap()["items"].as_array().cloned().unwrap()
    };
    let token =
        |manifests: &[Value]| token_in(manifests.iter().find(|it| it["kind"] == "Secret").unwrap());
    let renew = |token: &str, name: &str| {
        with_token(&fleet, token, &format!("create token evenkeel-agent-{name} -n {OWN}"))
    };

    let first = token(&invite());
    assert_says(&renew(&first, "member2").failure(), &["forbidden"]);
    assert_says(
        &with_token(&fleet, &first, "get works -n karmada-es-edge").failure(),
        &["Forbidden"],
    );
    let own = eventually("the rights", || outcome(renew(&first, "edge")));
    renew(&first, "edge").failure();
    renew(own.trim(), "edge").success();

    let (replaced, manifests) = (token(&invite()), invite());
    renew(&replaced, "edge").failure();

    // member1 has joined already, and must not get each copy twice.
    manifests.iter().for_each(|manifest| _ = fleet.member(1).apply(manifest));
    let _agent = start_agent(&fleet, "edge", "member1", "");
    eventually("the refusal", || {
        events(&fleet, "Cluster", "AgentRefused").concat().contains("member1")
    });
    assert!(fleet.hub.within("karmada-es-edge").list("works", "").is_empty());
}

#[test]
fn an_agent_takes_over_from_push_renews_its_token_and_loses_it_on_leaving() {
    let fleet = Fleet::private(2, &[]);
    run_on(&fleet, &[1, 2], &deployment("web", 4));
    let before = pods(&fleet);

    // Until an agent has called, the hub goes on by itself.
    let early = fleet.evenkeel(&words("join member2 --pull --image=it --timeout=1s")).failure();
    assert_says(&early, &["still waiting for the agent to call the hub"]);
    assert_eq!(fleet.hub.get("cluster/member2")["spec"]["syncMode"], "Push");

    let mut join = Background::start(&fleet, "join member2 --pull --image=it");
    join.await_line("Waiting for the agent");
    let _agent = start_agent(&fleet, "member2", "member2", "--token-lifetime=10m");
    assert_eq!(join.exit_code(), Some(0));
    let spec = fleet.hub.get("cluster/member2")["spec"].take();
    assert!(spec["syncMode"] == "Pull" && spec["secretRef"].is_null(), "{spec}");
    assert!(!fleet.hub.within(OWN).has("secret/member2"));
    assert!(!fleet.member(2).within(OWN).has("serviceaccount/karmada-member2"));
    assert_eq!(pods(&fleet), before);

    let life = || {
        let claims =
            token_of_member2(&fleet).split('.').nth(1).map(|it| BASE64_URL_SAFE_NO_PAD.decode(it));
        let claims: Value = serde_json::from_slice(&claims.unwrap().unwrap()).unwrap();
        ["iat", "exp"].map(|claim| claims[claim].as_i64().unwrap())
    };
    for _ in 0..2 {
        let [issued, ends] = life();
        assert_eq!(ends - issued, 600);
        eventually("a renewal", || life()[1] > ends);
    }
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 6}}));
    await_sizes(&fleet, WEB, &[3, 3]);

    let token = token_of_member2(&fleet);
    fleet.evenkeel(&words("unjoin member2 --yes --cluster-context member2")).success();
    assert!(!fleet.member(2).within(OWN).has("deployment/evenkeel-agent-member2"));
    assert_eq!(fleet.sizes(WEB)[1], Some(3));
    let probe = "get --raw /apis/cluster.karmada.io/direct/clusters/member2";
    eventually("the token to be void", || {
        with_token(&fleet, &token, probe).stderr.contains("logged in")
    });
}

#[test]
fn an_agent_replaces_karmadas_in_place_and_never_works_beside_it() {
    let fleet = Fleet::private(2, &[]);
    run_on(&fleet, &[1, 2], &deployment("web", 4));
    let (before, member) = (pods(&fleet), fleet.member(2).within("kube-system"));
    let mut karmadas = deployment("karmada-agent", 1);
    karmadas["spec"]["template"]["spec"]["containers"][0]["command"] =
        json!(["/bin/karmada-agent", "--cluster-name=member2"]);
    member.create(karmadas);
    eventually("its pod", || {
        member.get("deployment/karmada-agent")["status"]["readyReplicas"] == 1
    });
    let beat = || {
        let now = jiff::Timestamp::now().strftime("%FT%T%.6fZ").to_string();
        let spec =
            json!({"holderIdentity": "member2", "leaseDurationSeconds": 12, "renewTime": now});
        fleet.hub.within(OWN).apply(json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": "member2"}, "spec": spec,
        }));
    };
    fleet.hub.patch("cluster/member2", json!({"spec": {"syncMode": "Pull"}}));
    beat();
    let printed = fleet.evenkeel(&words("join member2 --pull --image=it -o yaml"));
    assert_says(&printed.failure(), &["leave out -o"]);

    let join_with_agent = || {
        let join = Background::start(&fleet, "join member2 --pull --image=it");
        join.await_line("Waiting for the agent");
        (join, start_agent(&fleet, "member2", "member2", ""))
    };
    let (join, agent) = join_with_agent();
    eventually_eq("Karmada's agent", 0, || {
        beat();
        member.get("deployment/karmada-agent")["spec"]["replicas"].take()
    });
    // Interrupted now, it must not leave the member without any agent.
    drop(join);
    assert_eq!(pods(&fleet), before);
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 6}}));
    stays("member2 while the old agent runs", Some(2), 10, || {
        beat();
        fleet.sizes(WEB)[1]
    });
    await_sizes(&fleet, WEB, &[3, 3]);

    drop(agent);
    let (mut join, _agent) = join_with_agent();
    assert_eq!(join.exit_code(), Some(0));
    assert_eq!(fleet.taints("member2").len(), 0);
    assert!(before[1].iter().all(|pod| pods(&fleet)[1].contains(pod)));
    eventually_eq("the pods whose logs are read", 6, || {
        evenkeel(&fleet, "logs deploy/web").stdout.lines().count()
    });

    // This is the first write of Karmada's agent, should a tool start it again.
    let credential = json!({"secretRef": {"namespace": OWN, "name": "member2"}});
    let refusal = fleet.hub.try_patch("cluster/member2", json!({"spec": credential})).unwrap_err();
    assert_says(&refusal.message, &["Evenkeel's agent serves this member"]);
}

#[test]
fn cut_off_from_the_hub_an_agent_changes_nothing() {
    let fleet = Fleet::pulling(2, &[2]);
    run_on(&fleet, &[2], &deployment("web", 2));
    run_on(&fleet, &[2], &deployment("api", 1));

    // What the hub last wanted may be long out of date, and so it undoes nobody's emergency edit.
    fleet.kill(HUB);
    fleet.member(2).patch(WEB, json!({"spec": {"replicas": 5}}));
    fleet.member(2).delete("deployment/api");
    let sizes = || [fleet.sizes(WEB), fleet.sizes("deployment/api")].concat();
    stays("the member", copies(&[0, 5, 0, 0]), 3, sizes);

    fleet.start(HUB);
    eventually_eq("the member", copies(&[0, 2, 0, 1]), sizes);
}

#[test]
fn a_move_waits_for_a_silent_agent_and_goes_on_when_it_returns() {
    let fleet = Fleet::pulling(2, &[2]);
    run_on(&fleet, &[1], &deployment("web", 2));
    let meter = fleet.meter("app=web");
    fleet.kill("member2-agent");
    fleet.hub.apply(even_policy(named(&[2])));
    stays("the sizes", copies(&[2, 0]), 3, || fleet.sizes(WEB));
    assert_says(
        &evenkeel(&fleet, "get pods --request-timeout=1s").failure(),
        &["member2 is left out"],
    );

    fleet.start("member2-agent");
    await_sizes(&fleet, WEB, &[0, 2]);
    meter.assert_never_below(2);
}
