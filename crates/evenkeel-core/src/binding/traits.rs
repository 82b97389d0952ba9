//! What about a workload decides how it may move: the binding's `evenkeel.io/traits` annotation.
//!
//! It is on the binding so that plans, which read no templates, decide as the control plane does.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, ObjectMeta, Work};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::interpret::claims::has_claims;
use crate::interpret::kinds::{self, cron_job};
use crate::interpret::rules::Operation;
use crate::interpret::template::Template;
use crate::object::manifest::{self, Identity, at, group};
use crate::object::meta;

/// The properties of a workload that restrict how it may move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Traits {
    /// What `evenkeel.io/movable` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) movable: Option<bool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_claims: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) singleton: bool,
    /// Under Divided, one cluster gets all of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) indivisible: bool,
    /// A CronJob whose next run may start before the last has ended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) runs_overlap: bool,
    /// A Pod or a job that serves, as opposed to one whose work comes to an end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) restarts: bool,
    /// It is counted by its `scale` subresource, and so is stopped if it has no replicas.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_count: bool,
}

/// Why rebalancers, drains, failover and descheduling leave a workload where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Pin {
    #[error("evenkeel.io/movable is \"false\"")]
    Asked,
    #[error("it has persistent claims, and would start on an empty or stale disk; {WAY_OUT}")]
    Claims,
    #[error("it is a singleton, which cannot move without stopping; {WAY_OUT}")]
    Singleton,
    #[error("it may still run in a cluster that is out of reach; {WAY_OUT}")]
    OutOfReach,
    #[error("a copy that the hub does not manage runs in its cluster; {WAY_OUT}")]
    Unmanaged,
    #[error(
        "its member's own autoscaler would stay behind, and it would shrink to the hub's count; \
         raise that or propagate an autoscaler, or else {WAY_OUT}"
    )]
    Autoscaled,
    #[error(
        "its release is unfinished, and a new copy would skip the steps; promote it or roll it \
         back, or else {WAY_OUT}"
    )]
    MidRelease,
}

const WAY_OUT: &str = "to move it, annotate it with evenkeel.io/movable=true";

impl Traits {
    pub fn of(binding: &Binding) -> Self {
        let stored = meta::annotation(&binding.metadata, annotation::TRAITS);
        stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Reads them off a template and its policy. An override may have given a Work others.
    pub fn find(template: &Template, policy: &ObjectMeta, works: &[Work]) -> Self {
        let object = &template.object;
        let Identity { api_version, kind, .. } = template.identity();
        let manifests = works.iter().flat_map(|work| &work.spec.workload.manifests);
        // A copy is no singleton just because its share is one replica. It is one if the template
        // asks for one replica, or an override has set that size.
        let is_made_singleton = |work: &Work| {
            let is_one = manifest::replicas(object) == Some(1)
                || meta::annotation(&work.metadata, annotation::SIZE_OVERRIDDEN).is_some();
            is_one && work.spec.workload.manifests.iter().any(is_singleton)
        };
        let is_cron_job = cron_job::is_one(api_version, kind);
        let rules = template.rules().built_in();
        let is_divided_by_script = template.rules().source(Operation::ReviseReplica).is_some();
        let spec = |field| at(object, &["spec", field]);
        Self {
            movable: movable(&template.meta).or(movable(policy)).map(|it| it.unwrap_or(false)),
            has_claims: manifests.chain([object]).any(has_claims),
            singleton: is_singleton(object) || works.iter().any(is_made_singleton),
            indivisible: is_cron_job
                || template.rules().is_whole_for_data()
                || rules.is_indivisible(object) && !is_divided_by_script
                || kinds::runs_once(object) && spec("completionMode") == "Indexed",
            runs_overlap: is_cron_job && spec("concurrencyPolicy") == "Allow",
            restarts: rules.run(&Value::Null).is_some() && rules.restarts(object),
            has_count: template.rules().is_scaled(),
        }
    }

    pub fn store(self, binding: &mut Binding) {
        let text = serde_json::to_string(&self).ok().filter(|_| self != Self::default());
        meta::set_annotation(&mut binding.metadata, annotation::TRAITS, text.as_deref());
    }

    pub fn pin(self) -> Option<Pin> {
        match self.movable {
            Some(true) => None,
            Some(false) => Some(Pin::Asked),
            None if self.has_claims => Some(Pin::Claims),
            None => self.singleton.then_some(Pin::Singleton),
        }
    }

    pub(crate) fn is_movable_by_request(self) -> bool {
        self.movable == Some(true)
    }
}

/// What an object's `evenkeel.io/movable` says. A value that cannot be read pins, to be safe.
pub fn movable(object: &ObjectMeta) -> Option<Result<bool, &str>> {
    let text = meta::annotation(object, annotation::MOVABLE)?;
    Some(text.to_ascii_lowercase().parse().map_err(|_| text))
}

/// Whether its one pod must never run beside its successor.
pub fn is_singleton(object: &Value) -> bool {
    let Identity { api_version, kind, .. } = Identity::of(object);
    let is_one = manifest::replicas(object) == Some(1);
    match (group(api_version), kind) {
        ("apps", "StatefulSet") => is_one,
        ("apps", "Deployment") => is_one && at(object, &["spec", "strategy", "type"]) == "Recreate",
        _ => kinds::of(object).is_singleton(object),
    }
}

/// The name of the first claim that a StatefulSet makes for its first replica.
pub fn first_claim(object: &Value) -> Option<String> {
    let claim = object.pointer("/spec/volumeClaimTemplates/0/metadata/name")?.as_str()?;
    let ordinal = at(object, &["spec", "ordinals", "start"]).as_u64().unwrap_or(0);
    Some(format!("{claim}-{}-{ordinal}", Identity::of(object).name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{deployment, sent, typed};

    fn pin(kind: &str, spec: Value, [own, policys]: [Option<&str>; 2]) -> Option<Pin> {
        let marks = |value: Option<&str>| json!({"annotations": value.map(|it| json!({annotation::MOVABLE: it}))});
        let (api_version, kind) = kind.rsplit_once('/').unwrap();
        let object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": marks(own), "spec": spec});
        Traits::find(&Template::new(object).unwrap(), &typed(marks(policys)), &[]).pin()
    }

    fn mounting(volume: Value) -> Value {
        json!({"replicas": 3, "template": {"spec": {"volumes": [volume]}}})
    }

    #[test]
    fn claims_and_singletons_pin() {
        let claim = json!({"persistentVolumeClaim": {"claimName": "data"}});
        let scratch = json!({"ephemeral": {"volumeClaimTemplate": {}}});
        let recreated = |replicas| json!({"replicas": replicas, "strategy": {"type": "Recreate"}});
        for (kind, spec, wanted) in [
            ("apps/v1/Deployment", json!({"replicas": 1}), None),
            ("apps/v1/Deployment", recreated(1), Some(Pin::Singleton)),
            ("apps/v1/Deployment", recreated(2), None),
            ("apps/v1/Deployment", mounting(claim.clone()), Some(Pin::Claims)),
            ("apps/v1/Deployment", mounting(scratch), None),
            ("apps/v1/StatefulSet", json!({"replicas": 1}), Some(Pin::Singleton)),
            ("apps/v1/StatefulSet", json!({"replicas": 3, "volumeClaimTemplates": []}), None),
            ("apps/v1/StatefulSet", json!({"volumeClaimTemplates": [{}]}), Some(Pin::Claims)),
            (
                "batch/v1/CronJob",
                json!({"jobTemplate": {"spec": mounting(claim)}}),
                Some(Pin::Claims),
            ),
            (
                "example.com/v1/Database",
                json!({"storage": {"volumeClaimTemplate": {}}}),
                Some(Pin::Claims),
            ),
            ("example.com/v1/Database", json!({"storage": {"size": "1Gi"}}), Some(Pin::Claims)),
            ("example.com/v1/Queue", json!({"data": [{"storageClass": "ssd"}]}), Some(Pin::Claims)),
            ("example.com/v1/Cache", json!({"storage": {"type": "memory"}}), None),
            ("v1/PersistentVolumeClaim", json!({"storageClassName": "ssd"}), None),
        ] {
            assert_eq!(pin(kind, spec.clone(), [None; 2]), wanted, "{kind} {spec}");
        }
    }

    #[test]
    fn an_override_can_make_a_singleton() {
        for (replicas, is_size_overridden, wanted) in
            [(1, false, true), (3, false, false), (3, true, true)]
        {
            let mut work = sent("a", 1);
            work.spec.workload.manifests[0]["spec"]["strategy"] = json!({"type": "Recreate"});
            let mark = is_size_overridden.then_some("true");
            meta::set_annotation(&mut work.metadata, annotation::SIZE_OVERRIDDEN, mark);
            let traits = Traits::find(&deployment(replicas), &ObjectMeta::default(), &[work]);
            assert_eq!(traits.singleton, wanted, "{replicas} {is_size_overridden}");
        }
    }

    #[test]
    fn the_workloads_annotation_wins_over_its_policys() {
        for (replicas, marks, wanted) in [
            (1, [Some("true"), None], None),
            (1, [None, Some("True")], None),
            (1, [Some("false"), Some("true")], Some(Pin::Asked)),
            (3, [None, Some("false")], Some(Pin::Asked)),
            (3, [Some("true"), Some("false")], None),
            (3, [Some("no"), None], Some(Pin::Asked)),
        ] {
            let spec = json!({"replicas": replicas});
            assert_eq!(pin("apps/v1/StatefulSet", spec, marks), wanted, "{marks:?}");
        }
    }
}
