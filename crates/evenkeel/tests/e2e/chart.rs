//! The Helm chart, installed by real `helm` on a lab's member. No container runs there.

use std::cell::RefCell;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use evenkeel_lab::HUB;
use evenkeel_lab::kubelet::STATE;
use serde_json::{Value, json};

use crate::harness::{Fleet, Output, evenkeel, eventually, eventually_eq, example, run, stays};
use crate::staging::text;

pub(crate) const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/evenkeel");
pub(crate) const DEDICATED: &str = "image=it,hub.dedicated.enabled=true";

/// A lab whose one member admits only `restricted` pods.
fn strict_host() -> Fleet {
    let fleet = Fleet::bare(1);
    let restricted = "pod-security.kubernetes.io/enforce=restricted";
    fleet.kubectl(&["--context=member1", "label", "namespace", "default", restricted]).success();
    fleet
}

/// Runs Helm, with its own files beside the kubeconfig.
pub(crate) fn helm(kubeconfig: &Path, args: &[&str]) -> Output {
    let mut helm = Command::new("helm");
    helm.env("KUBECONFIG", kubeconfig).env("HOME", kubeconfig.parent().unwrap()).args(args);
    run(helm, "")
}

pub(crate) fn render(values: &str) -> Output {
    let home = tempfile::tempdir().unwrap();
    helm(&home.path().join("kubeconfig"), &["template", "a", CHART, "--set", values])
}

fn install(fleet: &Fleet, release: &str, values: &str) -> Output {
    install_while(fleet, release, values, |_| {})
}

/// Installs or upgrades. Each hook's pod succeeds once `meanwhile` has been told its Job's name.
fn install_while(fleet: &Fleet, release: &str, values: &str, meanwhile: impl Fn(&str)) -> Output {
    let host = fleet.member(1);
    let args = ["upgrade", "--install", release, CHART, "--kube-context=member1", "--set", values];
    let hooks = format!("job-name in ({release}-keys,{release}-upgrade,{release}-encrypt)");
    let done = json!({"metadata": {"annotations": {STATE: "Succeeded"}}});
    let is_waiting = |pod: &&Value| pod["metadata"]["annotations"][STATE].is_null();
    thread::scope(|scope| {
        let helm = scope.spawn(|| helm(&fleet.lab.kubeconfig(), &args));
        eventually("Helm to end", || {
            for pod in host.list("pods", &hooks).iter().filter(is_waiting) {
                meanwhile(text(&pod["metadata"]["labels"]["job-name"]));
                host.patch(&format!("pod/{}", text(&pod["metadata"]["name"])), done.clone());
            }
            helm.is_finished()
        });
        helm.join().unwrap()
    })
}

fn pods(fleet: &Fleet, release: &str) -> Vec<Value> {
    let selector =
        format!("app.kubernetes.io/instance={release},app.kubernetes.io/component!=keys");
    fleet.member(1).list("pods", &selector)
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
fn an_upgrade_runs_init_before_it_changes_a_pod() {
    let fleet = strict_host();
    let host = fleet.member(1);
    let image = |of| host.get(of)["spec"]["template"]["spec"]["containers"][0]["image"].take();
    install(&fleet, "a", DEDICATED).success();

    // The second must replace the first one's Job.
    for (old, new) in [("it", "next"), ("next", "last")] {
        let hooks = RefCell::new(Vec::new());
        let upgraded = install_while(&fleet, "a", &format!("{DEDICATED},image={new}"), |hook| {
            hooks.borrow_mut().push(hook.to_owned());
            if hook == "a-upgrade" {
                assert_eq!(image("job/a-upgrade"), new);
                stays("the replicas' image", old, 1, || image("deployment/a-control-plane"));
            }
        });
        upgraded.success();
        assert_eq!(hooks.take(), ["a-keys", "a-upgrade", "a-encrypt"]);
        assert_eq!(image("deployment/a-control-plane"), new);
    }
    assert_eq!(host.list("jobs", "").len(), 1);
}

#[test]
#[ignore = "needs helm on the PATH"]
fn a_tool_that_only_renders_gets_no_keys_and_a_new_job_for_a_new_image() {
    let first = render(DEDICATED).success();
    assert!(first == render(DEDICATED).success() && !first.contains("kind: Secret"));
    let job = |chart: &str| chart.lines().find(|line| line.contains("a-init")).unwrap().to_owned();
    assert_ne!(job(&first), job(&render(&format!("{DEDICATED},image=next")).success()));
}

#[test]
#[ignore = "needs helm on the PATH"]
fn the_user_can_be_left_to_the_platform_and_bad_values_are_named() {
    let chart = render(&format!("{DEDICATED},userID=auto")).success();
    assert!(chart.contains("runAsNonRoot") && !chart.contains("65532"));
    for (value, complaint) in [
        ("userID=0", "/userID"),
        ("userID=nobody", "/userID"),
        ("hub.dedicated.etcdMembers=2", "1, 3"),
        ("replica=2", "'replica' not allowed"),
        ("hub.dedicated.resources.etcd.limit.cpu=1", "'limit' not allowed"),
        ("monitoring.servicemonitor=true", "'servicemonitor' not allowed"),
        ("replicas=two", "/replicas"),
        ("args=--failover", "/args"),
        ("resources.limits.memory=1GB", "/resources/limits/memory"),
        ("loggingFormat=yaml", "/loggingFormat"),
        ("hub.dedicated.externalEtcd.servers={https://etcd:2379}", "certificateSecret"),
    ] {
        assert!(render(&format!("{DEDICATED},{value}")).failure().contains(complaint), "{value}");
    }
}

#[test]
#[ignore = "needs helm on the PATH"]
fn the_schema_takes_the_manuals_values_an_earlier_charts_and_a_parents() {
    let parent = tempfile::tempdir().unwrap();
    let path = |name: &str| parent.path().join(name).to_str().unwrap().to_owned();
    let helm = |args: &[&str]| helm(&parent.path().join("kubeconfig"), args).success();
    let earlier = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/containers/chart-a637bea.tgz");
    for values in [helm(&["show", "values", earlier]), example("tasks/alerts.md", 0)] {
        fs::write(path("given.yaml"), values).unwrap();
        helm(&["template", "a", CHART, "--values", &path("given.yaml"), "--set", DEDICATED]);
    }

    let needs = json!([{"name": "evenkeel", "version": "*", "condition": "evenkeel.enabled"}]);
    let chart =
        json!({"apiVersion": "v2", "name": "all", "version": "1.0.0", "dependencies": needs});
    fs::write(path("Chart.yaml"), chart.to_string()).unwrap();
    helm(&["package", CHART, "--destination", &path("charts")]);
    let values =
        "global.team=sre,evenkeel.enabled=true,evenkeel.image=it,evenkeel.hub.kubeconfigSecret=hub";
    assert!(helm(&["template", "a", &path(""), "--set", values]).contains("a-control-plane"));
}

#[test]
#[ignore = "needs helm on the PATH"]
fn the_schema_takes_every_form_that_a_value_could_have_without_it() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("given.yaml");
    for (values, rendered) in [
        ("resources: {limits: }", r#""cpu":"100m""#),
        ("resources: {limits: {cpu: null, memory: +1Gi}}", r#""memory":"+1Gi""#),
        ("resources: {claims: [{name: gpu}]}", r#""claims":[{"name":"gpu"}]"#),
        ("replicas: '5'", "replicas: 5"),
        ("proxy: 'false'", "--proxy=false"),
        ("args: [--workers, 7]", r#"- "7""#),
        ("{args: {a: --failover}, imagePullSecrets: [{}], global: null}", r#"- "--failover""#),
        ("webhook: {serviceType: '', url: false}", "a-control-plane"),
        ("hub: {dedicated: {externalEtcd: {servers: ''}, etcdQuotaBytes: false}}", "a-etcd"),
        ("hub: {dedicated: {etcdMembers: '3', apiServers: '4'}}", "replicas: 4"),
        ("hub: {dedicated: {etcdVersion: 3.6, storageClass: 1}}", "etcd:3.6"),
        ("hub: {dedicated: {resources: {etcd: {limits: null}}}}", "a-etcd"),
    ] {
        fs::write(&file, values).unwrap();
        let args = ["template", "a", CHART, "--values", file.to_str().unwrap(), "--set", DEDICATED];
        let chart = helm(&home.path().join("kubeconfig"), &args).success();
        assert!(chart.contains(rendered), "{values}");
    }
    for value in ["resources.limits=null", "resources.limits.cpu=null"] {
        render(&format!("{DEDICATED},{value}")).success();
    }
}

#[test]
#[ignore = "needs helm on the PATH"]
fn a_certificate_and_the_size_of_the_hub_reach_the_pods() {
    let fleet = strict_host();
    let quota = format!("{DEDICATED},hub.dedicated.etcdQuotaBytes");
    assert!(install(&fleet, "a", &format!("{quota}=3Gi")).failure().contains("/etcdQuotaBytes"));
    let limits = [
        ("apiServer", "hub", "3Gi"),
        ("etcd", "etcd", "2Gi"),
        ("controllers", "hub-controllers", "1Gi"),
    ];
    let mut values =
        format!("{quota}=3221225472,webhook.certificateSecret=mine,loggingFormat=json");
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

    assert!(has(&spec("control-plane")["containers"][0]["args"], "--logging-format=json"));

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

#[test]
fn the_keys_hook_replaces_no_lost_key_and_allows_no_other_etcd() {
    let fleet = Fleet::shared();
    let kubeconfig = fleet.lab.dir().join(format!("{}.kubeconfig", fleet.namespace));
    let own = ["config", "view", "--minify", "--flatten"];
    fs::write(&kubeconfig, fleet.kubectl(&own).success()).unwrap();
    let file = kubeconfig.to_str().unwrap();
    fleet.kubectl(&["--kubeconfig", file, "config", "set-context", "--current"]).success();
    let hook = |etcd: &str| {
        let names =
            ["--release=a", "--access-secret=hub", "--storage-secret=storage", "--hub-host=hub"];
        let mut command = fleet.evenkeel_command(&["chart-hook", "make-keys", "--etcd-host=etcd"]);
        command.args(["--etcd", etcd, "--front-proxy-secret=front"]).args(names);
        command.env("KUBECONFIG", &kubeconfig);
        run(command, "")
    };
    // As an earlier chart rendered it.
    let earlier = fleet
        .hub
        .apply("{apiVersion: v1, kind: Secret, metadata: {name: hub}, stringData: {a: b}}");
    for other in ["3", "/evenkeel"] {
        assert!(hook(other).failure().contains("would be another"));
    }
    assert!(!fleet.hub.has("secret/storage"));

    hook("1").success();
    let (access, storage) = (fleet.hub.get("secret/hub"), fleet.hub.get("secret/storage"));
    assert_eq!(access["data"], earlier["data"]);
    for secret in [&access, &storage] {
        assert_eq!(secret["metadata"]["labels"]["app.kubernetes.io/instance"], "a");
        assert!(secret["metadata"]["annotations"].to_string().contains("Prune=false"));
    }
    hook("/registry").success();
    assert_eq!(fleet.hub.get("secret/storage")["data"], storage["data"]);

    fleet.hub.delete("secret/storage");
    assert!(hook("/registry").failure().contains("restore it"));
    assert!(!fleet.hub.has("secret/storage"));
}

#[test]
fn init_can_wait_for_a_hub_that_is_starting() {
    let fleet = Fleet::bare(1);
    fleet.stop(HUB);
    assert!(fleet.evenkeel(&["init"]).failure().contains("cannot reach"));

    let mut init = fleet.evenkeel_command(&["init", "--wait-for-hub=5m"]);
    let mut init = init.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(init.stderr.take().unwrap()).lines();
    assert!(notes.next().unwrap().unwrap().starts_with("Waiting"));
    fleet.start(HUB);
    let notes: Vec<_> = notes.collect();
    assert!(init.wait().unwrap().success(), "{notes:?}");
}
