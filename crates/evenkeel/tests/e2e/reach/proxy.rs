//! `clusters/NAME/proxy`, to a Push member and through an agent.

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use evenkeel_lab::{CONTROL_PLANE, HUB};
use futures::{AsyncBufReadExt, StreamExt};
use http::{StatusCode, header};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{grant, kubectl, outcome};
use crate::commands::assert_says;
use crate::harness::{Fleet, Output, block_on, each, eventually, eventually_eq};
use crate::shared::tls;

const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";

fn through(fleet: &Fleet, member: &str, line: &str) -> Output {
    let hub = fleet.server(HUB);
    kubectl(fleet, &format!("--server={}{CLUSTERS}/{member}/proxy {line}", hub.trim_matches('/')))
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

#[test]
fn a_caller_has_in_a_member_only_what_both_the_hub_and_that_member_grant() {
    let fleet = Fleet::shared();
    let [user, group] = ["ann", "devs"].map(|name| format!("{}-{name}", fleet.namespace));
    let ann = |member: &str, line: &str| {
        through(&fleet, member, &format!("--as={user} --as-group={group} {line}"))
    };
    let path = format!("{CLUSTERS}/member1/proxy/version");
    let unknown = kubectl(&fleet, &format!("--as={user} get --raw {path}"));
    assert_says(&unknown.failure(), &["Forbidden", "clusters/proxy"]);

    grant(&fleet.hub, "ClusterRoleBinding", "evenkeel-proxy", &format!("User/{user}"));
    for member in &fleet.members[..2] {
        grant(member, "RoleBinding", "view", &format!("Group/{group}"));
        let name = &member.name;
        let whoami = eventually("a login", || outcome(ann(name, "auth whoami -o json")));
        let whoami: Value = serde_json::from_str(&whoami).unwrap();
        let expected = json!({"username": user, "groups": ["system:authenticated"]});
        assert_eq!(whoami["status"]["userInfo"], expected);
        let advice = format!("{name} decides this by its own RBAC, and was not told of the groups");
        assert_says(&ann(name, "get configmaps").failure(), &[&advice, &group]);
    }

    grant(&fleet.hub, "ClusterRoleBinding", "evenkeel-proxy", &format!("Group/{group}"));
    for member in ["member1", "member2"] {
        eventually("the group to count", || outcome(ann(member, "get configmaps")));
        for refused in ["get secrets", "create configmap mine", "get configmaps -n default"] {
            assert_says(&ann(member, refused).failure(), &["forbidden", &user]);
        }
    }
    assert_says(&ann("member3", "get configmaps").failure(), &["member3 decides this"]);
}

#[test]
fn only_the_hub_may_say_who_is_calling() {
    let fleet = Fleet::shared();
    let mut config =
        kube::Config::new(format!("https://{}", fleet.lab.webhook_address()).parse().unwrap());
    (config.accept_invalid_certs, config.root_cert) = (true, Some(Vec::new()));
    // The hub's administrator has a certificate too, but not that of the front proxy.
    let administrator = block_on(fleet.lab.connect(HUB)).unwrap().config().auth_info.clone();
    for auth_info in [Default::default(), administrator] {
        config.auth_info = auth_info;
        let request = http::Request::get(format!("{CLUSTERS}/member1/proxy/api/v1/secrets"))
            .header("x-remote-user", "admin")
            .header("x-remote-group", "system:masters");
        let response = block_on(async {
            let client = evenkeel_runtime::Client::new(config.clone());
            client.unwrap().forward(request.body(Body::empty()).unwrap()).await.unwrap()
        });
        assert_eq!(response.status(), StatusCode::UNAUTHORIZED);
    }
}

/// A kubelet that takes any upgrade, and sends back what it gets.
async fn echo(mut request: Request) -> impl axum::response::IntoResponse {
    let upgrading = hyper::upgrade::on(&mut request);
    tokio::spawn(async {
        let (mut heard, mut said) = tokio::io::split(TokioIo::new(upgrading.await.unwrap()));
        tokio::io::copy(&mut heard, &mut said).await
    });
    let protocol = [(header::CONNECTION, "Upgrade"), (header::UPGRADE, "SPDY/3.1")];
    (StatusCode::SWITCHING_PROTOCOLS, protocol)
}

/// Has a command in a pod of a Push member or a Pull one echo some words, through the hub.
pub(crate) fn assert_carries_upgrades(fleet: &Fleet, number: usize) {
    let (member, namespace) = (fleet.member(number), &fleet.namespace);
    let routes = Router::new().fallback(echo);
    let (address, _kubelet) =
        block_on(tls::serve(&["http/1.1"], &fleet.lab.pki(HUB), routes)).unwrap();
    // It has no room, and so changes no placement.
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": address.ip()}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": address.port()}},
    });
    let metadata = json!({"name": namespace});
    member.create(
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}),
    );
    let spec = json!({"nodeName": namespace, "containers": [{"name": "it", "image": "it"}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    eventually("the pod", || member.try_create(&pod));

    let pod = format!("api/v1/namespaces/{namespace}/pods/{namespace}");
    let path = format!("{CLUSTERS}/{}/proxy/{pod}/exec?command=cat&stdout=true", member.name);
    let request = http::Request::post(path)
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "SPDY/3.1");
    let heard = block_on(async {
        let hub = fleet.lab.connect(HUB).await.unwrap();
        let response = hub.forward(request.body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.status(), StatusCode::SWITCHING_PROTOCOLS);
        let mut stream = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
        let mut heard = [0; 5];
        stream.write_all(b"hello").await.unwrap();
        stream.read_exact(&mut heard).await.unwrap();
        heard
    });
    assert_eq!(&heard, b"hello");
}

#[test]
fn watches_writes_and_upgrades_go_through() {
    let fleet = Fleet::pulling(2, &[2]);
    let hub = block_on(fleet.lab.client(HUB)).unwrap();
    for number in [1, 2] {
        let name = &fleet.member(number).name;
        let watch =
            "api/v1/namespaces/default/configmaps?watch=true&fieldSelector=metadata.name=new";
        let watch = http::Request::get(format!("{CLUSTERS}/{name}/proxy/{watch}"));
        let events = block_on(hub.request_stream(watch.body(Vec::new()).unwrap())).unwrap();
        through(&fleet, name, "create configmap new").success();
        let event = block_on(Box::pin(events).lines().next()).unwrap().unwrap();
        let event: Value = serde_json::from_str(&event).unwrap();
        assert_eq!(
            event["object"]["metadata"],
            fleet.member(number).get("configmap/new")["metadata"]
        );
        assert_carries_upgrades(&fleet, number);
    }
}

#[test]
fn all_members_at_once_can_be_read_and_not_written() {
    let fleet = Fleet::shared();
    for (number, name) in [(1, "both"), (2, "both"), (2, "one")] {
        let mut labelled = config_map(name);
        labelled["metadata"]["labels"] = json!({"mine": "yes"});
        fleet.member(number).apply(labelled);
    }
    let all = format!("{CLUSTERS}/*/proxy/api/v1/namespaces/{}/configmaps", fleet.namespace);
    let from = |metadata: &Value| {
        metadata["annotations"]["resource.karmada.io/cached-from-cluster"].clone()
    };
    let read = |rest: &str| kubectl(&fleet, &format!("get --raw {all}{rest}"));
    let json = |rest| serde_json::from_str::<Value>(&read(rest).success()).unwrap();

    let list = each(&json("?labelSelector=mine&limit=1")["items"], "metadata");
    assert_eq!(Vec::from_iter(list.iter().map(from)), ["member1", "member2", "member2"]);
    assert_eq!(from(&json("/one")["metadata"]), "member2");
    assert_says(&read("/both").failure(), &["several members have it: member1, member2"]);
    assert_says(&read("/none").failure(), &["NotFound"]);
    for refused in [read("?watch=true"), kubectl(&fleet, &format!("delete --raw {all}/one"))] {
        assert_says(&refused.failure(), &["can only be read"]);
    }
    assert!(fleet.member(2).has("configmap/one"));
    let unknown = kubectl(&fleet, &format!("get --raw {CLUSTERS}/nowhere/proxy/api"));
    assert_says(&unknown.failure(), &["the hub has no cluster"]);
}

#[test]
fn clusters_are_the_same_objects_with_the_proxy_on_down_and_off() {
    let fleet = Fleet::private(1, &[]);
    let uid = || kubectl(&fleet, "get cluster member1 -o jsonpath={.apiVersion},{.metadata.uid}");
    let (before, secret) =
        (uid().success(), fleet.hub.within("karmada-cluster").get("secret/member1"));
    assert!(before.starts_with("cluster.karmada.io/v1alpha1,") && secret.is_object());
    kubectl(&fleet, "label cluster member1 tier=gold").success();
    assert_eq!(fleet.hub.get("cluster/member1")["metadata"]["labels"]["tier"], "gold");
    assert_says(&kubectl(&fleet, "explain clusters.spec.syncMode").success(), &["Push"]);
    assert_says(&kubectl(&fleet, "--as=nobody get clusters").failure(), &["Forbidden"]);

    fleet.kill(CONTROL_PLANE);
    kubectl(&fleet, &format!("get --raw {CLUSTERS}")).failure();
    kubectl(&fleet, "get clusters.v1alpha1.cluster.karmada.io").failure();
    let direct = kubectl(&fleet, "get clusters.direct.cluster.karmada.io");
    assert_says(&direct.success(), &["member1"]);
    assert_says(&fleet.evenkeel(&["get", "clusters"]).success(), &["member1"]);
    fleet.hub.apply(config_map("meanwhile"));
    assert_says(&fleet.evenkeel(&["get", "pods"]).failure(), &["`evenkeel run` is running"]);

    // The way out needs no replica.
    fleet.evenkeel(&["init", "--proxy=false"]).success();
    eventually_eq("the Cluster", Ok(before.clone()), || outcome(uid()));
    assert_says(&fleet.evenkeel(&["get", "pods"]).failure(), &["init --proxy"]);

    fleet.evenkeel(&["init", "--proxy"]).success();
    fleet.start(CONTROL_PLANE);
    eventually("the proxy", || outcome(through(&fleet, "member1", "get nodes")));
    assert_eq!(uid().success(), before);
    assert_eq!(fleet.hub.within("karmada-cluster").get("secret/member1"), secret);
}
