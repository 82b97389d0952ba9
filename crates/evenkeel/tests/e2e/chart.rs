//! The Helm chart, installed by real `helm` on a lab's member. No container runs there.

use std::process::Command;
use std::thread;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::harness::{Fleet, Output, evenkeel, eventually, eventually_eq, run, stays};
use crate::staging::text;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/evenkeel");
const DEDICATED: &str = "image=it,hub.dedicated.enabled=true";

/// A lab whose one member admits only `restricted` pods.
fn strict_host() -> Fleet {
    let fleet = Fleet::bare(1);
    let restricted = "pod-security.kubernetes.io/enforce=restricted";
    fleet.kubectl(&["--context=member1", "label", "namespace", "default", restricted]).success();
    fleet
}

fn install(fleet: &Fleet, release: &str, values: &str) -> Output {
    let mut helm = Command::new("helm");
    helm.env("KUBECONFIG", fleet.lab.kubeconfig()).env("HOME", fleet.lab.dir());
    helm.args(["upgrade", "--install", release, CHART, "--kube-context=member1", "--set", values]);
    helm.arg("--timeout=2m");
    run(helm, "")
}

fn pods(fleet: &Fleet, release: &str) -> Vec<Value> {
    fleet.member(1).list("pods", &format!("app.kubernetes.io/instance={release}"))
}

/// Runs `meanwhile` while Helm waits for the hook, and then lets the hook's pod succeed.
fn upgrade(fleet: &Fleet, release: &str, values: &str, meanwhile: impl FnOnce()) {
    let host = fleet.member(1);
    let running = || {
        let mut hooks = host.list("pods", &format!("job-name={release}-upgrade")).into_iter();
        hooks.find(|pod| pod["status"]["phase"] == "Running")
    };
    thread::scope(|scope| {
        let helm = scope.spawn(|| install(fleet, release, values));
        let hook = eventually("the hook's pod", running);
        meanwhile();
        let done = json!({"metadata": {"annotations": {"evenkeel.io/lab-state": "Succeeded"}}});
        host.patch(&format!("pod/{}", text(&hook["metadata"]["name"])), done);
        helm.join().unwrap().success();
    });
}

/// A pod of ours that gets as far as reading this file has taken its flags.
#[track_caller]
fn assert_reaches(container: &Value, file: &str) {
    let output = evenkeel(&Vec::from_iter(container["args"].as_array().unwrap().iter().map(text)));
    assert!(output.code == Some(1) && output.stderr.contains(file), "{output:?}");
}

fn has(list: &Value, item: impl Into<Value>) -> bool {
    list.as_array().unwrap().contains(&item.into())
}

#[test]
#[ignore = "needs helm on the PATH"]
fn both_kinds_of_install_are_admitted_as_restricted() {
    let fleet = strict_host();
    let host = fleet.member(1);

    assert!(install(&fleet, "a", "hub.dedicated.enabled=true").failure().contains("set image"));
    assert!(install(&fleet, "a", "image=it").failure().contains("set either"));
    install(&fleet, "a", "image=it,hub.kubeconfigSecret=hub,args={--failover}").success();
    eventually_eq("two replicas and init", 3, || pods(&fleet, "a").len());
    let budget =
        || host.get("poddisruptionbudget/a-control-plane")["status"]["disruptionsAllowed"].take();
    eventually_eq("the disruptions allowed", 1, budget);

    install(&fleet, "b", DEDICATED).success();
    eventually_eq("those and the hub's three", 6, || pods(&fleet, "b").len());

    for pod in [pods(&fleet, "a"), pods(&fleet, "b")].concat() {
        let container = &pod["spec"]["containers"][0];
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        if container["image"] == "it" {
            assert_reaches(container, "/hub/kubeconfig");
        }
    }
}

#[test]
#[ignore = "needs helm on the PATH"]
fn an_upgrade_runs_init_before_it_changes_a_pod_and_keeps_the_keys() {
    let fleet = strict_host();
    let host = fleet.member(1);
    let image = |of| host.get(of)["spec"]["template"]["spec"]["containers"][0]["image"].take();
    install(&fleet, "a", DEDICATED).success();
    let keys = host.get("secret/a-hub")["data"].take();

    // The second must replace the first one's Job.
    for (old, new) in [("it", "next"), ("next", "last")] {
        upgrade(&fleet, "a", &format!("{DEDICATED},image={new}"), || {
            assert_eq!(image("job/a-upgrade"), new);
            stays("the replicas' image", old, 1, || image("deployment/a-control-plane"));
        });
        assert_eq!(image("deployment/a-control-plane"), new);
    }
    assert!(host.get("secret/a-hub")["data"] == keys && !host.has("job/a-init"));
}

#[test]
#[ignore = "needs helm on the PATH"]
fn a_certificate_and_the_size_of_the_hub_reach_the_pods() {
    let fleet = strict_host();
    let quota = format!("{DEDICATED},hub.dedicated.etcdQuotaBytes");
    assert!(install(&fleet, "a", &format!("{quota}=3Gi")).failure().contains("number of bytes"));
    let limits = [
        ("apiServer", "hub", "3Gi"),
        ("etcd", "etcd", "2Gi"),
        ("controllers", "hub-controllers", "1Gi"),
    ];
    let mut values = format!("{quota}=3221225472,webhook.certificateSecret=mine");
    for (value, _, memory) in limits {
        values += &format!(",hub.dedicated.resources.{value}.limits.memory={memory}");
    }
    install(&fleet, "a", &values).success();
    let spec = |component: &str| {
        let selector = format!("app.kubernetes.io/component={component}");
        eventually(component, || fleet.member(1).list("pods", &selector).pop())["spec"].take()
    };

    for (_, component, memory) in limits {
        assert_eq!(spec(component)["containers"][0]["resources"]["limits"]["memory"], memory);
    }
    assert!(has(&spec("etcd")["containers"][0]["command"], "--quota-backend-bytes=3221225472"));
    let keys: Secret = serde_json::from_value(fleet.member(1).get("secret/a-hub")).unwrap();
    let tokens = String::from_utf8(keys.data.unwrap().remove("tokens.csv").unwrap().0).unwrap();
    assert!(tokens.contains(":karmada-system:evenkeel,evenkeel,system:serviceaccounts\n"));

    for (component, flag, files, first_read) in [
        ("init", "--webhook-ca-file=/certs/ca.crt", &["ca.crt"][..], "/certs/ca.crt"),
        ("control-plane", "--cert-dir=/certs", &["tls.crt", "tls.key"], "/hub/kubeconfig"),
    ] {
        let spec = spec(component);
        let (container, secret) = (&spec["containers"][0], &spec["volumes"][1]["secret"]);
        let items = Value::from_iter(files.iter().map(|file| json!({"key": file, "path": file})));
        assert!(secret["secretName"] == "mine" && secret["items"] == items, "{secret}");
        let mount = json!({"name": "certs", "mountPath": "/certs", "readOnly": true});
        assert!(has(&container["volumeMounts"], mount) && has(&container["args"], flag));
        assert_reaches(container, first_read);
    }
}
