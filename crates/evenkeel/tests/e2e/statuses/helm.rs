//! A chart of whole copies under real Helm 4, which waits by kstatus as Flux does.

use std::process::Command;
use std::{fs, thread};

use serde_json::json;

use crate::commands::{assert_says, words};
use crate::harness::{Cluster, Fleet, Output, WEB, eventually, run, stays};
use crate::releases::{BAD, one_at_a_time, staged};
use crate::staging::{await_sizes, crowd_member1, even_policy, gated, let_up, named};

const CHARTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/statuses/charts");
const WORKLOADS: [&str; 4] = [WEB, "statefulset/store", "replicaset/cache", "daemonset/agent"];

fn helm(fleet: &Fleet, line: &str) -> Output {
    let mut helm = Command::new("helm");
    helm.env("KUBECONFIG", fleet.lab.kubeconfig()).env("HOME", fleet.lab.dir());
    helm.current_dir(CHARTS).args(words(line)).args(["--namespace", &fleet.namespace]);
    run(helm, "")
}

/// Lets a member's pods of `web` up, and tells whether `count` are left, all ready and of this version.
fn rolls_out(member: &Cluster, version: u32, count: usize) -> bool {
    let_up(member, "web", usize::MAX);
    let (copy, image) = (member.get(WEB), format!("registry.invalid/app:{version}"));
    copy["spec"]["template"]["spec"]["containers"][0]["image"] == image
        && copy["status"]["observedGeneration"] == copy["metadata"]["generation"]
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(|it| copy["status"][it] == count)
}

/// Helm must still be waiting once `first` is done, and succeed once `last` is.
fn waits_until(fleet: &Fleet, line: &str, first: impl Fn() -> bool, last: impl Fn() -> bool) {
    thread::scope(|scope| {
        let waiting = scope.spawn(|| helm(fleet, &format!("{line} --wait --timeout=3m")));
        eventually("the first member", || first() || waiting.is_finished());
        if !waiting.is_finished() {
            stays("Helm's having ended", false, 3, || waiting.is_finished());
            eventually("the last member", &last);
        }
        waiting.join().unwrap().success();
        assert!(last(), "`helm {line}` ended before the last member was done");
    });
}

#[test]
#[ignore = "needs Helm 4"]
fn a_release_is_installed_upgraded_rolled_back_and_uninstalled() {
    let fleet = Fleet::shared();
    let release = |line, version| {
        let in_member = |number| rolls_out(fleet.member(number), version, 2);
        waits_until(&fleet, line, || in_member(1), || in_member(2));
    };
    release("install shop ./shop --set version=1 --wait-for-jobs", 1);
    for member in &fleet.members[..2] {
        assert_eq!(member.get("statefulset/store")["status"]["readyReplicas"], 2);
        assert_eq!(member.get("job/seed")["status"]["succeeded"], 1);
    }
    await_sizes(&fleet, "deployment/scaled", &[2, 2, 0]);
    release("upgrade shop ./shop --set version=2", 2);
    release("rollback shop 1", 1);
    assert_eq!(fleet.hub.get("propagationpolicy/shop")["metadata"]["generation"], 1);

    helm(&fleet, "uninstall shop --wait --cascade=foreground --timeout=3m").success();
    for workload in WORKLOADS {
        assert_eq!(fleet.holders(workload), [0_usize; 0], "{workload}");
    }
    assert_eq!(fleet.hub.list("resourcebindings", "").len(), 0);
}

#[test]
#[ignore = "needs Helm 4"]
fn helm_waits_for_a_rebalancer_and_fails_with_it() {
    let fleet = Fleet::shared();
    crowd_member1(&fleet, &[gated("web", 3)]);
    let install = "upgrade --install move ./move --set";
    let in_member = |number| rolls_out(fleet.member(number), 1, 1);
    let has_moved = || in_member(3) && fleet.sizes(WEB) == [Some(1); 3];
    waits_until(&fleet, &format!("{install} rebalance=web"), || in_member(2), has_moved);

    let failure =
        helm(&fleet, &format!("{install} rebalance=absent --wait --timeout=30s")).failure();
    assert!(failure.contains("0 successful, 1 failed"), "{failure}");
    helm(&fleet, "uninstall move").success();
}

#[test]
#[ignore = "needs Helm 4"]
fn helm_fails_with_a_release_that_is_rolled_back_and_its_own_rollback_succeeds() {
    let fleet = Fleet::shared();
    let rules = json!({"onFailure": "Rollback", "progressDeadlineSeconds": 5});
    let mut workload = staged(&fleet, one_at_a_time(3), rules);
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = json!("{{ .Values.image }}");
    let chart = tempfile::tempdir().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: web, version: 1.0.0}")
        .unwrap();
    fs::write(chart.path().join("templates/web.yaml"), workload.to_string()).unwrap();
    fleet.hub.apply(even_policy(named(&[1, 2, 3])));
    let upgrade = |image| {
        let chart = chart.path().display();
        helm(
            &fleet,
            &format!("upgrade --install web {chart} --set image={image} --wait --timeout=40s"),
        )
    };
    upgrade("registry.invalid/app:1").success();
    let meter = fleet.meter("app=web");
    assert_says(&upgrade(BAD).failure(), &["Progress deadline exceeded"]);
    helm(&fleet, "rollback web 1 --wait --timeout=90s").success();
    assert_eq!(meter.ready(), [1; 3]);
    meter.assert_never_below(2);
    helm(&fleet, "uninstall web").success();
}
