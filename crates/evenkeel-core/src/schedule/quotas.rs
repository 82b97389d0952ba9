//! How many units the ResourceQuotas of their namespace in a member still admit.

use evenkeel_api::{Quantity, QuotaRoom, Requirement};

use super::pods::{Pod, Reserved, Unit};
use crate::cluster::count;

/// The tightest quota's name, and how many units it admits.
pub(super) fn tightest<'a>(
    quotas: &'a [QuotaRoom],
    unit: &Unit,
    reserved: Option<&Reserved>,
) -> Option<(&'a str, i64)> {
    let promised = || {
        let all = reserved.iter().flat_map(|it| &it.units);
        all.filter(|(other, _)| other.namespace == unit.namespace)
    };
    let admitted = |quota: &'a QuotaRoom| {
        let by_limit = quota.left.iter().filter_map(|(limit, left)| {
            let taken = promised().map(|(other, units)| charge(quota, limit, other).scaled(*units));
            let left = taken.fold(left, |left, taken| left - taken).max(Quantity::ZERO);
            let resource = limit.split_once('.').map_or(limit, |(_, resource)| resource);
            count(resource, left).checked_div(count(resource, charge(quota, limit, unit)))
        });
        Some((quota.name.as_str(), by_limit.min()?))
    };
    let own = quotas.iter().filter(|quota| quota.namespace == unit.namespace);
    own.filter_map(admitted).min_by_key(|(_, units)| *units)
}

/// What one unit counts against one limit.
fn charge(quota: &QuotaRoom, limit: &str, unit: &Unit) -> Quantity {
    let amount = |pod: &Pod| match limit.split_once('.') {
        Some(("limits", resource)) => pod.traits.limits.get(resource),
        Some((_, resource)) => pod.requests.get(resource),
        None => pod.requests.get(limit),
    };
    let covered = unit.pods.iter().filter(|(pod, _)| quota.scopes.iter().all(|it| covers(it, pod)));
    covered.fold(Quantity::ZERO, |sum, (pod, pods)| sum + amount(pod).scaled(*pods))
}

/// A scope that is not understood covers nothing, and so refuses nothing.
fn covers(Requirement { key, operator, values }: &Requirement, pod: &Pod) -> bool {
    let is_best_effort = || !pod.requests.contains("cpu") && !pod.requests.contains("memory");
    let class = &pod.priority_class;
    match (key.as_str(), operator.as_str()) {
        ("Terminating", _) => pod.traits.has_deadline,
        ("NotTerminating", _) => !pod.traits.has_deadline,
        ("BestEffort", _) => is_best_effort(),
        ("NotBestEffort", _) => !is_best_effort(),
        ("PriorityClass", "In") => values.contains(class),
        ("PriorityClass", "NotIn") => !values.contains(class),
        ("PriorityClass", "Exists") => !class.is_empty(),
        ("PriorityClass", "DoesNotExist") => class.is_empty(),
        _ => false,
    }
}
