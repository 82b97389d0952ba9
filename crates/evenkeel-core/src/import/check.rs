//! Whether the hub would take an object's copies over as they are.

use evenkeel_api::keys::label;
use evenkeel_api::{Binding, Cluster, ConflictResolution};
use serde_json::json;

use super::{Entry, Survey, named};
use crate::interpret::template::Template;
use crate::moves::Size;
use crate::object::manifest::{self, Section};
use crate::object::meta;
use crate::render::{self, Renderer};
use crate::schedule;
use crate::work::difference::{self, FieldChange};

impl Entry {
    /// Fails if taking the copies over from `template` would miss any of them, or change one beyond the
    /// hub's own labels and annotations.
    pub fn check(&self, survey: &Survey, mut template: Template) -> Result<(), String> {
        if manifest::replicas(&template.object) == Some(0) {
            return Err("it has no replicas in any member, and so would be placed nowhere".into());
        }
        // As it will be on the hub, where its policy gives it labels and annotations.
        Section::BOTH
            .iter()
            .for_each(|section| section.set(&mut template.object, label::POLICY_ID, ""));
        let own_name = self.overrides.as_ref().map(|it| meta::name(&it.metadata));
        // One of the same name is left from an earlier attempt, and is replaced.
        let others = survey.overrides.iter().filter(|it| {
            it.metadata.namespace.is_none() || Some(meta::name(&it.metadata)) != own_name
        });
        let renderer = Renderer::new(&template, &Vec::from_iter(others.chain(&self.overrides)));
        let mut binding = Binding::default();
        binding.spec.resource = template.reference();
        binding.spec.conflict_resolution = ConflictResolution::Overwrite;
        binding.spec.placement.get_or_insert_default().cluster_affinity =
            Some(named(self.sizes.keys().cloned().collect()));
        let size = Size { replicas: template.replicas(), resize: None };

        for cluster in &survey.clusters {
            let name = meta::name(&cluster.metadata);
            let Some(found) = survey.objects.get(&self.workload).and_then(|it| it.get(name)) else {
                continue;
            };
            if schedule::eligible(&binding.spec, &[cluster]).is_empty() {
                return Err(closed(cluster));
            }
            let mut work = render::blank(&template, name, "");
            renderer
                .bound(&mut work, &binding, cluster, &size)
                .map_err(|error| error.to_string())?;
            let mut found = found.clone();
            Section::ensure_both(&mut found.object);
            let changes = difference::changes(&work, 0, &found, template.rules())
                .map_err(|error| error.to_string())?;
            if let Some(change) = changes.iter().find(|it| !is_bookkeeping(it)) {
                let other = render::overridden_by(&work)
                    .into_iter()
                    .find(|it| Some(it.as_str()) != own_name);
                let by =
                    other.map(|it| format!(", under the override policy {it}")).unwrap_or_default();
                return Err(format!("the hub would change {} in {name}{by}", change.path));
            }
        }
        Ok(())
    }
}

fn closed(cluster: &Cluster) -> String {
    let name = meta::name(&cluster.metadata);
    match cluster.spec.taints.first() {
        Some(taint) => format!("{name} takes nothing new while it has the taint {}", taint.key),
        None => format!("the hub does not yet know that {name} serves its kind"),
    }
}

/// Whether it only adds the hub's own labels and annotations, or drops a snapshot of the object.
fn is_bookkeeping(change: &FieldChange) -> bool {
    let is_ours = |key: &str| ["karmada.io/", "evenkeel.io/"].iter().any(|it| key.contains(it));
    let mut below = ["/metadata/labels", "/metadata/annotations"]
        .into_iter()
        .filter_map(|map| change.path.strip_prefix(map));
    match below.next().map(|rest| rest.trim_start_matches('/').replace("~1", "/")).as_deref() {
        // A server stores no empty map of annotations.
        None => {
            change.path.ends_with("/annotations")
                && change.found.is_none()
                && change.wanted == Some(json!({}))
        }
        Some(key) => {
            key.is_empty() || manifest::is_snapshot(key) || change.found.is_none() && is_ours(key)
        }
    }
}
