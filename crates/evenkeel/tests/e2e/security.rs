//! Certificates, credentials, Secrets, and how far a tenant or the control plane can reach.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_lab::{CONTROL_PLANE, CONTROL_PLANE_USER, HUB};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

use crate::commands::{Background, assert_says, words};
use crate::harness::{EVENKEEL, Fleet, Replica, deployment, eventually, run, stays};
use crate::staging::{
    await_condition, await_sizes, binding, bring_up, crowd_member1, even_policy, gated, named,
    policy, run_on, text,
};

const PASSWORD: &str = "correct-horse-battery";

#[test]
fn secrets_stay_secret_and_keys_are_renewed() {
    let fleet = Fleet::private(1, &["--log-level=debug", "--events=all"]);
    the_control_plane_cannot_make_or_delete_users_objects(&fleet);
    any_kind_of_kubeconfig_joins_and_none_of_it_is_stored(&fleet);
    no_message_quotes_a_secret(&fleet);
    fleet.stop(CONTROL_PLANE);
    a_certificate_near_its_end_is_renewed_in_every_replica(&fleet);
    certificate_files_are_read_again(&fleet);
}

fn the_control_plane_cannot_make_or_delete_users_objects(fleet: &Fleet) {
    for (verb, kind, answer) in [
        ("patch", "deployments", "yes\n"),
        ("delete", "deployments", "no\n"),
        ("create", "configmaps", "no\n"),
        ("delete", "clusters", "no\n"),
    ] {
        let asked = fleet.kubectl(&["auth", "can-i", verb, kind, "--as", CONTROL_PLANE_USER]);
        assert_eq!(asked.stdout, answer, "{verb} {kind}");
    }
}

fn any_kind_of_kubeconfig_joins_and_none_of_it_is_stored(fleet: &Fleet) {
    let token = fleet.administrator("member1", "operator");
    let version = "client.authentication.k8s.io/v1";
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    let plugin = json!({"apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"});

    // The lab's own join used a client certificate.
    for user in [json!({"token": token}), json!({"exec": plugin})] {
        let file = fleet.kubeconfig("member1", &json!({}), &user);
        fleet
            .evenkeel(&["join", "member1", "--cluster-kubeconfig", file.to_str().unwrap()])
            .success();
        assert_ne!(members_token(fleet), token);
    }
}

fn members_token(fleet: &Fleet) -> String {
    let secret = fleet.hub.within("karmada-cluster").get("secret/member1");
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["token"])).unwrap()).unwrap()
}

/// Two admission rules, an override and a script each fail on a Secret, and three try to quote it.
fn no_message_quotes_a_secret(fleet: &Fleet) {
    fleet.member(1).apply(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gossip}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], resourceNames: [keys], operations: [CREATE]}]
  validations: [{expression: 'false', messageExpression: \"'weak password ' + string(object.data.password)\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: gossip}
spec: {policyName: gossip, validationActions: [Deny]}
",
    );
    let literal = format!("--from-literal=password={PASSWORD}");
    let create = ["create", "secret", "generic", "keys", &literal];
    eventually("the member to quote it", || {
        let tried =
            fleet.kubectl(&[&create[..], &["--context=member1", "--dry-run=server"]].concat());
        tried.stderr.contains(&BASE64_STANDARD.encode(PASSWORD))
    });
    fleet.kubectl(&create).success();
    let mut everywhere = policy("keys", &["ConfigMap"], json!({}));
    everywhere["spec"]["resourceSelectors"][0]["kind"] = json!("Secret");
    fleet.hub.apply(everywhere);

    let mut shown = String::new();
    let mut look = |words| {
        await_condition(fleet, "secret/keys", words);
        shown += &everything_shown(fleet);
    };
    look(["FullyApplied", "FullyAppliedFailed", "weak password <redacted>"]);
    fleet.hub.apply(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gossip}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
  validations: [{expression: 'false', messageExpression: \"'the hub saw ' + string(object.data.password)\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: gossip}
spec: {policyName: gossip, validationActions: [Deny]}
",
    );
    let mut edits = 0..;
    eventually("the hub to quote it", || {
        let edit = edits.next().unwrap().to_string();
        fleet.hub.patch("secret/keys", json!({"stringData": {"edit": edit}}));
        binding(fleet, "secret/keys")["status"].to_string().contains("the hub saw")
    });
    look(["FullyApplied", "FullyAppliedFailed", "the hub saw <redacted>"]);
    fleet.hub.delete("validatingadmissionpolicybinding/gossip");
    fleet.hub.apply(
        "
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: keys}
spec:
  overrideRules: [{overriders: {fieldOverrider: [{fieldPath: /data/password, json: [{subPath: /a, operator: remove}]}]}}]
",
    );
    look(["FullyApplied", "FullyAppliedFailed", "not JSON"]);
    fleet.hub.apply(
        "
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata: {name: keys}
spec:
  target: {apiVersion: v1, kind: Secret}
  customizations: {replicaResource: {luaScript: 'function GetReplicas(it) error(it.data.password) end'}}
",
    );
    look(["Interpreted", "ScriptFailed", "<redacted>"]);
    for secret in [PASSWORD.into(), members_token(fleet)] {
        assert!(!shown.contains(&secret) && !shown.contains(&BASE64_STANDARD.encode(&secret)));
    }
}

fn everything_shown(fleet: &Fleet) -> String {
    let statuses = "--output=jsonpath={.items[*].status}";
    let outputs = [
        fleet.kubectl(&["get", "rb,wk,clusters", "-A", statuses]),
        fleet.kubectl(&["get", "events,rb,clusters", "-A", "--output=json"]),
        fleet.evenkeel(&["explain", "secret/keys"]),
        fleet.evenkeel(&["get", "-A", "--output=json"]),
    ];
    let outputs = outputs.map(|output| output.success() + &output.stderr).concat();
    outputs + &std::fs::read_to_string(fleet.lab.dir().join("logs/control-plane.log")).unwrap()
}

/// `ca.crt`, `tls.crt` and `tls.key` for the lab's webhook.
fn issue(days: i64) -> [String; 3] {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let mut leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    leaf.distinguished_name.push(rcgen::DnType::CommonName, "leaf");
    let end = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days);
    leaf.not_after = rcgen::date_time_ymd(1970, 1, 1) + end.as_duration().unsigned_abs();
    let key = KeyPair::generate().unwrap();
    [authority.pem(), leaf.signed_by(&key, &authority).unwrap().pem(), key.serialize_pem()]
}

#[track_caller]
fn await_admission(fleet: &Fleet, replicas: &[&Replica]) {
    for replica in replicas {
        eventually("the replica to be trusted", || replica.review(fleet, "{}"));
    }
    eventually("the hub to reach the webhook", || fleet.hub.try_apply(even_policy(named(&[1]))));
}

fn a_certificate_near_its_end_is_renewed_in_every_replica(fleet: &Fleet) {
    let replicas = [1, 2].map(|number| Replica::start(fleet, number, &fleet.lab.kubeconfig(), &[]));
    await_admission(fleet, &replicas.each_ref());
    let (system, secret) = (fleet.hub.within("karmada-system"), "secret/evenkeel-webhook");
    let [authority, chain, key] = issue(10).map(|pem| BASE64_STANDARD.encode(pem));
    system.patch(secret, json!({"data": {"ca.crt": authority, "tls.crt": chain, "tls.key": key}}));
    eventually("a renewal", || system.get(secret)["data"]["tls.crt"] != chain);
    // The hub now trusts neither replica's first certificate.
    await_admission(fleet, &replicas.each_ref());
}

fn certificate_files_are_read_again(fleet: &Fleet) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let renew = || {
        for (name, pem) in ["ca.crt", "tls.crt", "tls.key"].into_iter().zip(issue(10)) {
            std::fs::write(path(name), pem.replace('\n', "\r\n")).unwrap();
        }
        fleet.evenkeel(&["init", "--webhook-ca-file", &path("ca.crt")]).success();
    };
    renew();
    assert!(fleet.evenkeel(&["run"]).failure().contains("--cert-dir is needed"));
    assert!(
        fleet.evenkeel(&["init", "--webhook-ca-file", &path("tls.key")]).failure().contains("PEM")
    );
    let replica = Replica::start(fleet, 1, &fleet.lab.kubeconfig(), &["--cert-dir", &path("")]);
    await_admission(fleet, &[&replica]);
    renew();
    await_admission(fleet, &[&replica]);
    assert!(!fleet.evenkeel(&["init"]).success().contains("configured"));
}

#[test]
fn a_tenants_policies_reach_nothing_outside_its_namespace() {
    let (tenant, other) = (Fleet::shared(), Fleet::shared());
    let mut greedy = policy("greedy", &["Deployment"], json!({}));
    greedy["spec"]["resourceSelectors"][0]["namespace"] = json!(other.namespace);
    assert_eq!(tenant.hub.try_apply(&greedy).unwrap_err().code, 403);

    let role = format!("clusterrole/{}", other.namespace);
    other
        .kubectl(&["create", "clusterrole", &other.namespace, "--verb=get", "--resource=pods"])
        .success();
    let roles = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"});
    greedy["spec"]["resourceSelectors"] =
        json!([{"apiVersion": "apps/v1", "kind": "Deployment"}, roles]);
    tenant.hub.apply(greedy);
    let relocate =
        json!({"path": "/metadata/namespace", "operator": "replace", "value": other.namespace});
    tenant.hub.apply(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "greedy"},
        "spec": {"overrideRules": [{"overriders": {"plaintext": [relocate]}}]},
    }));
    other.hub.apply(deployment("theirs", 1));
    tenant.hub.apply(deployment("mine", 1));
    let refused = ["FullyApplied", "FullyAppliedFailed", "only a ClusterOverridePolicy"];
    await_condition(&tenant, "deployment/mine", refused);
    stays("what reached the member", (0, false), 2, || {
        (other.member(1).list("deployments", "").len(), other.member(1).has(&role))
    });
    other.hub.delete(&role);
}

#[test]
fn what_a_failing_exec_plugin_prints_is_never_shown() {
    let fleet = Fleet::shared();
    let with_plugin = |script: &str, mode: &str| {
        let plugin = json!({
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": mode,
            "command": "sh", "args": ["-c", script], "env": [{"name": "LEAK", "value": PASSWORD}],
        });
        fleet.kubeconfig(HUB, &json!({}), &json!({"exec": plugin})).to_str().unwrap().to_owned()
    };
    let failures = [
        ("echo $LEAK; echo please log in >&2; exit 3", "please log in"),
        (r#"echo "{\"status\": {\"token\": \"$LEAK\"""#, "is not an ExecCredential"),
    ];
    for (script, cause) in failures {
        for mode in ["Never", "IfAvailable"] {
            let file = with_plugin(script, mode);
            for line in ["get --kubeconfig", "run --kubeconfig", "join it --cluster-kubeconfig"] {
                let error = fleet.evenkeel(&words(&format!("{line} {file}"))).failure();
                assert_says(&error, &["exec plugin failed", cause]);
                assert!(!error.contains(PASSWORD), "{error}");
            }
        }
    }

    // A token that has expired is asked for again at each request, so the plugin can fail later.
    fleet.kubectl(&["create", "serviceaccount", "reader"]).success();
    let token = fleet.kubectl(&["create", "token", "reader"]).success();
    let status = json!({"token": token.trim(), "expirationTimestamp": "2000-01-01T00:00:00Z"});
    let (credential, calls) = (json!({"status": status}), tempfile::NamedTempFile::new().unwrap());
    let calls = calls.path().to_str().unwrap();
    let failing_from = |call: usize, failure: &str| {
        std::fs::write(calls, "").unwrap();
        let script = format!(
            "echo >> {calls}; if [ $(wc -l < {calls}) -lt {call} ]; then echo '{credential}'; else {failure}; fi"
        );
        fleet.evenkeel(&["get", "--kubeconfig", &with_plugin(&script, "Never")]).failure()
    };
    // With no rights, the command gets as far as its first list.
    assert_says(&failing_from(1000, "exit 1"), &["is forbidden"]);
    for call in 1..=std::fs::read_to_string(calls).unwrap().lines().count() {
        for (failure, cause) in failures {
            let error = failing_from(call, failure);
            assert!(error.contains(cause) && !error.contains(PASSWORD), "call {call}: {error}");
        }
    }
}

#[test]
fn a_terminal_is_asked_even_if_stderr_is_redirected() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 1));
    let name = &fleet.namespace;
    let rebalancer = format!("workloadrebalancer/{name}");
    let answer = |answer: &str| {
        let line =
            format!("\"$EVENKEEL\" rebalance deploy/web -n {name} --name {name} 2>/dev/null");
        let mut terminal = Command::new("script");
        terminal.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
        terminal.env("SHELL", "/bin/sh").env("EVENKEEL", EVENKEEL);
        terminal.env("KUBECONFIG", fleet.lab.kubeconfig());
        let output = run(terminal, answer);
        assert_says(&output.stdout, &["Rebalance? [y/N]"]);
        (output.code, fleet.hub.has(&rebalancer))
    };
    assert_eq!(answer("n\n"), (Some(1), false));
    assert_eq!(answer("y\n"), (Some(0), true));
    fleet.hub.delete(&rebalancer);
}

/// Each user has one row of the table in docs/reference/security.md, and nothing else.
#[test]
fn the_operators_commands_need_only_their_documented_rights() {
    const BINDINGS: &str = "resourcebindings,clusterresourcebindings";
    let fleet = Fleet::private(2, &[]);
    crowd_member1(&fleet, &[deployment("web", 2)]);
    let grant = |user: &str, rights: &[(&str, &str)]| {
        for (number, (verbs, resources)) in rights.iter().enumerate() {
            let role = format!("{user}-{number}");
            for line in [
                format!("create clusterrole {role} --verb={verbs} --resource={resources}"),
                format!("create clusterrolebinding {role} --clusterrole={role} --user={user}"),
            ] {
                fleet.kubectl(&words(&line)).success();
            }
            let (verb, resource) = (verbs.split(',').next(), resources.split(',').next());
            let ask = ["auth", "can-i", verb.unwrap(), resource.unwrap(), "--as", user];
            eventually("the grant", || fleet.kubectl(&ask).code == Some(0));
        }
    };
    let succeed = |user: &str, line: &str| {
        let output = fleet.evenkeel(&words(&format!("{line} --as={user}")));
        assert!(!output.stderr.contains("forbidden"), "{output:?}");
        output.success()
    };
    let placements = format!("clusters,{BINDINGS},works");

    grant("get", &[("list,watch", BINDINGS)]);
    assert_says(&succeed("get", "get -A"), &["deployment/web"]);
    assert_says(&succeed("get", "get deploy/web"), &["deployment/web"]);
    let watch = Background::start(&fleet, "get -A -w --as=get");
    watch.await_line("member1=2/2");
    assert_says(&fleet.evenkeel(&words("get -l a=b --as=get")).failure(), &["forbidden"]);
    grant("select", &[("list,watch", BINDINGS), ("list", "deployments")]);
    succeed("select", "get -l a=b");

    grant("get-clusters", &[("list,watch", BINDINGS), ("get,list,watch", "clusters")]);
    assert_says(&succeed("get-clusters", "get cluster/member2"), &["member2 Ready"]);
    let clusters = Background::start(&fleet, "get clusters -w --as=get-clusters");
    clusters.await_line("member2 Ready");

    let explained = format!("{placements},propagationpolicies,clusterpropagationpolicies");
    grant("explain", &[("list", &explained), ("get", "works,deployments")]);
    assert_says(&succeed("explain", "explain deploy/web"), &["Overrides:"]);

    let rebalancers = ("create,list,watch", "workloadrebalancers");
    grant("rebalance", &[("list", &placements), ("get", "clusters"), rebalancers]);
    succeed("rebalance", "rebalance deploy/web --cluster=member2 --timeout=90s");
    await_sizes(&fleet, "deployment/web", &[1, 1]);
    watch.await_line("member1=1/1 member2=1/1");

    grant("cordon", &[("get,patch", "clusters")]);
    succeed("cordon", "cordon member2");
    clusters.await_line("unschedulable");
    grant("drain", &[("list,watch", &placements), ("get,patch", "clusters")]);
    assert_eq!(succeed("drain", "drain member2 --timeout=90s"), "cluster/member2 drained\n");

    // Its new pods are never ready, so its rebalancer stays open to be steered.
    fleet.hub.apply(gated("stuck", 2));
    await_sizes(&fleet, "deployment/stuck", &[2, 0]);
    bring_up(fleet.member(1), "stuck", 2);
    succeed("cordon", "uncordon member2");
    succeed("rebalance", "rebalance deploy/stuck --name=stuck --no-wait");
    await_sizes(&fleet, "deployment/stuck", &[2, 1]);
    grant("steer", &[("get,list,watch,patch", "workloadrebalancers")]);
    for verb in ["pause", "resume", "abort"] {
        succeed("steer", &format!("rebalance {verb} stuck"));
    }
    let status = fleet.evenkeel(&words("rebalance status stuck --timeout=90s --as=steer"));
    assert_says(&status.failure(), &["aborted: 1 of 1"]);
}
