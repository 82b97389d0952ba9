use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::ResourceExt;
use serde_json::json;

use super::script::{ENDS_AFTER, READY_AFTER, STATE, Step, next};
use super::status::is_ready;

fn pod(image: &str, annotations: &[(&str, &str)]) -> Pod {
    let mut pod: Pod = serde_json::from_value(json!({
        "spec": {"containers": [{"name": "app", "image": image}]},
        "status": {"phase": "Pending"},
    }))
    .unwrap();
    pod.annotations_mut().extend(annotations.iter().map(|&(k, v)| (k.into(), v.into())));
    pod
}

/// Takes in every report that is due at this age, and returns the step after them.
fn settle(pod: &mut Pod, age_seconds: u64) -> Step {
    for second in 0..5 {
        match next(pod, Duration::from_secs(age_seconds), Timestamp::constant(second, 0)) {
            Step::Report(status) => pod.status = Some(*status),
            step => return step,
        }
    }
    panic!("the reports never end: {pod:?}");
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().unwrap().phase.as_deref().unwrap()
}

#[test]
fn a_pod_is_ready_after_its_delay() {
    for (annotations, delay) in [(&[][..], 3), (&[(READY_AFTER, " 10 ")], 10)] {
        let mut pod = pod("app:1", annotations);
        assert_eq!(settle(&mut pod, 1), Step::Wait(Duration::from_secs(delay - 1)));
        assert!(!is_ready(&pod));
        assert_eq!(settle(&mut pod, delay), Step::Rest);
        assert!(is_ready(&pod));
    }
}

#[test]
fn the_state_annotation_decides_how_a_pod_goes_on() {
    for (state, wanted) in [
        ("Ready", ("Running", true)),
        ("unready", ("Running", false)),
        ("Succeeded", ("Succeeded", false)),
        ("Failed", ("Failed", false)),
    ] {
        let mut pod = pod("app:1", &[]);
        settle(&mut pod, 3);
        pod.annotations_mut().insert(STATE.into(), state.into());
        assert_eq!(settle(&mut pod, 3), Step::Rest);
        assert_eq!((phase(&pod), is_ready(&pod)), wanted, "{state}");
    }
}

#[test]
fn a_bad_annotation_is_ignored_and_the_status_says_so() {
    for (key, value) in [(READY_AFTER, "-1"), (ENDS_AFTER, "NaN"), (STATE, "asleep")] {
        let mut pod = pod("app:1", &[(key, value)]);
        settle(&mut pod, 3);
        assert!(is_ready(&pod));
        assert!(pod.status.unwrap().message.unwrap().contains(key), "{value}");
    }
}

#[test]
fn an_image_that_cannot_be_pulled_stays_pending() {
    for image in ["app:never", "fake/nginx:1.19.0"] {
        let mut pod = pod(image, &[]);
        assert_eq!(settle(&mut pod, 600), Step::Rest);
        assert_eq!((phase(&pod), is_ready(&pod)), ("Pending", false));
        let waiting = &json!(pod)["status"]["containerStatuses"][0]["state"]["waiting"];
        assert_eq!(waiting["reason"], "ImagePullBackOff");
    }
}

#[test]
fn a_jobs_pod_succeeds_unless_it_is_given_a_state() {
    for (annotations, end) in [(&[][..], "Succeeded"), (&[(STATE, "Ready")], "Running")] {
        let mut pod = pod("app:1", annotations);
        pod.owner_references_mut()
            .push(OwnerReference { kind: "Job".into(), ..Default::default() });
        settle(&mut pod, 12);
        assert!(is_ready(&pod));
        assert_eq!(settle(&mut pod, 13), Step::Rest);
        assert_eq!(phase(&pod), end);
    }
}

#[test]
fn a_restarted_kubelet_leaves_ready_pods_ready() {
    let mut pod = pod("app:1", &[]);
    settle(&mut pod, 3);
    assert_eq!(next(&pod, Duration::ZERO, Timestamp::MAX), Step::Rest);
}

fn deleted(mut pod: Pod) -> Pod {
    settle(&mut pod, 3);
    pod.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
    pod.metadata.deletion_grace_period_seconds = Some(30);
    pod
}

#[test]
fn a_deleted_pod_stays_ready_until_it_ends_and_goes_after_that_is_reported() {
    for (annotations, seconds, exit_code) in
        [(&[][..], 1, 143), (&[(ENDS_AFTER, "20")], 20, 143), (&[(ENDS_AFTER, "99")], 30, 137)]
    {
        let mut pod = deleted(pod("app:1", annotations));
        assert_eq!(settle(&mut pod, seconds - 1), Step::Wait(Duration::from_secs(1)));
        assert!(is_ready(&pod));
        assert_eq!(settle(&mut pod, seconds), Step::Remove);
        assert_eq!((phase(&pod), is_ready(&pod)), ("Failed", false));
        let end = &json!(pod)["status"]["containerStatuses"][0]["state"]["terminated"];
        assert_eq!(end["exitCode"], exit_code);
    }
}

#[test]
fn a_deleted_pod_can_still_turn_unready() {
    let mut pod = deleted(pod("app:1", &[(ENDS_AFTER, "20")]));
    pod.annotations_mut().insert(STATE.into(), "Unready".into());
    assert_eq!(settle(&mut pod, 5), Step::Wait(Duration::from_secs(15)));
    assert_eq!((phase(&pod), is_ready(&pod)), ("Running", false));
}

#[test]
fn a_deleted_pod_that_never_started_goes_at_once() {
    assert_eq!(settle(&mut deleted(pod("app:never", &[(ENDS_AFTER, "20")])), 0), Step::Remove);
}
