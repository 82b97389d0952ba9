use evenkeel_api::Health::{Healthy, Unhealthy, Unknown};

use super::*;

const WHOLE: Tally = Tally::LeastAdvanced { sizes_are_final: true };

fn rollout(size: i32, available: i32, phase: &str) -> Value {
    let status = json!({
        "observedGeneration": "2", "phase": phase, "message": phase, "replicas": size,
        "HPAReplicas": size, "updatedReplicas": size, "availableReplicas": available,
    });
    object(ROLLOUT, json!({"replicas": size}), status)
}

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn release(ready: &str, observed: i64) -> Value {
    let condition = json!({"type": "Ready", "status": ready, "message": "helm", "observedGeneration": observed});
    let status =
        json!({"observedGeneration": observed, "conditions": [condition], "inventory": {}});
    object(RELEASE, json!({}), status)
}

#[test]
fn health_is_what_serves_for_the_present_spec() {
    let up = || rollout(3, 3, "Healthy");
    let lent = json!({
        "metadata": {"annotations": {"rollout.argoproj.io/workload-generation": "8"}},
        "status": {"workloadObservedGeneration": "7"},
    });
    let clone_set = |expected| {
        let status = json!({"observedGeneration": 2, "availableReplicas": 4, "updatedReplicas": 1, "expectedUpdatedReplicas": expected});
        object(CLONE_SET, json!({"replicas": 4}), status)
    };
    let united = json!({"observedGeneration": 2, "readyReplicas": 1, "updatedReplicas": 1});
    let flink = |state| object(FLINK, json!({}), json!({"jobStatus": {"state": state}}));
    let suspended = || json!({"spec": {"suspend": true}});
    let oci = "source.toolkit.fluxcd.io/v1 HelmRepository";
    for (object, wanted) in [
        (up(), Healthy),
        (rollout(3, 3, "Paused"), Healthy),
        (rollout(3, 2, "Healthy"), Unhealthy),
        (rollout(3, 3, "Degraded"), Unhealthy),
        (with(up(), json!({"status": {"observedGeneration": "1"}})), Unhealthy),
        (with(up(), lent), Unhealthy),
        (clone_set(1), Healthy),
        (clone_set(4), Unhealthy),
        (object(UNITED, json!({}), united), Healthy),
        (release("True", 2), Healthy),
        (release("True", 1), Unknown),
        (release("False", 2), Unhealthy),
        (with(release("True", 1), suspended()), Healthy),
        (with(release("False", 1), suspended()), Unhealthy),
        (object(oci, json!({"type": "oci"}), Value::Null), Healthy),
        (flink("RUNNING"), Healthy),
        (flink("RESTARTING"), Unhealthy),
        (
            object(RAY_CLUSTER, json!({}), json!({"state": "ready", "observedGeneration": 1})),
            Healthy,
        ),
        (object(RAY_CLUSTER, json!({}), holding("HeadPodReady")), Unhealthy),
    ] {
        assert_eq!(kinds::of(&object).health(&object), wanted, "{object}");
    }
}

#[test]
fn a_rollout_in_mid_release_shrinks_blindly() {
    let canary = json!({"status": {"updatedReplicas": 1, "stableRS": "a", "currentPodHash": "b"}});
    for (copy, wanted) in
        [(rollout(3, 2, "Progressing"), false), (with(rollout(3, 2, "Paused"), canary), true)]
    {
        let rules = kinds::of(&copy);
        let report = rules.reflect(&copy).unwrap();
        let counts = rules.counts(&report).unwrap();
        assert_eq!((counts.desired, counts.available, counts.observed), (3, 2, true));
        assert_eq!([counts.shrinks_blindly, rules.is_mid_release(&report)], [wanted; 2]);
    }
}

#[test]
fn a_rollout_is_healthy_on_the_hub_only_when_it_is_in_every_member() {
    let template = object(ROLLOUT, json!({"replicas": 5}), Value::Null);
    let old = json!({"metadata": {"annotations": {"resourcetemplate.karmada.io/generation": "1"}}});
    for (second, wanted) in [
        (rollout(2, 2, "Healthy"), json!(["Healthy", "Healthy", 5, "2"])),
        (rollout(2, 2, "Paused"), json!(["Paused", "in b: Paused", 5, "2"])),
        (rollout(2, 1, "Degraded"), json!(["Degraded", "in b: Degraded", 4, "2"])),
        (rollout(2, 1, "Healthy"), json!(["Progressing", "Waiting for b.", 4, "2"])),
        (with(rollout(2, 2, "Healthy"), old), json!(["Progressing", "Waiting for b.", 5, "0"])),
        (Value::Null, json!(["Progressing", "There is no current report from b.", 3, "0"])),
    ] {
        let status = shown(&template, &[rollout(3, 3, "Healthy"), second], Tally::Sum).unwrap();
        let fields = ["phase", "message", "availableReplicas", "observedGeneration"];
        assert_eq!(json!(fields.map(|it| &status[it])), wanted);
        assert_eq!(status.get("specReplicas").or(status.get("generation")), None);
    }
}

#[test]
fn a_status_has_the_fields_that_its_schema_demands_and_no_others() {
    let template = object(UNITED, json!({"replicas": 2}), Value::Null);
    let wanted = json!({
        "observedGeneration": 0, "currentRevision": "", "replicas": 0, "readyReplicas": 0,
        "updatedReplicas": 0, "updatedReadyReplicas": 0,
    });
    assert_eq!(shown(&template, &[Value::Null], Tally::Sum).unwrap(), wanted);
    let copy = with(template.clone(), json!({"status": {"readyReplicas": 2}}));
    assert_eq!(shown(&template, &[copy], Tally::Sum).unwrap().get("availableReplicas"), None);
}

#[test]
fn a_release_shows_its_worst_member_in_the_templates_generations() {
    let template = object(RELEASE, json!({}), json!({"observedGeneration": -1}));
    let later = json!({"metadata": {"generation": 9}});
    for (second, wanted) in [
        (with(release("True", 9), later), json!(["True", "helm", 2])),
        (release("False", 2), json!(["False", "in b: helm", 2])),
        (release("True", 1), json!(["True", "helm", 0])),
        (Value::Null, json!(["Unknown", "There is no current report from b.", 0])),
    ] {
        let status = shown(&template, &[release("True", 2), second], WHOLE).unwrap();
        let ready = &status["conditions"][0];
        assert_eq!(
            json!([ready["status"], ready["message"], status["observedGeneration"]]),
            wanted
        );
        assert_eq!(ready["observedGeneration"], status["observedGeneration"]);
        assert_eq!(status.get("inventory"), None);
    }
}

#[test]
fn a_job_has_succeeded_only_when_it_has_everywhere() {
    let job = |stage| {
        let workers = json!({"replicaStatuses": {"Worker": {"active": 2}}});
        object(PYTORCH, json!({}), with(holding(stage), workers))
    };
    let template = object(PYTORCH, json!({}), Value::Null);
    let run = |copies: &[Value]| kinds::of(&template).run(&shown(&template, copies, WHOLE)?);
    assert_eq!(run(&[job("Succeeded"), job("Succeeded")]), Some(Run::Finished));
    assert_eq!(run(&[job("Succeeded"), job("Running")]), Some(Run::Begun));
    assert_eq!(run(&[job("Succeeded"), Value::Null]), None);
    for (tally, wanted) in [(WHOLE, 2), (Tally::Sum, 4)] {
        let status = shown(&template, &[job("Running"), job("Running")], tally).unwrap();
        assert_eq!(status["replicaStatuses"]["Worker"], json!({"active": wanted}));
    }
}

#[test]
fn each_projects_phases_say_how_much_would_be_done_twice() {
    let spark = |state| json!({"applicationState": {"state": state, "errorMessage": "oom"}});
    for (kind, status, run, failure) in [
        (WORKFLOW, json!({"phase": "Pending"}), Run::NothingDone, None),
        (WORKFLOW, json!({"phase": "Running", "progress": "0/3"}), Run::Begun, None),
        (WORKFLOW, json!({"phase": "Running", "progress": "1/3"}), Run::PartlyDone, None),
        (WORKFLOW, json!({"phase": "Error", "message": "bad"}), Run::Finished, Some("bad")),
        (PYTORCH, holding("Restarting"), Run::Begun, None),
        (PYTORCH, holding("Failed"), Run::Finished, Some("")),
        (VOLCANO, json!({"state": {"phase": "Aborted"}, "succeeded": 1}), Run::PartlyDone, None),
        (VOLCANO, json!({"state": {"phase": "Completed"}}), Run::Finished, None),
        (SPARK, spark("SUBMISSION_FAILED"), Run::NothingDone, None),
        (SPARK, spark("FAILED"), Run::Finished, Some("oom")),
        (
            RAY_JOB,
            json!({"jobDeploymentStatus": "Retrying", "jobStatus": "FAILED"}),
            Run::Begun,
            None,
        ),
        (
            RAY_JOB,
            json!({"jobDeploymentStatus": "Complete", "jobStatus": "FAILED"}),
            Run::Finished,
            Some(""),
        ),
    ] {
        let rules = kinds::of(&object(kind, json!({}), Value::Null));
        assert_eq!((rules.run(&status), rules.failure(&status)), (Some(run), failure), "{status}");
    }
}

#[test]
fn a_kruise_set_is_in_mid_release_until_its_revisions_agree() {
    for kind in [CLONE_SET, "apps.kruise.io/v1beta1 StatefulSet"] {
        for (current, wanted) in [("old", true), ("new", false), ("", false)] {
            let status = json!({"currentRevision": current, "updateRevision": "new"});
            let copy = object(kind, json!({"replicas": 4}), status);
            let rules = kinds::of(&copy);
            assert_eq!(rules.is_mid_release(&rules.reflect(&copy).unwrap()), wanted, "{copy}");
        }
    }
}
