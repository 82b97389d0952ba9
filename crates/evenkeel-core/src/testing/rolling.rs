//! A member whose Deployment replaces its pods by Kubernetes' rules. An image whose name begins with
//! `bad` never becomes ready.

use evenkeel_api::{Budget, Work};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use crate::interpret::rules::Rules;
use crate::object::{manifest, meta};
use crate::testing::{at, seen, typed};
use crate::work::member::{self, ManifestResult};

pub(crate) struct Pod {
    pub(crate) template: Value,
    pub(crate) is_ready: bool,
}

#[derive(Default)]
pub(crate) struct RollingMember {
    pub(crate) work: Option<Work>,
    pub(crate) pods: Vec<Pod>,
    /// The Work as it was last applied.
    applied: Option<Work>,
    generation: i64,
    /// The size that the controller last acted on.
    scaled_to: i32,
    status: Value,
    in_flight: Option<Work>,
}

pub(crate) fn image(template: &Value) -> &str {
    template["spec"]["containers"][0]["image"].as_str().unwrap()
}

impl RollingMember {
    pub(crate) fn count(&self, test: impl Fn(&Pod) -> bool) -> i32 {
        self.pods.iter().filter(|pod| test(pod)).count().try_into().unwrap()
    }

    /// The image of all its pods, if it has as many as it should and all are ready.
    pub(crate) fn runs(&self) -> Option<&str> {
        let spec = self.spec()?;
        let is_new = |pod: &Pod| pod.is_ready && pod.template == spec["template"];
        (self.pods.iter().all(is_new) && spec["replicas"] == self.pods.len())
            .then(|| image(&spec["template"]))
    }

    pub(crate) fn apply(&mut self) {
        let Some(work) = self.work.clone() else { return };
        if meta::is_terminating(&work.metadata) {
            return *self = Self::default();
        }
        self.generation += i64::from(self.spec() != Some(&work.spec.workload.manifests[0]["spec"]));
        self.applied = Some(work);
    }

    pub(crate) fn sync(&mut self) {
        let Some(spec) = self.spec().cloned() else { return };
        let (size, template) = (typed::<i32>(spec["replicas"].clone()), &spec["template"]);
        if size != self.scaled_to && !self.pods.is_empty() {
            self.scale(size);
        } else if spec["strategy"]["type"] == "Recreate" {
            self.pods.retain(|pod| pod.template == *template);
            self.add(template, size - self.count(|_| true));
        } else {
            self.roll(&spec, size);
        }
        self.scaled_to = size;
        let (pods, available) = (self.count(|_| true), self.count(|pod| pod.is_ready));
        self.status = json!({
            "observedGeneration": self.generation, "replicas": pods, "availableReplicas": available,
            "unavailableReplicas": pods - available, "updatedReplicas": self.count(|pod| pod.template == *template),
        });
    }

    /// A change of size is acted on by itself, mostly in the largest ReplicaSet.
    fn scale(&mut self, size: i32) {
        let largest =
            self.pods.iter().max_by_key(|it| self.count(|pod| pod.template == it.template));
        self.add(&largest.unwrap().template.clone(), size - self.scaled_to);
        self.pods.sort_by_key(|pod| !pod.is_ready);
        if size < self.scaled_to {
            self.pods.truncate(size.try_into().unwrap());
        }
    }

    fn roll(&mut self, spec: &Value, size: i32) {
        let budget = |field: &str| {
            let stated =
                Some(spec["strategy"]["rollingUpdate"][field].clone()).filter(|it| !it.is_null());
            stated.map_or(Budget::Percent(25), |it| {
                Budget::try_from(&typed::<IntOrString>(it)).unwrap()
            })
        };
        let surge = budget("maxSurge").resolve_up(size.into()) as i32;
        let unavailable =
            (budget("maxUnavailable").resolve_down(size.into()) as i32).max((surge == 0).into());
        let (template, least) = (&spec["template"], (size - unavailable).max(0));
        let new = self.count(|pod| pod.template == *template);
        self.add(template, (size + surge - self.count(|_| true)).min(size - new));
        let starting = self.count(|pod| pod.template == *template && !pod.is_ready);
        let mut may_go = self.count(|_| true) - least - starting;
        let mut spare = if may_go > 0 { self.count(|pod| pod.is_ready) - least } else { 0 };
        self.pods.retain(|pod| {
            let left = if pod.is_ready { &mut spare } else { &mut may_go };
            let goes = pod.template != *template && *left > 0;
            *left -= i32::from(goes);
            !goes
        });
    }

    fn add(&mut self, template: &Value, count: i32) {
        self.pods.extend((0..count).map(|_| Pod { template: template.clone(), is_ready: false }));
    }

    pub(crate) fn start_pod(&mut self) {
        let starting = self
            .pods
            .iter_mut()
            .find(|pod| !pod.is_ready && !image(&pod.template).starts_with("bad"));
        starting.into_iter().for_each(|pod| pod.is_ready = true);
    }

    pub(crate) fn take_report(&mut self) {
        self.in_flight = self.applied.clone().zip(self.object()).map(|(mut work, object)| {
            work.status =
                member::status(&work, &[ManifestResult::right(seen(&object))], Rules::of, at(0));
            work
        });
    }

    pub(crate) fn deliver_report(&mut self) {
        if let Some((work, report)) = self.work.as_mut().zip(self.in_flight.take()) {
            work.status = report.status;
        }
    }

    pub(crate) fn object(&self) -> Option<Value> {
        let mut object = self.applied.as_ref()?.spec.workload.manifests[0].clone();
        manifest::set(&mut object, &["metadata", "generation"], self.generation.into());
        manifest::set(&mut object, &["status"], self.status.clone());
        Some(object)
    }

    fn spec(&self) -> Option<&Value> {
        Some(&self.applied.as_ref()?.spec.workload.manifests[0]["spec"])
    }
}
