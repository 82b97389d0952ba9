use std::time::Duration;

use evenkeel_api::{BindingStatus, Placement, PurgeMode};
use serde_json::json;

use super::*;
use crate::interpret::kinds::Run::{Begun, Finished, NothingDone, PartlyDone};
use crate::interpret::rules::Rules;
use crate::interpret::template::Template;
use crate::place::eviction::{EvictionSettings, Reviewer};
use crate::report::status;
use crate::testing::{self, Scene, at, cluster, holdings, seen, targets};
use crate::view::drain::Maintenance;
use crate::work::member::{self, ManifestResult};

fn template() -> Value {
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {}, "spec": {"parallelism": 4, "completions": 12}})
}

fn binding(shares: &[(&str, i32)]) -> Binding {
    let mut binding = testing::binding(shares);
    binding.spec.resource = Template::new(template()).unwrap().reference();
    binding
}

fn copy(cluster: &str, part: i32, run: Run) -> Work {
    let (mut work, mut object) = (testing::sent(cluster, 0), template());
    job::deal(&mut object, part);
    work.spec.workload.manifests = vec![object.clone()];
    object["status"] = match run {
        NothingDone => json!({}),
        Begun => json!({"ready": 1}),
        PartlyDone => json!({"succeeded": 1}),
        Finished => {
            json!({"succeeded": part, "conditions": [{"type": "Complete", "status": "True"}]})
        }
    };
    work.status = member::status(&work, &[ManifestResult::right(seen(&object))], Rules::of, at(0));
    work
}

fn confined(
    binding: &Binding,
    works: &[Work],
    fleet: &[&str],
    decided: &[(&str, i32)],
    occasion: Occasion,
) -> Result<Vec<TargetCluster>, Obstacle> {
    let fleet: Vec<_> = fleet.iter().map(|name| cluster(name, 9)).collect();
    confine(binding, &holdings(works), &Vec::from_iter(&fleet), targets(decided), occasion)
}

#[test]
fn completions_follow_the_shares_and_are_dealt_once() {
    let (a, b) = (copy("a", 3, NothingDone), copy("b", 9, NothingDone));
    for (shares, works, expected) in [
        (vec![("b", 3), ("a", 1)], vec![], json!({"a": 3, "b": 9})),
        (vec![("a", 1), ("b", 3)], vec![b.clone()], json!({"a": 3, "b": 9})),
        (vec![("a", 3), ("b", 1)], vec![a.clone(), b.clone()], json!({"a": 3, "b": 9})),
        (vec![("a", 1), ("c", 2), ("d", 1)], vec![a, b], json!({"a": 3, "b": 9, "c": 6, "d": 3})),
    ] {
        assert_eq!(json!(parts(&template(), &binding(&shares), &works)), expected);
    }
}

#[test]
fn a_divided_job_changes_clusters_only_where_no_work_is_lost_or_repeated() {
    use Occasion::{Other, Rebalancing, Scaling};
    let (all, without_b) = (&["a", "b", "c"][..], &["a", "c"][..]);
    let (swap, drop_b) = (&[("a", 1), ("c", 3)][..], &[("a", 4)][..]);
    let (done, untaken) =
        (Obstacle::WorkDone { cluster: "b".into() }, Obstacle::NoTaker { cluster: "b".into() });
    for (run, fleet, decided, occasion, expected) in [
        (NothingDone, all, swap, Other, Ok(swap)),
        (NothingDone, all, drop_b, Other, Err(untaken)),
        (NothingDone, all, &[("a", 1), ("b", 1), ("c", 2)], Other, Ok(&[("a", 2), ("b", 2)])),
        (NothingDone, all, swap, Scaling, Ok(&[("a", 2), ("b", 2)])),
        (PartlyDone, all, swap, Other, Err(done.clone())),
        (PartlyDone, without_b, swap, Other, Ok(swap)),
        (PartlyDone, without_b, drop_b, Other, Ok(drop_b)),
        (Finished, all, swap, Other, Ok(drop_b)),
        (Finished, all, &[("c", 4)], Other, Ok(&[("c", 4)])),
        (Finished, all, swap, Rebalancing, Err(done)),
    ] {
        let works = [copy("a", 6, NothingDone), copy("b", 6, run)];
        let placed = confined(&binding(&[("a", 2), ("b", 2)]), &works, fleet, decided, occasion);
        assert_eq!(placed, expected.map(targets), "{run:?} {decided:?}");
    }
}

#[test]
fn a_finished_whole_copy_is_not_replaced() {
    let mut binding = binding(&[("a", 4), ("b", 4)]);
    binding.spec.placement = None;
    let (swap, grow) = (&[("a", 4), ("c", 4)][..], &[("a", 4), ("b", 4), ("c", 4)][..]);
    for (runs, decided, expected) in [
        ([NothingDone, NothingDone], swap, swap),
        ([NothingDone, Finished], swap, &swap[..1]),
        ([NothingDone, Finished], grow, grow),
        ([Finished, Finished], grow, &grow[..2]),
    ] {
        let works = [copy("a", 12, runs[0]), copy("b", 12, runs[1])];
        assert_eq!(
            confined(&binding, &works, &["a", "b", "c"], decided, Occasion::Other),
            Ok(targets(expected))
        );
    }
}

#[test]
fn only_work_that_is_all_done_leaves_a_drained_cluster_with_nowhere_to_go() {
    let mut fleet = ["a", "b"].map(|name| cluster(name, 9));
    fleet.iter_mut().for_each(|it| Maintenance::Drain.apply(it, at(0)));
    for (run, is_divided) in
        [(NothingDone, true), (Begun, false), (Finished, true), (Finished, false)]
    {
        let mut binding = binding(&[("a", 2), ("b", 2)]);
        if !is_divided {
            binding.spec.placement = Some(Placement::default());
            meta::set_annotation(&mut binding.metadata, annotation::APPLIED_PLACEMENT, Some("{}"));
        }
        let held = holdings(&[copy("a", 6, Finished), copy("b", 6, run)]);
        let placed = Scene::new(&fleet, &held).place(&mut binding, None);
        if run == Finished {
            assert_eq!((placed, &binding.spec.clusters[..]), (Ok(()), &[][..]));
            assert_eq!(Vec::from_iter(retired(&binding).keys()), ["a", "b"]);
            assert_eq!(Scene::new(&fleet, &[]).place(&mut binding, None), Ok(()));
        } else {
            assert!(placed.is_err() && binding.spec.clusters.len() == 2, "{run:?}");
        }
    }
}

#[test]
fn a_finished_copy_with_nowhere_to_go_leaves_for_a_drain_alone() {
    let evict = |binding: &mut Binding| {
        let task = json!({"fromCluster": "a", "reason": "ApplicationFailure", "producer": "test"});
        binding.spec.graceful_eviction_tasks = testing::typed(json!([task]));
    };
    let edit = |binding: &mut Binding| {
        binding.spec.placement =
            testing::typed(json!({"clusterAffinity": {"clusterNames": ["z"]}}));
    };
    for (change, is_drained) in
        [(&evict as &dyn Fn(&mut Binding), false), (&edit, false), (&edit, true)]
    {
        let (mut binding, mut fleet) = (binding(&[("a", 4)]), [cluster("a", 9)]);
        change(&mut binding);
        if is_drained {
            Maintenance::Drain.apply(&mut fleet[0], at(0));
        }
        let held = holdings(&[copy("a", 12, Finished)]);
        assert_eq!(Scene::new(&fleet, &held).place(&mut binding, None).is_ok(), is_drained);
        assert_eq!(binding.spec.is_placed_on("a"), !is_drained);
        assert_eq!(retired(&binding).contains_key("a"), is_drained);
    }
}

#[test]
fn an_eviction_keeps_a_finished_copy_until_its_cluster_is_drained() {
    let (mut binding, mut member) = (binding(&[("a", 4)]), cluster("a", 9));
    let task = json!({"fromCluster": "a", "reason": "ApplicationFailure", "producer": "test"});
    binding.spec.graceful_eviction_tasks = testing::typed(json!([task]));
    binding.spec.clusters.clear();
    let holdings = &holdings(&[copy("a", 12, Finished)]);
    retire(&mut binding, holdings);
    let (purge_mode, timeout) = (PurgeMode::Gracefully, Duration::from_secs(600));
    let settings =
        EvictionSettings { by_taints: true, purge_mode, timeout, preserves_state: false };
    for (action, is_kept) in [(Maintenance::Cordon, true), (Maintenance::Drain, false)] {
        action.apply(&mut member, at(0));
        Reviewer { settings, clusters: &[&member], holdings, now: at(0) }
            .review(&mut binding, || true);
        assert_eq!(crate::moves::kept(&binding).contains("a"), is_kept);
    }
}

#[test]
fn a_finished_copy_counts_after_it_has_gone() {
    let mut binding = binding(&[("c", 4)]);
    retire(&mut binding, &holdings(&[copy("a", 3, PartlyDone), copy("b", 9, Finished)]));
    assert_eq!(json!(parts(&template(), &binding, &[])), json!({"b": 9, "c": 3}));

    let template = Template::new(template()).unwrap();
    for (works, succeeded, is_complete) in
        [(vec![], 9, false), (vec![copy("c", 3, Finished)], 12, true)]
    {
        let mut reported = BindingStatus::default();
        status::report_members(
            &mut reported,
            &binding,
            &holdings(&works),
            &BTreeMap::new(),
            &[].into(),
            at(0),
        );
        let summed = status::of_template(
            &template,
            &binding,
            &reported,
            &Default::default(),
            status::DuplicatedStatus::LeastAdvanced,
            at(0),
        )
        .unwrap()
        .unwrap();
        assert_eq!(summed["succeeded"], succeeded);
        assert_eq!(summed["conditions"][0]["type"] == "Complete", is_complete);
    }
}

#[test]
fn a_job_at_work_finishes_where_it_is_even_if_that_is_down() {
    let (mut binding, mut fleet) = (binding(&[("a", 4)]), [cluster("a", 9), cluster("b", 9)]);
    let leave = |binding: &Binding, fleet: &[Cluster], held: Vec<Holding>| {
        confine(binding, &held, &Vec::from_iter(fleet), targets(&[("b", 4)]), Occasion::Other).err()
    };
    let (begun, at_work) =
        (holdings(&[copy("a", 12, Begun)]), Obstacle::AtWork { cluster: "a".into() });
    assert_eq!(leave(&binding, &fleet, begun.clone()), Some(at_work.clone()));
    let mut unready = holdings(&[copy("a", 12, NothingDone)]);
    assert_eq!(leave(&binding, &fleet, unready.clone()), None);
    unready[0].has_begun = true;
    assert_eq!(leave(&binding, &fleet, unready), Some(at_work));

    fleet[0].status.conditions.clear();
    assert!(matches!(leave(&binding, &fleet, begun.clone()), Some(Obstacle::Pinned { .. })));
    Traits { movable: Some(true), ..Traits::default() }.store(&mut binding);
    assert_eq!(leave(&binding, &fleet, begun), None);
}

#[test]
fn a_pod_that_waits_or_only_crashes_is_not_at_work() {
    for (phase, state, wanted) in [
        ("Pending", "waiting", false),
        ("Running", "waiting", false),
        ("Running", "running", true),
        ("Succeeded", "terminated", true),
        ("Failed", "terminated", false),
    ] {
        let pod =
            json!({"status": {"phase": phase, "containerStatuses": [{"state": {state: {}}}]}});
        assert_eq!(is_at_work(&pod), wanted, "{phase} {state}");
    }
    for (state, wanted) in [("running", true), ("waiting", false)] {
        let status = json!({"phase": "Pending", "initContainerStatuses": [{"state": {state: {}}}]});
        assert_eq!(is_at_work(&json!({"status": status})), wanted, "an init container {state}");
    }
}
