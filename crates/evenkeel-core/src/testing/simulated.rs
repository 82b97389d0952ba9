//! A member's controllers and pods, each of which may lag behind the one before.

use evenkeel_api::Work;
use evenkeel_api::keys::annotation;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::interpret::family::Family;
use crate::interpret::rules::Rules;
use crate::object::manifest::{self, Section};
use crate::object::meta;
use crate::testing::{at, counters, owned, seen, sent, typed};
use crate::work::census::Census;
use crate::work::holding::Holding;
use crate::work::member::{self, ManifestResult};
use crate::work::pull;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SimulatedKind {
    /// Its pods go the moment that it is resized, and its status says so.
    Ideal,
    /// Its status is its ReplicaSet's, whose deletions take a while to be admitted.
    Deployment,
    /// A parallel one. Its status counts pods until they have ended.
    StatefulSet,
}

#[derive(Clone, Copy)]
struct Pod {
    ordinal: i32,
    is_ready: bool,
    /// A request to delete it is on its way.
    is_doomed: bool,
    is_deleted: bool,
}

/// A size, and the generation of the spec that asks for it.
#[derive(Clone, Copy, Default)]
struct Spec {
    size: i32,
    generation: i64,
}

#[derive(Clone, Copy, Default)]
struct Status {
    observed: i64,
    pods: i32,
    available: i32,
}

/// The workload's object in the member, and what it owns.
#[derive(Default)]
struct Copy {
    spec: Spec,
    status: Status,
    replica_set: (Spec, Status),
    /// The generation that the ReplicaSet's controller is in the middle of.
    syncing: Option<i64>,
    pods: Vec<Pod>,
}

pub(crate) struct SimulatedMember {
    name: &'static str,
    kind: SimulatedKind,
    is_pulled: bool,
    pub(crate) work: Option<Work>,
    /// The Work as it was last applied.
    applied: Option<Work>,
    copy: Copy,
    in_flight: Option<Work>,
}

impl SimulatedMember {
    pub(crate) fn new(name: &'static str, kind: SimulatedKind, is_pulled: bool) -> Self {
        let (work, applied, in_flight) = Default::default();
        Self { name, kind, is_pulled, work, applied, copy: Copy::default(), in_flight }
    }

    pub(crate) fn size(&self) -> i32 {
        let work = self.work.as_ref().filter(|work| !meta::is_terminating(&work.metadata));
        work.and_then(|work| manifest::replicas(&work.spec.workload.manifests[0])).unwrap_or(0)
    }

    pub(crate) fn serving(&self) -> i32 {
        self.copy.tally(|pod| pod.is_ready && !pod.is_deleted)
    }

    pub(crate) fn running(&self) -> i32 {
        self.copy.tally(|_| true)
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.copy.pods.iter().any(|pod| pod.is_doomed && !pod.is_deleted)
    }

    pub(crate) fn send(&mut self, size: i32) {
        let mut next = sent(self.name, size);
        if self.kind == SimulatedKind::StatefulSet {
            next.spec.workload.manifests[0]["kind"] = json!("StatefulSet");
        }
        let earlier = self.work.take();
        (next.metadata.generation, next.status) =
            earlier.map_or_else(Default::default, |it| (it.metadata.generation, it.status));
        if self.is_pulled {
            meta::set_annotation(&mut next.metadata, annotation::PULLED, Some("true"));
            pull::stamp(&mut next, None);
        }
        *next.metadata.generation.get_or_insert(0) += 1;
        self.work = Some(next);
    }

    pub(crate) fn apply(&mut self) {
        let Some(work) = &self.work else { return };
        if meta::is_terminating(&work.metadata) {
            *self = Self::new(self.name, self.kind, self.is_pulled);
        } else {
            let size = self.size();
            self.copy.spec.resize(size);
            self.applied = self.work.clone();
        }
    }

    /// The workload's own controller acts on its spec.
    pub(crate) fn sync(&mut self) {
        let copy = &mut self.copy;
        let Spec { size, generation } = copy.spec;
        match self.kind {
            SimulatedKind::Ideal => {
                copy.scale(size);
                copy.pods.retain(|pod| !pod.is_doomed);
                copy.status = copy.count(generation, |_| true);
            }
            SimulatedKind::Deployment => {
                copy.replica_set.0.resize(size);
                copy.status = Status { observed: generation, ..copy.replica_set.1 };
            }
            SimulatedKind::StatefulSet => {
                copy.pods.iter_mut().for_each(|pod| pod.is_deleted |= pod.ordinal >= size);
                for ordinal in 0..size {
                    if copy.pods.iter().all(|pod| pod.ordinal != ordinal) {
                        copy.pods.push(Pod::new(ordinal));
                    }
                }
                copy.status = copy.count(generation, |_| true);
            }
        }
    }

    pub(crate) fn begin_replica_set_sync(&mut self) {
        let copy = &mut self.copy;
        if self.kind == SimulatedKind::Deployment && copy.syncing.is_none() {
            copy.syncing = Some(copy.replica_set.0.generation);
            copy.scale(copy.replica_set.0.size);
        }
    }

    pub(crate) fn finish_replica_set_sync(&mut self) {
        let copy = &mut self.copy;
        if let Some(generation) = copy.syncing.take() {
            copy.pods.iter_mut().for_each(|pod| pod.is_deleted |= pod.is_doomed);
            copy.replica_set.1 = copy.count(generation, |pod| !pod.is_deleted);
        }
    }

    pub(crate) fn start_pod(&mut self) {
        let starting = self.copy.pods.iter_mut().filter(|pod| !pod.is_ready && !pod.is_doomed);
        if let Some(pod) = starting.filter(|pod| !pod.is_deleted).min_by_key(|pod| pod.ordinal) {
            pod.is_ready = true;
        }
    }

    pub(crate) fn end_pods(&mut self) {
        self.copy.pods.retain(|pod| !pod.is_deleted);
    }

    pub(crate) fn take_report(&mut self) {
        self.in_flight = self.applied.clone().zip(self.object()).map(|(mut work, object)| {
            work.status =
                member::status(&work, &[ManifestResult::right(seen(&object))], Rules::of, at(0));
            let report = work.status.manifest_statuses[0].status.as_mut().unwrap();
            if self.is_pulled && self.kind == SimulatedKind::StatefulSet {
                report.as_object_mut().unwrap().remove("observedGeneration");
            }
            work
        });
    }

    pub(crate) fn deliver_report(&mut self) {
        if let Some((work, report)) = self.work.as_mut().zip(self.in_flight.take()) {
            work.status = report.status;
        }
    }

    pub(crate) fn show_copy(&self, held: &mut Holding) {
        if let Some(object) = self.object() {
            held.observe(Some(&object), &Rules::of(&object));
        }
    }

    pub(crate) fn show_pods(&self, held: &mut Holding) {
        if let Some(census) = self.census() {
            held.census = census;
        }
    }

    pub(crate) fn census(&self) -> Option<Census> {
        let object = self.object()?;
        let mut replica_set = owned("apps/v1", "ReplicaSet", "web-1", Some(&object));
        let (spec, status) = match self.kind {
            SimulatedKind::Deployment => self.copy.replica_set,
            SimulatedKind::Ideal | SimulatedKind::StatefulSet => (self.copy.spec, self.copy.status),
        };
        describe(&mut replica_set, spec, status);
        let owner = if self.kind == SimulatedKind::StatefulSet { &object } else { &replica_set };
        let pods = self.copy.pods.iter().map(|pod| typed(pod.manifest(owner))).collect();
        let between = (self.kind != SimulatedKind::StatefulSet).then_some(replica_set);
        let family = Family::of(&object, Vec::from_iter(between), pods);
        Some(Census::of_pods(&object, &family, Timestamp::MIN, at(0)))
    }

    pub(crate) fn object(&self) -> Option<Value> {
        let manifest = &self.applied.as_ref()?.spec.workload.manifests[0];
        let mut object = owned("apps/v1", manifest["kind"].as_str()?, "web", None);
        if let Some(stamp) = Section::Annotations.get(manifest, annotation::TEMPLATE_GENERATION) {
            Section::Annotations.set(&mut object, annotation::TEMPLATE_GENERATION, stamp);
        }
        describe(&mut object, self.copy.spec, self.copy.status);
        Some(object)
    }
}

impl Copy {
    /// Makes the pods that are missing, or picks those to delete, unready ones first.
    fn scale(&mut self, size: i32) {
        let first = self.pods.iter().map(|pod| pod.ordinal + 1).max().unwrap_or(0);
        let missing = size - self.tally(|pod| !pod.is_deleted);
        self.pods.extend((first..first + missing).map(Pod::new));
        self.pods.sort_by_key(|pod| !pod.is_ready);
        let living = self.pods.iter_mut().filter(|pod| !pod.is_deleted);
        living.skip(size.try_into().unwrap()).for_each(|pod| pod.is_doomed = true);
    }

    fn count(&self, observed: i64, is_counted: impl Fn(&Pod) -> bool) -> Status {
        let available = self.tally(|pod| is_counted(pod) && pod.is_ready);
        Status { observed, pods: self.tally(is_counted), available }
    }

    fn tally(&self, is_counted: impl Fn(&Pod) -> bool) -> i32 {
        self.pods.iter().filter(|pod| is_counted(pod)).count().try_into().unwrap()
    }
}

impl Spec {
    fn resize(&mut self, size: i32) {
        self.generation += i64::from(size != self.size);
        self.size = size;
    }
}

impl Pod {
    fn new(ordinal: i32) -> Self {
        Self { ordinal, is_ready: false, is_doomed: false, is_deleted: false }
    }

    fn manifest(self, owner: &Value) -> Value {
        let mut pod = owned("v1", "Pod", &format!("web-{}", self.ordinal), Some(owner));
        pod["metadata"]["deletionTimestamp"] = json!(self.is_deleted.then(|| at(30)));
        let ready = if self.is_ready { "True" } else { "False" };
        pod["status"] = json!({"conditions": [{"type": "Ready", "status": ready}]});
        pod
    }
}

fn describe(object: &mut Value, spec: Spec, status: Status) {
    object["metadata"]["generation"] = json!(spec.generation);
    object["spec"] = json!({"replicas": spec.size});
    object["status"] = counters(status.pods, status.available);
    object["status"]["observedGeneration"] = json!(status.observed);
}
