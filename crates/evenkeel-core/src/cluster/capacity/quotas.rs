//! What a member's ResourceQuotas have left for new pods.

use std::collections::BTreeMap;

use evenkeel_api::{ObjectKey, Quantity, QuotaRoom, Requirement, Resources};
use serde::Deserialize;

use crate::cluster::requests::PODS;

/// Of more than these, the fullest are published.
pub(super) const MOST_QUOTAS: usize = 256;

/// The parts of a ResourceQuota that count.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MemberQuota {
    spec: Spec,
    status: Status,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    hard: Resources,
    scopes: Vec<String>,
    scope_selector: ScopeSelector,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<ScopeTest>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeTest {
    scope_name: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    /// What the member enforces. It follows the spec after a moment.
    hard: Resources,
    used: Resources,
}

/// The quotas that limit pods.
#[derive(Default)]
pub struct QuotaTally(BTreeMap<ObjectKey, MemberQuota>);

impl QuotaTally {
    /// Returns whether a limit has changed, as opposed to only its use.
    pub fn put(&mut self, key: ObjectKey, quota: MemberQuota) -> bool {
        if quota.limits().next().is_none() {
            return self.0.remove(&key).is_some();
        }
        let earlier = self.0.get(&key).map(|it| (&it.spec, &it.status.hard));
        let is_new = earlier != Some((&quota.spec, &quota.status.hard));
        self.0.insert(key, quota);
        is_new
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        self.0.remove(key);
    }

    /// Sorted by namespace and name.
    pub fn room(&self) -> Vec<QuotaRoom> {
        let mut quotas = Vec::from_iter(&self.0);
        if quotas.len() > MOST_QUOTAS {
            quotas.sort_by(|one, other| other.1.fullness().total_cmp(&one.1.fullness()));
            quotas.truncate(MOST_QUOTAS);
            quotas.sort_by_key(|(key, _)| *key);
        }
        quotas.into_iter().map(|(key, quota)| quota.room(key)).collect()
    }
}

impl MemberQuota {
    /// Each limit on pods by its full name, with its amount and how much of that is used.
    fn limits(&self) -> impl Iterator<Item = (String, Quantity, Quantity)> {
        let limits = self.spec.hard.iter().chain(self.status.hard.iter());
        limits.filter_map(|(name, hard)| Some((full_name(name)?, hard, self.status.used.get(name))))
    }

    fn fullness(&self) -> f64 {
        let part = |(_, hard, used): (_, Quantity, Quantity)| {
            if hard.is_zero() { 1.0 } else { used.approximate() / hard.approximate() }
        };
        self.limits().map(part).fold(0.0, f64::max)
    }

    fn room(&self, key: &ObjectKey) -> QuotaRoom {
        let mut left = Resources::default();
        for (name, hard, used) in self.limits() {
            let rest = (hard - used).max(Quantity::ZERO);
            // One limit comes from the spec and the status, and perhaps under two names.
            let least = if left.contains(&name) { rest.min(left.get(&name)) } else { rest };
            left.insert(name, least);
        }
        let test = |key: &String, operator: &str, values: &[String]| Requirement {
            key: key.clone(),
            operator: operator.into(),
            values: values.to_vec(),
        };
        let Spec { scopes, scope_selector, .. } = &self.spec;
        let selected = scope_selector.match_expressions.iter();
        let scopes = (scopes.iter().map(|scope| test(scope, "Exists", &[])))
            .chain(selected.map(|it| test(&it.scope_name, &it.operator, &it.values)));
        let (namespace, name) = (key.namespace.to_string(), key.name.to_string());
        QuotaRoom { namespace, name, scopes: scopes.collect(), left }
    }
}

/// `None` for a limit on something other than pods.
fn full_name(limit: &str) -> Option<String> {
    let is_short = matches!(limit, "cpu" | "memory" | "ephemeral-storage");
    match limit {
        PODS | "count/pods" => Some(PODS.into()),
        "requests.storage" => None,
        _ if is_short || limit.starts_with("hugepages-") => Some(format!("requests.{limit}")),
        _ => (limit.starts_with("requests.") || limit.starts_with("limits.")).then(|| limit.into()),
    }
}
