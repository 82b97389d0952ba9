//! A FederatedResourceQuota's own pass: a Work for each static assignment, and its status.

use evenkeel_api::keys::label;
use evenkeel_api::{
    Cluster, FederatedQuota, Kind, ObjectKey, QuotaAssignment, QuotaStatus, Resources, Work,
    condition, names,
};
use jiff::Timestamp;
use serde_json::json;

use super::Write;
use super::slot::Slot;
use crate::event::{Event, EventReason, Involved};
use crate::facts::{self, Facts};
use crate::interpret::template::Template;
use crate::object::meta;
use crate::quota::{self, ASSIGNED, Assignment};
use crate::render::Renderer;
use crate::work::owner;
use crate::work::removal::RemovalOrder;

const RESOURCE_QUOTA: &str = "ResourceQuota";

/// The writes that give each assigned member its ResourceQuota, and take it from the others.
/// `quota` is `None` once it has been deleted.
pub fn assign(
    facts: &dyn Facts,
    key: &ObjectKey,
    quota: Option<&FederatedQuota>,
    new_id: &dyn Fn() -> String,
) -> Vec<Write> {
    let mut writes = Vec::new();
    for cluster in facts.clusters().iter().filter(|it| !meta::is_terminating(&it.metadata)) {
        let name = meta::name(&cluster.metadata);
        let assigned = quota.and_then(|quota| {
            Some((quota, quota.spec.static_assignments.iter().find(|it| it.cluster_name == name)?))
        });
        writes.extend(match assigned {
            Some((quota, assignment)) => send(facts, quota, assignment, cluster, new_id),
            None => work_in(facts, key, name)
                .ok()
                .and_then(|work| Write::retire(&work, None, RemovalOrder::Deleted)),
        });
    }
    writes
}

fn send(
    facts: &dyn Facts,
    quota: &FederatedQuota,
    QuotaAssignment { cluster_name, hard }: &QuotaAssignment,
    cluster: &Cluster,
    new_id: &dyn Fn() -> String,
) -> Option<Write> {
    let (namespace, name) = (meta::namespace(&quota.metadata), meta::name(&quota.metadata));
    let template = Template::new(json!({
        "apiVersion": "v1",
        "kind": RESOURCE_QUOTA,
        "metadata": {"namespace": namespace, "name": name, "uid": quota.metadata.uid},
        "spec": {"hard": hard},
    }));
    let template = template.ok()?;
    let Slot::Free(mut draft) = Slot::find(facts, &template, cluster_name, None, &[], new_id)
    else {
        return None;
    };
    // With no overrides, since a team may write those.
    Renderer::new(&template, &[]).unbound(&mut draft.work, cluster).ok()?;
    // The garbage collector takes an owner in another namespace for one that is gone.
    draft.work.metadata.owner_references = None;
    draft.work.spec.preserve_resources_on_deletion = None;
    meta::set_label(&mut draft.work.metadata, label::QUOTA_NAMESPACE, Some(namespace));
    meta::set_label(&mut draft.work.metadata, label::QUOTA_NAME, Some(name));
    draft.into_write()
}

/// The quota's Work for a cluster, or why there is none.
fn work_in(facts: &dyn Facts, quota: &ObjectKey, cluster: &str) -> Result<Work, String> {
    let name = names::work(RESOURCE_QUOTA, &quota.namespace, &quota.name);
    let key = ObjectKey::new(&names::execution_namespace(cluster), &name);
    let Some(work) = facts.work(&key).found() else {
        let is_member = !facts.member(cluster).is_leaving;
        return Err(if is_member { "it has no Work yet" } else { "it is not a member" }.into());
    };
    match owner::quota_of(&work.metadata) {
        Some(owner) if owner == *quota => Ok(work),
        _ => Err("a ResourceQuota of the same name is propagated to it".into()),
    }
}

/// The quota's next status, and the events about it.
pub fn report(
    facts: &dyn Facts,
    quota: &FederatedQuota,
    now: Timestamp,
) -> (QuotaStatus, Vec<Event>) {
    let key = ObjectKey::of(&quota.metadata);
    let charged = facts.settings().enforces_quotas().then(|| {
        let mut total = Resources::default();
        facts::usage_in(facts, &key.namespace).iter().for_each(|(_, it)| total.add(&it.used));
        total
    });
    let clusters = quota.spec.static_assignments.iter().map(|it| it.cluster_name.as_str());
    let assignments = Vec::from_iter(
        clusters.map(|cluster| Assignment { cluster, work: work_in(facts, &key, cluster) }),
    );
    let status = quota::status(quota, charged.as_ref(), &assignments, now);

    let successes = [
        (
            condition::is_true(&status.conditions, ASSIGNED),
            EventReason::SyncWorkSucceed,
            "Its Works are up to date.",
        ),
        (
            !status.aggregated_status.is_empty(),
            EventReason::AggregateStatusSucceed,
            "The members' usage is collected.",
        ),
        (
            charged.is_some(),
            EventReason::CollectOverallStatusSucceed,
            "The workloads' usage is counted.",
        ),
    ];
    let about = || Involved::ours(Kind::FederatedResourceQuota, &quota.metadata);
    let events = successes.into_iter().filter(|(holds, ..)| *holds);
    (status, events.map(|(_, reason, message)| Event::new(about(), reason, message)).collect())
}
