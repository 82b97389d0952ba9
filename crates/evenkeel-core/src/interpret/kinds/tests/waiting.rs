//! What those who wait on a template conclude, beside what they would in each member.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const GENERATION: i64 = 5;

/// One copy's `spec.replicas`, and its pods: all, updated, ready and available.
#[derive(Clone, Copy, Debug)]
struct Copy {
    size: i64,
    pods: [i64; 4],
    has_edit: bool,
}

impl Copy {
    fn of(size: i64, pods: [i64; 4]) -> Self {
        Self { size, pods, has_edit: true }
    }

    fn object(self, template: &Value) -> Value {
        let [all, updated, ready, available] = self.pods;
        let mut copy = template.clone();
        let sent = GENERATION - i64::from(!self.has_edit);
        copy["metadata"] = json!({"generation": 2, "annotations": {"resourcetemplate.karmada.io/generation": sent.to_string()}});
        copy["spec"]["replicas"] = json!(self.size);
        let progress = if self.pods == [self.size; 4] {
            "NewReplicaSetAvailable"
        } else {
            "ReplicaSetUpdated"
        };
        copy["status"] = json!({
            "observedGeneration": 2, "replicas": all, "fullyLabeledReplicas": all, "updatedReplicas": updated,
            "readyReplicas": ready, "availableReplicas": available,
            "conditions": [
                {"type": "Available", "status": if available >= self.size { "True" } else { "False" }},
                {"type": "Progressing", "status": "True", "reason": progress},
            ],
        });
        copy
    }
}

fn template(kind: &str, replicas: i64, partition: i64) -> Value {
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": partition}});
    let spec = json!({"replicas": replicas, "updateStrategy": strategy});
    let status = json!({"observedGeneration": GENERATION - 1});
    object(
        "apps/v1",
        kind,
        json!({"metadata": {"generation": GENERATION}, "spec": spec, "status": status}),
    )
}

fn shown(template: &Value, copies: &[Copy], tally: Tally) -> Value {
    let report = |copy: &Copy| of(template).reflect(&copy.object(template)).unwrap();
    let mut hub = template.clone();
    hub["status"] =
        tallied(template, &reporting(&Vec::from_iter(copies.iter().map(report))), tally);
    hub
}

fn pods(object: &Value) -> [i64; 4] {
    ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"]
        .map(|name| number(&object["status"], name))
}

/// Whether the object is done for kstatus, and for kubectl, whose tests Argo CD shares.
fn verdicts(object: &Value) -> [bool; 2] {
    let (spec, status) = (&object["spec"], &object["status"]);
    let (size, [all, updated, ready, available]) = (number(spec, "replicas"), pods(object));
    let [kstatus, kubectl] = match object["kind"].as_str().unwrap() {
        "Deployment" => [
            all == size
                && updated.min(ready) >= size
                && available >= updated
                && holds(status, "Available")
                && condition(status, "Progressing")["reason"] == "NewReplicaSetAvailable",
            updated >= size && all <= updated && available >= updated,
        ],
        "StatefulSet" => {
            let due = size - number(&spec["updateStrategy"]["rollingUpdate"], "partition");
            [all == size && ready >= size && updated >= due, ready >= size && updated >= due]
        }
        _ => [
            all <= size && ready.min(available).min(number(status, "fullyLabeledReplicas")) >= size,
            available >= size,
        ],
    };
    let observed = number(status, "observedGeneration");
    let is_observed = observed == object["metadata"]["generation"];
    [kstatus && (is_observed || observed == 0), kubectl && is_observed]
}

prop_compose! {
    /// Mostly done, or nearly, since that is where a wrong answer is near.
    fn any_copy()(
        size in prop_oneof![2 => Just(3), 1 => 0..8_i64],
        surplus in prop_oneof![4 => Just(0), 1 => -2..3_i64],
        lacks in prop::array::uniform3(prop_oneof![6 => Just(0), 1 => 1..3_i64]),
        has_edit in prop::bool::weighted(0.9),
    ) -> Copy {
        let (all, [old, unready, fresh]) = (size + surplus, lacks);
        let pods = [all, all - old, all - unready, all - unready - fresh].map(|count| count.max(0));
        Copy { size, pods, has_edit }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whole_copies_are_done_on_the_hub_when_they_are_in_every_member(
        kind in prop::sample::select(&["Deployment", "StatefulSet", "ReplicaSet"]),
        partition in 0..3_i64,
        is_new: bool,
        copies in prop::collection::vec(any_copy(), 1..4),
    ) {
        // A new StatefulSet has no older pods for a partition to hold back.
        let mut template = template(kind, 3, if is_new { 0 } else { partition });
        if is_new {
            template["status"] = json!({});
        }
        let hub = shown(&template, &copies, WHOLE);
        let everywhere = |tool: usize| {
            copies.iter().all(|copy| copy.has_edit && verdicts(&copy.object(&template))[tool])
        };
        let [kstatus, kubectl] = verdicts(&hub);
        if copies.iter().all(|copy| copy.size == 0 && copy.pods == [0; 4]) {
            prop_assert_eq!(pods(&hub), [0; 4], "ready with no pod anywhere");
            return Ok(());
        }
        prop_assert_eq!(kstatus, everywhere(0), "kstatus, of {}", hub["status"]);
        prop_assert!(!kubectl || everywhere(1), "kubectl is early: {}", hub["status"]);
        prop_assert!(kubectl || !everywhere(0), "kubectl is late: {}", hub["status"]);

        let [all, updated, ready, available] = pods(&hub);
        prop_assert!(updated.max(ready) <= all && available <= ready, "refused: {}", hub["status"]);
    }
}

#[test]
fn whole_copies_show_the_counts_of_the_one_that_is_furthest_behind() {
    let growing = Tally::LeastAdvanced { sizes_are_final: false };
    for (second, tally, expected) in [
        (Copy::of(4, [4; 4]), WHOLE, [4; 4]),
        (Copy::of(4, [4; 4]), Tally::Sum, [8; 4]),
        (Copy::of(4, [3, 3, 2, 1]), WHOLE, [3, 3, 2, 1]),
        (Copy::of(4, [5, 1, 4, 4]), WHOLE, [5, 1, 4, 4]),
        (Copy::of(2, [2; 4]), WHOLE, [4; 4]),
        (Copy::of(2, [2; 4]), growing, [2; 4]),
        (Copy::of(8, [8, 8, 7, 4]), WHOLE, [4, 4, 3, 2]),
    ] {
        let hub = shown(&template("Deployment", 4, 0), &[Copy::of(4, [4; 4]), second], tally);
        assert_eq!(pods(&hub), expected, "{second:?} {tally:?}");
    }
}

#[test]
fn a_daemon_set_waits_for_a_member_that_was_added_later() {
    let mut set = template("DaemonSet", 0, 0);
    set["status"]["observedGeneration"] = json!(GENERATION);
    let up =
        json!({"generation": 1, "observedGeneration": 1, "resourceTemplateGeneration": GENERATION});
    for (second, observed) in [(up.clone(), GENERATION), (Value::Null, GENERATION - 1)] {
        let status = tallied(&set, &reporting(&[up.clone(), second]), WHOLE);
        assert_eq!(status["observedGeneration"], observed);
    }
}

#[test]
fn a_whole_job_shows_the_copy_that_is_furthest_behind() {
    let done = json!({"succeeded": 3, "failed": 1, "conditions": [{"type": "Complete", "status": "True"}]});
    let members = reporting(&[done, json!({"succeeded": 1, "active": 2, "ready": 1})]);
    let job = object("batch/v1", "Job", json!({"spec": {"completions": 3}}));
    let expected = json!({"succeeded": 1, "failed": 1, "active": 2, "ready": 1});
    assert_eq!(tallied(&job, &members, WHOLE), expected);
}

#[test]
fn the_first_address_waits_for_every_member_and_then_none_is_taken_away() {
    let address = json!({"loadBalancer": {"ingress": [{"hostname": "a"}]}});
    let members = reporting(&[address.clone(), json!({"loadBalancer": {}})]);
    let mut ingress = object("networking.k8s.io/v1", "Ingress", json!({}));
    assert_eq!(tallied(&ingress, &members, WHOLE), json!({"loadBalancer": {}}));
    assert_eq!(tallied(&ingress, &members, Tally::Sum), address);
    ingress["status"] = address.clone();
    assert_eq!(tallied(&ingress, &members, WHOLE), address);
}

#[test]
fn an_autoscaler_and_a_budget_have_the_conditions_that_argo_cd_waits_for() {
    let able = |verdict| json!({"conditions": [{"type": "AbleToScale", "status": verdict}]});
    let spare = |pods| json!({"disruptionsAllowed": pods});
    let (autoscaler, budget) = ("HorizontalPodAutoscaler", "PodDisruptionBudget");
    for (api_version, kind, reports, expected) in [
        ("autoscaling/v2", autoscaler, [able("True"), able("True")], Some("True")),
        ("autoscaling/v2", autoscaler, [able("True"), json!({"currentReplicas": 1})], Some("True")),
        ("autoscaling/v2", autoscaler, [able("True"), json!({})], Some("Unknown")),
        ("autoscaling/v2", autoscaler, [able("False"), json!({})], Some("False")),
        ("autoscaling/v1", autoscaler, [json!({}), json!({})], None),
        ("policy/v1", budget, [spare(0), spare(1)], Some("True")),
        ("policy/v1", budget, [spare(0), spare(0)], Some("False")),
    ] {
        let template = object(api_version, kind, json!({}));
        let reports = reports.map(|it| of(&template).reflect(&json!({"status": it})).unwrap());
        let status = summed(&template, &reporting(&reports));
        assert_eq!(status["conditions"][0]["status"].as_str(), expected, "{reports:?}");
    }
}
