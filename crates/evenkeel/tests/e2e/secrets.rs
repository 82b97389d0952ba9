//! A Secret's content stays in Secrets.

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_api::keys::{annotation, finalizer};
use evenkeel_api::names;
use evenkeel_lab::{CONTROL_PLANE, HUB};
use serde_json::{Value, json};

use crate::harness::{
    Cluster, Fault, Fleet, Plan, Proxy, Replica, Verb, condition, eventually, eventually_eq, run,
    stays,
};
use crate::staging::{await_condition, binding, named, policy_for, text};

pub(crate) const APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const KEYS: &str = "secret/keys";
const POLICY: &str = "propagationpolicy/keys";

pub(crate) fn encoded(password: &str) -> String {
    BASE64_STANDARD.encode(password)
}

fn secret(password: &str) -> Value {
    let (metadata, data) = (json!({"name": "keys"}), json!({"password": encoded(password)}));
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
}

fn kubectl_apply(fleet: &Fleet, object: &Value) {
    run(fleet.kubectl_command(&["apply", "-f", "-"]), &object.to_string()).success();
}

pub(crate) fn send_secrets(fleet: &Fleet, members: &[usize]) {
    let selector = json!({"apiVersion": "v1", "kind": "Secret"});
    fleet.hub.apply(policy_for("keys", selector, json!({"clusterAffinity": named(members)})));
}

fn space(fleet: &Fleet, member: usize) -> Cluster {
    fleet.hub.within(&format!("karmada-es-member{member}"))
}

fn work_name(fleet: &Fleet) -> String {
    names::work("Secret", &fleet.namespace, "keys")
}

/// The Work of the Secret `keys`.
pub(crate) fn work(fleet: &Fleet, member: usize) -> Value {
    space(fleet, member).get(&format!("work/{}", work_name(fleet)))
}

/// The Secrets that hold content for that Work.
pub(crate) fn holders(fleet: &Fleet, member: usize) -> Vec<Value> {
    let mut all = space(fleet, member).list("secrets", "");
    all.retain(|it| it["metadata"]["annotations"][annotation::WORK_NAME] == work_name(fleet));
    all
}

/// Waits until the member has the password, and on the hub its Work's one Secret alone has it.
#[track_caller]
pub(crate) fn await_password(fleet: &Fleet, member: usize, password: &str) {
    let data = json!({"password": encoded(password)});
    eventually_eq("the copy", data.clone(), || fleet.member(member).get(KEYS)["data"].clone());
    eventually("the Work to name its only Secret", || {
        let named = &work(fleet, member)["metadata"]["annotations"][annotation::CONTENT];
        matches!(&holders(fleet, member)[..], [it] if it["metadata"]["name"] == *named && it["data"] == data)
    });
    let stored = work(fleet, member).to_string();
    assert!(!stored.contains(password) && !stored.contains(&encoded(password)), "{stored}");
}

#[test]
fn a_password_is_only_in_secrets_and_a_replaced_one_never_reaches_the_member() {
    let fleet = Fleet::shared();
    let swap =
        json!({"path": "/data/password", "operator": "replace", "value": encoded("for-trials")});
    fleet.hub.apply(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "keys"},
        "spec": {"overrideRules": [{"targetCluster": named(&[2]), "overriders": {"plaintext": [swap]}}]},
    }));
    send_secrets(&fleet, &[1, 2]);
    let mut generations = Vec::new();
    for password in ["first-of-two", "last-of-two"] {
        kubectl_apply(&fleet, &secret(password));
        await_password(&fleet, 1, password);
        await_password(&fleet, 2, "for-trials");
        let seen = json!([fleet.member(2).get(KEYS), work(&fleet, 2), binding(&fleet, KEYS)]);
        for hidden in [&encoded(password), APPLIED, "evenkeel.io/last-edit"] {
            assert!(!seen.to_string().contains(hidden), "{hidden} is in {seen}");
        }
        generations.push(work(&fleet, 1)["metadata"]["generation"].as_u64());
    }
    assert!(generations[0] < generations[1]);

    fleet.hub.delete(KEYS);
    eventually("the content to go", || [1, 2].iter().all(|it| holders(&fleet, *it).is_empty()));
    assert_eq!(fleet.holders(KEYS), [0; 0]);
}

#[test]
fn content_is_held_back_kept_and_made_again_as_a_work_is() {
    let fleet = Fleet::shared();
    send_secrets(&fleet, &[1]);
    fleet.hub.apply(secret("before-the-pause"));
    await_password(&fleet, 1, "before-the-pause");
    let copy = || fleet.member(1).get(KEYS);
    let lose_content = || {
        let name = holders(&fleet, 1)[0]["metadata"]["name"].clone();
        space(&fleet, 1).delete(&format!("secret/{}", text(&name)));
    };

    let untouched = copy();
    lose_content();
    await_password(&fleet, 1, "before-the-pause");
    fleet.hub.patch(POLICY, json!({"spec": {"suspension": {"dispatching": true}}}));
    eventually("the suspension", || work(&fleet, 1)["spec"]["suspendDispatching"] == true);
    fleet.hub.apply(secret("after-the-pause"));
    eventually("the new content", || {
        json!(holders(&fleet, 1)).to_string().contains(&encoded("after-the-pause"))
    });
    stays("the copy", untouched, 1, copy);
    fleet.hub.patch(POLICY, json!({"spec": {"suspension": null}}));
    await_password(&fleet, 1, "after-the-pause");

    fleet.hub.delete(POLICY);
    eventually("the policy to go", || !fleet.hub.has(POLICY));
    fleet.hub.apply(secret("with-no-policy"));
    fleet.member(1).delete(KEYS);
    await_password(&fleet, 1, "after-the-pause");

    let untouched = copy();
    lose_content();
    eventually("a warning", || {
        let events = space(&fleet, 1).list("events.", "");
        events.iter().any(|it| {
            it["reason"] == "ContentMissing" && it["involvedObject"]["name"] == work_name(&fleet)
        })
    });
    stays("the copy", untouched, 1, copy);
}

#[test]
fn a_lazy_policy_reaches_a_secret_with_its_next_edit() {
    let fleet = Fleet::shared();
    send_secrets(&fleet, &[1]);
    fleet.hub.apply(secret("not-yet-edited"));
    await_password(&fleet, 1, "not-yet-edited");
    let placement = json!({"clusterAffinity": named(&[1, 2])});
    fleet
        .hub
        .patch(POLICY, json!({"spec": {"activationPreference": "Lazy", "placement": placement}}));
    stays("the holders", [1], 2, || fleet.holders(KEYS));
    fleet.hub.apply(secret("edited-at-last"));
    await_password(&fleet, 2, "edited-at-last");
}

#[test]
fn a_work_that_is_written_by_hand_loses_its_content_too() {
    let fleet = Fleet::shared();
    eventually("the namespace", || fleet.member(1).has(&format!("namespace/{}", fleet.namespace)));
    for password in ["typed-by-hand", "typed-again"] {
        let mut manifest = secret(password);
        manifest["metadata"]["namespace"] = json!(fleet.namespace);
        let metadata = json!({"name": work_name(&fleet), "finalizers": [finalizer::WORK]});
        let by_hand = json!({
            "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": metadata,
            "spec": {"workload": {"manifests": [manifest]}},
        });
        let apply = fleet.kubectl_command(&["apply", "-n", "karmada-es-member1", "-f", "-"]);
        run(apply, &by_hand.to_string()).success();
        await_password(&fleet, 1, password);
    }

    // As Karmada's agent or an earlier release would apply it.
    let stored = work(&fleet, 1)["spec"]["workload"]["manifests"][0].clone();
    assert_eq!(fleet.member(1).try_apply(stored).unwrap_err().code, 422);
    space(&fleet, 1).delete(&format!("work/{}", work_name(&fleet)));
    eventually("the content to go", || holders(&fleet, 1).is_empty());
}

#[test]
fn content_survives_changes_of_mode_and_crashes_under_any_identity() {
    let fleet = Fleet::private(1, &[]);
    send_secrets(&fleet, &[1]);
    fleet.hub.apply(secret("in-any-mode"));
    await_password(&fleet, 1, "in-any-mode");
    a_work_that_nothing_renders_follows_its_members_mode(&fleet);
    send_secrets(&fleet, &[1]);
    fleet.stop(CONTROL_PLANE);
    a_crash_after_any_write_loses_nothing(&fleet);

    let as_administrator = ["run", "--health-probe-bind-address=0", "--metrics-bind-address=0"];
    let port = fleet.lab.webhook_address().port();
    let line = format!("{} --secure-port={port}", as_administrator.join(" "));
    let _running = crate::commands::Background::start(&fleet, &line);
    fleet.hub.apply(secret("through-the-webhook"));
    await_password(&fleet, 1, "through-the-webhook");
    await_condition(&fleet, KEYS, ["FullyApplied", "FullyAppliedSuccess", ""]);
    let generation = || work(&fleet, 1)["metadata"]["generation"].clone();
    stays("the Work", generation(), 2, generation);
}

fn a_work_that_nothing_renders_follows_its_members_mode(fleet: &Fleet) {
    fleet.hub.patch(POLICY, json!({"spec": {"suspension": {"dispatching": true}}}));
    eventually("the suspension", || work(fleet, 1)["spec"]["suspendDispatching"] == true);
    fleet.hub.delete(POLICY);
    eventually("the policy to go", || !fleet.hub.has(POLICY));
    let untouched = fleet.member(1).get(KEYS);

    fleet.hub.patch("cluster/member1", json!({"spec": {"syncMode": "Pull"}}));
    eventually("a whole manifest", || {
        work(fleet, 1)["spec"]["workload"]["manifests"][0]["data"] == untouched["data"]
            && holders(fleet, 1).is_empty()
    });
    fleet.hub.patch("cluster/member1", json!({"spec": {"syncMode": "Push"}}));
    await_password(fleet, 1, "in-any-mode");
    eventually("the report", || {
        let work = work(fleet, 1);
        condition(&work, "Applied")["observedGeneration"] == work["metadata"]["generation"]
    });
    assert_eq!(fleet.member(1).get(KEYS), untouched);
}

/// A new password takes three writes in the execution namespace: a Secret, the Work, a deletion.
fn a_crash_after_any_write_loses_nothing(fleet: &Fleet) {
    let plan = Plan::calm();
    let hub = Proxy::start(&fleet.lab, HUB, &plan);
    let mut replica = Replica::start(fleet, 1, &hub.kubeconfig, &[]);
    replica.await_leading(true);
    eventually("the suspension to end", || work(fleet, 1)["spec"]["suspendDispatching"] == false);
    for last in 1..=3 {
        let (made, reached) = std::sync::mpsc::channel();
        let mut writes = 0;
        plan.set(move |call| {
            let is_counted = call.path.contains("/karmada-es-member1/")
                && !(call.path.ends_with("/status") || call.path.contains("/events"));
            if call.verb != Verb::Write || !is_counted {
                return Fault::None;
            }
            writes += 1;
            let made = made.clone();
            match writes.cmp(&last) {
                std::cmp::Ordering::Less => Fault::None,
                std::cmp::Ordering::Equal => Fault::Interrupt(Box::new(move || _ = made.send(()))),
                std::cmp::Ordering::Greater => Fault::Refuse(503),
            }
        });
        let password = format!("crash-after-{last}");
        fleet.hub.apply(secret(&password));
        eventually("the write", || reached.try_recv());
        replica.restart();
        let named = work(fleet, 1)["metadata"]["annotations"][annotation::CONTENT].clone();
        assert!(space(fleet, 1).has(&format!("secret/{}", text(&named))));
        assert!(fleet.member(1).get(KEYS)["data"]["password"].is_string());
        plan.clear();
        await_password(fleet, 1, &password);
    }
}
