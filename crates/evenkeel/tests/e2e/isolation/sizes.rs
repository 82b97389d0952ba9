//! Objects that pass admission, and are large for a Work.

use evenkeel_api::keys::annotation;
use evenkeel_api::names;
use serde_json::json;

use super::{config_map, send_all};
use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq};
use crate::staging::{binding, events, override_policy, plaintext, text};

const PAGE: &str = "configmap/page";

#[test]
fn a_large_page_of_html_arrives_whole_and_leaves_nothing_behind() {
    let fleet = Fleet::shared();
    // The hub spells each angle bracket with six bytes, which makes 1.8 MB of these 550 KB.
    let page = |letter: char| format!("<li><b>{letter}</b></li>").repeat(550_000 / 17);
    let (space, work) = (
        fleet.hub.within("karmada-es-member1"),
        names::work("ConfigMap", &fleet.namespace, "page"),
    );
    let holders = || {
        let all = space.list("secrets", "");
        all.iter().filter(|it| it["metadata"]["annotations"][annotation::WORK_NAME] == work).count()
    };
    fleet.hub.apply(send_all("ConfigMap", &[1]));
    fleet.hub.create(config_map("page", ""));

    for (content, secrets) in [(page('a'), 1), (page('b'), 1), ("<p>".into(), 0), (page('c'), 1)] {
        let data = json!({"text": content});
        fleet.hub.patch(PAGE, json!({"data": data}));
        eventually("the whole page", || fleet.member(1).get(PAGE)["data"] == data);
        eventually_eq("the Secrets that hold it", secrets, holders);
    }
    fleet.hub.delete(PAGE);
    eventually("the copy to go", || !fleet.member(1).has(PAGE));
    eventually_eq("the Secrets that hold it", 0, holders);
}

#[test]
fn a_large_override_arrives() {
    let (fleet, large) = (Fleet::shared(), json!("x".repeat(300_000)));
    let rules = json!([{"overriders": plaintext("replace", "/data/text", large.clone())}]);
    fleet.hub.create(override_policy("large", rules));
    fleet.hub.apply(send_all("ConfigMap", &[1]));
    fleet.hub.create(config_map("page", ""));
    eventually("the overridden text", || fleet.member(1).get(PAGE)["data"]["text"] == large);
}

#[test]
fn what_no_work_can_hold_is_refused_under_a_stated_limit_and_stops_nothing_else() {
    const LIMIT: &str = "the limit is 1450000";
    let fleet = Fleet::shared();
    let mut huge = deployment("huge", 1);
    huge["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["<".repeat(250_000)]);
    fleet.hub.apply(send_all("Deployment", &[1]));
    fleet.hub.create(huge);
    fleet.hub.create(deployment("web", 1));

    // The hub's own refusal would not name this limit, so no write was tried.
    eventually("FullyApplied to name the limit", || {
        let applied = condition(&binding(&fleet, "deployment/huge"), "FullyApplied");
        applied["status"] == "False" && text(&applied["message"]).contains(LIMIT)
    });
    eventually("the event", || events(&fleet, "Deployment", "TooLarge").concat().contains(LIMIT));
    eventually("the other copy", || fleet.member(1).has(WEB));
    assert!(!fleet.member(1).has("deployment/huge"));

    let shrink = json!([{"op": "remove", "path": "/spec/template/spec/containers/0/args"}]);
    fleet.hub.patch("deployment/huge", shrink);
    eventually("the copy, once it fits", || fleet.member(1).has("deployment/huge"));
}
