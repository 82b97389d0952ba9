//! What a change or a command costs follows what it is about, and not the size of the hub.

use evenkeel_lab::{CONTROL_PLANE, HUB};
use serde_json::{Value, json};

use crate::harness::{Fleet, Replica, deployment, eventually, eventually_eq, stays};
use crate::staging::{named, override_policy, plaintext, policy_for, run_on};

const MAPS: usize = 12;
/// Longer than the echo of a pass's own writes waits.
const QUIET_SECONDS: u64 = 6;

fn map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"app": name}}})
}

fn send_map(fleet: &Fleet, name: &str, affinity: Value) {
    let selector = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name});
    fleet.hub.apply(policy_for(name, selector, json!({"clusterAffinity": affinity})));
    fleet.hub.apply(map(name));
}

fn runs(fleet: &Fleet, queue: &str) -> usize {
    let series = format!(r#"workqueue_work_duration_seconds_count{{name="{queue}"}}"#);
    fleet.metric(&series).unwrap_or_default() as usize
}

fn lists(fleet: &Fleet, resource: &str) -> u64 {
    fleet.requests(
        HUB,
        &[r#"verb="LIST""#, r#"scope="cluster""#, &format!(r#"resource="{resource}""#)],
    )
}

/// The passes so far, once no more come.
fn settled_passes(fleet: &Fleet) -> usize {
    let mut last = (usize::MAX, std::time::Instant::now());
    eventually("the passes to end", || {
        let passes = runs(fleet, "binding");
        if passes != last.0 {
            last = (passes, std::time::Instant::now());
        }
        (last.1.elapsed().as_secs() >= QUIET_SECONDS).then_some(passes)
    })
}

#[test]
fn an_edit_of_a_label_or_an_override_brings_on_only_the_passes_that_it_may_change() {
    let fleet = Fleet::private(2, &[]);
    (0..MAPS).for_each(|number| send_map(&fleet, &format!("map-{number}"), named(&[1, 2])));
    send_map(&fleet, "chosen", json!({"labelSelector": {"matchLabels": {"tier": "gold"}}}));
    let mut by_tier = override_policy(
        "by-tier",
        json!([{
            "targetCluster": {"labelSelector": {"matchLabels": {"tier": "gold"}}},
            "overriders": plaintext("add", "/data", json!({"tier": "gold"})),
        }]),
    );
    by_tier["spec"]["resourceSelectors"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"app": "map-0"}}}]);
    eventually_eq("the copies", vec![1, 2], || {
        fleet.holders(&format!("configmap/map-{}", MAPS - 1))
    });
    let (passes, looks) = (settled_passes(&fleet), runs(&fleet, "work"));

    fleet.hub.apply(by_tier);
    fleet.hub.patch("cluster/member1", json!({"metadata": {"labels": {"note": "unread"}}}));
    fleet.hub.patch("cluster/member2", json!({"metadata": {"labels": {"tier": "gold"}}}));
    eventually_eq("the chosen copy", vec![2], || fleet.holders("configmap/chosen"));
    eventually_eq("the override", "gold", || {
        fleet.member(2).get("configmap/map-0")["data"]["tier"].clone()
    });
    // The one that had no place hears of every change to a Cluster, and the other of its override.
    let (passes, looks) = (settled_passes(&fleet) - passes, runs(&fleet, "work") - looks);
    assert!(passes < MAPS && looks < MAPS, "{passes} passes and {looks} looks at Works");
}

#[test]
fn explain_lists_no_works_and_lists_bindings_only_where_room_decides() {
    let fleet = Fleet::private(2, &[]);
    run_on(&fleet, &[1, 2], &deployment("web", 2));
    let listed = || ["works", "resourcebindings"].map(|resource| lists(&fleet, resource));
    let [works, bindings] = listed();
    let explained = fleet.evenkeel(&["explain", "deployment/web"]).success();
    assert!(explained.contains("member2"), "{explained}");
    assert_eq!(listed(), [works, bindings]);

    let by_room = json!({"weightPreference": {"dynamicWeight": "AvailableReplicas"}});
    fleet.hub.patch(
        "propagationpolicy/web",
        json!({"spec": {"placement": {"replicaScheduling": by_room}}}),
    );
    eventually("the bindings to be listed", || {
        fleet.evenkeel(&["explain", "deployment/web"]).success();
        listed()[1] > bindings
    });
    assert_eq!(listed()[0], works);
}

#[test]
fn a_standby_takes_over_many_works_without_listing_them() {
    let fleet = Fleet::private(1, &[]);
    send_map(&fleet, "map", named(&[1]));
    eventually_eq("the copy", vec![1], || fleet.holders("configmap/map"));
    // Outside an execution namespace they mean nothing, and are cached like any others.
    for number in 0..300 {
        let metadata = json!({"name": format!("inert-{number}")});
        fleet.hub.create(json!({"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": metadata, "spec": {}}));
    }
    let standby = Replica::start(&fleet, 2, &fleet.lab.kubeconfig(), &[]);
    eventually_eq("its readiness", Some(200), || standby.probe("/readyz"));
    let listed = lists(&fleet, "works");

    fleet.stop(CONTROL_PLANE);
    fleet.hub.patch("configmap/map", json!({"data": {"edited": "yes"}}));
    eventually_eq("the edit", "yes", || {
        fleet.member(1).get("configmap/map")["data"]["edited"].clone()
    });
    assert_eq!(lists(&fleet, "works"), listed);
    let marked = |work: &Value| work.to_string().contains(r#""evenkeel.io/catching-up""#);
    assert_eq!(fleet.hub.list("work", "").into_iter().find(marked), None);
}

#[test]
fn in_a_large_fleet_a_namespace_goes_where_it_is_needed_and_stays() {
    let fleet = Fleet::private(2, &["--namespaces-everywhere-up-to=1"]);
    fleet
        .hub
        .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}}));
    let (team, holders) = (fleet.hub.within("team"), || fleet.holders("namespace/team"));
    stays("the namespace", Vec::<usize>::new(), 1, holders);
    team.apply(map("map"));
    for (member, expected) in [(2, vec![2]), (1, vec![1, 2])] {
        let selector = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "map"});
        team.apply(policy_for("map", selector, json!({"clusterAffinity": named(&[member])})));
        let has_copy =
            |number| fleet.member(number).within("team").list("configmap", "app=map").len();
        eventually_eq("the copies", [1, 0], || [member, 3 - member].map(has_copy));
        stays("the namespace", expected, 1, holders);
    }

    fleet.hub.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "raw"}}));
    let manifests = ["default", "raw"].map(|namespace| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "raw", "namespace": namespace}})
    });
    let (metadata, spec) = (json!({"name": "raw"}), json!({"workload": {"manifests": manifests}}));
    let work = json!({"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": metadata, "spec": spec});
    fleet.hub.within("karmada-es-member2").create(work);
    eventually_eq("the second manifest's namespace", vec![2], || fleet.holders("namespace/raw"));
}

#[test]
fn a_binding_with_many_copies_is_served_by_the_wide_queue() {
    const CLUSTERS: usize = 20;
    let fleet = Fleet::private(1, &[]);
    let names = Vec::from_iter((0..CLUSTERS).map(|number| format!("paper-{number}")));
    let since = "2026-01-01T00:00:00Z";
    let status = json!({
        "conditions": [{"type": "Ready", "status": "True", "reason": "ClusterReady", "message": "", "lastTransitionTime": since}],
        "apiEnablements": [{"groupVersion": "v1", "resources": [{"name": "configmaps", "kind": "ConfigMap"}]}],
    });
    for name in &names {
        let (metadata, spec) = (json!({"name": name}), json!({"syncMode": "Pull"}));
        fleet.hub.create(json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": metadata, "spec": spec}));
        let patch = json!({"status": status}).to_string();
        fleet
            .kubectl(&[
                "patch",
                "cluster",
                name,
                "--subresource=status",
                "--type=merge",
                "-p",
                &patch,
            ])
            .success();
    }
    send_map(&fleet, "map", json!({"clusterNames": names}));
    let sent_with = |edited: Value| {
        let is_sent = |name: &&String| {
            let works = fleet.hub.within(&format!("karmada-es-{name}")).list("work", "");
            let mut manifests = works.iter().map(|it| &it["spec"]["workload"]["manifests"][0]);
            manifests.any(|it| it["kind"] == "ConfigMap" && it["data"]["edited"] == edited)
        };
        names.iter().filter(is_sent).count()
    };
    eventually_eq("the Works", CLUSTERS, || sent_with(Value::Null));
    let before = runs(&fleet, "wide-binding");
    fleet.hub.patch("configmap/map", json!({"data": {"edited": "yes"}}));
    eventually_eq("the edited Works", CLUSTERS, || sent_with("yes".into()));
    eventually("a wide pass", || runs(&fleet, "wide-binding") > before);
}
