use super::*;

const EARLY: &str = "2027-01-01T00:00:00Z";
const LATE: &str = "2027-01-02T00:00:00Z";

fn job(spec: Value) -> Value {
    object("batch/v1", "Job", json!({"spec": spec}))
}

fn ended(end: &str, part: i32, time: &str) -> Value {
    json!({"conditions": [{"type": end, "status": "True"}], "succeeded": part, "dealtCompletions": part, "startTime": EARLY, "completionTime": time})
}

#[test]
fn replicas_are_the_pods_that_run_at_once() {
    for (object, replicas) in [
        (job(json!({"parallelism": 4, "completions": 12})), 4),
        (job(json!({"parallelism": 4, "completions": 2})), 2),
        (job(json!({"parallelism": 4})), 4),
        (object("v1", "Pod", json!({})), 1),
    ] {
        assert_eq!(of(&object).replicas(&object), Some(replicas));
        assert!(!of(&object).is_scalable());
    }
}

#[test]
fn a_job_ends_only_as_its_members_have() {
    let running = json!({"active": 1, "succeeded": 1, "startTime": LATE, "dealtCompletions": 3});
    for (others, conditions, active, end) in [
        (vec![running.clone()], vec![], json!(1), Value::Null),
        (vec![Value::Null], vec![], Value::Null, Value::Null),
        (
            vec![ended("Complete", 3, LATE)],
            vec!["Complete", "SuccessCriteriaMet"],
            Value::Null,
            json!(LATE),
        ),
        (
            vec![ended("Failed", 0, LATE), running],
            vec!["FailureTarget", "Failed"],
            Value::Null,
            Value::Null,
        ),
        (vec![], vec!["FailureTarget", "Failed"], Value::Null, Value::Null),
    ] {
        let members = reporting(&[vec![ended("Complete", 9, EARLY)], others].concat());
        let status = summed(&job(json!({"completions": 12})), &members);
        let seen: Vec<_> = items(&status["conditions"]).map(|it| it["type"].clone()).collect();
        assert_eq!(seen, conditions, "{status}");
        assert_eq!((&status["active"], &status["completionTime"]), (&active, &end));
        assert!(conditions.is_empty() || status["startTime"] == EARLY);
    }
}

#[test]
fn an_older_hub_is_offered_the_end_without_its_forerunner() {
    let template = job(json!({"completions": 1}));
    for (end, offered) in [("Complete", Some(vec![json!("Complete")])), ("Failed", None)] {
        let status = summed(&template, &reporting(&[ended(end, 1, LATE)]));
        let kinds = |it: Value| items(&it["conditions"]).map(|it| it["type"].clone()).collect();
        assert_eq!(of(&template).for_older_hub(&status).map(kinds), offered);
    }
}

#[test]
fn a_jobs_counters_never_fall() {
    let mut template = job(json!({}));
    template["status"] = json!({"succeeded": 5, "failed": 2});
    assert_eq!(summed(&template, &reporting(&[json!({"succeeded": 1})])), template["status"]);
}

#[test]
fn a_job_is_up_when_it_runs_all_the_pods_that_it_can_use() {
    for (status, available, run) in [
        (json!({"active": 3}), 0, Run::NothingDone),
        (json!({"active": 3, "ready": 1}), 1, Run::Begun),
        (json!({"active": 1, "ready": 1, "succeeded": 8}), 3, Run::PartlyDone),
        (ended("Complete", 9, LATE), 3, Run::Finished),
    ] {
        let mut copy = job(json!({"parallelism": 3, "completions": 9}));
        copy["status"] = status;
        let (rules, reflected) = (of(&copy), of(&copy).reflect(&copy).unwrap());
        assert_eq!(
            (rules.counts(&reflected).unwrap().available, rules.run(&reflected)),
            (available, Some(run))
        );
    }
}

#[test]
fn a_job_keeps_what_its_member_cannot_change() {
    let generated = |uid: &str, completions: i32| {
        let labels = json!({"batch.kubernetes.io/controller-uid": uid});
        job(
            json!({"completions": completions, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}),
        )
    };
    let (mut hub, member) = (generated("hub", 12), generated("member", 3));
    hub["spec"]["ttlSecondsAfterFinished"] = json!(5);
    assert_eq!(retained(hub.clone(), &member), member);
    prune(&mut hub);
    assert!(!hub.to_string().contains("hub"), "{hub}");
}

#[test]
fn a_cron_job_lists_every_run_and_the_latest_times() {
    let report = |name, time| json!({"active": [{"name": name}], "lastScheduleTime": time});
    let members = reporting(&[report("x", LATE), report("y", EARLY), Value::Null]);
    assert_eq!(
        summed(&object("batch/v1", "CronJob", json!({})), &members),
        json!({"active": [{"name": "x"}, {"name": "y"}], "lastScheduleTime": LATE})
    );
}

#[test]
fn a_pod_is_ready_when_every_copy_is() {
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    for (second, phase, is_ready, health) in [
        (ready.clone(), "Running", true, Health::Healthy),
        (json!({"phase": "Running"}), "Running", false, Health::Unhealthy),
        (json!({"phase": "Succeeded"}), "Running", false, Health::Healthy),
        (json!({"phase": "Failed"}), "Failed", false, Health::Unhealthy),
        (Value::Null, "Pending", false, Health::Unhealthy),
    ] {
        let pod = object("v1", "Pod", json!({"status": second}));
        assert_eq!(of(&pod).health(&pod), health);
        let status = summed(&object("v1", "Pod", json!({})), &reporting(&[ready.clone(), second]));
        assert_eq!((status["phase"].as_str(), holds(&status, "Ready")), (Some(phase), is_ready));
    }
}

#[test]
fn a_pod_takes_a_new_image_and_keeps_what_admission_added() {
    let in_member = |image| {
        object(
            "v1",
            "Pod",
            json!({"spec": {
                "nodeName": "n", "volumes": [{"name": "token"}], "tolerations": [{"key": "k"}], "runtimeClassName": "r",
                "containers": [{"name": "mesh"}, {"name": "app", "image": image, "volumeMounts": [{"name": "token"}]}],
            }}),
        )
    };
    let hub = object("v1", "Pod", json!({"spec": {"containers": [{"name": "app", "image": "2"}]}}));
    assert_eq!(retained(hub, &in_member("1")), in_member("2"));
}
