//! `init`, `join` and `unjoin`.

mod rebuilt;

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use evenkeel_api::Kind;
use evenkeel_api::keys::finalizer;
use serde_json::{Value, json};

use crate::commands::words;
use crate::harness::{
    EVENKEEL, Fleet, Output, condition, deployment, evenkeel, eventually, eventually_eq, run,
};

const ROLE_BINDING: &str = "clusterrolebinding/karmada-controller-manager:karmada-east";

#[track_caller]
fn assert_fails_with(output: Output, words: &str) {
    let message = output.failure();
    assert!(message.starts_with("error: ") && message.lines().count() == 1, "{message}");
    assert!(message.contains(words), "{message}");
    assert_eq!(output.stdout, "");
}

#[test]
fn init_can_be_repeated_and_mends_only_what_differs() {
    let fleet = Fleet::bare(1);
    let changes = |args: &[&str]| -> Vec<String> {
        let report = fleet.evenkeel(args).success();
        report.lines().filter(|line| !line.ends_with(" unchanged")).map(Into::into).collect()
    };
    assert_fails_with(fleet.evenkeel(&["join", "member1"]), "run `evenkeel init` first");
    assert_fails_with(fleet.evenkeel(&["run"]), "evenkeel init");

    let first = changes(&["init"]);
    assert!(
        first.len() == 18 + Kind::ALL.len() && first.iter().all(|line| line.ends_with(" created")),
        "{first:?}"
    );
    fleet.kubectl(&["get", "clusters,pp,cpp,op,cop,rb,crb,wk,wr"]).success();
    assert_eq!(changes(&["init"]), [""; 0]);

    let hooks = [
        "mutatingwebhookconfiguration/evenkeel configured",
        "validatingwebhookconfiguration/evenkeel configured",
    ];
    assert_eq!(changes(&["init", "--webhook-url", "https://127.0.0.1:9443"]), hooks);
    let elsewhere = ["init", "--webhook-url", "https://localhost:9443"];
    assert_eq!(changes(&elsewhere), [hooks[0], hooks[1], "secret/evenkeel-webhook configured"]);
    // Without the flag, the URL and its certificate stay.
    assert_eq!(changes(&["init"]), [""; 0]);
    fleet.hub.delete("mutatingwebhookconfiguration/evenkeel");
    assert_eq!(changes(&["init"]), ["mutatingwebhookconfiguration/evenkeel created"]);
    assert_eq!(changes(&elsewhere), [""; 0]);

    // As an earlier release might have left it.
    let works = "customresourcedefinition/works.work.karmada.io";
    fleet.hub.patch(
        works,
        json!([{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}]),
    );
    assert_eq!(changes(&["init"]), [format!("{works} configured")]);

    assert_eq!(fleet.evenkeel(&["init"]).stderr, "");
    eventually("a warning of workload controllers", || {
        fleet.evenkeel(&["init", "--context=member1"]).stderr.contains("runs workload controllers")
    });
}

#[test]
fn a_closed_pipe_changes_neither_the_work_nor_the_exit_code() {
    let fleet = Fleet::bare(1);
    for (line, code) in [
        ("join member1", 1),
        ("init", 0),
        ("adopt", 0),
        ("join member1", 0),
        ("unjoin member1", 0),
        ("unjoin member1", 1),
    ] {
        let (reader, closed_pipe) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = fleet.evenkeel_command(&words(line));
        command.stdout(closed_pipe.try_clone().unwrap()).stderr(closed_pipe);
        assert_eq!(command.status().unwrap().code(), Some(code), "{line}");
    }
}

#[test]
fn join_and_unjoin_never_mix_up_two_clusters() {
    let fleet = Fleet::bare(2);
    let on = |verb, name, context| fleet.evenkeel(&[verb, name, "--cluster-context", context]);
    let secret = || fleet.hub.within("karmada-cluster").get("secret/east");
    fleet.evenkeel(&["init"]).success();

    assert_eq!(on("join", "east", "member1").success(), "cluster(east) is joined successfully\n");
    let (cluster, credentials) = (fleet.hub.get("cluster/east"), secret());
    let id = fleet.member(1).get("namespace/kube-system")["metadata"]["uid"].take();
    assert_eq!(cluster["spec"]["id"], id);
    assert_eq!(cluster["spec"]["resourceModels"].as_array().unwrap().len(), 9);
    assert_eq!(credentials["metadata"]["ownerReferences"][0]["uid"], cluster["metadata"]["uid"]);
    assert!(fleet.member(1).has(ROLE_BINDING));

    on("join", "east", "member1").success();
    assert_fails_with(on("join", "west", "member1"), r#"registered already, as "east""#);
    assert_fails_with(on("join", "east", "member2"), "registered for another cluster");
    assert_fails_with(on("unjoin", "east", "member2"), "registered for another cluster");
    assert_fails_with(on("join", "West", "member2"), "metadata.name: Invalid value");
    assert_fails_with(on("join", "west", "hub"), "the hub itself");
    assert_fails_with(fleet.evenkeel(&["unjoin", "west"]), r#"no cluster "west""#);
    assert_eq!(fleet.hub.list("clusters", ""), [cluster]);
    assert_eq!(secret(), credentials);
    assert!(!fleet.member(2).has("namespace/karmada-cluster"));

    fleet.member(1).within("karmada-cluster").delete("secret/karmada-east");
    on("join", "east", "member1").success();
    assert_ne!(secret()["data"]["token"], Value::Null);
    assert_eq!(
        secret()["data"]["token"],
        fleet.member(1).within("karmada-cluster").get("secret/karmada-east")["data"]["token"]
    );

    let file = fleet.lab.dir().join("edited-kubeconfig");
    let join_with = |setting: &str| {
        fs::copy(fleet.lab.kubeconfig(), &file).unwrap();
        let file = file.to_str().unwrap();
        fleet
            .kubectl(&["config", "--kubeconfig", file, "set-cluster", "member1", setting])
            .success();
        fleet.evenkeel(&["join", "east", "--cluster-kubeconfig", file, "--cluster-context=member1"])
    };
    let skips_checks =
        || fleet.hub.get("cluster/east")["spec"]["insecureSkipTLSVerification"] == true;
    let insecure = join_with("--insecure-skip-tls-verify");
    insecure.success();
    assert!(
        insecure.stderr.starts_with("Warning: spec.insecureSkipTLSVerification") && skips_checks()
    );
    join_with("--insecure-skip-tls-verify=false").success();
    assert!(!skips_checks());

    on("unjoin", "east", "member1").success();
    assert!(!fleet.hub.has("cluster/east") && !fleet.member(1).has(ROLE_BINDING));
    on("unjoin", "east", "member1").success();
    // At once, while the member is still deleting the account's namespace.
    on("join", "east", "member1").success();
}

#[test]
fn unjoin_with_delete_empties_a_live_member_and_needs_force_for_a_dead_one() {
    // Once a dead member is known to be down, the control plane gives up on it without force.
    let fleet = Fleet::private(2, &["--cluster-failure-threshold=1h"]);
    fleet.hub.apply(deployment("web", 1));
    fleet.hub.apply(json!({
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "PropagationPolicy",
        "metadata": {"name": "web"},
        "spec": {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}]},
    }));
    eventually_eq("sizes", [Some(1); 2], || fleet.sizes("deployment/web"));

    fleet.kubectl(&["create", "namespace", "shop"]).success();
    eventually("the namespace", || fleet.member(1).has("namespace/shop"));

    fleet.evenkeel(&["unjoin", "member1", "--delete", "--cluster-context", "member1"]).success();
    eventually("the namespace to go", || !fleet.member(1).has("namespace/shop"));
    assert_eq!(fleet.sizes("deployment/web"), [None, Some(1)]);
    assert!(!fleet.hub.has("namespace/karmada-es-member1"));

    fleet.evenkeel(&["join", "member1"]).success();
    eventually("Ready", || {
        condition(&fleet.hub.get("cluster/member1"), "Ready")["status"] == "True"
    });
    eventually_eq("sizes", [Some(1); 2], || fleet.sizes("deployment/web"));

    assert_eq!(fleet.hub.get("cluster/member2")["metadata"]["finalizers"][0], finalizer::CLUSTER);
    fleet.kill("member2");
    let unfinished = fleet.evenkeel(&["unjoin", "member2", "--delete", "--wait=1s"]).failure();
    assert!(
        unfinished.contains("--force") && unfinished.contains("Deployment default/web"),
        "{unfinished}"
    );
    let forced = fleet.evenkeel(&["unjoin", "member2", "--wait=0s", "--force"]);
    forced.success();
    assert!(forced.stderr.contains("member2 may still have Deployment default/web"), "{forced:?}");
    assert!(!fleet.hub.has("cluster/member2"));
    eventually("the Works to go", || !fleet.hub.has("namespace/karmada-es-member2"));
}

#[test]
fn a_wrong_context_or_an_unreachable_hub_gets_one_clear_message() {
    // A hub that hangs up on every caller.
    let hub = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("https://{}", hub.local_addr().unwrap());
    std::thread::spawn(move || hub.incoming().for_each(drop));

    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let content = json!({
        "current-context": "hub",
        "contexts": [{"name": "hub", "context": {"cluster": "hub"}}],
        "clusters": [{"name": "hub", "cluster": {"server": server}}],
    });
    fs::write(&kubeconfig, content.to_string()).unwrap();
    let file = ["--kubeconfig", kubeconfig.path().to_str().unwrap()];

    for command in [&["init"][..], &["join", "east"], &["unjoin", "east"], &["run"]] {
        assert_fails_with(evenkeel(command), "--kubeconfig");
        assert_fails_with(evenkeel(&[command, &file].concat()), &format!("cannot reach {server}"));
        assert_fails_with(
            evenkeel(&[command, &file, &["--context", "hob"]].concat()),
            r#"no context "hob"; it has: hub"#,
        );
    }
}

#[test]
fn a_service_account_is_tried_only_if_no_kubeconfig_is_named_or_found() {
    let home = tempfile::tempdir().unwrap();
    let write = |name: &str, content: &str| fs::write(home.path().join(name), content).unwrap();
    let with = |variable: &str| {
        let mut command = Command::new(EVENKEEL);
        command.arg("init").current_dir(&home).env_clear();
        command.env("HOME", home.path()).env("KUBECONFIG", variable);
        run(command, "")
    };
    write("empty", "");
    write("broken", "users: [{name: me, user: {token: hunter2}}");
    // With no current context, the message lists those that were read.
    write("east", "contexts: [{name: east}]");
    write("west", "contexts: [{name: west}]");
    for (variable, words) in [
        ("", "no ~/.kube/config and no service account"),
        ("missing:gone", "no file of KUBECONFIG=missing:gone exists"),
        ("empty", "the kubeconfig empty is empty"),
        ("east:broken", "cannot read broken: "),
        ("missing:east::empty:west", "name one of: east, west"),
    ] {
        let output = with(variable);
        assert!(!output.stderr.contains("hunter2"), "{output:?}");
        assert_fails_with(output, words);
    }

    fs::create_dir(home.path().join(".kube")).unwrap();
    write(".kube/config", "{");
    assert_fails_with(with(""), ".kube/config: failed to parse");
    assert_fails_with(with("missing"), "no file of KUBECONFIG=missing exists");
}
