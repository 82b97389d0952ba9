//! A FederatedResourceQuota's status.

use evenkeel_api::{FederatedQuota, MemberQuotaStatus, QuotaStatus, Resources, Work, condition};
use jiff::Timestamp;
use serde::Deserialize;

use super::keys;
use crate::schedule::abridge;
use crate::work::holding::Delivery;

const ENFORCED: &str = "Enforced";
pub(crate) const ASSIGNED: &str = "Assigned";
const MOST_CLUSTERS_NAMED: usize = 5;

/// How one static assignment stands.
pub(crate) struct Assignment<'a> {
    pub(crate) cluster: &'a str,
    /// Its Work, or why it has none.
    pub(crate) work: Result<Work, String>,
}

/// `charged` is what the namespace's workloads use, unless enforcement is switched off.
pub(crate) fn status(
    quota: &FederatedQuota,
    charged: Option<&Resources>,
    assignments: &[Assignment],
    now: Timestamp,
) -> QuotaStatus {
    let mut reports = Vec::from_iter(assignments.iter().filter_map(report));
    reports.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));
    let mut reported = Resources::default();
    reports.iter().for_each(|it| reported.add(&it.used));
    let used = |key| match charged.zip(keys::counted_as(key)) {
        Some((charged, name)) => charged.get(&name),
        None => reported.get(key),
    };
    let mut status = QuotaStatus {
        observed_generation: quota.metadata.generation.unwrap_or(0),
        overall: quota.spec.overall.clone(),
        overall_used: quota.spec.overall.iter().map(|(key, _)| (key, used(key))).collect(),
        aggregated_status: reports,
        conditions: quota.status.conditions.clone(),
    };
    status.overall_used.remove_zeros();

    let (holds, reason, message) = enforcement(quota, charged.is_some());
    condition::set(&mut status.conditions, ENFORCED, holds, reason, &message, now);
    match Vec::from_iter(assignments.iter().filter_map(lag)).as_slice() {
        _ if assignments.is_empty() => condition::remove(&mut status.conditions, ASSIGNED),
        [] => {
            let message = "Every assigned member has its ResourceQuota.";
            condition::set(&mut status.conditions, ASSIGNED, true, "Assigned", message, now);
        }
        lags => {
            let message = abridge(lags, MOST_CLUSTERS_NAMED, "; ");
            condition::set(&mut status.conditions, ASSIGNED, false, "NotAssigned", &message, now);
        }
    }
    status
}

fn enforcement(quota: &FederatedQuota, is_on: bool) -> (bool, &'static str, String) {
    let idle = Vec::from_iter(keys::limiting_nothing(&quota.spec)).join(", ");
    let left_to_members = Vec::from_iter(keys::uncounted(&quota.spec)).join(", ");
    if !is_on {
        (false, "SwitchedOff", "The control plane's flags keep overall from being enforced.".into())
    } else if !idle.is_empty() {
        (false, "NotCounted", format!("Nothing limits {idle}: add static assignments for that."))
    } else if left_to_members.is_empty() {
        (true, "Enforced", "The hub refuses what would pass overall.".into())
    } else {
        let but = format!("but for {left_to_members}, which only the assigned members limit");
        (true, "Enforced", format!("The hub refuses what would pass overall, {but}."))
    }
}

fn report(Assignment { cluster, work }: &Assignment) -> Option<MemberQuotaStatus> {
    let status = work.as_ref().ok()?.status.manifest_statuses.first()?.status.as_ref()?;
    let amounts = |field| status.get(field).and_then(|it| Resources::deserialize(it).ok());
    Some(MemberQuotaStatus {
        cluster_name: (*cluster).into(),
        hard: amounts("hard")?,
        used: amounts("used").unwrap_or_default(),
    })
}

fn lag(Assignment { cluster, work }: &Assignment) -> Option<String> {
    let why = match work.as_ref().map(Delivery::of) {
        Ok(Delivery::Applied) => return None,
        Ok(Delivery::Pending) => "it has not answered yet".into(),
        Ok(Delivery::Refused(why)) => why,
        Err(why) => why.clone(),
    };
    Some(format!("{cluster} lacks its ResourceQuota: {why}"))
}
