//! Each built-in kind reaches the members, reports back, and is then left alone.

use evenkeel_lab::kubelet::{READY_AFTER, STATE};
use serde_json::{Value, json};

use crate::harness::{Cluster, Fleet, condition, deployment, eventually, eventually_eq, stays};
use crate::staging::{binding, policy_with};

const POLICY: &str = "propagationpolicy/all";

fn whole(members: &[u8]) -> Value {
    let names: Vec<_> = members.iter().map(|number| format!("member{number}")).collect();
    json!({"clusterAffinity": {"clusterNames": names}})
}

fn divided(weights: &[(u8, u32)]) -> Value {
    let weight = |(member, weight): &(u8, u32)| json!({"targetCluster": whole(&[*member])["clusterAffinity"], "weight": weight});
    let mut placement = whole(&weights.iter().map(|(member, _)| *member).collect::<Vec<_>>());
    placement["replicaScheduling"] = json!({
        "replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted",
        "weightPreference": {"staticWeightList": weights.iter().map(weight).collect::<Vec<_>>()},
    });
    placement
}

fn propagate(fleet: &Fleet, objects: &[Value], placement: &Value) {
    let stored = objects.iter().map(|object| fleet.hub.apply(object));
    let selectors: Vec<_> = stored.map(|it| json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": it["metadata"]["name"]})).collect();
    let spec = json!({"resourceSelectors": selectors, "placement": placement});
    fleet.hub.apply(policy_with("all", spec));
}

fn place(fleet: &Fleet, placement: Value) {
    fleet.hub.patch(POLICY, json!({"spec": {"placement": placement}}));
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A workload named after its kind, whose pods are in `state` once started.
fn workload(kind: &str, replicas: u32, state: &str) -> Value {
    let mut workload = deployment(&kind.to_lowercase(), replicas);
    workload["kind"] = json!(kind);
    workload["spec"]["template"]["metadata"]["annotations"] =
        json!({READY_AFTER: "0", STATE: state});
    if kind == "DaemonSet" {
        workload["spec"].as_object_mut().unwrap().remove("replicas");
    }
    workload
}

fn job(parallelism: u32, completions: u32, state: &str) -> Value {
    let mut template = workload("Job", 0, state)["spec"]["template"].take();
    template["spec"]["restartPolicy"] = json!("Never");
    let spec = json!({"parallelism": parallelism, "completions": completions, "backoffLimit": 0, "template": template});
    object("batch/v1", "Job", "job", spec)
}

fn pod(state: &str) -> Value {
    let mut pod = workload("Pod", 0, state)["spec"]["template"].take();
    pod["metadata"]["name"] = json!("pod");
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["spec"]["restartPolicy"] = json!("Never");
    pod
}

/// Puts a member's live pods in `state`.
fn turn(member: &Cluster, state: &str) {
    for pod in member.list("pods", "!karmada.io/managed") {
        if pod["metadata"]["annotations"][STATE] != state {
            let name = format!("pod/{}", pod["metadata"]["name"].as_str().unwrap());
            member.patch(&name, json!({"metadata": {"annotations": {STATE: state}}}));
        }
    }
}

/// The same with a propagated Pod among them, whose annotation only an override can change.
fn turn_all(fleet: &Fleet, member: usize, state: &str) {
    let member = fleet.member(member);
    let overriders =
        json!({"annotationsOverrider": [{"operator": "add", "value": {STATE: state}}]});
    let spec = json!({
        "resourceSelectors": [{"apiVersion": "v1", "kind": "Pod"}],
        "overrideRules": [{"targetCluster": {"clusterNames": [member.name]}, "overriders": overriders}],
    });
    fleet.hub.apply(object("policy.karmada.io/v1alpha1", "OverridePolicy", &member.name, spec));
    turn(member, state);
}

fn in_each_member(fleet: &Fleet, object: &str, field: &str) -> Value {
    fleet.members.iter().map(|member| json!(member.get(object).pointer(field))).collect()
}

#[track_caller]
fn hub_shows(fleet: &Fleet, object: &str, field: &str, value: Value) {
    eventually_eq(&format!("{object} {field}"), value, || {
        json!(fleet.hub.get(object).pointer(field))
    });
}

/// Edits every object, which a member accepts only if what it assigned is kept. Then all is quiet.
fn assert_editable_and_at_rest(fleet: &Fleet, objects: &[&str]) {
    for object in objects {
        fleet.hub.patch(object, json!({"metadata": {"labels": {"edited": "yes"}}}));
    }
    for object in objects {
        eventually_eq(object, json!(["yes", "yes", null]), || {
            in_each_member(fleet, object, "/metadata/labels/edited")
        });
    }
    let clusters = [&fleet.hub, fleet.member(1), fleet.member(2)];
    let versions = || {
        let all = objects.iter().flat_map(|object| clusters.map(|cluster| cluster.get(object)));
        all.map(|it| it["metadata"]["resourceVersion"].clone()).collect::<Vec<_>>()
    };
    let settled = eventually("the last writes", || {
        let first = versions();
        (0..3).all(|_| versions() == first).then_some(first)
    });
    stays("the versions", settled, 2, versions);
}

#[test]
fn kubectl_waits_for_the_slowest_member() {
    let fleet = Fleet::shared();
    let mut stateful = workload("StatefulSet", 1, "Unready");
    stateful["spec"]["updateStrategy"] = json!({"type": "RollingUpdate"});
    let objects = [
        workload("Deployment", 1, "Unready"),
        stateful,
        workload("DaemonSet", 0, "Unready"),
        pod("Unready"),
    ];
    propagate(&fleet, &objects, &whole(&[1, 2]));
    let waits = [
        ["rollout", "status", "deployment/deployment"],
        ["rollout", "status", "statefulset/statefulset"],
        ["rollout", "status", "daemonset/daemonset"],
        ["wait", "--for=condition=Available", "deployment/deployment"],
        ["wait", "--for=condition=Ready", "pod/pod"],
    ];
    for member in &fleet.members[..2] {
        eventually_eq("pods", 5, || member.list("pods", "").len());
    }

    turn_all(&fleet, 1, "Ready");
    for workload in ["deployment-deployment", "statefulset-statefulset"] {
        let first = "/status/aggregatedStatus/0/health";
        hub_shows(&fleet, &format!("resourcebinding/{workload}"), first, json!("Healthy"));
    }
    hub_shows(&fleet, "daemonset/daemonset", "/status/numberAvailable", json!(2));
    hub_shows(&fleet, "pod/pod", "/status/containerStatuses/0/ready", json!(true));
    for wait in waits {
        let complaint = fleet.kubectl(&[&wait[..], &["--timeout=1s"]].concat()).failure();
        assert!(complaint.contains("timed out") || complaint.contains("deadline"), "{complaint}");
    }

    turn_all(&fleet, 2, "Ready");
    for wait in waits {
        fleet.kubectl(&[&wait[..], &["--timeout=90s"]].concat()).success();
    }
    assert_editable_and_at_rest(
        &fleet,
        &["deployment/deployment", "statefulset/statefulset", "daemonset/daemonset", "pod/pod"],
    );

    // The hub's server must accept a status in which one copy has ended and the other has not.
    turn_all(&fleet, 1, "Failed");
    hub_shows(&fleet, "pod/pod", "/status/phase", json!("Failed"));
}

#[test]
fn what_members_assign_is_kept_and_what_they_report_is_merged() {
    let fleet = Fleet::shared();
    let storage =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let backend = json!({"defaultBackend": {"service": {"name": "it", "port": {"number": 80}}}});
    let nightly =
        json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job(1, 1, "Succeeded")["spec"]}});
    let token = json!({"name": "it", "annotations": {"kubernetes.io/service-account.name": "it"}});
    let objects = [
        object(
            "v1",
            "Service",
            "it",
            json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"port": 80}]}),
        ),
        object("networking.k8s.io/v1", "Ingress", "it", backend),
        object("v1", "PersistentVolumeClaim", "it", storage),
        object("batch/v1", "CronJob", "it", nightly),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            "it",
            json!({"minAvailable": 1, "selector": {}}),
        ),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "it"}}),
    ];
    // A member deletes a token whose account has not arrived.
    propagate(&fleet, &objects, &whole(&[1, 2]));
    eventually_eq("accounts", json!(["it", "it", null]), || {
        in_each_member(&fleet, "serviceaccount/it", "/metadata/name")
    });
    let token = json!({"apiVersion": "v1", "kind": "Secret", "metadata": token, "type": "kubernetes.io/service-account-token"});
    propagate(&fleet, &[&objects[..], &[token]].concat(), &whole(&[1, 2]));
    let names = [
        "service/it",
        "ingress/it",
        "persistentvolumeclaim/it",
        "cronjob/it",
        "poddisruptionbudget/it",
        "serviceaccount/it",
        "secret/it",
    ];

    // The lab has no load balancers or storage, so the test does their controllers' part.
    for (member, day) in fleet.members.iter().zip(1..=2) {
        eventually("the copies", || names.iter().all(|name| member.has(name)));
        let address = json!({"status": {"loadBalancer": {"ingress": [{"hostname": member.name}]}}});
        member.patch("service/it/status", address.clone());
        member.patch("ingress/it/status", address);
        member.patch("persistentvolumeclaim/it", json!({"spec": {"volumeName": member.name}}));
        member.patch("persistentvolumeclaim/it/status", json!({"status": {"phase": "Bound"}}));
        member.patch(
            "cronjob/it/status",
            json!({"status": {"lastSuccessfulTime": format!("2020-01-0{day}T00:00:00Z")}}),
        );
        member.patch("serviceaccount/it", json!({"imagePullSecrets": [{"name": member.name}]}));
        eventually("a token", || member.get("secret/it")["data"]["token"].is_string());
    }
    let addresses = json!([{"hostname": "member1"}, {"hostname": "member2"}]);
    hub_shows(&fleet, "service/it", "/status/loadBalancer/ingress", addresses.clone());
    hub_shows(&fleet, "ingress/it", "/status/loadBalancer/ingress", addresses);
    hub_shows(&fleet, "persistentvolumeclaim/it", "/status/phase", json!("Bound"));
    hub_shows(&fleet, "cronjob/it", "/status/lastSuccessfulTime", json!("2020-01-02T00:00:00Z"));
    hub_shows(&fleet, "poddisruptionbudget/it", "/status/desiredHealthy", json!(2));

    let assigned = || {
        [
            in_each_member(&fleet, "service/it", "/spec/clusterIP"),
            in_each_member(&fleet, "secret/it", "/data/token"),
        ]
    };
    let before = assigned();
    assert_editable_and_at_rest(&fleet, &names);
    assert_eq!(assigned(), before);
    assert_ne!(before[1][0], fleet.hub.get("secret/it")["data"]["token"]);
    let members = json!(["member1", "member2", null]);
    assert_eq!(in_each_member(&fleet, "persistentvolumeclaim/it", "/spec/volumeName"), members);
    assert_eq!(in_each_member(&fleet, "serviceaccount/it", "/imagePullSecrets/0/name"), members);
}

#[test]
fn a_volume_keeps_its_members_claim() {
    let fleet = Fleet::shared();
    let (name, volume) = (&fleet.namespace, format!("persistentvolume/{}", fleet.namespace));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}});
    fleet.hub.apply(object("v1", "PersistentVolume", name, spec));
    let spec = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "PersistentVolume", "name": name}], "placement": whole(&[1, 2])});
    fleet.hub.apply(object("policy.karmada.io/v1alpha1", "ClusterPropagationPolicy", name, spec));
    for member in &fleet.members[..2] {
        eventually("the copy", || member.has(&volume));
        member.patch(&volume, json!({"spec": {"claimRef": {"name": member.name}}}));
        member.patch(&format!("{volume}/status"), json!({"status": {"phase": "Bound"}}));
    }
    hub_shows(&fleet, &volume, "/status/phase", json!("Bound"));
    assert_editable_and_at_rest(&fleet, &[&volume]);
    assert_eq!(
        in_each_member(&fleet, &volume, "/spec/claimRef/name"),
        json!(["member1", "member2", null])
    );
}

fn finish(member: &Cluster) {
    eventually("the member's Job to complete", || {
        turn(member, "Succeeded");
        condition(&member.get("job/job"), "Complete")["status"] == "True"
    });
}

#[test]
fn a_divided_job_does_each_completion_once() {
    let fleet = Fleet::shared();
    let completions = || in_each_member(&fleet, "job/job", "/spec/completions");
    propagate(&fleet, &[job(4, 12, "Ready")], &divided(&[(1, 1), (2, 3)]));
    eventually_eq("completions", json!([3, 9, null]), completions);
    assert_eq!(in_each_member(&fleet, "job/job", "/spec/parallelism"), json!([1, 3, null]));

    finish(fleet.member(2));
    hub_shows(&fleet, "job/job", "/status/succeeded", json!(9));
    assert_eq!(fleet.hub.get("job/job")["status"]["conditions"], Value::Null);

    // No cluster could take over member1's part, so it stays.
    place(&fleet, divided(&[(2, 1)]));
    eventually_eq("the reason", json!("WorkUnderWay"), || {
        condition(&binding(&fleet, "job/job"), "Scheduled")["reason"].clone()
    });
    assert_eq!(completions(), json!([3, 9, null]));

    // member2's part is done, so it goes to nobody.
    place(&fleet, divided(&[(1, 1), (3, 1)]));
    eventually_eq("completions", json!([3, null, null]), completions);
    eventually_eq("FullyApplied", json!("True"), || {
        condition(&binding(&fleet, "job/job"), "FullyApplied")["status"].clone()
    });

    // member1's pod runs, so its part is done there.
    place(&fleet, divided(&[(3, 1)]));
    eventually_eq("the reason", json!("WorkUnderWay"), || {
        condition(&binding(&fleet, "job/job"), "Scheduled")["reason"].clone()
    });
    eventually("its copy to finish and go", || {
        turn(fleet.member(1), "Succeeded");
        completions() == json!([null, null, null])
    });
    fleet.kubectl(&["wait", "--for=condition=Complete", "job/job", "--timeout=90s"]).success();
    assert_eq!(fleet.hub.get("job/job")["status"]["succeeded"], 12);

    place(&fleet, divided(&[(1, 1), (2, 1)]));
    eventually_eq("completions", json!([null, null, null]), completions);
    stays("completions", json!([null, null, null]), 1, completions);
}

#[test]
fn a_job_fails_when_one_member_does() {
    let fleet = Fleet::shared();
    propagate(&fleet, &[job(1, 1, "Ready")], &whole(&[1, 2]));
    hub_shows(&fleet, "job/job", "/status/ready", json!(1));
    assert_editable_and_at_rest(&fleet, &["job/job"]);
    turn(fleet.member(2), "Failed");
    fleet.kubectl(&["wait", "--for=condition=Failed", "job/job", "--timeout=90s"]).success();
    assert_eq!(
        condition(&fleet.hub.get("job/job"), "Failed")["message"],
        "The Job failed in member2."
    );
}

#[test]
fn daemon_sets_replica_sets_and_pods_move_without_a_gap() {
    let fleet = Fleet::shared();
    let mut server = pod("Unready");
    server["spec"]["restartPolicy"] = json!("Always");
    let objects =
        [workload("DaemonSet", 0, "Unready"), workload("ReplicaSet", 3, "Unready"), server];
    propagate(&fleet, &objects, &divided(&[(1, 1)]));
    let pods = |number| fleet.member(number).list("pods", "").len();
    eventually_eq("pods", 6, || pods(1));
    turn_all(&fleet, 1, "Ready");
    hub_shows(&fleet, "replicaset/replicaset", "/status/availableReplicas", json!(3));
    hub_shows(&fleet, "daemonset/daemonset", "/status/numberAvailable", json!(2));
    fleet.kubectl(&["wait", "--for=condition=Ready", "pod/pod", "--timeout=90s"]).success();
    let meters = [("daemonset", 2), ("replicaset", 3), ("pod", 1)]
        .map(|(app, floor)| (fleet.meter(&format!("app={app}")), floor));

    place(&fleet, divided(&[(2, 1)]));
    eventually_eq("new pods", 6, || pods(2));
    stays("old pods", 6, 2, || pods(1));
    turn_all(&fleet, 2, "Ready");
    eventually_eq("old pods", 0, || pods(1));
    for (meter, floor) in meters {
        meter.assert_never_below(floor);
    }
}
