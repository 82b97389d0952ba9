//! Workloads that take their pod template from another object, as an Argo Rollout may.

use evenkeel_api::{KindName, Lookup, ObjectKey};

use crate::facts::Facts;
use crate::interpret::template::Template;
use crate::object::manifest;

/// The template as it would be with that pod template written into it. It is `Absent` for one that
/// has its own, or whose source is not on the hub.
pub(super) fn resolve(facts: &dyn Facts, template: &Template) -> Lookup<Template> {
    let Some(named) = template.rules().built_in().pod_source(&template.object) else {
        return Lookup::Absent;
    };
    let kind = KindName::new(&named.api_version, &named.kind);
    let key = ObjectKey::new(&named.namespace, &named.name);
    let Some(source) = facts.template(&kind, &key) else {
        let is_absent = facts.has_template(&kind, &key).is_absent();
        return if is_absent { Lookup::Absent } else { Lookup::Unknown };
    };
    pod(&source).map_or(Lookup::Absent, |pod| {
        let mut resolved = template.clone();
        manifest::set(&mut resolved.object, &["spec", "template"], pod.clone());
        Lookup::Found(resolved)
    })
}

/// Whether a workload could take its pods from this object.
pub(super) fn is_one(template: &Template) -> bool {
    pod(template).is_some()
}

fn pod(source: &Template) -> Option<&serde_json::Value> {
    let of_pod_template = || source.object.get("template").filter(|it| it["spec"].is_object());
    source.rules().built_in().pod(&source.object).or_else(of_pod_template)
}
