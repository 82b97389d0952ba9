//! The Helm chart, installed by real `helm` on a lab's member. No container runs there.

use std::process::Command;

use serde_json::Value;

use crate::harness::{Fleet, Output, evenkeel, eventually_eq, run};
use crate::staging::text;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/evenkeel");

fn install(fleet: &Fleet, release: &str, values: &str) -> Output {
    let mut helm = Command::new("helm");
    helm.env("KUBECONFIG", fleet.lab.kubeconfig()).env("HOME", fleet.lab.dir());
    helm.args(["upgrade", "--install", release, CHART, "--kube-context=member1", "--set", values]);
    run(helm, "")
}

#[test]
#[ignore = "needs helm on the PATH"]
fn both_kinds_of_install_are_admitted_as_restricted_and_an_upgrade_keeps_the_keys() {
    let fleet = Fleet::bare(1);
    let host = fleet.member(1);
    let restricted = "pod-security.kubernetes.io/enforce=restricted";
    fleet.kubectl(&["--context=member1", "label", "namespace", "default", restricted]).success();
    let pods = |release: &str| host.list("pods", &format!("app.kubernetes.io/instance={release}"));

    assert!(install(&fleet, "a", "hub.dedicated.enabled=true").failure().contains("set image"));
    assert!(install(&fleet, "a", "image=it").failure().contains("set either"));
    install(&fleet, "a", "image=it,hub.kubeconfigSecret=hub,args={--failover}").success();
    eventually_eq("two replicas and init", 3, || pods("a").len());
    let budget =
        || host.get("poddisruptionbudget/a-control-plane")["status"]["disruptionsAllowed"].take();
    eventually_eq("the disruptions allowed", 1, budget);

    let dedicated = "image=it,hub.dedicated.enabled=true";
    install(&fleet, "b", dedicated).success();
    eventually_eq("those and the hub's three", 6, || pods("b").len());
    let keys = host.get("secret/b-hub")["data"].take();
    install(&fleet, "b", &format!("{dedicated},replicas=3")).success();
    assert!(host.get("secret/b-hub")["data"] == keys && host.has("job/b-init-2"));

    // Each gets as far as its kubeconfig, so it has taken its flags.
    for pod in [pods("a"), pods("b")].concat() {
        let container = &pod["spec"]["containers"][0];
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        if let Value::Array(args) = &container["args"] {
            let output = evenkeel(&Vec::from_iter(args.iter().map(text)));
            assert!(
                output.code == Some(1) && output.stderr.contains("/hub/kubeconfig"),
                "{output:?}"
            );
        }
    }
}
