//! A hub that an earlier release wrote carries on.

use std::collections::BTreeSet;

use evenkeel_api::keys::annotation;
use evenkeel_lab::CONTROL_PLANE;
use serde_json::{Value, json};

use crate::harness::{Cluster, Fleet, WEB, condition, eventually, eventually_eq, stays};
use crate::secrets::{APPLIED, encoded, holders, work};
use crate::staging::{await_condition, await_sizes, binding, bring_up, copies, text};

/// What that commit had stored in each cluster, less managed fields, versions and creation times.
/// A Deployment of four was moving to member2, where only one pod had come up.
const STALLED_MOVE: &str = include_str!("a978999.json");
const PASSWORD: &str = "saved-with-the-hub";

#[test]
fn a_stalled_move_carries_on_and_no_pod_restarts() {
    let fleet = Fleet::private(2, &[]);
    let fleet = &fleet;
    fleet.stop(CONTROL_PLANE);
    load(fleet);
    bring_up(fleet.member(1), "web", 3);
    bring_up(fleet.member(2), "web", 1);
    let meter = fleet.meter("app=web");
    eventually_eq("ready pods", [3, 1], || meter.ready());
    eventually_eq("pods", [3, 4], || [1, 2].map(|number| pods(fleet.member(number)).len()));
    let (meter, before) = (fleet.meter("app=web"), [1, 2].map(|it| pods(fleet.member(it))));
    let needed = ["configmap/settings", "secret/keys", "service/web"];
    let uids = || needed.map(|it| fleet.member(2).get(it)["metadata"]["uid"].clone());
    let loaded = uids();

    let url = format!("--webhook-url=https://{}", fleet.lab.webhook_address());
    fleet.evenkeel(&["init", &url]).success();
    fleet.start(CONTROL_PLANE);
    for number in [1, 2] {
        eventually("the Secret's Work to be migrated", || {
            work(fleet, number)["metadata"]["annotations"][annotation::CONTENT].is_string()
        });
        eventually("kubectl's copy to leave the member", || {
            fleet.member(number).get("secret/keys")["metadata"]["annotations"][APPLIED].is_null()
        });
        let works =
            json!(fleet.hub.within(&format!("karmada-es-member{number}")).list("works", ""));
        for quoted in [PASSWORD, &encoded(PASSWORD), APPLIED] {
            assert!(!works.to_string().contains(quoted), "{quoted} is in {works}");
        }
        assert_eq!(holders(fleet, number)[0]["data"]["password"], encoded(PASSWORD));
    }
    eventually("the leftover to go", || {
        fleet.member(1).get(WEB)["spec"]["minReadySeconds"].is_null()
    });
    stays("the move", (copies(&[3, 4]), json!("True"), vec![1, 2]), 3, || {
        let moving = condition(&binding(fleet, WEB), "Moving")["status"].clone();
        (fleet.sizes(WEB), moving, fleet.holders("service/web"))
    });
    assert_eq!([1, 2].map(|number| pods(fleet.member(number))), before);

    bring_up(fleet.member(2), "web", 3);
    await_sizes(fleet, WEB, &[0, 4]);
    await_condition(fleet, WEB, ["Moving", "Arrived", ""]);
    for object in needed {
        eventually_eq(object, [2], || fleet.holders(object));
    }
    assert_eq!((&pods(fleet.member(2)), uids()), (&before[1], loaded));
    assert_eq!(fleet.member(2).get("secret/keys")["data"]["password"], encoded(PASSWORD));
    meter.assert_never_below(4);
}

fn pods(member: &Cluster) -> BTreeSet<String> {
    let pods = member.list("pods", "app=web");
    pods.iter().map(|pod| text(&pod["metadata"]["uid"]).to_owned()).collect()
}

/// Stores the saved objects. They get new UIDs, which replace the old in every later object.
fn load(fleet: &Fleet) {
    fleet.hub.delete("mutatingwebhookconfiguration/evenkeel");
    fleet.hub.delete("validatingwebhookconfiguration/evenkeel");
    let saved: Value = serde_json::from_str(STALLED_MOVE).unwrap();
    let mut uids: Vec<[String; 2]> = Vec::new();
    for cluster in std::iter::once(&fleet.hub).chain(&fleet.members) {
        for object in saved[&cluster.name].as_array().unwrap() {
            let json =
                uids.iter().fold(object.to_string(), |json, [old, new]| json.replace(old, new));
            let mut object: Value = serde_json::from_str(&json).unwrap();
            let old = object["metadata"]["uid"].take();
            if cluster.name == "member1" && object["kind"] == "Deployment" {
                // As if the template had dropped it while no control plane ran.
                object["spec"]["minReadySeconds"] = json!(1);
            }
            let created =
                eventually("the hub to do without the webhook", || cluster.try_create(&object));
            uids.push([&old, &created["metadata"]["uid"]].map(|uid| text(uid).to_owned()));
            if cluster.name == fleet.hub.name && object["status"].is_object() {
                restore_status(cluster, object);
            }
        }
    }
}

/// Generations begin again at 1, and every saved report was a current one.
fn restore_status(hub: &Cluster, mut object: Value) {
    let mut status = object["status"].take();
    let restart = |fields: &mut Value| {
        for name in ["observedGeneration", "schedulerObservedGeneration"] {
            fields.get_mut(name).into_iter().for_each(|generation| *generation = json!(1));
        }
    };
    restart(&mut status);
    status
        .get_mut("conditions")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(restart);
    let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
    let part = format!("{}/{name}/status", text(&object["kind"]));
    hub.within(namespace).patch(&part, json!({"status": status}));
}
