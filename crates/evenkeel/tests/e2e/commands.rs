//! `get`, `explain` and the commands' errors, as a user runs them.

use std::fs::File;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::{Fleet, Output, WEB, deployment, evenkeel, eventually, eventually_eq};
use crate::staging::{binding, deployments_named, policy_for, weighted};

/// A command that is left running. Its stdout and stderr go to one file.
pub(crate) struct Background {
    child: Child,
    log: NamedTempFile,
}

impl Background {
    pub(crate) fn start(fleet: &Fleet, line: &str) -> Self {
        let log = NamedTempFile::new().unwrap();
        let file = File::options().append(true).open(log.path()).unwrap();
        let mut command = fleet.evenkeel_command(&words(line));
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        Self { child: command.spawn().unwrap(), log }
    }

    #[track_caller]
    pub(crate) fn await_line(&self, wanted: &str) {
        eventually(wanted, || {
            let text = squeeze(&std::fs::read_to_string(self.log.path()).unwrap());
            if text.contains(wanted) { Ok(()) } else { Err(text) }
        });
    }

    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        eventually("the command's end", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ended = (self.child.kill(), self.child.wait());
    }
}

pub(crate) fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// Without the spaces that align columns.
pub(crate) fn squeeze(text: &str) -> String {
    text.lines().map(|line| words(line).join(" ") + "\n").collect()
}

#[track_caller]
pub(crate) fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(squeeze(text).contains(part), "{part:?} is not in:\n{text}");
    }
}

fn run(fleet: &Fleet, line: &str) -> Output {
    fleet.evenkeel(&words(&format!("{line} -n {}", fleet.namespace)))
}

#[test]
fn get_shows_and_watches_wanted_and_ready_replicas() {
    let fleet = Fleet::shared();
    assert_says(&run(&fleet, "get").stderr, &["Nothing is propagated in namespace"]);
    fleet.hub.apply(policy_for("web", deployments_named("web"), weighted(&[2, 1])));
    let mut web = deployment("web", 3);
    web["metadata"]["labels"] = json!({"tier": "front"});
    fleet.hub.apply(web);

    let expected = "\
NAME             READY   STATE   CLUSTERS                  MESSAGE
deployment/web   3/3     Ready   member1=2/2 member2=1/1
";
    eventually_eq("the table", expected, || run(&fleet, "get").success());
    for spelling in
        ["deploy", "DEPLOY/web", "Deployment web", "deployments.apps/web", "-l tier=front"]
    {
        assert_eq!(run(&fleet, &format!("get {spelling}")).success(), expected, "{spelling}");
    }
    assert_eq!(run(&fleet, "get -l tier!=front").success(), "");
    assert_says(
        &run(&fleet, "get -A").success(),
        &[&format!("{} deployment/web 3/3", fleet.namespace)],
    );

    let one: Value =
        serde_json::from_str(&run(&fleet, "get deploy/web -o json").success()).unwrap();
    let revision = &binding(&fleet, WEB)["status"]["release"]["revision"];
    assert_eq!(
        one["clusters"][1],
        json!({"name": "member2", "wanted": 1, "ready": 1, "revision": revision, "weight": 1})
    );
    let all: Value = serde_saphyr::from_str(&run(&fleet, "get -o yaml").success()).unwrap();
    assert_eq!(all, json!({"items": [one]}));
    let clusters = run(&fleet, "get clusters").success();
    assert_says(&clusters, &["NAME STATE WORKLOADS READY", "\nmember1 Ready", "\nmember3 Ready"]);

    let watch = Background::start(&fleet, &format!("get deploy -w -n {}", fleet.namespace));
    watch.await_line("deployment/web 3/3 Ready");
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 6}}));
    watch.await_line("deployment/web 6/6 Ready member1=4/4 member2=2/2");

    let (reader, closed_pipe) = std::io::pipe().unwrap();
    drop(reader);
    let mut unread = fleet.evenkeel_command(&["get", "-w", "-n", &fleet.namespace]);
    let unread = unread.stdout(closed_pipe).output().unwrap();
    assert_eq!((unread.status.code(), unread.stderr.as_slice()), (Some(0), &b""[..]));

    fleet.hub.delete(WEB);
    watch.await_line("is gone.");
}

#[test]
fn explain_names_the_policies_the_verdicts_and_the_arithmetic() {
    let fleet = Fleet::shared();
    let mut placement = weighted(&[2, 1]);
    placement["clusterAffinity"] = json!({"exclude": ["member3"]});
    fleet.hub.apply(policy_for("named", deployments_named("web"), placement));
    fleet.hub.apply(policy_for("other", deployments_named("api"), json!({})));
    fleet.hub.apply(deployment("web", 4));
    fleet.hub.apply(deployment("stray", 1));
    assert_says(
        &run(&fleet, "explain deploy/stray").success(),
        &[
            "is not propagated.",
            "PropagationPolicy/named does not select it: it asks for the name web",
        ],
    );
    assert_says(
        &run(&fleet, "get deploy/stray").failure(),
        &["see `evenkeel explain deployment/stray -n"],
    );

    eventually("the binding", || fleet.hub.has("resourcebinding/web-deployment"));
    fleet.hub.apply(policy_for("broad", deployments_named(""), json!({})));
    let text = eventually("an explanation", || {
        let text = run(&fleet, "explain deploy web").success();
        if text.contains("is Ready, with 4 of 4 ready.") { Ok(text) } else { Err(text) }
    });
    let parts = [
        "PropagationPolicy/named wins",
        "PropagationPolicy/broad loses: it selects by kind, and the winner by name",
        "member1 3 3 holds 3 with room for",
        "member3 0 0 outside the cluster affinity",
        "Each replica requests cpu=10m.",
        "member1 4 x 2/3 = 2.67 gets 3\nmember2 4 x 1/3 = 1.33 gets 1",
        "A rebalance would move nothing.",
    ];
    assert_says(&text, &parts);
}

#[test]
fn explain_names_a_secrets_overrides_but_not_its_content() {
    let fleet = Fleet::shared();
    fleet.hub.apply(
        "
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: regional}
spec:
  overrideRules:
  - targetCluster: {clusterNames: [member2]}
    overriders: {plaintext: [{path: /data/key, operator: replace, value: c3dvcmRmaXNo}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {key: aHVudGVyMg==}}",
    );
    fleet.hub.apply(policy_for(
        "secrets",
        json!({"apiVersion": "v1", "kind": "Secret"}),
        json!({}),
    ));
    let text = eventually("the override", || {
        let text = run(&fleet, "explain secret/login").success();
        let is_named = squeeze(&text).contains("member2 OverridePolicy/regional replace /data/key");
        if is_named { Ok(text) } else { Err(text) }
    });
    let text = text + &run(&fleet, "get secrets -o json").success();
    for content in ["aHVudGVyMg", "hunter2", "c3dvcmRmaXNo", "swordfish"] {
        assert!(!text.contains(content), "{text}");
    }
}

#[test]
fn a_mistake_gets_one_message_with_the_next_step() {
    let fleet = Fleet::shared();
    fleet.hub.apply(policy_for("web", deployments_named("web"), json!({})));
    fleet.hub.apply(deployment("web", 0));
    eventually("the binding", || fleet.hub.has("resourcebinding/web-deployment"));
    for (line, advice) in [
        ("rebalance", "say what to rebalance"),
        ("rebalance web", "such as deploy/web"),
        ("rebalance deploy/wbe", "-n chooses the namespace"),
        ("rebalance deploy/web api", "is not KIND/NAME"),
        ("rebalance deploy/web -A", "use -n in place of -A"),
        ("rebalance deploy/web -l a=b", "either names or --selector"),
        ("rebalance --selector=", "--selector is empty"),
        ("rebalance -l a=b", "-A looks in all of them"),
        ("rebalance -l a=b&watch=1", "cannot select deployments"),
        ("rebalance --cluster nowhere", "see `evenkeel get clusters`"),
        ("rebalance deploy/web --max-surge 0", "unless --max-unavailable"),
        ("rebalance deploy/web --context member1", "is not a hub"),
        ("get wr", "use `kubectl get workloadrebalancers`"),
        ("get cluster/nowhere", "see `evenkeel get clusters`"),
        ("explain deploy", "name one object"),
    ] {
        let output = run(&fleet, line);
        assert_says(&output.failure(), &[advice]);
        assert_eq!((output.stdout.as_str(), output.stderr.lines().count()), ("", 1), "{output:?}");
    }
    for line in ["rebalance status none", "rebalance abort none"] {
        assert_says(&fleet.evenkeel(&words(line)).failure(), &["see `kubectl get wr`"]);
    }
    for line in ["cordon nowhere", "drain nowhere", "uncordon nowhere"] {
        assert_says(&fleet.evenkeel(&words(line)).failure(), &["see `evenkeel get clusters`"]);
    }
}

#[test]
fn rebalance_prints_an_object_for_gitops_that_the_hub_accepts() {
    let fleet = Fleet::shared();
    let name = &fleet.namespace;
    let line =
        format!("rebalance deploy/later -o yaml --name {name} --max-surge 25% --max-concurrent 2");
    let manifest = run(&fleet, &line).success();
    assert!(!fleet.hub.has(&format!("workloadrebalancer/{name}")));
    let workload =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": name, "name": "later"});
    let spec = json!({"workloads": [workload], "pacing": {"maxConcurrent": 2, "maxSurge": "25%"}});
    assert_eq!(fleet.hub.create(manifest)["spec"], spec);

    let status = fleet.evenkeel(&["rebalance", "status", &format!("wr/{name}")]);
    assert_says(&status.failure(), &["1 of 1 workload failed"]);
    assert_says(&status.stdout, &["deployment/later Failed - - it does not exist"]);
}

#[test]
fn completions_need_no_hub() {
    for shell in ["bash", "zsh", "fish"] {
        assert_says(&evenkeel(&["completion", shell]).success(), &["uncordon", "max-surge"]);
    }
}
