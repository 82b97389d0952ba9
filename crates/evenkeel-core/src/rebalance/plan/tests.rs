use serde_json::json;

use super::*;
use crate::testing::{at, autoscaled, binding, cluster, holdings, running, targets, typed};
use crate::view::text::Block;

/// A Deployment that runs as placed.
pub(crate) fn placed(name: &str, shares: &[(&str, i32)]) -> Placed {
    let mut binding = binding(shares);
    binding.spec.resource.name = name.into();
    let held = |&(cluster, size): &(&str, i32)| Holding::of(&running(cluster, size, size));
    Placed { binding, holdings: shares.iter().map(held).collect() }
}

pub(crate) fn snapshot(rooms: &[(&str, i64)], workloads: Vec<Placed>) -> Snapshot {
    let keyed = |placed: Placed| (binding_key(&workload_of(&placed.binding)), placed);
    Snapshot {
        at_rest: Vec::new(),
        clusters: rooms.iter().map(|&(name, pods)| cluster(name, pods)).collect(),
        workloads: workloads.into_iter().map(keyed).collect(),
        now: at(0),
    }
}

fn placed_by(placement: serde_json::Value, name: &str, shares: &[(&str, i32)]) -> Placed {
    let mut placed = placed(name, shares);
    placed.binding.spec.placement = Some(typed(placement));
    placed
}

fn all(snapshot: &Snapshot) -> BTreeSet<WorkloadReference> {
    snapshot.workloads.values().map(|placed| workload_of(&placed.binding)).collect()
}

#[test]
fn a_plan_has_each_move_and_each_clusters_load() {
    let workloads = vec![placed("web", &[("a", 6)]), placed("api", &[("a", 1), ("b", 1)])];
    let snapshot = snapshot(&[("a", 50), ("b", 50)], workloads);
    let plan = rebalance(&snapshot, &all(&snapshot));
    let [api, web] = plan.steps.as_slice() else { panic!("{plan:?}") };
    assert!(!api.moves() && web.moves());
    assert_eq!((&web.from, &web.to), (&targets(&[("a", 6)]), &targets(&[("a", 3), ("b", 3)])));
    let load = |before, after| Load { before, after };
    assert_eq!(plan.loads(), [("a", load(7, 4)), ("b", load(1, 4))].into());
}

#[test]
fn room_that_one_step_takes_is_not_there_for_the_next() {
    let only_b = json!({
        "clusterAffinity": {"clusterNames": ["b"]},
        "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"},
    });
    let workloads = ["one", "two"].map(|name| placed_by(only_b.clone(), name, &[("a", 4)]));
    let snapshot = snapshot(&[("a", 0), ("b", 6)], workloads.into());
    let plan = rebalance(&snapshot, &all(&snapshot));
    let [one, two] = plan.steps.as_slice() else { panic!("{plan:?}") };
    assert_eq!((&one.to, &one.obstacle), (&targets(&[("b", 4)]), &None));
    assert!(!two.moves());
    assert!(two.obstacle.as_ref().unwrap().starts_with("there is room for 2 of 4"), "{two:?}");
}

#[test]
fn what_is_not_ours_to_place_stays_and_says_why() {
    let [mut foreign, mut orphan] = ["foreign", "orphan"].map(|name| placed(name, &[("a", 2)]));
    foreign.binding.spec.scheduler_name = "other".into();
    crate::claim::mark(&mut orphan.binding.metadata, None);
    let snapshot = snapshot(&[("a", 9), ("b", 9)], vec![foreign, orphan]);
    let mut asked = all(&snapshot);
    asked.insert(WorkloadReference { name: "unbound".into(), ..asked.first().unwrap().clone() });

    let plan = rebalance(&snapshot, &asked);
    assert!(!plan.steps.iter().any(PlannedMove::moves));
    let obstacles: Vec<_> = plan.steps.into_iter().filter_map(|step| step.obstacle).collect();
    let expected = [
        "it is placed by other",
        "no policy selects it any more",
        "it does not exist, or no policy selects it",
    ];
    assert_eq!(obstacles, expected);
}

#[test]
fn a_cluster_concerns_what_is_on_it_or_would_be() {
    let pinned = json!({"clusterAffinity": {"clusterNames": ["a"]}});
    let workloads = vec![placed("web", &[("a", 6)]), placed_by(pinned, "pinned", &[("a", 2)])];
    let snapshot = snapshot(&[("a", 50), ("b", 50)], workloads);
    for (cluster, names) in [("a", vec!["pinned", "web"]), ("b", vec!["web"]), ("c", vec![])] {
        let steps = rebalance_around(&snapshot, &all(&snapshot), cluster).steps;
        assert_eq!(Vec::from_iter(steps.iter().map(|step| &step.workload.name)), names);
    }
}

#[test]
fn a_drains_plan_has_the_fate_of_every_dependency() {
    let web = placed("web", &[("a", 2)]);
    let needed = |kind: &str, name: &str, parents: &[&str]| {
        let parent = |name| json!({"namespace": "shop", "name": name, "clusters": [{"name": "a"}]});
        let resource = json!({"apiVersion": "v1", "kind": kind, "namespace": "shop", "name": name});
        let spec =
            json!({"resource": resource, "requiredBy": Vec::from_iter(parents.iter().map(parent))});
        Placed { binding: typed(json!({"spec": spec})), holdings: web.holdings.clone() }
    };
    let stuck =
        placed_by(json!({"clusterAffinity": {"clusterNames": ["a"]}}), "stuck", &[("a", 1)]);
    let objects = vec![
        needed("ConfigMap", "own", &["web-deployment"]),
        needed("ConfigMap", "shared", &["web-deployment", "stuck-deployment"]),
        needed("PersistentVolumeClaim", "data", &["web-deployment"]),
        web,
        stuck,
    ];
    let plan = crate::view::drain::plan(snapshot(&[("a", 50), ("b", 50)], objects), "a");
    let fates: Vec<_> =
        plan.removals.iter().map(|it| (it.object.name.as_str(), it.outlook)).collect();
    assert_eq!(
        fates,
        [
            ("web", RemovalOutlook::Removed),
            ("own", RemovalOutlook::RemovedIfUnused),
            ("data", RemovalOutlook::KeptForData)
        ]
    );
}

#[test]
fn what_is_kept_for_a_workload_that_stays_is_not_counted_as_moving() {
    let mut agent = placed_by(json!({}), "agent", &[("a", 0), ("b", 0)]);
    agent.binding.spec.resource.kind = "DaemonSet".into();
    agent.binding.metadata.name = Some("agent-daemonset".into());
    for (other, to, summary) in [
        ("b", &[("b", 0)][..], "2 to move, 0 already in place, 0 cannot move."),
        ("a", &[("a", 0), ("b", 0)], "0 to move, 0 already in place, 1 cannot move, 1 kept."),
    ] {
        let only = json!({"clusterAffinity": {"clusterNames": ["a", other]}});
        let objects = vec![agent.clone(), placed_by(only, "web", &[("a", 1)])];
        let plan = crate::view::drain::plan(snapshot(&[("a", 50), ("b", 50)], objects), "a");
        assert_eq!(plan.steps[0].to, targets(to));
        let last = crate::view::plan::describe(&plan).pop();
        assert_eq!(last, Some(Block::line(format!("Plan for 2 workloads: {summary}"))));
    }
}

#[test]
fn a_plan_names_each_of_its_clusters_that_is_down() {
    let mut snapshot =
        snapshot(&[("a", 50), ("b", 50), ("c", 0)], vec![placed("web", &[("a", 2)])]);
    for at in [0, 2] {
        snapshot.clusters[at].status.conditions.clear();
    }
    assert_eq!(crate::view::drain::plan(snapshot, "a").down, ["a"]);
}

#[test]
fn a_plan_moves_nothing_that_a_script_or_a_webhook_cannot_count() {
    let mut web = placed("web", &[("a", 6)]);
    let conditions = &mut web.binding.status.conditions;
    evenkeel_api::condition::set(conditions, "Scheduled", false, SCRIPT_FAILED, "no answer", at(0));
    let snapshot = snapshot(&[("a", 50), ("b", 50)], vec![web]);
    let step = rebalance(&snapshot, &all(&snapshot)).steps.remove(0);
    assert_eq!((step.moves(), step.obstacle.as_deref()), (false, Some("no answer")));
}

#[test]
fn a_plan_starts_from_the_sizes_that_autoscalers_have_set() {
    let mut web = placed("web", &[("a", 2), ("b", 3)]);
    web.holdings = holdings(&[autoscaled("a", 2, 1), autoscaled("b", 3, 4)]);
    let (from, to) = (web.binding.spec.clusters.clone(), targets(&[("a", 5)]));
    let step =
        PlannedMove { workload: workload_of(&web.binding), from, to: to.clone(), obstacle: None };
    let step = step.at_real_sizes(&web);
    assert_eq!((step.from, step.to), (targets(&[("a", 1), ("b", 4)]), to));
}

#[test]
fn a_plan_adds_no_copy_that_a_quota_refuses() {
    for is_unaffordable in [false, true] {
        let mut web = placed_by(json!({}), "web", &[("a", 2)]);
        let admitted = quota::Price::of_binding(&web.binding.spec);
        let mut charge = Charge::new(admitted, quota::Version::default());
        charge.is_unaffordable = is_unaffordable;
        charge.store(&mut web.binding);
        let applied = evenkeel_api::keys::annotation::APPLIED_PLACEMENT;
        crate::object::meta::set_annotation(&mut web.binding.metadata, applied, Some("{}"));
        let snapshot = snapshot(&[("a", 50), ("b", 50)], vec![web]);
        assert_eq!(rebalance(&snapshot, &all(&snapshot)).steps[0].moves(), !is_unaffordable);
    }
}
