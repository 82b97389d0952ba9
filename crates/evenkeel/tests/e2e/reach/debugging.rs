//! `get pods`, `events`, `logs`, `diff` and `explain` across the members, typed as kubectl's users do.

use evenkeel_lab::HUB;
use serde_json::json;

use super::evenkeel;
use crate::commands::{Background, assert_says, squeeze, words};
use crate::harness::{Fault, Fleet, Plan, Proxy, WEB, deployment, eventually, run};
use crate::staging::{copy_to, deny, even_policy, named, policy, run_on, text};

fn first_words(table: &str) -> Vec<&str> {
    table.lines().map(|line| words(line)[0]).collect()
}

#[test]
fn pods_events_and_logs_name_their_clusters() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1, 2], &deployment("web", 2));
    run_on(&fleet, &[1, 2], &deployment("other", 2));
    let pods = [1, 2].map(|number| {
        text(&fleet.member(number).list("pods", "app=web")[0]["metadata"]["name"]).to_owned()
    });
    let says = |line: &str| evenkeel(&fleet, line).success();

    let all = ["CLUSTER", "member1", "member1", "member2", "member2"];
    assert_eq!(first_words(&says("get pods")), all);
    for own in ["get pods deploy/web", "get po -l app=web"] {
        assert_eq!(first_words(&says(own)), ["CLUSTER", "member1", "member2"]);
    }
    let wide = says("get pods deploy/web --cluster member2 -o wide");
    assert_says(&wide, &[&format!("member2 {} 1/1 Running", pods[1]), "member2-node"]);
    assert_eq!(wide.lines().count(), 2);

    let events = says("events deploy/web");
    let scheduled = format!("member2 Normal Scheduled pod/{}", pods[1]);
    assert_says(&events, &["member1 Normal ScalingReplicaSet deployment/web", &scheduled]);
    assert!(!events.contains("other"), "{events}");

    let sources = [1, 2].map(|number| format!("[member{number}/{}/app]", pods[number - 1]));
    assert_eq!(first_words(&says("logs deploy/web")), sources);
    assert_eq!(first_words(&says(&format!("logs {}", pods[1]))), sources[1..]);
    assert_says(&evenkeel(&fleet, "logs deploy/wbe").failure(), &["no member has a pod of"]);
    assert_says(&evenkeel(&fleet, "logs deploy/web -c db").failure(), &["is no container"]);

    let following = Background::start(&fleet, &format!("logs -f {WEB} -n {}", fleet.namespace));
    fleet.hub.apply(even_policy(named(&[1, 2, 3])));
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 6}}));
    following.await_line("[member3/web-");
    // The hub ends any other request after a minute.
    for source in sources {
        following.await_line(&format!("{source} followed for 63 s"));
    }
}

#[test]
fn a_silent_member_is_named_and_holds_up_no_other() {
    let fleet = Fleet::private(2, &[]);
    run_on(&fleet, &[1, 2], &deployment("web", 2));
    let silent = Proxy::start(&fleet.lab, "member2", &Plan::new(|_| Fault::Hang));
    let address = format!("https://{}", silent.address);
    fleet.hub.patch("cluster/member2", json!({"spec": {"apiEndpoint": address}}));

    for (line, rest) in [
        ("get pods", "member1 web-"),
        ("events", "member1 Normal"),
        ("logs deploy/web", "[member1/web-"),
        ("diff", ""),
    ] {
        let partial = evenkeel(&fleet, &format!("{line} --request-timeout=2s"));
        assert_says(&partial.failure(), &["member2 is left out", "2s"]);
        assert_says(&partial.stdout, &[rest]);
    }
    assert_says(&evenkeel(&fleet, "import --all -y").failure(), &["cannot read member2"]);
    evenkeel(&fleet, "get pods --cluster member1").success();
}

#[test]
fn diff_shows_what_the_hub_would_change_and_why_it_has_not() {
    let fleet = Fleet::shared();
    let mut policy = copy_to(&["Deployment", "Secret"], &[1, 2]);
    fleet.hub.apply(&policy);
    fleet.hub.apply(deployment("web", 1));
    fleet.hub.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: one}}");
    eventually("four copies as wanted", || {
        evenkeel(&fleet, "diff").stderr.contains("Every copy is as wanted: 4 compared")
    });

    policy["spec"]["suspension"] = json!({"dispatching": true});
    fleet.hub.apply(policy);
    eventually("the suspension", || {
        let works =
            [1, 2].map(|it| fleet.hub.within(&format!("karmada-es-member{it}")).list("works", ""));
        let works =
            works.concat().into_iter().filter(|it| it["spec"]["suspendDispatching"] == true);
        works.filter(|it| it.to_string().contains(&fleet.namespace)).count() == 4
    });
    let image = "/spec/template/spec/containers/0/image";
    fleet.member(2).patch(WEB, json!([{"op": "replace", "path": image, "value": "by-hand"}]));
    fleet.member(1).patch(WEB, json!({"metadata": {"labels": {"theirs": "yes"}}}));
    fleet.member(1).patch("secret/key", json!({"stringData": {"a": "two"}}));

    let diff = evenkeel(&fleet, "diff");
    assert_says(&diff.failure(), &["2 of 4 copies differ"]);
    let change = format!("in member2:\n{image}\n- \"by-hand\"\n+ \"registry.invalid/app:1\"");
    assert_says(&diff.stdout, &[&change, "Why: dispatching is suspended", "/data/a"]);
    let data = evenkeel(&fleet, "diff -o json").stdout;
    for content in ["b25l", "dHdv"] {
        assert!(!diff.stdout.contains(content) && !data.contains(content), "{data}");
    }
}

#[test]
fn explain_says_why_something_is_not_ready_and_knows_namespaces() {
    let fleet = Fleet::shared();
    let explains = |object: &str, wanted: &[&str]| {
        eventually(object, || {
            let said = squeeze(&evenkeel(&fleet, &format!("explain {object}")).stdout);
            if wanted.iter().all(|it| said.contains(it)) { Ok(()) } else { Err(said) }
        });
    };
    deny(&fleet, fleet.member(1), ["''", "configmaps", "settings"]);
    fleet.hub.apply(copy_to(&["ConfigMap"], &[1, 2]));
    fleet.hub.apply(policy("pulled", &["Deployment"], json!({"clusterAffinity": named(&[2])})));
    fleet.hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
    let mut nowhere = deployment("web", 1);
    nowhere["spec"]["template"]["spec"]["nodeSelector"] = json!({"disk": "none"});
    fleet.hub.apply(nowhere);

    explains("configmap/settings", &["member1", "change freeze"]);
    explains(WEB, &["didn't match Pod's node affinity"]);
    explains(&format!("ns/{}", fleet.namespace), &["is Ready, with 3 of 3", "with no policy"]);
    explains("ns/kube-system", &["It is left out"]);
}

#[test]
fn commands_take_kubectls_habits() {
    let fleet = Fleet::private(2, &[]);
    run_on(&fleet, &[1], &deployment("web", 1));
    let says = |line: &str| fleet.evenkeel(&words(line)).success();

    let flags_first = format!("--context {HUB} -n default --as ann --as-group system:masters");
    assert_eq!(says(&format!("{flags_first} get all -o name")), "deployment/web\n");
    assert_eq!(says("get clusters -o name").lines().count(), 2);
    assert_says(&says("get -o wide"), &["POLICY"]);
    assert_says(&says("get clusters -o wide"), &["Push"]);
    assert_says(&says("get --cluster member1"), &[WEB]);
    assert_eq!(says("get --cluster member2"), "");
    assert_says(&fleet.evenkeel(&words("get --cluster member9")).failure(), &["member9"]);
    let version = env!("CARGO_PKG_VERSION");
    assert_says(&says("version"), &[&format!("Client: {version}\nControl plane: {version}")]);

    let cordoned = || ["member1", "member2"].map(|member| fleet.taints(member).len());
    fleet.evenkeel(&words("cordon member1 member9")).failure();
    assert_eq!(cordoned(), [0, 0]);
    says("cordon member1 member2");
    assert_eq!(cordoned(), [1, 1]);

    // kubectl takes no flag before a plugin's name.
    let mut plugin = std::process::Command::new(fleet.lab.kubectl());
    plugin
        .env("PATH", fleet.lab.kubectl().parent().unwrap())
        .env("KUBECONFIG", fleet.lab.kubeconfig());
    plugin.args(words("evenkeel uncordon member1 member2"));
    run(plugin, "").success();
    assert_eq!(cordoned(), [0, 0]);
}
