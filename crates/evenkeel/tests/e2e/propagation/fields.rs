//! The hub owns the fields that a template sets, and the member all others.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use evenkeel_api::keys::annotation::MANAGED_FIELDS;

use super::*;
use crate::harness::Webhook;
use crate::staging::{
    await_uid, copy_to, deployments_named, policy_for, run_on, weighted, work_for,
};

const APP: &str = "/spec/template/spec/containers/0";
const SERVICE: &str = "service/shop";

fn pods(member: &Cluster) -> BTreeSet<String> {
    let pods = member.list("pods", "app=web");
    let staying = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    staying.map(|pod| text(&pod["metadata"]["uid"]).to_owned()).collect()
}

fn pod_template(member: &Cluster) -> Value {
    field(member, WEB, "/spec/template")
}

fn with_env(mut workload: Value, env: Value) -> Value {
    workload.pointer_mut(APP).unwrap()["env"] = env;
    workload
}

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

/// Pins a tag to a digest that has moved on each time, and injects a sidecar on creation alone.
fn pin_and_inject(fleet: &Fleet, member: usize) -> Webhook {
    let pushes = Arc::new(AtomicUsize::new(0));
    Webhook::start(fleet, member, ("deployments", &["CREATE", "UPDATE"]), move |request, object| {
        let app = object.pointer_mut(APP).unwrap();
        if !text(&app["image"]).contains('@') {
            let digest = pushes.fetch_add(1, Ordering::Relaxed);
            app["image"] = json!(format!("{}@sha256:{digest:064x}", text(&app["image"])));
        }
        if request["operation"] == "CREATE" {
            app["env"] = json!([variable("INJECTED", "1")]);
            let containers = object.pointer_mut("/spec/template/spec/containers").unwrap();
            containers.as_array_mut().unwrap().push(json!({"name": "mesh", "image": "mesh"}));
        }
    })
}

/// Waits until member1 has the template's latest edit.
#[track_caller]
fn await_applied(fleet: &Fleet) {
    let noted = "/metadata/annotations/resourcetemplate.karmada.io~1generation";
    eventually("the edit to arrive", || {
        let generation = field(&fleet.hub, WEB, "/metadata/generation").to_string();
        field(fleet.member(1), WEB, noted) == generation
    });
}

#[test]
fn a_members_webhook_costs_no_pod_in_a_move_a_resize_or_an_edit_beside_the_pods() {
    let fleet = Fleet::shared();
    let (donor, _webhook) = (fleet.member(1), pin_and_inject(&fleet, 1));
    run_on(&fleet, &[1], &deployment("web", 6));
    let (meter, made, before) = (fleet.meter("app=web"), pod_template(donor), pods(donor));
    assert!(text(&made["spec"]["containers"][0]["image"]).contains('@'));

    fleet.hub.apply(policy_for("web", deployments_named("web"), weighted(&[2, 1])));
    await_sizes(&fleet, WEB, &[4, 2, 0]);
    await_condition(&fleet, WEB, ["Moving", "Arrived", ""]);
    for edit in [
        json!({"spec": {"replicas": 9}}),
        json!({"spec": {"revisionHistoryLimit": 3}, "metadata": {"labels": {"team": "a"}}}),
    ] {
        fleet.hub.patch(WEB, edit);
        await_applied(&fleet);
    }
    donor.patch(WEB, json!({"spec": {"revisionHistoryLimit": 7}}));
    await_field(donor, WEB, "/spec/revisionHistoryLimit", 3);
    assert_eq!(pod_template(donor), made);
    assert_eq!(pods(donor).intersection(&before).count(), 4);
    meter.assert_never_below(6);

    // Pods that are replaced anyway get what the tag names now, and keep what was injected.
    fleet.hub.apply(with_env(deployment("web", 9), json!([variable("OURS", "1")])));
    await_applied(&fleet);
    let containers = &pod_template(donor)["spec"]["containers"];
    assert_ne!(containers[0]["image"], made["spec"]["containers"][0]["image"]);
    assert_eq!(containers[0]["env"], json!([variable("INJECTED", "1"), variable("OURS", "1")]));
    assert_eq!(containers[1], made["spec"]["containers"][1]);
}

#[test]
fn a_webhook_that_came_after_the_copy_does_not_see_a_move() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 3));
    let (made, _webhook) = (pod_template(fleet.member(1)), pin_and_inject(&fleet, 1));
    fleet.hub.apply(policy_for("web", deployments_named("web"), weighted(&[2, 1])));
    await_sizes(&fleet, WEB, &[2, 1, 0]);
    assert_eq!(pod_template(fleet.member(1)), made);
}

#[test]
fn a_size_that_admission_lowers_is_not_taken_for_the_whole() {
    let fleet = Fleet::shared();
    let _webhook = Webhook::start(&fleet, 1, ("deployments", &["CREATE"]), |_, object| {
        object["spec"]["replicas"] = json!(2);
    });
    fleet.hub.apply(copy_to(&["Deployment"], &[1]));
    fleet.hub.apply(deployment("web", 5));
    await_condition(&fleet, WEB, ["Contested", "FieldKeepsChanging", "allows 2 of its 5 replicas"]);
    await_field(&fleet.hub, WEB, "/status/readyReplicas", 2);
    await_condition(&fleet, WEB, ["Reconciling", "NotReady", ""]);
}

#[test]
fn a_restart_in_one_member_stands_also_after_one_on_the_hub() {
    let fleet = Fleet::shared();
    let member = fleet.member(1);
    run_on(&fleet, &[1], &deployment("web", 1));
    let restart = |cluster: &Cluster, day: u8| {
        let before = pods(member);
        let stamp =
            json!({"kubectl.kubernetes.io/restartedAt": format!("2030-01-0{day}T00:00:00Z")});
        cluster.patch(WEB, json!({"spec": {"template": {"metadata": {"annotations": stamp}}}}));
        eventually("new pods", || pods(member).is_disjoint(&before));
    };
    restart(member, 1);
    restart(&fleet.hub, 2);
    restart(member, 3);
    let restarted = pod_template(member);
    assert!(restarted.to_string().contains("2030-01-03"));
    fleet.hub.patch(WEB, json!({"spec": {"replicas": 2}}));
    await_applied(&fleet);
    assert_eq!(pod_template(member), restarted);
}

#[test]
fn what_is_set_is_repaired_what_is_dropped_goes_and_the_rest_stays() {
    let fleet = Fleet::shared();
    let member = fleet.member(1);
    // Server-side apply would refuse a name that is there twice.
    let [first, second, theirs] =
        [("A", "1"), ("A", "2"), ("THEIRS", "1")].map(|(name, value)| variable(name, value));
    let mut workload = with_env(deployment("web", 1), json!([first, second, variable("B", "1")]));
    workload.pointer_mut(APP).unwrap()["readinessProbe"] = json!({"httpGet": {"port": 80}});
    fleet.hub.apply(even_policy(named(&[1])));
    fleet.hub.create(&workload);
    await_uid(member, WEB);
    let env = format!("{APP}/env");
    let operation = |op, path: &str, value: &Value| json!({"op": op, "path": format!("{APP}/{path}"), "value": value});
    member.patch(
        WEB,
        json!([
            operation("replace", "env/1/value", &json!("x")),
            operation("add", "env/-", &theirs)
        ]),
    );
    await_field(member, WEB, &env, json!([first, second, variable("B", "1"), theirs]));

    // No server takes a probe with both handlers.
    member.patch(
        WEB,
        json!([operation("replace", "readinessProbe", &json!({"exec": {"command": ["x"]}}))]),
    );
    let probe = format!("{APP}/readinessProbe");
    await_field(member, WEB, &probe, field(&fleet.hub, WEB, &probe));

    let dropped = [&probe, &format!("{env}/2")].map(|path| json!({"op": "remove", "path": path}));
    fleet.hub.patch(WEB, json!(dropped));
    await_field(member, WEB, &env, json!([first, second, theirs]));
    assert_eq!(field(member, WEB, &probe), Value::Null);
}

#[test]
fn a_copy_without_a_note_changes_over_with_no_restart_and_no_leftover() {
    let fleet = Fleet::shared();
    let member = fleet.member(1);
    let _webhook = Webhook::start(&fleet, 1, ("deployments", &["CREATE"]), |_, object| {
        object.pointer_mut(APP).unwrap()["resources"]["limits"] = json!({"memory": "1Gi"});
    });
    let mut earlier = with_env(deployment("web", 1), json!([variable("A", "1")]));
    earlier["spec"]["minReadySeconds"] = json!(1);
    member.create(&earlier);
    fleet.kubectl(&["--context=member1", "rollout", "restart", WEB]).success();
    let made = pod_template(member);

    fleet.hub.apply(with(even_policy(named(&[1])), json!({"conflictResolution": "Overwrite"})));
    fleet.hub.apply(with_env(deployment("web", 1), json!([variable("A", "1")])));
    await_applied(&fleet);
    assert_eq!(field(member, WEB, "/spec/minReadySeconds"), Value::Null);
    assert_eq!(pod_template(member), made);
    assert!(member.get(WEB)["metadata"]["annotations"][MANAGED_FIELDS].is_string());

    // The hub never changed this variable, so no server counts it as the hub's.
    fleet.hub.apply(deployment("web", 1));
    await_field(member, WEB, &format!("{APP}/env"), Value::Null);
}

#[test]
fn a_members_key_stays_beside_more_of_the_hubs_than_a_note_can_name() {
    const TEXTS: &str = "configmap/texts";
    let fleet = Fleet::shared();
    let member = fleet.member(1);
    let key = |number| format!("some-long-translation-key-{number}");
    let data = |keys, theirs: &[&str]| {
        let all = (0..keys).map(key).chain(theirs.iter().map(|it| it.to_string()));
        Value::from_iter(all.map(|key| (key, "text")))
    };
    fleet.hub.apply(copy_to(&["ConfigMap"], &[1]));
    let metadata = json!({"name": "texts"});
    let texts = |keys| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data(keys, &[])});
    fleet.hub.apply(texts(700));
    await_uid(member, TEXTS);
    assert_eq!(member.get(TEXTS)["metadata"]["annotations"][MANAGED_FIELDS], "too-many");

    member.patch(TEXTS, json!({"data": {"theirs": "text", key(0): "drift"}}));
    await_field(member, TEXTS, "/data", data(700, &["theirs"]));
    for keys in [699, 2, 700, 0] {
        fleet.hub.apply(texts(keys));
        await_field(member, TEXTS, "/data", data(keys, &["theirs"]));
    }
}

fn service(ports: Value) -> Value {
    let spec = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": ports});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "shop"}, "spec": spec})
}

fn sent(fleet: &Fleet, object: &str) -> Value {
    let (space, work) = work_for(fleet, 1, object);
    field(&space, &work, "/spec/workload/manifests/0/spec")
}

#[test]
fn a_service_takes_the_ports_that_its_user_named_and_draws_the_others_in_each_member() {
    let fleet = Fleet::shared();
    // Servers draw none of the range's lowest ports while there are others.
    let mut ports =
        json!([{"name": "a", "port": 80}, {"name": "b", "port": 81, "nodePort": 30011}]);
    fleet.hub.apply(service(ports.clone()));
    fleet.hub.apply(copy_to(&["Service"], &[1]));
    let spec = sent(&fleet, SERVICE);
    assert_eq!(crate::harness::each(&spec["ports"], "nodePort"), [Value::Null, json!(30011)]);
    for chosen in ["ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"] {
        assert!(spec[chosen].is_null() && !fleet.hub.get(SERVICE)["spec"][chosen].is_null());
    }

    let allotted = || {
        ["ports/0/nodePort", "healthCheckNodePort", "clusterIP"]
            .map(|path| field(fleet.member(1), SERVICE, &format!("/spec/{path}")))
    };
    let before = allotted();
    ports[0]["port"] = json!(8080);
    let mut edited = service(ports);
    edited["spec"]["ipFamilyPolicy"] = json!("PreferDualStack");
    fleet.hub.apply(edited);
    await_field(fleet.member(1), SERVICE, "/spec/ipFamilyPolicy", "PreferDualStack");
    assert_eq!(
        (field(fleet.member(1), SERVICE, "/spec/ports/0/port"), allotted()),
        (json!(8080), before.clone())
    );

    // As `kubectl edit` does, these leave the drawn number in the text that they save.
    for (path, value) in [("port", json!(8081)), ("name", json!("renamed"))] {
        let path = format!("/spec/ports/0/{path}");
        fleet.hub.patch(SERVICE, json!([{"op": "replace", "path": path, "value": value}]));
        await_field(fleet.member(1), SERVICE, &path, value);
        assert_eq!(allotted(), before);
    }

    let port = plaintext("replace", "/spec/ports/0/nodePort", 30012.into());
    fleet.hub.apply(override_policy("port", json!([{"overriders": port}])));
    await_field(fleet.member(1), SERVICE, "/spec/ports/0/nodePort", 30012);
    fleet.hub.delete("overridepolicy/port");
    eventually("the port to be withheld", || {
        sent(&fleet, SERVICE)["ports"][0]["nodePort"].is_null()
    });
    stays("an existing port", json!(30012), 1, || allotted()[0].clone());
}

#[test]
fn a_pod_gets_the_priority_that_its_class_has_in_the_member() {
    let fleet = Fleet::shared();
    for (cluster, value) in [(&fleet.hub, 10), (fleet.member(1), 20)] {
        cluster.apply(format!(
            "{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: $NAMESPACE}}, value: {value}}}"
        ));
    }
    fleet.hub.apply(copy_to(&["Pod"], &[1]));
    let spec = json!({"priorityClassName": fleet.namespace, "containers": [{"name": "app", "image": "app"}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "it"}, "spec": spec});
    eventually("the hub to know the class", || fleet.hub.try_create(&pod));
    await_field(fleet.member(1), "pod/it", "/spec/priority", 20);
    assert_eq!(sent(&fleet, "pod/it")["securityContext"], Value::Null);
    fleet.hub.patch("pod/it", json!({"metadata": {"labels": {"edited": "yes"}}}));
    await_field(fleet.member(1), "pod/it", "/metadata/labels/edited", "yes");
}
