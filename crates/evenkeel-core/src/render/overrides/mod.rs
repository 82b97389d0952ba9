//! Applies override policies to an object on its way to one cluster.

mod error;
mod image;
mod json;
mod overriders;
mod reach;

use std::borrow::Cow;
use std::collections::BTreeMap;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Cluster, ClusterAffinity, ObjectMeta, OverridePolicy, Overriders};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::error::Error;
use self::error::{Fault, Problem};
pub use self::reach::{Reach, may_disguise, tells_apart};
use crate::object::select::{self, Specificity, Subject};
use crate::object::{manifest, meta, secrecy};

/// The fields that say which object a manifest is.
const IDENTITY: [&str; 4] = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];
/// How many bytes the overrides may go through for one object and one cluster. It is limited
/// because this runs on the thread that all passes share.
const MOST_WORK_MIB: usize = 32;

/// For each of a Work's two records. An API server allows 256 KiB for all annotations together.
const MOST_RECORD_BYTES: usize = 100 << 10;
/// What a record shows in place of a value that is too long for it.
const OMITTED: &str = "<omitted>";

/// The rules that were applied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppliedOverrides {
    cluster_scoped: Vec<AppliedRule>,
    namespaced: Vec<AppliedRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AppliedRule {
    policy_name: String,
    overriders: Overriders,
}

impl AppliedOverrides {
    /// The annotations that record the rules on a Work, spelled as Karmada spells them.
    pub fn annotations(&self) -> Vec<(&'static str, String)> {
        [
            (annotation::APPLIED_CLUSTER_OVERRIDES, &self.cluster_scoped),
            (annotation::APPLIED_OVERRIDES, &self.namespaced),
        ]
        .into_iter()
        .filter(|(_, rules)| !rules.is_empty())
        .filter_map(|(key, rules)| Some((key, record(rules)?)))
        .collect()
    }

    fn redact(&mut self) {
        for rule in self.cluster_scoped.iter_mut().chain(&mut self.namespaced) {
            let values = patch_values(&mut rule.overriders).flatten();
            values.filter(|value| !value.is_null()).for_each(|it| *it = secrecy::REDACTED.into());
        }
    }
}

/// The rules as JSON. If that is too long, the values are left out, and then all but the names.
fn record(rules: &[AppliedRule]) -> Option<String> {
    let spell = |rules: &[AppliedRule]| {
        Some(json::Compact(&serde_json::to_string(rules).ok()?).to_string())
    };
    let fitting =
        |rules: &[AppliedRule]| spell(rules).filter(|text| text.len() <= MOST_RECORD_BYTES);
    fitting(rules).or_else(|| {
        let mut rules = rules.to_vec();
        for value in rules.iter_mut().flat_map(|rule| patch_values(&mut rule.overriders)).flatten()
        {
            *value = OMITTED.into();
        }
        fitting(&rules).or_else(|| {
            rules.dedup_by(|one, other| one.policy_name == other.policy_name);
            rules.iter_mut().for_each(|rule| rule.overriders = Overriders::default());
            spell(&rules)
        })
    })
}

/// Takes the values out of the rules that a stored Work records.
pub(crate) fn redact_record(work: &mut ObjectMeta) {
    let read = |key| {
        let rules = meta::annotation(work, key).and_then(|text| serde_json::from_str(text).ok());
        rules.unwrap_or_default()
    };
    let mut applied = AppliedOverrides {
        cluster_scoped: read(annotation::APPLIED_CLUSTER_OVERRIDES),
        namespaced: read(annotation::APPLIED_OVERRIDES),
    };
    let before = applied.clone();
    applied.redact();
    if applied != before {
        for (key, rules) in applied.annotations() {
            meta::set_annotation(work, key, Some(&rules));
        }
    }
}

/// The values of the overriders that can write to any field.
fn patch_values(overriders: &mut Overriders) -> impl Iterator<Item = &mut Option<Value>> {
    let embedded = (overriders.field_overrider.iter_mut())
        .flat_map(|field| field.json.iter_mut().chain(&mut field.yaml))
        .map(|patch| &mut patch.value);
    overriders.plaintext.iter_mut().map(|patch| &mut patch.value).chain(embedded)
}

impl AppliedRule {
    fn new(policy: &OverridePolicy, overriders: &Overriders) -> Self {
        // Karmada records a patch that has no value with `"value":null`.
        let mut overriders = overriders.clone();
        for value in patch_values(&mut overriders) {
            value.get_or_insert_default();
        }
        Self { policy_name: meta::name(&policy.metadata).into(), overriders }
    }
}

/// Applies those of `policies` that select the manifest and the cluster, in Karmada's order.
///
/// A policy without a namespace is a ClusterOverridePolicy. An error leaves the manifest as it was.
pub fn apply(
    manifest: &mut Value,
    cluster: &Cluster,
    policies: &[&OverridePolicy],
) -> Result<AppliedOverrides, Error> {
    let (namespaced, cluster_scoped): (Vec<_>, Vec<_>) =
        policies.iter().copied().partition(|policy| namespace_of(policy).is_some());
    let mut result = Cow::Borrowed(&*manifest);
    let mut bytes_left = MOST_WORK_MIB << 20;
    let mut applied = AppliedOverrides {
        cluster_scoped: apply_scope(&mut result, cluster, &cluster_scoped, &mut bytes_left)?,
        namespaced: apply_scope(&mut result, cluster, &namespaced, &mut bytes_left)?,
    };
    if secrecy::is_secret(&result) {
        applied.redact();
    }
    if let Cow::Owned(result) = result {
        *manifest = result;
    }
    Ok(applied)
}

/// Whether the policy is about this object, on any cluster.
pub fn selects(policy: &OverridePolicy, subject: &Subject) -> bool {
    specificity(policy, subject).is_some()
}

fn specificity(policy: &OverridePolicy, subject: &Subject) -> Option<Specificity> {
    if namespace_of(policy).is_some_and(|namespace| namespace != subject.namespace) {
        return None;
    }
    match policy.spec.resource_selectors.as_slice() {
        [] => Some(Specificity::All),
        selectors => select::specificity(selectors, subject),
    }
}

/// The policies of one scope are all matched before any of them changes the manifest.
fn apply_scope(
    manifest: &mut Cow<Value>,
    cluster: &Cluster,
    policies: &[&OverridePolicy],
    bytes_left: &mut usize,
) -> Result<Vec<AppliedRule>, Error> {
    let mut applied = Vec::new();
    for policy in in_order(manifest, policies) {
        for overriders in rules_for(policy, cluster) {
            let bytes = manifest::size(&(&manifest, overriders));
            *bytes_left = (bytes_left
                .checked_sub(bytes.saturating_mul(overriders::passes(overriders))))
            .ok_or_else(|| Error::new(policy, Problem::TooMuchWork.at("")))?;
            apply_rule(manifest.to_mut(), policy, overriders)
                .map_err(|fault| Error::new(policy, fault))?;
            applied.push(AppliedRule::new(policy, overriders));
        }
    }
    applied.sort_by(|one, other| one.policy_name.cmp(&other.policy_name));
    Ok(applied)
}

/// The policies that select the manifest. The most specific comes last, so that it wins.
fn in_order<'p>(manifest: &Value, policies: &[&'p OverridePolicy]) -> Vec<&'p OverridePolicy> {
    if policies.is_empty() {
        return Vec::new();
    }
    let labels = manifest.pointer("/metadata/labels").and_then(Value::as_object);
    let labels: BTreeMap<String, String> = (labels.into_iter().flatten())
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())))
        .collect();
    let [api_version, kind, namespace, name] = IDENTITY.map(|path| text_at(manifest, path));
    let subject = Subject { api_version, kind, namespace, name, labels: &labels };
    let mut matching: Vec<_> = (policies.iter())
        .filter_map(|&policy| Some((specificity(policy, &subject)?, policy)))
        .collect();
    matching.sort_by_key(|&(specificity, policy)| (specificity, meta::name(&policy.metadata)));
    matching.into_iter().map(|(_, policy)| policy).collect()
}

fn rules_for<'p>(
    policy: &'p OverridePolicy,
    cluster: &Cluster,
) -> impl Iterator<Item = &'p Overriders> {
    rules(policy)
        .filter(|(target, _)| applies_to(*target, cluster))
        .map(|(_, overriders)| overriders)
}

/// Each of the policy's rules, with the clusters that it is for.
pub(super) fn rules(
    policy: &OverridePolicy,
) -> impl Iterator<Item = (Option<&ClusterAffinity>, &Overriders)> {
    let spec = &policy.spec;
    let deprecated =
        spec.override_rules.is_empty().then_some((spec.target_cluster.as_ref(), &spec.overriders));
    (spec.override_rules.iter().map(|rule| (rule.target_cluster.as_ref(), &rule.overriders)))
        .chain(deprecated)
}

pub(super) fn applies_to(target: Option<&ClusterAffinity>, cluster: &Cluster) -> bool {
    target.is_none_or(|target| select::cluster_matches(target, cluster))
}

/// The hub writes to members with its own rights. So that a tenant of one namespace cannot borrow
/// them, only a cluster-scoped policy may turn the manifest into another object.
fn apply_rule(
    manifest: &mut Value,
    policy: &OverridePolicy,
    overriders: &Overriders,
) -> Result<(), Fault> {
    let before = IDENTITY.map(|path| text_at(manifest, path).to_owned());
    overriders::apply(manifest, overriders)?;
    for (path, before) in IDENTITY.into_iter().zip(before) {
        match text_at(manifest, path) {
            after if after == before => {}
            _ if namespace_of(policy).is_some() => return Err(Problem::ChangesIdentity.at(path)),
            "" => return Err(Problem::RemovesIdentity.at(path)),
            _ => {}
        }
    }
    Ok(())
}

fn text_at<'a>(manifest: &'a Value, path: &str) -> &'a str {
    manifest.pointer(path).and_then(Value::as_str).unwrap_or_default()
}

fn namespace_of(policy: &OverridePolicy) -> Option<&str> {
    policy.metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty())
}

#[cfg(test)]
mod tests;
