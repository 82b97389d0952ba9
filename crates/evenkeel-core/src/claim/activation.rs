//! Lazy policies: their rules reach a template with its next edit, and not before.

use std::ops::Deref;

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{ActivationPreference, Binding, ObjectMeta, Policy, names};

use crate::claim::Claim;
use crate::interpret::template::Template;
use crate::object::manifest::{LAST_EDIT, Section};
use crate::object::{meta, secrecy};

/// Tells whether a template has been edited. It changes with every edit, and with neither the
/// status nor the control plane's marks. It dereferences to the text that is stored on a binding.
pub(crate) struct Digest {
    hash: String,
    /// Stands in for a Secret's hash, with which a binding's reader could test guesses at a password.
    version: Option<String>,
}

impl Deref for Digest {
    type Target = str;

    fn deref(&self) -> &str {
        self.version.as_ref().unwrap_or(&self.hash)
    }
}

pub(crate) fn digest(template: &Template) -> Digest {
    let hash = hash(template);
    let version = secrecy::is_secret(&template.object).then(|| {
        let noted = meta::annotation(&template.meta, LAST_EDIT).and_then(|it| it.split_once('@'));
        let since = noted.filter(|(noted, _)| *noted == hash).map(|(_, version)| version);
        format!("@{}", since.or(template.meta.resource_version.as_deref()).unwrap_or_default())
    });
    Digest { hash, version }
}

/// These hashes are stored on hubs, so a change to what goes into them would make every template
/// look edited after an upgrade.
fn hash(template: &Template) -> String {
    let mut edited = template.pruned();
    for section in Section::BOTH {
        let marks = section.entries(&template.object).filter(|(key, _)| is_mark(key));
        marks.for_each(|(key, _)| section.remove(&mut edited, key));
    }
    if let Some(metadata) = edited.get_mut("metadata").and_then(|it| it.as_object_mut()) {
        metadata.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
    }
    edited.sort_all_objects();
    format!("{:08x}", names::fnv1a32(&format!("{}{edited}", meta::uid(&template.meta))))
}

fn is_mark(key: &str) -> bool {
    key.contains(".karmada.io") && key != label::SKIP_AUTO_PROPAGATION
        || [annotation::AWAITS_EDIT, annotation::RETAINED_FOR_AUTOSCALER, LAST_EDIT].contains(&key)
}

/// Whether a binding keeps its present rules, because its policy is lazy and its template unedited.
/// A binding that Karmada wrote has no digest, and counts as unedited. One that an earlier release
/// wrote has a Secret's hash in place of its version, so both are accepted.
pub(crate) fn is_deferred(policy: &Policy, binding: &Binding, digest: &Digest) -> bool {
    let noted = meta::annotation(&binding.metadata, annotation::TEMPLATE_DIGEST);
    let is_unedited = noted.is_none_or(|noted| noted == &**digest || noted == digest.hash);
    is_lazy(policy) && binding.spec.placement.is_some() && is_unedited
}

/// An earlier release left a Secret's hash on its binding, where it lets readers test guesses. This
/// is the binding without it, if no policy claims the binding and so nothing else would rewrite it.
pub fn without_stale_hash(binding: &Binding) -> Option<Binding> {
    let bound = &binding.spec.resource;
    let noted = annotation::TEMPLATE_DIGEST;
    let is_stale = (bound.api_version == "v1" && bound.kind == "Secret")
        && Claim::on(&binding.metadata).is_none()
        && meta::annotation(&binding.metadata, noted).is_some_and(|it| !it.starts_with('@'));
    is_stale.then(|| {
        let mut binding = binding.clone();
        meta::set_annotation(&mut binding.metadata, noted, None);
        binding
    })
}

/// Whether a template is to get no binding yet, because it is older than its lazy policy. That is
/// noted in `marks`, the template's next metadata, so that it survives a restart. A Secret's last
/// edit is noted there too.
pub fn awaits_edit(
    marks: &mut ObjectMeta,
    template: &Template,
    policy: Option<&Policy>,
    binding: Option<&Binding>,
) -> bool {
    if policy.is_some() && secrecy::is_secret(&template.object) {
        let Digest { hash, version } = digest(template);
        meta::set_annotation(marks, LAST_EDIT, Some(&(hash + &version.unwrap_or_default())));
    }
    let is_placed = binding.is_some_and(|binding| binding.spec.placement.is_some());
    let awaited = policy.filter(|policy| is_lazy(policy) && !is_placed).and_then(|policy| {
        let digest = hash(template);
        let waits = match meta::annotation(&template.meta, annotation::AWAITS_EDIT) {
            Some(noted) => noted == digest,
            None => {
                Claim::on(&template.meta) != Some(Claim::by(policy))
                    && revision(&template.meta) < revision(&policy.metadata)
            }
        };
        waits.then_some(digest)
    });
    meta::set_annotation(marks, annotation::AWAITS_EDIT, awaited.as_deref());
    awaited.is_some()
}

fn is_lazy(policy: &Policy) -> bool {
    policy.spec.activation_preference == Some(ActivationPreference::Lazy)
}

/// The `resourceVersion` as a number, to tell which of two objects was written first. One etcd
/// orders all the hub's writes, even those of one `kubectl apply`, where timestamps are too coarse.
fn revision(object: &ObjectMeta) -> Option<u64> {
    object.resource_version.as_ref()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::claim;
    use crate::place::bind;
    use crate::testing::{deployment, typed};

    fn policy(revision: &str, cluster: &str, lazy: bool) -> Policy {
        typed(json!({
            "metadata": {"name": "all", "uid": "all", "resourceVersion": revision},
            "spec": {
                "resourceSelectors": [],
                "placement": {"clusterAffinity": {"clusterNames": [cluster]}},
                "activationPreference": lazy.then_some("Lazy"),
            },
        }))
    }

    /// Claims the template as a pass would, and says whether it waits.
    fn claim(template: &mut Template, policy: &Policy) -> bool {
        let mut marks = template.meta.clone();
        claim::mark(&mut marks, Some(policy));
        let waits = awaits_edit(&mut marks, template, Some(policy), None);
        marks.resource_version = Some("99".into());
        template.object["metadata"] = json!(marks);
        template.meta = marks;
        waits
    }

    #[test]
    fn only_a_users_edit_changes_the_digest() {
        for (section, key, is_edit) in [
            (Section::Labels, label::POLICY_ID, false),
            (Section::Labels, label::RETAIN_REPLICAS, false),
            (Section::Annotations, annotation::RETAINED_FOR_AUTOSCALER, false),
            (Section::Labels, label::SKIP_AUTO_PROPAGATION, true),
            (Section::Annotations, "team", true),
        ] {
            let mut template = deployment(1);
            section.set(&mut template.object, key, "x");
            assert_eq!(*digest(&template) != *digest(&deployment(1)), is_edit, "{key}");
        }
    }

    fn secret(password: &str) -> Template {
        let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": password});
        let metadata =
            json!({"name": "keys", "uid": "u", "resourceVersion": "7", "annotations": applied});
        let data = json!({"password": password});
        let object =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
        Template::new(object).unwrap()
    }

    #[test]
    fn a_secrets_binding_tells_of_its_edits_and_nothing_of_its_content() {
        assert_eq!(*digest(&secret("a")), *digest(&secret("b")));
        let mut template = secret("a");
        for _ in 0..2 {
            claim(&mut template, &policy("2", "a", false));
            assert_eq!(&*digest(&template), "@7");
        }
        template.object["data"]["password"] = json!("b");
        assert_eq!(&*digest(&template), "@99");
    }

    #[test]
    fn the_hash_that_an_earlier_release_stored_is_no_edit() {
        let (mut template, first, second) =
            (secret("a"), policy("2", "a", true), policy("3", "b", true));
        let mut binding = bind::blank(&template, "id");
        bind::refresh(&mut binding, &template, &first).unwrap();
        meta::set_annotation(&mut binding.metadata, annotation::TEMPLATE_DIGEST, Some("8dee3ee2"));
        for _ in 0..2 {
            claim(&mut template, &second);
            bind::refresh(&mut binding, &template, &second).unwrap();
            assert_eq!(binding.spec.placement.as_ref(), Some(&first.spec.placement));
            assert_eq!(
                meta::annotation(&binding.metadata, annotation::TEMPLATE_DIGEST),
                Some("@7")
            );
        }
    }

    #[test]
    fn a_secrets_hash_also_leaves_a_binding_that_has_lost_its_policy() {
        let claimant = policy("2", "a", true);
        for (template, policy, noted, is_dropped) in [
            (secret("a"), None, "0123abcd", true),
            (secret("a"), None, "@7", false),
            (secret("a"), Some(&claimant), "0123abcd", false),
            (deployment(1), None, "0123abcd", false),
        ] {
            let mut binding = bind::blank(&template, "id");
            bind::follow_template(&mut binding, &template);
            claim::mark(&mut binding.metadata, policy);
            meta::set_annotation(&mut binding.metadata, annotation::TEMPLATE_DIGEST, Some(noted));
            let left = without_stale_hash(&binding).unwrap_or(binding);
            assert_eq!(!json!(left).to_string().contains(noted), is_dropped);
        }
    }

    #[test]
    fn a_template_older_than_its_lazy_policy_waits_for_an_edit() {
        for (written_at, lazy, waits) in
            [("0", true, false), ("2", true, true), ("2", false, false)]
        {
            let (mut template, policy) = (deployment(1), policy(written_at, "a", lazy));
            assert_eq!(claim(&mut template, &policy), waits);
            assert_eq!(claim(&mut template, &policy), waits, "after a restart");
            template.object["spec"]["replicas"] = json!(2);
            assert!(!claim(&mut template, &policy));
            assert_eq!(meta::annotation(&template.meta, annotation::AWAITS_EDIT), None);
        }
    }

    #[test]
    fn a_lazy_edit_of_the_policy_arrives_with_the_templates_next() {
        let (first, second) = (policy("2", "a", true), policy("3", "b", true));
        let mut binding = bind::blank(&deployment(1), "id");
        for (replicas, current, in_force) in
            [(1, &first, &first), (1, &second, &first), (2, &second, &second)]
        {
            bind::refresh(&mut binding, &deployment(replicas), current).unwrap();
            assert_eq!(binding.spec.placement.as_ref(), Some(&in_force.spec.placement));
        }
        meta::set_annotation(&mut binding.metadata, annotation::TEMPLATE_DIGEST, None);
        bind::refresh(&mut binding, &deployment(2), &first).unwrap();
        assert_eq!(binding.spec.placement, Some(second.spec.placement), "taken over from Karmada");
    }
}
