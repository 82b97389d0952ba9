use evenkeel_api::keys::annotation;
use evenkeel_api::{Time, Work};
use serde_json::json;

use super::*;
use crate::binding::conditions::PODS_STARTING;
use crate::claim::activation;
use crate::moves;
use crate::object::manifest::Section;
use crate::object::meta;
use crate::testing::{at, binding, deployment, holdings, running, stale, typed};
use crate::work::removal::RemovalOrder;

/// A Deployment of 4 that is up to date in two clusters.
struct Case {
    template: Template,
    binding: Binding,
    works: Vec<Work>,
    obstacles: Obstacles,
    down: BTreeSet<String>,
    is_followed: bool,
    halted_by: Option<&'static str>,
}

impl Case {
    fn new() -> Self {
        let (template, mut binding) = (deployment(4), binding(&[("a", 2), ("b", 2)]));
        let digest = activation::digest(&template);
        meta::set_annotation(&mut binding.metadata, annotation::TEMPLATE_DIGEST, Some(&digest));
        let works = vec![running("a", 2, 2), running("b", 2, 2)];
        let (obstacles, down) = Default::default();
        Self { template, binding, works, obstacles, down, is_followed: true, halted_by: None }
    }

    fn report(&mut self) -> &BindingStatus {
        let Self { template, binding, works, is_followed, halted_by, .. } = &*self;
        let (mut status, holdings) = (binding.status.clone(), &holdings(works));
        report_members(&mut status, binding, holdings, &self.obstacles, &self.down, at(0));
        report_notices(&mut status, template, binding, holdings, &BTreeSet::new(), at(0));
        let (is_followed, halted_by) = (*is_followed, *halted_by);
        let sending = DeliveryState {
            template,
            binding,
            works,
            holdings,
            is_followed,
            halted_by,
            behind: &BTreeMap::new(),
        };
        report_delivery(&mut status, &sending, at(0));
        self.binding.status = status;
        &self.binding.status
    }

    fn shown(&self, duplicated: DuplicatedStatus) -> Value {
        let Self { template, binding, .. } = self;
        of_template(template, binding, &binding.status, &Verdict::default(), duplicated, at(0))
            .unwrap()
            .unwrap()
    }

    fn set(&mut self, type_: &str, holds: bool, reason: &str) {
        condition::set(&mut self.binding.status.conditions, type_, holds, reason, "why", at(0));
    }

    fn leave_in(&mut self, cluster: &str) {
        let mut spare = stale(running(cluster, 2, 0));
        RemovalOrder::write(Some(RemovalOrder::Spare), &mut spare.metadata);
        condition::set(&mut spare.status.conditions, "Kept", true, "Data", "it holds data", at(0));
        self.works.push(spare);
    }
}

type Edit = fn(&mut Case);

#[test]
fn fully_applied_means_the_latest_version_everywhere() {
    let cases: [(Edit, Option<&str>); 15] = [
        (|_| {}, None),
        (|it| it.leave_in("c"), None),
        (|it| it.is_followed = false, None),
        (|it| it.set(SCHEDULED, false, "Pinned"), None),
        (|it| it.works[1] = stale(running("b", 2, 2)), Some("it has not answered yet")),
        (|it| it.works.truncate(1), Some("it has not answered yet")),
        (|it| it.obstacles = [("b".into(), "bad override".into())].into(), Some("bad override")),
        (|it| it.halted_by = Some("a script failed"), Some("a script failed")),
        (
            |it| (it.is_followed, it.template) = (false, deployment(5)),
            Some("no policy is in force"),
        ),
        (
            |it| {
                it.obstacles = [("b".into(), "bad override".into())].into();
                it.report();
                (it.is_followed, it.obstacles) = (false, Obstacles::new());
                it.report();
            },
            Some("it was behind when the policy ceased"),
        ),
        (
            |it| {
                it.binding.spec.replicas = 9;
                it.set(SCHEDULED, false, "Unschedulable");
            },
            Some("An edit of the size or the policy could not be placed: why"),
        ),
        (
            |it| {
                it.binding.spec.placement = typed(
                    json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}),
                );
                it.set(SCHEDULED, false, "NoClusterFit");
            },
            Some("An edit of the size or the policy could not be placed: why"),
        ),
        (
            |it| it.binding.spec.placement = typed(json!({})),
            Some("it is placed with 2 replicas, not 4"),
        ),
        (
            |it| {
                it.binding.spec.clusters[1].replicas = 5;
                it.set(moves::MOVING, true, "Paused");
            },
            Some("the move has stopped with 2 of its 5 replicas sent"),
        ),
        (
            |it| {
                let manifest = &mut it.works[1].spec.workload.manifests[0];
                Section::Annotations.set(manifest, annotation::TEMPLATE_GENERATION, "1");
                it.template.meta.generation = Some(2);
            },
            Some("its Work is of an earlier one"),
        ),
    ];
    for (number, (edit, cause)) in cases.into_iter().enumerate() {
        let mut case = Case::new();
        edit(&mut case);
        let shown = condition::find(&case.report().conditions, FULLY_APPLIED).unwrap();
        assert_eq!(shown.status == "True", cause.is_none(), "{number}: {shown:?}");
        assert!(shown.message.contains(cause.unwrap_or("Every member")), "{number}: {shown:?}");
    }
}

#[test]
fn a_cluster_that_is_down_or_left_adds_nothing_ready() {
    let cases: [(Edit, [i64; 2], bool); 3] = [
        (|_| {}, [4, 4], false),
        (|it| it.down = ["b".into()].into(), [4, 2], true),
        (|it| it.leave_in("c"), [4, 4], false),
    ];
    for (edit, counts, is_stale) in cases {
        let mut case = Case::new();
        edit(&mut case);
        let status = case.report().clone();
        let summed = case.shown(DuplicatedStatus::LeastAdvanced);
        assert_eq!([&summed["replicas"], &summed["availableReplicas"]], counts);
        assert_eq!(condition::find(&status.conditions, STALE).is_some(), is_stale);
        assert_eq!(status.aggregated_status[1].health == Some(Health::Unknown), is_stale);
        assert!(is_settled(&holdings(&case.works)));
    }
}

#[test]
fn a_small_whole_copy_counts_as_full_only_if_it_is_meant_to_be_small() {
    use DuplicatedStatus::{LeastAdvanced, Sum};
    let cases: [(Edit, DuplicatedStatus, i64); 6] = [
        (|_| {}, LeastAdvanced, 4),
        (|_| {}, Sum, 6),
        (|it| it.down = ["b".into()].into(), LeastAdvanced, 0),
        (|it| it.works.truncate(1), LeastAdvanced, 0),
        (|it| it.binding.spec.clusters[1].replicas = 2, LeastAdvanced, 2),
        (|it| MoveRecord::default().store(&mut it.binding), LeastAdvanced, 2),
    ];
    for (number, (edit, duplicated, available)) in cases.into_iter().enumerate() {
        let mut case = Case::new();
        case.binding.spec.placement = typed(json!({}));
        case.binding.spec.clusters.iter_mut().for_each(|target| target.replicas = 4);
        case.works[0] = running("a", 4, 4);
        edit(&mut case);
        case.report();
        let shown = case.shown(duplicated)["availableReplicas"].as_i64();
        assert_eq!(shown.unwrap_or(0), available, "{number}");
    }
}

#[test]
fn a_report_of_any_kind_loses_its_claims_to_be_ready() {
    let conditions = |status| json!({"conditions": [{"type": "Ready", "status": status}, {"type": "Complete", "status": "True"}]});
    let untouched = json!({"replicas": 3, "desiredHealthy": 2, "alreadyDone": 1, "unreadyPods": 1, "notReady": 1});
    for (mut report, expected) in [
        (
            json!({"numberReady": 2, "numberAvailable": 2}),
            json!({"numberReady": 0, "numberAvailable": 0, "numberUnavailable": 2}),
        ),
        (json!({"active": 2, "ready": 2}), json!({"active": 2, "ready": 0})),
        (
            json!({"currentHealthy": 2, "disruptionsAllowed": 1}),
            json!({"currentHealthy": 0, "disruptionsAllowed": 0}),
        ),
        (
            json!({"shards": [{"readyInstances": 2, "ready": true}]}),
            json!({"shards": [{"readyInstances": 0, "ready": false}]}),
        ),
        (conditions("True"), conditions("Unknown")),
        (untouched.clone(), untouched),
    ] {
        outage::withdraw_readiness(&mut report);
        assert_eq!(report, expected);
    }
}

#[test]
fn a_notice_stands_only_while_it_holds() {
    fn say(case: &mut Case, type_: &str) {
        condition::set(&mut case.works[0].status.conditions, type_, true, "Any", "so", at(0));
    }
    fn delete(case: &mut Case, finalizer: &str) {
        case.template.meta.deletion_timestamp = Some(Time(at(0)));
        case.template.meta.finalizers = Some(vec![finalizer.into()]);
    }
    fn retype(case: &mut Case, api_version: &str) {
        case.template =
            Template::new(json!({"apiVersion": api_version, "kind": "Queue", "metadata": {}}))
                .unwrap();
    }
    let cases: [(Edit, Option<[&str; 2]>); 7] = [
        (|it| say(it, "Contested"), Some(["Contested", "in a: so"])),
        (|it| say(it, "Autoscaled"), Some(["Autoscaled", "in a: so"])),
        (|it| it.leave_in("c"), Some(["Kept", "left in c: it holds data"])),
        (|it| delete(it, "example.com/backup"), Some(["DeletionHeld", "example.com/backup"])),
        (|it| delete(it, "foregroundDeletion"), None),
        (|it| retype(it, "example.com/v1"), Some(["Divided", "a whole copy"])),
        (|it| retype(it, "networking.k8s.io/v1"), None),
    ];
    for (edit, expected) in cases {
        let (mut case, mut mended) = (Case::new(), Case::new());
        edit(&mut case);
        let shown = Notice::all(&case.report().conditions);
        assert_eq!(
            Vec::from_iter(shown.iter().map(|it| it.kind)),
            Vec::from_iter(expected.map(|it| it[0]))
        );
        assert!(
            shown.iter().zip(expected).all(|(it, [_, text])| it.message.contains(text)),
            "{shown:?}"
        );
        mended.binding.status = case.binding.status;
        assert_eq!(Notice::all(&mended.report().conditions), []);
    }
}

#[test]
fn pods_are_found_for_every_kind_that_runs_them() {
    let labels = json!({"matchLabels": {"app": "web"}});
    let runs =
        json!({"matchExpressions": [{"key": "job-name", "operator": "In", "values": ["run-1"]}]});
    let labelled = |selector: &Value| Some(PodSearch::Labelled(typed(selector.clone())));
    for (api_version, kind, spec, search) in [
        ("v1", "Pod", json!({}), Some(PodSearch::Itself)),
        ("batch/v1", "Job", json!({"selector": labels, "template": {}}), labelled(&labels)),
        ("v1", "ReplicationController", json!({"selector": {"app": "web"}}), labelled(&labels)),
        ("batch/v1", "CronJob", json!({}), labelled(&runs)),
        ("policy/v1", "PodDisruptionBudget", json!({"selector": labels}), None),
    ] {
        let object = json!({"apiVersion": api_version, "kind": kind, "spec": spec, "status": {"active": [{"name": "run-1"}]}});
        assert_eq!(PodSearch::of(&object), search, "{kind}");
    }
}

#[test]
fn looks_at_an_ailing_copy_grow_rarer() {
    let mut case = Case::new();
    case.report();
    let seconds = |case: &Case| {
        [0, 60, 9000].map(|now| next_look(&case.template, &case.binding, at(now)).as_secs())
    };
    assert_eq!(seconds(&case), [5, 15, 30]);
    let trouble = StartFailure { cluster: "a".into(), cause: "not one word: at all".into() };
    report_troubles(&mut case.binding.status, &[trouble], at(0));
    assert_eq!(seconds(&case), [5, 15, 120]);
    let status = &case.binding.status;
    assert_eq!(condition::find(&status.conditions, PODS_STARTING).unwrap().reason, "CannotStart");
    assert_eq!(["a", "b"].map(|name| blames_any(status, [name].into_iter())), [true, false]);
}

#[test]
fn only_the_latest_lasting_failure_among_events_is_trouble() {
    let event = |reason, count, second| {
        typed(json!({
            "metadata": {}, "involvedObject": {}, "reason": reason, "message": "so", "count": count, "lastTimestamp": at(second),
        }))
    };
    for (events, trouble) in [
        (
            vec![event("FailedCreate", 1, 1), event("SuccessfulCreate", 1, 1)],
            Some("FailedCreate: so"),
        ),
        (vec![event("FailedCreate", 1, 1), event("SuccessfulCreate", 1, 2)], None),
        (vec![event("FailedMount", 1, 1), event("Pulled", 1, 2)], Some("FailedMount: so")),
        (vec![event("Unhealthy", 2, 1)], None),
        (vec![event("Unhealthy", 12, 1)], Some("Unhealthy: so")),
    ] {
        assert_eq!(event_trouble(&events).as_deref(), trouble);
    }
}

#[test]
fn a_kind_with_no_selector_speaks_for_itself() {
    for (status, trouble) in [("False", Some("NoDisk: so")), ("True", None)] {
        let ready = json!({"type": "Ready", "status": status, "reason": "NoDisk", "message": "so"});
        assert_eq!(own_trouble(&json!({"status": {"conditions": [ready]}})).as_deref(), trouble);
    }
}

#[test]
fn a_failed_copy_that_is_kept_for_inspection_does_not_count_on_the_template() {
    for (suppress_deletion, replicas) in [(true, 4), (false, 6)] {
        let mut case = Case::new();
        case.works.push(running("c", 2, 0));
        case.binding.spec.graceful_eviction_tasks = typed(json!([{
            "fromCluster": "c", "reason": "ApplicationFailure", "producer": "hub",
            "suppressDeletion": suppress_deletion,
        }]));
        case.report();
        assert_eq!(case.shown(DuplicatedStatus::Sum)["replicas"], replicas);
    }
}
