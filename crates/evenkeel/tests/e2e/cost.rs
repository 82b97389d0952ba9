//! What the control plane asks of the hub, and what it shows of itself.

use std::time::{Duration, Instant};

use evenkeel_lab::{CONTROL_PLANE, HUB};
use evenkeel_runtime::{Client, Error, Remote, ServedKind};
use futures::future::join_all;
use serde_json::json;

use crate::harness::{Fleet, block_on, deployment, eventually, eventually_eq, stays};
use crate::staging::run_on;

const PASSES: &str = r#"workqueue_work_duration_seconds_count{name="binding"}"#;

#[test]
fn a_settled_fleet_is_measured_and_costs_the_hub_nothing() {
    let fleet = Fleet::private(1, &["--cluster-status-update-frequency=1s"]);
    run_on(&fleet, &[1], &deployment("web", 2));
    the_metrics_describe_it(&fleet);
    a_restart_writes_nothing(&fleet);
    a_hub_that_answers_429_is_left_alone(&fleet);
}

fn the_metrics_describe_it(fleet: &Fleet) {
    let member = |name: &str| fleet.metric(&format!(r#"{name}{{member_cluster="member1"}}"#));
    eventually_eq("the pods", Some(2.0), || member("cluster_pod_allocated_number"));
    assert_eq!(member("cluster_cpu_allocated_number"), Some(0.02));
    assert_eq!(member("cluster_ready_state"), Some(1.0));
    let placed = r#"karmada_scheduler_schedule_attempts_total{result="scheduled"}"#;
    assert_eq!(fleet.metric(placed), Some(1.0));
    assert_eq!(fleet.metric("evenkeel_moves_in_flight"), Some(0.0));
    eventually_eq("the queue", Some(0.0), || fleet.metric(r#"workqueue_depth{name="binding"}"#));

    let member = block_on(fleet.lab.connect("member1")).unwrap();
    let host = member.config().cluster_url.authority().unwrap();
    let creates =
        format!(r#"rest_client_requests_total{{code="201",host="{host}",method="POST"}}"#);
    assert_eq!(fleet.metric(&creates), Some(1.0));
}

fn a_restart_writes_nothing(fleet: &Fleet) {
    let writes = || {
        let ours = |verb| {
            ["karmada.io", "apps", r#"resource="events""#]
                .map(|it| fleet.requests(HUB, &[verb, it]))
        };
        [r#"verb="POST""#, r#"verb="PUT""#, r#"verb="PATCH""#].map(ours)
    };
    eventually("the copy to be healthy", || {
        let binding = fleet.hub.get("resourcebinding/web-deployment");
        binding["status"]["aggregatedStatus"][0]["health"] == "Healthy"
    });
    fleet.kill(CONTROL_PLANE);
    let before = writes();
    fleet.start(CONTROL_PLANE);
    eventually("a pass over the workload", || fleet.metric(PASSES) >= Some(1.0));
    stays("the hub's count of writes", before, 3, writes);
}

/// The API server's own flow control gives one user a single seat, and refuses what does not fit.
fn a_hub_that_answers_429_is_left_alone(fleet: &Fleet) {
    fleet.hub.apply(
        "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: tight}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tight}
spec:
  priorityLevelConfiguration: {name: tight}
  rules:
    - subjects: [{kind: User, user: {name: busy}}]
      resourceRules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*']}]
",
    );
    let grant = ["create", "rolebinding", "busy", "--clusterrole=cluster-admin", "--user=busy"];
    fleet.kubectl(&grant).success();
    let maps = block_on(async {
        let mut config = fleet.lab.connect(HUB).await.unwrap().config().clone();
        config.auth_info.impersonate = Some("busy".into());
        Remote::new(
            Client::new(config).unwrap(),
            ServedKind::new("v1", "ConfigMap", "configmaps", true),
        )
    });
    let write = || maps.create("default", json!({"metadata": {"generateName": "map-"}}));

    let burst_began = eventually("a 429", || {
        let (began, answers) = (Instant::now(), block_on(join_all((0..32).map(|_| write()))));
        answers
            .iter()
            .any(|it| matches!(it, Err(Error::Refused { code: 429, .. })))
            .then_some(began)
    });
    let _sent_after_the_pause = block_on(write());
    assert!(burst_began.elapsed() >= Duration::from_secs(1), "Retry-After was ignored");
}
