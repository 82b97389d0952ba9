use evenkeel_api::Work;
use evenkeel_api::keys::{annotation, label};
use serde_json::json;

use super::*;
use crate::object::manifest::Section;
use crate::object::meta;
use crate::report::status;
use crate::testing::{at, autoscaled, binding, counters, deployment, holdings, reported, stale};

/// A Deployment of 2 replicas on a and b, with every status collected.
struct Case {
    template: Template,
    binding: Binding,
    holdings: Vec<Holding>,
    unreachable: BTreeSet<String>,
}

impl Case {
    fn new(works: [Work; 2]) -> Self {
        let (mut template, mut binding) = (deployment(2), binding(&[("a", 1), ("b", 1)]));
        let (holdings, none, mut reported) =
            (holdings(&works), BTreeSet::new(), binding.status.clone());
        Section::Labels.set(&mut template.object, label::RETAIN_REPLICAS, "true");
        status::report_members(
            &mut reported,
            &binding,
            &holdings,
            &Default::default(),
            &none,
            at(0),
        );
        binding.status = reported;
        let pods: i32 = holdings.iter().filter_map(Holding::counts).map(|counts| counts.pods).sum();
        template.object["status"] = json!({"replicas": pods});
        Self { template, binding, holdings, unreachable: none }
    }

    fn live(a: i32, b: i32) -> Self {
        Self::new([autoscaled("a", 1, a), autoscaled("b", 1, b)])
    }

    fn verdict(&self) -> SyncDecision {
        verdict(&self.template, &self.binding, &self.holdings, &self.unreachable)
    }
}

fn uncollected() -> SyncDecision {
    SyncDecision::Wait(Hold::Uncollected("b".into()))
}

#[test]
fn the_members_total_is_written_when_it_differs() {
    assert_eq!(Case::live(5, 2).verdict(), SyncDecision::Write(7));
    assert_eq!(Case::live(1, 1).verdict(), SyncDecision::NothingToDo);
}

#[test]
fn a_template_status_that_lags_is_never_written() {
    let mut case = Case::live(1, 1);
    case.template.object["status"] = json!({"replicas": 1});
    assert_eq!(
        case.verdict(),
        SyncDecision::Wait(Hold::TemplateStatus { template: 1, members: 2 })
    );
}

#[test]
fn a_missing_or_empty_entry_is_not_collected_yet() {
    for status in [None, Some(json!({})), Some(json!({"replicas": 0}))] {
        let mut case = Case::live(5, 1);
        case.binding.status.aggregated_status[1].status = status;
        assert_eq!(case.verdict(), uncollected());
    }
    let mut case = Case::live(5, 1);
    case.binding.status.aggregated_status.pop();
    assert_eq!(case.verdict(), uncollected());
}

#[test]
fn no_pods_means_not_collected_unless_the_members_spec_is_zero() {
    let starting = reported(autoscaled("b", 1, 1), 1, counters(0, 0));
    assert_eq!(Case::new([autoscaled("a", 1, 5), starting]).verdict(), uncollected());
    assert_eq!(Case::live(5, 0).verdict(), SyncDecision::Write(5));
    assert_eq!(Case::live(0, 0).verdict(), SyncDecision::Wait(Hold::AllZero));
}

#[test]
fn a_report_of_an_earlier_generation_is_not_collected_yet() {
    let unobserved = reported(autoscaled("b", 1, 1), 3, json!({"replicas": 1}));
    for second in [stale(autoscaled("b", 1, 1)), unobserved] {
        assert_eq!(Case::new([autoscaled("a", 1, 5), second]).verdict(), uncollected());
    }
}

#[test]
fn scheduling_must_have_caught_up() {
    let edits: [fn(&mut Binding); 2] =
        [|it| it.metadata.generation = Some(2), |it| it.spec.replicas = 3];
    for edit in edits {
        let mut case = Case::live(5, 2);
        edit(&mut case.binding);
        assert_eq!(case.verdict(), SyncDecision::Wait(Hold::Scheduling));
    }
}

#[test]
fn a_duplicated_or_unretained_workload_is_never_written() {
    let mut duplicated = Case::live(5, 2);
    duplicated.binding.spec.placement.as_mut().unwrap().replica_scheduling = None;
    assert_eq!(duplicated.verdict(), SyncDecision::NothingToDo);

    let mut unretained = Case::live(5, 2);
    Section::Labels.remove(&mut unretained.template.object, label::RETAIN_REPLICAS);
    assert_eq!(unretained.verdict(), SyncDecision::NothingToDo);
}

#[test]
fn a_rollouts_surge_is_not_counted() {
    let surging = reported(autoscaled("b", 1, 1), 1, counters(2, 1));
    assert_eq!(Case::new([autoscaled("a", 1, 1), surging]).verdict(), SyncDecision::NothingToDo);
}

#[test]
fn a_move_or_an_outage_holds_the_total() {
    let mut moving = Case::live(5, 2);
    meta::set_annotation(&mut moving.binding.metadata, annotation::MOVE, Some("{}"));
    assert_eq!(moving.verdict(), SyncDecision::Wait(Hold::Move));

    let mut cut_off = Case::live(5, 2);
    cut_off.unreachable.insert("b".into());
    assert_eq!(cut_off.verdict(), SyncDecision::Wait(Hold::Unreachable("b".into())));
}

#[test]
fn only_a_count_that_is_not_the_members_total_is_overruled() {
    let case = Case::live(5, 2);
    for (asked, is_overruled) in [(2, false), (7, false), (10, true)] {
        let mut after = case.binding.clone();
        after.spec.replicas = asked;
        assert_eq!(
            overruled(&case.binding, &after, &case.holdings).is_some(),
            is_overruled,
            "{asked}"
        );
    }
}

#[test]
fn the_warning_does_not_say_that_a_copy_stays_when_it_goes() {
    let case = Case::live(5, 2);
    let mut after = case.binding.clone();
    (after.spec.replicas, after.spec.clusters) = (1, crate::testing::targets(&[("a", 1)]));
    let warning = overruled(&case.binding, &after, &case.holdings).unwrap();
    assert!(warning.contains("sizes (a=5)") && warning.contains("removed (b=2)"), "{warning}");

    // A count of 0 is obeyed: every copy stops.
    (after.spec.replicas, after.spec.clusters) =
        (0, crate::testing::targets(&[("a", 0), ("b", 0)]));
    let warning = overruled(&case.binding, &after, &case.holdings).unwrap();
    assert!(warning.contains("stops every copy (a=5 b=2)"), "{warning}");
}

#[test]
fn the_syncers_own_write_is_not_overruled_when_a_member_has_scaled_again() {
    let synced = Case::live(5, 2);
    let mut after = synced.binding.clone();
    after.spec.replicas = 7;
    assert_eq!(overruled(&synced.binding, &after, &Case::live(3, 2).holdings), None);
}

#[test]
fn members_that_have_yet_to_stop_do_not_undo_a_scale_to_zero() {
    let mut case = Case::live(5, 2);
    (case.template.object["spec"]["replicas"], case.binding.spec.replicas) = (json!(0), 0);
    assert_eq!(case.verdict(), SyncDecision::NothingToDo);
}
