//! The figures of a fleet in which things go wrong. member2 has an agent.

use std::collections::BTreeMap;

use evenkeel_lab::CONTROL_PLANE;
use serde_json::{Value, json};

use super::{queries, with_bad_image};
use crate::harness::{
    Fleet, Replica, WEB, block_on, deployment, evenkeel, eventually, eventually_eq,
};
use crate::shared::prometheus;
use crate::staging::{
    Rebalancer, allow, crowd_member1, deny, deployments_named, even_policy, events, named,
    policy_for, text,
};

#[test]
fn the_metrics_follow_a_fleet_through_its_troubles() {
    let fleet = Fleet::pulling(2, &[2]);
    a_move_and_its_applies_are_timed(&fleet);
    a_held_removal_is_counted(&fleet);
    an_agents_refused_work_is_counted(&fleet);
    a_bad_image_moves_the_gauges(&fleet);
    what_is_unbound_or_down_is_counted(&fleet);

    let page = fleet.metrics_page();
    queries::assert_all_are_answered_by(&page);
    queries::assert_the_manual_lists(&page);

    only_the_leader_describes_the_fleet(&fleet);
    series_go_with_their_namespace_and_member(&fleet);
}

fn of_member(fleet: &Fleet, metric: &str, number: u8) -> Option<f64> {
    fleet.metric(&format!(r#"{metric}{{member_cluster="member{number}"}}"#))
}

fn a_move_and_its_applies_are_timed(fleet: &Fleet) {
    crowd_member1(fleet, &[deployment("web", 2)]);
    assert_eq!(fleet.metric("evenkeel_move_duration_seconds_count"), Some(0.0));
    let applies = || of_member(fleet, "evenkeel_apply_duration_seconds_count", 2);
    let before = applies();
    Rebalancer::start(fleet, "even", &["Deployment/web"], json!({})).await_complete();
    assert_eq!(fleet.metric("evenkeel_move_duration_seconds_count"), Some(1.0));
    let took = fleet.metric("evenkeel_move_duration_seconds_sum").unwrap();
    assert!((1.0..90.0).contains(&took), "a pod starts in a second, and the move took {took}");
    assert!(applies() > before);

    // Karmada's objectives ask for these very series.
    assert!(fleet.metric(r#"policy_apply_attempts_total{result="success"}"#) > Some(0.0));
    let success = r#"result="success""#;
    for (step, label, bound) in [
        ("resource_apply_policy", success, "1.024"),
        ("binding_sync_work", success, "1.024"),
        ("work_sync_workload", success, "2.048"),
        ("karmada_scheduler_e2e_scheduling", r#"result="scheduled""#, "0.512"),
        ("cluster_sync_status", r#"member_cluster="member1""#, "1"),
    ] {
        let part = |part: &str| fleet.metric(&format!("{step}_duration_seconds_{part}"));
        assert!(part(&format!(r#"bucket{{{label},le="{bound}"}}"#)).is_some(), "{step}");
        assert!(part(&format!("sum{{{label}}}")) > Some(0.0), "{step}");
    }
    for series in ["process_cpu_seconds_total", "process_resident_memory_bytes", "process_open_fds"]
    {
        assert!(fleet.metric(series) > Some(0.0), "{series}");
    }
}

fn an_agents_refused_work_is_counted(fleet: &Fleet) {
    let refused = |number| {
        let labels = format!(r#"member_cluster="member{number}",state="Refused""#);
        fleet.metric(&format!("evenkeel_works{{{labels}}}"))
    };
    let failures = |number| of_member(fleet, "evenkeel_apply_failures_total", number).unwrap();
    let own_errors =
        || fleet.metric(r#"work_sync_workload_duration_seconds_count{result="error"}"#);
    let (before, errors_before) = ([1, 2].map(failures), own_errors());
    assert_eq!([1, 2].map(refused), [Some(0.0); 2]);

    fleet.members.iter().for_each(|member| deny(fleet, member, ["apps", "deployments", "web"]));
    fleet.hub.patch(WEB, json!({"metadata": {"labels": {"edited": "true"}}}));
    eventually_eq("refused Works", [Some(1.0); 2], || [1, 2].map(refused));
    eventually_eq("failures", before.map(|it| it + 1.0), || [1, 2].map(failures));
    assert!(own_errors() > errors_before);

    fleet.members.iter().for_each(|member| allow(fleet, member));
    fleet.hub.patch(WEB, json!({"metadata": {"labels": {"edited": null}}}));
    eventually_eq("refused Works", [Some(0.0); 2], || [1, 2].map(refused));
}

/// By the labels of `evenkeel_workloads`.
fn workloads_on(page: &str) -> BTreeMap<String, f64> {
    let series = prometheus::series(page, "evenkeel_workloads");
    let own = series.filter(|(labels, _)| labels.starts_with('{'));
    own.map(|(labels, count)| (labels.into(), count)).collect()
}

fn labels(namespace: &str, state: &str) -> String {
    format!(r#"{{namespace="{namespace}",state="{state}"}}"#)
}

fn a_bad_image_moves_the_gauges(fleet: &Fleet) {
    let workloads = || workloads_on(&fleet.metrics_page());
    eventually_eq("the states", BTreeMap::from([(labels("default", "Ready"), 1.0)]), workloads);

    fleet.hub.apply("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
    let shop = fleet.hub.within("shop");
    // It must not select the Deployments below, which may be seen before their own policies.
    let mut policy = even_policy(named(&[1, 2]));
    policy["spec"]["resourceSelectors"] = json!(["new", "newer"].map(deployments_named));
    shop.apply(policy);
    shop.apply(with_bad_image("new"));
    shop.apply(with_bad_image("newer"));
    shop.apply(policy_for(
        "lost",
        deployments_named("lost"),
        json!({"clusterAffinity": named(&[9])}),
    ));
    shop.apply(deployment("lost", 2));
    let mut edit = with_bad_image("web")["spec"]["template"].take();
    edit = json!({"spec": {"template": edit, "progressDeadlineSeconds": 3}});
    fleet.hub.patch(WEB, edit);

    let failed = r#"evenkeel_releases{namespace="default",phase="Failed"}"#;
    eventually_eq("failed releases", Some(1.0), || fleet.metric(failed));
    eventually("the gauges to agree with `get`", || {
        let listed = fleet.evenkeel(&["get", "-A", "-o", "json"]).success();
        let mut printed = BTreeMap::<_, f64>::new();
        for row in serde_json::from_str::<Value>(&listed).unwrap()["items"].as_array().unwrap() {
            *printed.entry(labels(text(&row["namespace"]), text(&row["state"]))).or_default() +=
                1.0;
        }
        let counts =
            ["NotReady", "Unschedulable"].map(|it| printed.get(&labels("shop", it)).copied());
        let measured = workloads();
        (measured == printed && counts == [Some(2.0), Some(1.0)])
            .then_some(())
            .ok_or((measured, printed))
    });
    assert_eq!(workloads().get(&labels("default", "NotReady")), Some(&1.0));
}

fn what_is_unbound_or_down_is_counted(fleet: &Fleet) {
    let shop = fleet.hub.within("shop");
    let unbound = || fleet.metric(r#"evenkeel_templates_unbound{namespace="shop"}"#);
    assert_eq!(unbound(), None);
    for name in ["waiting", "withdrawn"] {
        let mut policy = policy_for(name, deployments_named(name), json!({}));
        policy["spec"]["dependentOverrides"] = json!(["nope"]);
        shop.apply(policy);
        shop.apply(deployment(name, 2));
    }
    eventually_eq("unbound templates", Some(2.0), unbound);
    shop.delete("deployment/withdrawn");
    eventually_eq("unbound templates", Some(1.0), unbound);

    // Two have a bad image, and one has no placement.
    let down = r#"evenkeel_workloads_in_trouble{namespace="shop",trouble="Down"}"#;
    assert_eq!(fleet.metric(down), Some(3.0));
}

fn a_held_removal_is_counted(fleet: &Fleet) {
    let leaving = || fleet.metric(r#"evenkeel_works{member_cluster="member2",state="Leaving"}"#);
    let (path, member) = ("deployment/held", fleet.member(2));
    let placement = json!({"clusterAffinity": named(&[2])});
    fleet.hub.apply(policy_for("held", deployments_named("held"), placement));
    fleet.hub.apply(deployment("held", 1));
    let is_there = |it: &Value| it["metadata"]["name"] == "held";
    eventually("the copy", || member.list("deployments", "").iter().any(is_there));
    member.patch(path, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    fleet.hub.delete(path);
    eventually("the event", || !events(fleet, "Deployment", "RemovalHeld").is_empty());
    eventually_eq("leaving Works", Some(1.0), leaving);
    member.patch(path, json!({"metadata": {"finalizers": null}}));
    eventually_eq("leaving Works", Some(0.0), leaving);
}

fn only_the_leader_describes_the_fleet(fleet: &Fleet) {
    let flags = ["--logging-format=json", "--log-level=debug"];
    let standby = Replica::start(fleet, 2, &fleet.lab.kubeconfig(), &flags);
    eventually_eq("its readiness", Some(200), || standby.probe("/readyz"));
    standby.await_leading(false);
    let of_the_fleet = |line: &&str| {
        ["evenkeel_", "cluster_"].iter().any(|it| line.starts_with(it))
            && !line.starts_with("evenkeel_member_queues")
    };
    assert_eq!(standby.metrics_page().lines().find(of_the_fleet), None);

    fleet.stop(CONTROL_PLANE);
    let degraded = format!("evenkeel_workloads{}", labels("shop", "NotReady"));
    eventually_eq("the new leader's figure", Some(2.0), || standby.metric(&degraded));
    // The hub calls the first replica's webhook.
    fleet.start(CONTROL_PLANE);
    standby.signal(sysinfo::Signal::Term);
    eventually_eq("the first one's figure", Some(2.0), || fleet.metric(&degraded));

    let log = fleet.lab.log_tail("replica2", usize::MAX);
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
    assert_eq!(lines.filter(|it| it["message"] == "the controllers are running").count(), 1);
}

fn series_go_with_their_namespace_and_member(fleet: &Fleet) {
    let member = block_on(fleet.lab.connect("member1")).unwrap();
    let host = format!("host=\"{}\"", member.config().cluster_url.authority().unwrap());
    let subjects = [r#"namespace="shop""#, r#"member_cluster="member1""#, &host];
    let shown = || {
        let page = fleet.metrics_page();
        subjects.map(|it| page.contains(it))
    };
    eventually_eq("the series", [true; 3], shown);
    fleet.hub.delete("namespace/shop");
    fleet.hub.delete("cluster/member1");
    eventually_eq("the series", [false; 3], shown);
}

#[test]
fn a_fatal_error_is_one_json_object() {
    for command in
        [&["run"][..], &["agent", "--cluster-name=a", "--health-probe-bind-address=127.0.0.1:0"]]
    {
        let flags = ["--logging-format=json", "--log-level=error", "--kubeconfig=/nonexistent"];
        let log = evenkeel(&[command, &flags].concat()).failure();
        let line: Value = serde_json::from_str(&log).expect(&log);
        assert!(
            line["level"] == "ERROR" && text(&line["message"]).contains("/nonexistent"),
            "{line}"
        );
    }
}
