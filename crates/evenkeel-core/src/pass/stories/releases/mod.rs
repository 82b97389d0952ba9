//! Stories of releases, among members that replace their pods as Kubernetes does.

mod configuration;
mod interleavings;
mod plain;
mod staged;
mod traffic;
mod vitals;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, ObjectKey, Work, names};
use serde_json::{Value, json};

use super::world::{MEMBERS, World};
use super::{edit_web, set_policy, shown, web};
use crate::object::meta;
use crate::pass::Write;
use crate::rollout::{Phase, ROLLING_OUT, ReleaseRecord, Steering};
use crate::testing::rolling::{self, RollingMember};
use crate::testing::typed;

type Fleet = World<RollingMember>;

const SOAK: u32 = 4;

fn one_at_a_time() -> Value {
    json!({"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}})
}

/// Runs the image `v1`. From here on, one replica may be unavailable.
fn running(clusters: &[&str], replicas: i32, strategy: Value) -> Fleet {
    let mut world = Fleet::with_members();
    set_policy(&mut world, clusters);
    edit_web(
        &mut world,
        json!({"spec": {"replicas": replicas, "strategy": strategy, "template": pods("v1")}}),
    );
    world.settle();
    world.bounds = replicas - 1..=i32::MAX;
    world
}

fn pods(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "web", "image": image}]}})
}

fn ship(world: &mut Fleet, image: &str) {
    edit_web(world, json!({"spec": {"template": pods(image)}}));
}

/// East is the canary. `spec` changes the policy.
fn follow_policy(world: &mut Fleet, spec: Value) {
    let canary =
        json!({"name": "canary", "clusters": {"clusterNames": ["east"]}, "soakSeconds": SOAK});
    let mut policy = json!({"spec": {"stages": [canary], "progressDeadlineSeconds": 4}});
    json_patch::merge(&mut policy["spec"], &spec);
    world.hub.rollout_policy = Some(typed(policy));
    edit_web(world, json!({"metadata": {"annotations": {annotation::ROLLOUT: "careful"}}}));
}

/// Two replicas in each member, under the policy.
fn staged(spec: Value) -> Fleet {
    let mut world = running(&MEMBERS, 6, one_at_a_time());
    follow_policy(&mut world, spec);
    world.settle();
    world
}

fn with_approval() -> Value {
    let canary =
        json!({"name": "canary", "clusters": {"clusterNames": ["east"]}, "soakSeconds": SOAK});
    json!({"stages": [canary, {"name": "rest", "approval": true}]})
}

fn binding(world: &Fleet) -> &Binding {
    &world.hub.bindings[&web()]
}

fn record(world: &Fleet) -> ReleaseRecord {
    ReleaseRecord::of(binding(world)).unwrap()
}

fn phase(world: &Fleet) -> Option<Phase> {
    Phase::of(&binding(world).status)
}

fn message(world: &Fleet) -> &str {
    &shown(world, ROLLING_OUT).unwrap().message
}

fn work<'a>(world: &'a Fleet, binding: &ObjectKey, cluster: &str) -> Option<&'a Work> {
    let is_it = |(key, work): &(&ObjectKey, &Work)| {
        names::cluster_of(&key.namespace) == Some(cluster)
            && meta::annotation(&work.metadata, annotation::BINDING_NAME) == Some(&binding.name)
    };
    world.hub.works.iter().find(is_it).map(|(_, work)| work)
}

/// The image that each member has been sent.
fn images(world: &Fleet) -> [&str; 3] {
    MEMBERS.map(|name| {
        work(world, &web(), name)
            .map_or("-", |it| rolling::image(&it.spec.workload.manifests[0]["spec"]["template"]))
    })
}

/// Does nothing if the order makes no sense now.
fn steer(world: &mut Fleet, steering: Steering) {
    let Ok((key, value)) = steering.annotation(binding(world)) else { return };
    let (old, mut new) = (binding(world).clone(), binding(world).clone());
    meta::set_annotation(&mut new.metadata, key, value.as_deref());
    world
        .hub
        .write(Write::Binding { old: Some(old.into()), new: new.into() }, world.now().wall)
        .unwrap();
}

fn set_down(world: &mut Fleet, name: &str, is_down: bool) {
    world.hub.unreachable.retain(|it| it != name);
    world.hub.unreachable.extend(is_down.then(|| name.into()));
    world.hub.clusters.get_mut(name).unwrap().status.conditions[0].status =
        if is_down { "False" } else { "True" }.into();
}

/// What `kubectl rollout status` would make of the hub's Deployment.
fn kubectl(world: &Fleet) -> &'static str {
    let object = &world.hub.templates[&web()].object;
    let count = |field: &str| object["status"][field].as_i64().unwrap_or(0);
    let has_timed_out =
        object["status"]["conditions"].to_string().contains("ProgressDeadlineExceeded");
    let updated = count("updatedReplicas");
    if Some(count("observedGeneration")) < object["metadata"]["generation"].as_i64() {
        "waits"
    } else if has_timed_out {
        "fails"
    } else if Some(updated) < object["spec"]["replicas"].as_i64()
        || count("replicas") > updated
        || count("availableReplicas") < updated
    {
        "waits"
    } else {
        "succeeds"
    }
}

fn is_complete_with(image: &'static str) -> impl Fn(&Fleet) {
    move |world| {
        assert_eq!(
            MEMBERS.map(|name| world.members[name].runs()),
            [Some(image); 3],
            "{}",
            message(world)
        );
        assert_eq!((phase(world), kubectl(world)), (Some(Phase::Complete), "succeeds"));
        assert_eq!(world.outputs[&web()].wake_in, None, "a workload at rest needs no timer");
    }
}
