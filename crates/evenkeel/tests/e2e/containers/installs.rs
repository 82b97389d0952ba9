//! The chart's pods, running.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex_lite::Regex;
use serde_json::{Map, Value, json};

use super::docker::{TOOLS, docker, mount};
use super::kubernetes::{connect, keys};
use super::node::items;
use super::release::{DEDICATED, Host, Hub, IMAGE, await_pods, container, is_ready, page, web};
use crate::chart::CHART;
use crate::harness::{WEB, block_on, eventually, eventually_eq};
use crate::staging::{even_policy, named, text};

/// The chart as it was when its templates made the keys, and Secrets were not encrypted.
const EARLIER_CHART: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/containers/chart-a637bea.tgz");

fn secret(name: &str, content: &str) -> Value {
    let data = json!({"key": content});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

fn config_map(name: &str, content: &str) -> Value {
    let data = json!({"key": content});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// Waits until the database of an etcd's container has a match.
#[track_caller]
fn await_stored(etcd: &str, pattern: &str) -> String {
    let wanted = Regex::new(pattern).unwrap();
    eventually(pattern, || {
        let database = docker(&["exec", etcd, "cat", "/data/etcd/member/snap/db"]).success();
        wanted.is_match(&database).then_some(database)
    })
}

#[track_caller]
fn assert_encrypts_secrets(hub: &Hub, etcd: &str) {
    hub.apply(&secret("new", "for-no-eyes"));
    hub.apply(&config_map("new", "for-all-eyes"));
    assert!(!await_stored(etcd, "for-all-eyes").contains("for-no-eyes"));
}

fn restart_first_etcd(host: &Host, before: &Value) -> Value {
    host.cluster.api.delete("pod/a-etcd-0");
    eventually("the member to return", || {
        let pod = host.cluster.api.get("pod/a-etcd-0");
        (pod["metadata"]["uid"] != before["metadata"]["uid"] && is_ready(&pod)).then_some(pod)
    })
}

/// As `etcdctl member VERB` does, through the second member.
fn etcd_call(host: &Host, verb: &str, body: &Value) -> Value {
    let address = host.cluster.api.get("pod/a-etcd-1")["status"]["podIP"].take();
    let keys = host.cluster.api.get("secret/a-hub-storage")["data"].take();
    let server = json!({
        "server": format!("https://{}:2379", text(&address)),
        "tls-server-name": "a-etcd-1.a-etcd.default.svc",
        "certificate-authority-data": keys["ca.crt"],
    });
    let user =
        json!({"client-certificate-data": keys["tls.crt"], "client-key-data": keys["tls.key"]});
    let file = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": server}],
        "users": [{"name": "it", "user": user}],
    });
    let client = connect(&host.network.folder([("etcd", file.to_string())]).join("etcd"));
    eventually(verb, || {
        let request = http::Request::post(format!("/v3/cluster/member/{verb}"));
        block_on(client.request(request.body(body.to_string().into()).unwrap()))
    })
}

fn leads(pod: &Value) -> bool {
    page(pod, 8080, "/metrics").is_some_and(|(_, page)| page.contains("_master_status 1"))
}

#[test]
#[ignore = "needs Docker"]
fn an_earlier_release_is_upgraded_whole_and_outlives_its_leader() {
    let host = Host::start();
    host.install_from(EARLIER_CHART, &["--set", DEDICATED]);
    let hub = host.hub();
    let members = host.members(&hub);
    hub.apply(&even_policy(named(&[1, 2])));
    hub.apply(&web(2, 0));
    hub.apply(&secret("old", "kept"));
    await_pods(members.each_ref(), [1, 1]);
    let keys = || host.cluster.api.get("secret/a-hub")["data"].take();
    let servers = || members.each_ref().map(|member| member.api.list("pods", ""));
    let (keys_before, servers_before) = (keys(), servers());

    host.install_from(CHART, &["--reuse-values", "--set", &format!("{IMAGE}:next,userID=4321")]);
    assert!(keys() == keys_before);
    assert_eq!(hub.api.get("secret/old")["data"]["key"], BASE64_STANDARD.encode("kept"));
    let etcd = host.pods("etcd").remove(0);
    await_stored(container(&etcd), "(?s)/secrets/default/old.{1,24}k8s:enc:secretbox");
    assert_encrypts_secrets(&hub, container(&etcd));
    assert_eq!(docker(&["exec", container(&etcd), "id", "-u"]).success(), "4321\n");
    eventually("the old replicas to end", || host.pods("control-plane").len() == 2);
    let leader = eventually("a leader", || host.pods("control-plane").into_iter().find(leads));
    assert_eq!(leader["spec"]["containers"][0]["image"], "evenkeel.test/evenkeel:next");
    assert_eq!(servers(), servers_before);

    host.network.disconnect(container(&leader));
    hub.api.patch(WEB, json!({"spec": {"replicas": 4}}));
    await_pods(members.each_ref(), [2, 2]);
    // The webhook is still served.
    hub.apply(&even_policy(named(&[1])));
    await_pods(members.each_ref(), [4, 0]);
}

#[test]
#[ignore = "needs Docker"]
fn a_second_install_finds_its_data_and_a_full_etcd_is_still_read() {
    let host = Host::start();
    let values = format!("{DEDICATED},replicas=1,hub.dedicated.etcdQuotaBytes=16777216");
    host.install(&values);
    host.hub().apply(&secret("old", "kept"));
    host.helm(&["uninstall", "a", "--wait"]).success();
    eventually("the pods to end", || host.cluster.api.list("pods", "").is_empty());

    let three = format!("{values},hub.dedicated.etcdMembers=3");
    let refusal = host.helm(&["install", "a", CHART, "--set", &three]).failure();
    assert!(refusal.contains("etcdMembers must stay 1"), "{refusal}");
    host.install(&values);
    let hub = host.hub();
    assert_eq!(hub.api.get("secret/old")["data"]["key"], BASE64_STANDARD.encode("kept"));

    let mut fillers = (0..40).map(|n| config_map(&format!("filler{n}"), &"x".repeat(1_000_000)));
    let refusal = fillers.find_map(|filler| hub.api.try_create(filler).err()).unwrap();
    assert!(refusal.message.contains("database space exceeded"), "{refusal:?}");
    let etcd = host.pods("etcd").remove(0);
    eventually_eq("etcd's plain health", 503, || page(&etcd, 2381, "/health").unwrap().0);
    let probe = text(&etcd["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"]);
    assert_eq!(page(&etcd, 2381, probe).unwrap().0, 200);
    assert!(hub.api.has("configmap/filler0"));
}

#[test]
#[ignore = "needs Docker"]
fn three_etcds_and_two_api_servers_outlive_one_of_each() {
    let host = Host::start();
    let values = format!("{DEDICATED},replicas=1,hub.dedicated.apiServers=2");
    host.install(&format!("{values},hub.dedicated.etcdMembers=3"));
    let (hub, etcds, servers) = (host.hub(), host.pods("etcd"), host.pods("hub"));
    assert_eq!((etcds.len(), servers.len()), (3, 2));
    hub.apply(&config_map("before", "in-every-member"));
    etcds.iter().for_each(|etcd| _ = await_stored(container(etcd), "in-every-member"));

    for lost in [&etcds[0], &servers[0]] {
        host.network.disconnect(container(lost));
    }
    // On a new connection, and through the webhook.
    eventually("the lost server to be unready", || !is_ready(&host.pods("hub")[0]));
    let hub = host.hub();
    hub.apply(&even_policy(named(&[1])));
    hub.apply(&config_map("after", "missed-by-one"));

    let returned = restart_first_etcd(&host, &etcds[0]);
    await_stored(container(&returned), "missed-by-one");

    // The manual's steps for a lost volume.
    let members = etcd_call(&host, "list", &json!({}));
    let lost = items(&members["members"]).iter().find(|it| it["name"] == "a-etcd-0").unwrap();
    docker(&["exec", container(&returned), "rm", "-r", "/data/etcd"]).success();
    etcd_call(&host, "remove", &json!({"ID": lost["ID"]}));
    let mut state = config_map("a-etcd", "");
    state["data"] = json!({"ETCD_INITIAL_CLUSTER_STATE": "existing"});
    host.cluster.api.apply(state);
    etcd_call(&host, "add", &json!({"peerURLs": lost["peerURLs"]}));
    await_stored(container(&restart_first_etcd(&host, &returned)), "missed-by-one");

    let refusal = host.helm(&["upgrade", "a", CHART, "--set", &values]).failure();
    assert!(refusal.contains("etcdMembers must stay 3"), "{refusal}");
}

#[test]
#[ignore = "needs Docker"]
fn a_hub_keeps_its_objects_in_the_users_own_etcd() {
    let host = Host::start();
    let files = keys("own-etcd");
    let command = "etcd --data-dir=/data/etcd --client-cert-auth --trusted-ca-file=/keys/ca.crt \
        --cert-file=/keys/tls.crt --key-file=/keys/tls.key \
        --listen-client-urls=https://0.0.0.0:2379 --advertise-client-urls=https://own-etcd:2379";
    let folder = mount(&host.network.folder(files.clone()), "/keys");
    let args = ["--network-alias=own-etcd", &folder, TOOLS, "sh", "-c", command];
    let etcd = host.network.start("own-etcd", &args);
    let mut certificate = secret("own", "");
    certificate["stringData"] = Map::from_iter(files.map(|(k, v)| (k.into(), v.into()))).into();
    host.cluster.api.apply(certificate);

    let own = "hub.dedicated.externalEtcd";
    host.install(&format!(
        "{DEDICATED},replicas=1,{own}.servers={{https://own-etcd:2379}},{own}.certificateSecret=own"
    ));
    assert!(host.pods("etcd").is_empty());
    assert_encrypts_secrets(&host.hub(), &etcd);
    await_stored(&etcd, "/evenkeel/configmaps/default/new");
}

#[test]
#[ignore = "needs Docker"]
fn an_uninstall_takes_its_own_webhooks_from_an_existing_hub() {
    let host = Host::start();
    // Any API server will do for a hub that has no workloads.
    let hub = Hub::at(&host.cluster.kubeconfig);
    let kubeconfig = std::fs::read_to_string(&host.cluster.kubeconfig).unwrap();
    let mut access = secret("hub", "");
    access["stringData"] = json!({"kubeconfig": kubeconfig});
    hub.apply(&access);
    let values = format!("{IMAGE},replicas=1,hub.kubeconfigSecret=hub");
    let webhooks = || {
        let kinds = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
        kinds.map(|kind| hub.api.list(kind, "")).concat()
    };

    host.install(&values);
    hub.apply(&even_policy(named(&[1])));
    assert_eq!(webhooks().len(), 2);
    host.helm(&["uninstall", "a", "--wait"]).success();
    assert!(webhooks().is_empty());
    hub.apply(&even_policy(named(&[2])));

    // Another control plane takes over, and this release goes.
    host.install(&values);
    hub.evenkeel(&["init", "--webhook-url=https://successor.invalid"]).success();
    host.helm(&["uninstall", "a", "--wait"]).success();
    let url = |it: &Value| text(&it["webhooks"][0]["clientConfig"]["url"]).contains("successor");
    assert_eq!(Vec::from_iter(webhooks().iter().map(url)), [true; 2]);
}
