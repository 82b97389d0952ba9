//! What a template's pods need in each cluster, with that cluster's overrides.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_api::{BindingSpec, Cluster, OverridePolicy, Overriders, PlaintextOverrider};
use serde_json::Value;

use super::overrides;
use crate::interpret::kinds::{self, PodTraits};
use crate::interpret::rules::{Demand, ScriptError};
use crate::interpret::template::Template;
use crate::object::meta;
use crate::schedule::{Overridden, PodFacts, PodNotes};

/// The notes are an annotation. In the clusters of further variants, no node is ruled out.
const MOST_VARIANTS: usize = 32;
/// An override of something in one of these cannot change where a pod fits.
const BESIDE_THE_POINT: [&str; 7] =
    ["annotations", "args", "command", "env", "image", "volumeMounts", "volumes"];

/// `spec` is the binding's, up to date with the template.
pub fn pod_notes(
    template: &Template,
    spec: &BindingSpec,
    policies: &[Arc<OverridePolicy>],
    clusters: impl FnOnce() -> Vec<Arc<Cluster>>,
) -> Result<PodNotes, ScriptError> {
    let built_in = template.rules().built_in();
    let has_count = spec.counts_pods();
    if !has_count && !built_in.is_indivisible(&template.object) {
        return Ok(PodNotes::default());
    }
    // A CronJob asks for no replicas, yet its one cluster should be able to run its Jobs.
    let facts = |manifest: &Value, Demand { requirements, components, .. }: Demand| {
        let pod = built_in.pod(manifest);
        let of_its_pod = || kinds::requirements(&pod.filter(|_| !has_count)?["spec"]);
        let traits = match components.as_slice() {
            [] => PodTraits::of(pod, template.identity().namespace),
            _ => PodTraits::default(),
        };
        PodFacts { requirements: requirements.or_else(of_its_pod), components, traits }
    };
    let asked = Demand { components: spec.components.clone(), ..Demand::default() };
    let usual = PodFacts { components: Vec::new(), ..facts(&template.object, asked) };

    let selecting = policies.iter().filter(|it| overrides::selects(it, &template.subject()));
    let policies: Vec<&OverridePolicy> = selecting.map(AsRef::as_ref).collect();
    if !policies.iter().flat_map(|it| overrides::rules(it)).any(|(_, it)| may_bear_on_room(it)) {
        return Ok(PodNotes { usual, overridden: Vec::new() });
    }
    let pruned = template.pruned();
    let plain = facts(&pruned, template.rules().demand(&pruned)?);
    let (clusters, mut overridden) = (clusters(), Vec::<Overridden>::new());
    for alike in overridden_alike(&policies, &clusters) {
        let mut manifest = pruned.clone();
        // A copy that cannot be rendered is not sent, and its binding says so.
        if alike.first().is_none_or(|one| overrides::apply(&mut manifest, one, &policies).is_err())
        {
            continue;
        }
        let mut pods = facts(&manifest, template.rules().demand(&manifest)?);
        if pods == plain {
            continue;
        }
        if overridden.len() >= MOST_VARIANTS && overridden.iter().all(|it| it.pods != pods) {
            pods = plain.clone().on_any_node();
        }
        let names = alike.iter().map(|it| meta::name(&it.metadata).to_owned());
        match overridden.iter_mut().find(|it| it.pods == pods) {
            Some(variant) => variant.clusters.extend(names),
            None => overridden.push(Overridden { clusters: names.collect(), pods }),
        }
    }
    Ok(PodNotes { usual, overridden })
}

fn may_bear_on_room(overriders: &Overriders) -> bool {
    overriders.plaintext.iter().any(|PlaintextOverrider { path, .. }| {
        // Below a selector come the user's own words.
        let mut fields = path.split('/').take_while(|step| *step != "nodeSelector");
        path != "/spec/replicas"
            && !path.starts_with("/metadata")
            && !fields.any(|field| BESIDE_THE_POINT.contains(&field))
    })
}

/// The clusters that some such rule applies to, grouped by which ones do.
fn overridden_alike<'c>(
    policies: &[&OverridePolicy],
    clusters: &'c [Arc<Cluster>],
) -> Vec<Vec<&'c Cluster>> {
    let rules = policies.iter().flat_map(|it| overrides::rules(it));
    let targets: Vec<_> =
        rules.filter(|(_, it)| may_bear_on_room(it)).map(|(target, _)| target).collect();
    let mut groups = BTreeMap::<Vec<bool>, Vec<&Cluster>>::new();
    for cluster in clusters {
        let applying = targets.iter().map(|target| overrides::applies_to(*target, cluster));
        groups.entry(applying.collect()).or_default().push(cluster);
    }
    groups.into_iter().filter(|(applying, _)| applying.contains(&true)).map(|(_, it)| it).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{binding, cluster, deployment, typed};

    #[test]
    fn only_the_clusters_whose_overrides_change_the_pods_needs_are_noted() {
        let mut template = deployment(2);
        let containers = json!([{"name": "app", "env": [], "resources": {}}]);
        template.object["spec"]["template"] =
            json!({"spec": {"nodeSelector": {"env": "staging"}, "containers": containers}});
        for (path, value, is_noted) in [
            ("nodeSelector/env", json!("prod"), true),
            ("nodeSelector/env", json!("staging"), false),
            ("containers/0/resources", json!({"limits": {"cpu": 1}}), true),
            ("containers/0/env", json!([{"name": "A"}]), false),
        ] {
            let patch = json!({"operator": "replace", "path": format!("/spec/template/spec/{path}"), "value": value});
            let rule =
                json!({"targetCluster": {"exclude": ["a"]}, "overriders": {"plaintext": [patch]}});
            let policy =
                typed(json!({"metadata": {"name": "o"}, "spec": {"overrideRules": [rule]}}));
            let clusters = || ["a", "b", "c"].map(|name| Arc::new(cluster(name, 9))).into();
            let notes =
                pod_notes(&template, &binding(&[("a", 2)]).spec, &[policy], clusters).unwrap();
            let noted: Vec<_> = notes.overridden.iter().flat_map(|it| &it.clusters).collect();
            assert_eq!(noted, if is_noted { vec!["b", "c"] } else { vec![] }, "{path}");
        }
    }
}
