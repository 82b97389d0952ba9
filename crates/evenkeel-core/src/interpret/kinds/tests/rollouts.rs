use super::*;

fn template(kind: &str, replicas: i32) -> Value {
    let fields = json!({"metadata": {"generation": 5}, "spec": {"replicas": replicas}, "status": {"observedGeneration": 4}});
    object("apps/v1", kind, fields)
}

/// A report of `desired` replicas that has caught up with the template.
fn member(desired: i32, updated: i32, available: i32) -> Value {
    json!({
        "generation": 2, "observedGeneration": 2, "resourceTemplateGeneration": 5, "specReplicas": desired,
        "replicas": updated.max(available), "updatedReplicas": updated, "readyReplicas": available,
        "availableReplicas": available, "minimumAvailable": available >= desired,
    })
}

fn with(mut report: Value, field: &str, value: impl Into<Value>) -> Value {
    report[field] = value.into();
    report
}

#[test]
fn the_observed_generation_waits_for_every_member() {
    for (second, observed) in [
        (member(2, 0, 0), 5),
        (with(member(2, 2, 2), "observedGeneration", 1), 4),
        (with(member(2, 2, 2), "resourceTemplateGeneration", 4), 4),
        (Value::Null, 4),
    ] {
        for kind in ["Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"] {
            let status = summed(&template(kind, 4), &reporting(&[member(2, 2, 2), second.clone()]));
            assert_eq!(status["observedGeneration"], observed, "{kind} {second}");
        }
    }
}

#[test]
fn one_whole_copy_does_not_pass_for_all() {
    for (kind, second, observed) in [
        ("Deployment", member(2, 0, 0), 4),
        ("Deployment", member(2, 2, 0), 5),
        ("Deployment", with(member(2, 0, 0), "deadlineExceeded", true), 5),
        ("StatefulSet", member(2, 2, 1), 4),
        ("StatefulSet", member(2, 1, 2), 4),
        ("StatefulSet", member(2, 2, 2), 5),
    ] {
        let status = summed(&template(kind, 2), &reporting(&[member(2, 2, 2), second.clone()]));
        assert_eq!(status["observedGeneration"], observed, "{kind} {second}");
    }
}

#[test]
fn a_deployments_conditions_speak_for_every_member() {
    let timed_out = with(member(2, 1, 2), "deadlineExceeded", true);
    for (second, health, available, progress) in [
        (member(2, 2, 2), Health::Healthy, "True", "NewReplicaSetAvailable"),
        (member(2, 2, 2), Health::Unknown, "Unknown", "NewReplicaSetAvailable"),
        (member(2, 2, 0), Health::Unhealthy, "False", "ReplicaSetUpdated"),
        (Value::Null, Health::Unknown, "False", "ReplicaSetUpdated"),
        (timed_out.clone(), Health::Unhealthy, "True", "ProgressDeadlineExceeded"),
        (
            with(timed_out, "resourceTemplateGeneration", 4),
            Health::Unhealthy,
            "True",
            "ReplicaSetUpdated",
        ),
    ] {
        let mut members = reporting(&[member(2, 2, 2), second]);
        members[1].health = Some(health);
        let status = summed(&template("Deployment", 4), &members);
        assert_eq!(condition(&status, "Available")["status"], available, "{status}");
        assert_eq!(condition(&status, "Progressing")["reason"], progress, "{status}");
    }
}

#[test]
fn a_deployment_stays_available_while_it_moves() {
    let mut template = template("Deployment", 4);
    template["status"] = summed(&template, &reporting(&[member(4, 4, 4)]));
    for (donor, available) in [(4, true), (3, false)] {
        let status = summed(&template, &reporting(&[member(4, 4, donor), member(4, 4, 0)]));
        assert_eq!(holds(&status, "Available"), available);
    }
}

#[test]
fn a_stateful_sets_revisions_differ_while_any_members_do() {
    let at =
        |current| with(with(member(1, 1, 1), "currentRevision", current), "updateRevision", "new");
    for current in ["old", "new"] {
        let status = summed(&template("StatefulSet", 2), &reporting(&[at("new"), at(current)]));
        assert_eq!([&status["currentRevision"], &status["updateRevision"]], [current, "new"]);
    }
}

#[test]
fn a_replica_set_counts_its_available_pods() {
    let status = json!({"observedGeneration": 2, "replicas": 3, "availableReplicas": 2});
    let set = object("apps/v1", "ReplicaSet", deployment(3, status));
    let counts = Counts { desired: 3, pods: 3, available: 2, observed: true, ..Counts::default() };
    assert_eq!(of(&set).counts(&of(&set).reflect(&set).unwrap()), Some(counts));
    assert_eq!(of(&set).health(&set), Health::Unhealthy);
}

#[test]
fn a_daemon_set_is_up_when_it_runs_on_all_its_nodes() {
    for (nodes, available, health, up) in
        [(2, 2, Health::Healthy, 1), (2, 1, Health::Unhealthy, 0), (0, 0, Health::Healthy, 0)]
    {
        let status = json!({"observedGeneration": 1, "desiredNumberScheduled": nodes, "updatedNumberScheduled": nodes, "numberAvailable": available});
        let set = object(
            "apps/v1",
            "DaemonSet",
            json!({"metadata": {"generation": 1}, "status": status}),
        );
        let counts = of(&set).counts(&of(&set).reflect(&set).unwrap()).unwrap();
        assert_eq!((of(&set).health(&set), counts.available), (health, up));
    }
}

#[test]
fn a_whole_stateful_set_in_a_member_that_is_down_reopens_the_rollout() {
    let mut template = template("StatefulSet", 2);
    template["status"]["observedGeneration"] = json!(5);
    for (health, observed) in [(Health::Unhealthy, 5), (Health::Unknown, 4)] {
        let mut members = reporting(&[member(2, 2, 2), member(2, 2, 0)]);
        members[1].health = Some(health);
        assert_eq!(summed(&template, &members)["observedGeneration"], observed);
    }
}
