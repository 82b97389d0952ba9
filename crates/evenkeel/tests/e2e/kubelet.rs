//! The lab's simulated kubelet, under Kubernetes' own controllers.

use evenkeel_lab::kubelet::{ENDS_AFTER, READY_AFTER, STATE};
use serde_json::{Value, json};

use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq, stays};

fn pod(name: &str, image: &str, ready_after: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": {READY_AFTER: ready_after}},
        "spec": {"containers": [{"name": "app", "image": image}]},
    })
}

fn job(name: &str, annotations: Value) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": {
            "metadata": {"annotations": annotations},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app:1"}]},
        }},
    })
}

#[test]
fn pods_live_as_their_images_and_annotations_say() {
    let fleet = Fleet::bare(1);
    let member = fleet.member(1);
    let ready = |pod: &str| condition(&member.get(pod), "Ready")["status"].clone();
    member.apply(pod("slow", "app:1", "3600"));
    member.apply(pod("broken", "fake/app:1", "0"));
    member.apply(job("good", json!({READY_AFTER: "0"})));
    member.apply(job("bad", json!({STATE: "Failed"})));
    member.apply(pod("usual", "app:1", "3"));

    eventually_eq("the usual pod's readiness", "True", || ready("pod/usual"));
    assert_eq!(member.get("pod/slow")["status"]["phase"], "Pending");
    eventually_eq("the broken pod's reason", "ImagePullBackOff", || {
        let status = &member.get("pod/broken")["status"];
        assert_eq!(status["phase"], "Pending");
        status["containerStatuses"][0]["state"]["waiting"]["reason"].clone()
    });
    for (job, end) in [("job/good", "Complete"), ("job/bad", "Failed")] {
        eventually(job, || condition(&member.get(job), end)["status"] == "True");
    }

    for (state, wanted) in [("Unready", "False"), ("Ready", "True")] {
        member.patch("pod/usual", json!({"metadata": {"annotations": {STATE: state}}}));
        eventually_eq("readiness", wanted, || ready("pod/usual"));
    }
    let ends_after = |seconds: &str| json!({"metadata": {"annotations": {ENDS_AFTER: seconds}}});
    let meter = fleet.meter("!job-name");
    member.patch("pod/usual", ends_after("30"));
    member.delete("pod/usual");
    stays("the deleted pod's readiness", "True", 2, || ready("pod/usual"));
    assert_eq!(meter.read().timeline(), [[1], [0]]);
    member.patch("pod/usual", ends_after("0"));
    eventually("the deleted pod to go", || !member.has("pod/usual"));

    member.apply(deployment("web", 3));
    let in_member = |args: &[&str]| fleet.kubectl(&[&["--context=member1"], args].concat());
    in_member(&["set", "image", WEB, "app=app:2"]).success();
    in_member(&["rollout", "status", WEB, "--timeout=90s"]).success();
}
