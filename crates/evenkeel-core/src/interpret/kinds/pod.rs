//! Pod: one replica, which cannot be resized.

use evenkeel_api::{AggregatedStatus, Health, ObjectMeta, ReplicaRequirements};
use serde_json::{Value, json};

use super::summary::{Condition, Summary, first_phase, is_stale, naming, report};
use super::{
    Dependency, KindRules, Run, Summing, count, fill_in, healthy_if, holds, items, pod_template,
    references,
};
use crate::interpret::template::Template;
use crate::object::manifest::{self, at};

/// What a member's scheduler and admission put in place of the hub's values.
const ASSIGNED: [&str; 7] = [
    "nodeName",
    "serviceAccount",
    "serviceAccountName",
    "volumes",
    "imagePullSecrets",
    "priority",
    "preemptionPolicy",
];

pub(super) struct Pod;

impl KindRules for Pod {
    fn has_replicas(&self) -> bool {
        true
    }

    fn pod<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        Some(object)
    }

    fn is_scalable(&self) -> bool {
        false
    }

    fn replicas(&self, _: &Value) -> Option<i32> {
        Some(1)
    }

    fn resize(&self, _: &mut Value, _: i32) {}

    fn requirements(&self, template: &Value) -> Option<ReplicaRequirements> {
        pod_template::requirements(&template["spec"])
    }

    fn dependencies(&self, template: &Value) -> Vec<Dependency> {
        references::of_pod(template, &template["spec"])
    }

    fn withhold(&self, manifest: &mut Value, template: &Template, _: &mut ObjectMeta) {
        // Each cluster works these out from its own class, and refuses any other value.
        for path in [["spec", "priority"], ["spec", "preemptionPolicy"]] {
            if at(manifest, &path) == at(&template.object, &path) {
                manifest::remove(manifest, &path);
            }
        }
        if *at(manifest, &["spec", "securityContext"]) == json!({}) {
            manifest::remove(manifest, &["spec", "securityContext"]);
        }
    }

    /// A server refuses to take anything out of a pod's spec, except its scheduling gates.
    fn retain(&self, desired: &mut Value, existing: &Value) {
        let (Some(spec), theirs) = (desired.get_mut("spec"), &existing["spec"]) else { return };
        for field in ASSIGNED {
            manifest::copy(theirs, spec, &[field]);
        }
        for list in ["containers", "initContainers"] {
            let kept: Vec<_> =
                items(&theirs[list]).map(|it| container(at(spec, &[list]), it)).collect();
            if !kept.is_empty() {
                manifest::set(spec, &[list], kept.into());
            }
        }
        let tolerations = with_theirs(at(spec, &["tolerations"]), &theirs["tolerations"]);
        if !tolerations.is_empty() {
            manifest::set(spec, &["tolerations"], tolerations.into());
        }
        for field in fields(theirs).filter(|field| *field != "schedulingGates") {
            fill_in(theirs, spec, &[field]);
        }
    }

    fn health(&self, object: &Value) -> Health {
        let status = &object["status"];
        healthy_if(status["phase"] == "Succeeded" || is_ready(status))
    }

    fn run(&self, reflected: &Value) -> Option<Run> {
        Some(match reflected["phase"].as_str() {
            Some("Succeeded" | "Failed") => Run::Finished,
            Some("Running") => Run::Begun,
            _ => Run::NothingDone,
        })
    }

    fn aggregate(
        &self,
        template: &Value,
        members: &[AggregatedStatus],
        Summing { now, .. }: Summing,
    ) -> Option<Value> {
        let mut summary = Summary::of(template);
        summary.set("phase", first_phase(members, &["Failed", "Pending", "Running", "Succeeded"]));
        for list in ["containerStatuses", "initContainerStatuses"] {
            let each = members.iter().flat_map(|member| {
                items(&report(member)[list]).map(|it| container_status(template, list, member, it))
            });
            summary.set(list, each.collect::<Value>());
        }
        let unready = naming(members, |member| !is_ready(report(member)));
        let (holds, reason, message) = match (unready, naming(members, is_stale)) {
            (Some(names), _) => {
                (Some(false), "NotReady", format!("The pod is not ready in {names}."))
            }
            (None, Some(names)) => {
                (None, "StatusStale", format!("There is no current report from {names}."))
            }
            (None, None) => {
                (Some(!members.is_empty()), "EveryCluster", "Each copy is ready.".into())
            }
        };
        summary.condition(
            Condition { kind: "Ready", holds, reason, message },
            Some("lastProbeTime"),
            now,
        );
        Some(summary.finish())
    }
}

fn is_ready(status: &Value) -> bool {
    status["phase"] == "Running" && holds(status, "Ready")
}

fn fields(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flatten().map(|(field, _)| field.as_str())
}

/// Our container of the same name with what the member added to it, or one that it injected.
fn container(ours: &Value, theirs: &Value) -> Value {
    let namesake = items(ours).find(|it| it.get("name") == theirs.get("name"));
    let mut container = namesake.unwrap_or(theirs).clone();
    // An update changes none of these, and admission often adds to them.
    for field in ["volumeMounts", "env", "resources"] {
        manifest::copy(theirs, &mut container, &[field]);
    }
    fields(theirs).for_each(|field| fill_in(theirs, &mut container, &[field]));
    container
}

/// The member's tolerations, then those of ours that it lacks.
fn with_theirs(ours: &Value, theirs: &Value) -> Vec<Value> {
    let added = items(ours).filter(|it| items(theirs).all(|other| other != *it));
    items(theirs).chain(added).cloned().collect()
}

/// A container's status, named `CLUSTER/CONTAINER`. The server refuses to let a container that has
/// ended run again, which is how two copies' containers would look under one name.
fn container_status(
    template: &Value,
    list: &str,
    member: &AggregatedStatus,
    theirs: &Value,
) -> Value {
    let name = format!("{}/{}", member.cluster_name, theirs["name"].as_str().unwrap_or_default());
    let has_ended = |status: &Value| at(status, &["state", "terminated"]).is_object();
    let earlier = items(at(template, &["status", list])).find(|it| *at(it, &["name"]) == name);
    let restarts = at(template, &["spec", "restartPolicy"]) == "Always";
    if let Some(earlier) = earlier.filter(|it| has_ended(it) && !has_ended(theirs) && !restarts) {
        return earlier.clone();
    }
    json!({
        "name": name,
        "ready": theirs["ready"] == true,
        "restartCount": count(theirs, "restartCount"),
        "state": theirs["state"].as_object().cloned().unwrap_or_default(),
        "lastState": {},
        "image": theirs["image"].as_str().unwrap_or_default(),
        "imageID": "",
    })
}
