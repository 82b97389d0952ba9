//! Five things that the control plane does, each of which must end the same however it is disturbed.

use serde_json::{Value, json};

use super::rig::Rig;
use crate::harness::{Fleet, WEB, condition, deployment, eventually, eventually_eq};
use crate::releases::{BAD, one_at_a_time, revisions, ship, staged};
use crate::staging::{
    Rebalancer, await_condition, await_sizes, binding, bring_up, copies, crowd_member1,
    even_policy, gated, named, run_on,
};

pub(super) const REPLICAS: u32 = 4;
const OBJECTS: [&str; 3] = [WEB, "propagationpolicy/web", "workloadrebalancer/default-spread"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Story {
    Placement,
    Move,
    Failover,
    Deletion,
    /// A bad one, which is aborted, and then a good one.
    Release,
}

/// How an undisturbed run went.
pub(super) struct Baseline {
    pub(super) story: Story,
    pub(super) writes: usize,
    end: Value,
}

impl Story {
    pub(super) const ALL: [Self; 5] =
        [Self::Placement, Self::Move, Self::Failover, Self::Deletion, Self::Release];

    pub(super) fn undisturbed(self, rig: &Rig) -> Baseline {
        let mut before = 0;
        self.play(rig, || before = rig.steps());
        Baseline { story: self, writes: rig.steps() - before, end: state(&rig.fleet) }
    }

    fn play(self, rig: &Rig, disturb: impl FnOnce()) {
        let fleet = &rig.fleet;
        clear(fleet);
        match self {
            Self::Placement => drop(fleet.hub.apply(even_policy(named(&[1, 2])))),
            Self::Move => crowd_member1(fleet, &[deployment("web", REPLICAS)]),
            Self::Failover => run_on(fleet, &[1, 2], &gated("web", REPLICAS)),
            Self::Deletion => run_on(fleet, &[1, 2], &deployment("web", REPLICAS)),
            Self::Release => run_on(fleet, &[1, 2], &staged(fleet, one_at_a_time(2), json!({}))),
        }
        rig.settle();
        let meter = fleet.meter("app=web");
        disturb();
        self.act(rig);
        rig.settle();
        rig.plan.clear();
        match self {
            Self::Move | Self::Failover => meter.assert_never_below(REPLICAS as usize),
            Self::Release => meter.assert_never_below(1),
            Self::Placement | Self::Deletion => {}
        }
    }

    fn act(self, rig: &Rig) {
        let fleet = &rig.fleet;
        let available = || fleet.hub.get(WEB)["status"]["availableReplicas"].clone();
        match self {
            Self::Placement => drop(fleet.hub.apply(deployment("web", REPLICAS))),
            Self::Move => Rebalancer::start(fleet, "spread", &["Deployment/web"], json!({}))
                .await_results(&["web Successful"]),
            Self::Failover => {
                rig.cut_off("member2");
                await_sizes(fleet, WEB, &[4, 2]);
                // The old copy can be deleted too soon only once it is in reach again.
                rig.reconnect();
                eventually("the taints to be lifted", || fleet.taints("member2").is_empty());
                rig.settle();
                assert_eq!(fleet.sizes(WEB), copies(&[4, 2]), "no new pod is ready yet");
                bring_up(fleet.member(1), "web", 2);
                await_sizes(fleet, WEB, &[4, 0]);
            }
            Self::Deletion => return clear(fleet),
            Self::Release => return release(fleet),
        }
        eventually_eq("available replicas", REPLICAS, available);
        // A move outlasts its donor's copy by as long as the pods take to end.
        eventually("the binding to rest", || {
            let binding = binding(fleet, WEB);
            condition(&binding, "Reconciling").is_null()
                && binding["spec"]["gracefulEvictionTasks"][0].is_null()
        });
    }
}

fn release(fleet: &Fleet) {
    ship(fleet, WEB, BAD);
    eventually("the canary to get it", || fleet.member(1).get(WEB).to_string().contains(BAD));
    let abort = json!({"metadata": {"annotations": {"evenkeel.io/aborted": "2"}}});
    // The control plane's webhook admits this, and may be the one that has just been killed.
    eventually("the abort", || {
        fleet.hub.try_patch("resourcebinding/web-deployment", abort.clone()).is_ok()
    });
    await_condition(fleet, WEB, ["RollingOut", "RolledBack", "to revision 1"]);
    ship(fleet, WEB, "registry.invalid/app:2");
    await_condition(fleet, WEB, ["RollingOut", "Complete", "Revision 3"]);
    assert_eq!(revisions(fleet), 3);
    assert!(!json!(fleet.member(2).list("replicasets", "")).to_string().contains(BAD));
}

impl Baseline {
    /// `disturb` runs once the stage is set. Its plan holds until the story has ended.
    #[track_caller]
    pub(super) fn replay(&self, rig: &Rig, disturb: impl FnOnce()) {
        self.story.play(rig, disturb);
        let what = format!("the end of the {:?}", self.story);
        eventually_eq(&what, self.end.to_string(), || state(&rig.fleet).to_string());
    }
}

/// Deletes what a story makes, and waits until nothing of it is left anywhere.
pub(super) fn clear(fleet: &Fleet) {
    if fleet.hub.get("cluster/member2")["metadata"]["labels"]["default"].is_string() {
        fleet.hub.patch("cluster/member2", json!({"metadata": {"labels": {"default": null}}}));
    }
    OBJECTS.into_iter().filter(|it| fleet.hub.has(it)).for_each(|it| fleet.hub.delete(it));
    eventually("everything to go", || {
        OBJECTS.iter().all(|it| !fleet.hub.has(it))
            && binding(fleet, WEB).is_null()
            && revisions(fleet) == 0
            && works(fleet).iter().all(Vec::is_empty)
            && fleet.members.iter().all(|it| !it.has(WEB) && it.list("pods", "").is_empty())
            && fleet.hub.list("clusters", "").iter().all(|it| it["spec"]["taints"][0].is_null())
    });
}

pub(super) fn works(fleet: &Fleet) -> Vec<Vec<Value>> {
    let of = |member: &String| fleet.hub.within(&format!("karmada-es-{member}")).list("works", "");
    fleet.lab.members().iter().map(of).collect()
}

/// All that is stored, less what differs between any two runs: times, ids and counts of changes.
fn state(fleet: &Fleet) -> Value {
    let binding = binding(fleet, WEB);
    let works: Vec<_> = works(fleet).concat().iter().map(outline).collect();
    let clusters = fleet.hub.list("clusters", "");
    json!({
        "objects": OBJECTS.map(|name| outline(&fleet.hub.get(name))),
        "binding": [outline(&binding), binding["spec"]["clusters"], binding["spec"]["gracefulEvictionTasks"]],
        "works": works,
        "copies": fleet.members.iter().map(|it| outline(&it.get(WEB))).collect::<Vec<_>>(),
        "taints": clusters.iter().map(|it| it["spec"]["taints"][0].clone()).collect::<Vec<_>>(),
    })
}

fn outline(object: &Value) -> Value {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let keys = |map: &Value| map.as_object().map(|it| it.keys().cloned().collect::<Vec<_>>());
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let mut conditions: Vec<_> =
        conditions.map(|it| format!("{} {} {}", it["type"], it["status"], it["reason"])).collect();
    conditions.sort();
    json!([
        [metadata["name"], metadata["finalizers"], metadata["deletionTimestamp"]],
        [keys(&metadata["labels"]), keys(&metadata["annotations"])],
        [object["spec"]["replicas"], status["availableReplicas"], status["observedWorkloads"]],
        conditions,
    ])
}
