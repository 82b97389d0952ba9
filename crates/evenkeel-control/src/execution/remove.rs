//! The end of a Work. The only place where anything is deleted from a member.

use evenkeel_api::keys::finalizer;
use evenkeel_api::{Kind, Work};
use evenkeel_core::manifest::Identity;
use evenkeel_core::{member, meta};
use evenkeel_runtime::{Error, Next, Severity};
use serde_json::Value;

use super::apply::{self, Trouble};
use super::connection;
use super::members::Member;
use crate::hub::{Hub, MetadataOnly, Subject};
use crate::refusals::redact;

pub(super) async fn finalize(hub: &Hub, member: &Member, work: &Work) -> Result<Next, Trouble> {
    let is_unjoining = hub.fleet.is_leaving(&member.name);
    let is_given_up = is_unjoining && hub.is_down(&member.name);
    if !is_given_up && (hub.fleet.is_pulled(&member.name) || !hub.fleet.is_reachable(&member.name))
    {
        return Ok(Next::OnChange);
    }
    for manifest in &work.spec.workload.manifests {
        let removed = if is_given_up {
            Err(Trouble::NoConnection)
        } else {
            remove(hub, member, work, manifest).await
        };
        match removed {
            // A member that is leaving the fleet must not be kept in it by what it refuses.
            Err(trouble) if is_unjoining && !trouble.is_passing() && !trouble.is_server_fault() => {
                let Identity { kind, namespace, name, .. } = Identity::of(manifest);
                let message = format!(
                    "{kind} {namespace}/{name} is left behind in {}: {trouble}",
                    member.name
                );
                tracing::warn!("{message}");
                if let Some(cluster) = hub.fleet.cluster(&member.name) {
                    hub.tell(
                        Subject::new(Kind::Cluster, &cluster.metadata),
                        Severity::Warning,
                        "LeftBehind",
                        message,
                    );
                }
            }
            removed => removed?,
        }
    }
    hub.works.release(&work.metadata, finalizer::WORK).await?;
    Ok(Next::OnChange)
}

async fn remove(hub: &Hub, member: &Member, work: &Work, manifest: &Value) -> Result<(), Trouble> {
    let store = match member.store(&connection(hub, member)?, Identity::of(manifest)).await {
        Err(Trouble::NotServed(_) | Trouble::Request(Error::InvalidName(_))) => return Ok(()),
        store => store?,
    };
    let key = apply::key(&store, manifest);
    let raw = match store.remote().get(&key).await {
        Ok(Some(raw)) => raw,
        Ok(None) | Err(Error::InvalidName(_)) => return Ok(()),
        Err(error) => return Err(error.into()),
    };
    let object = raw.decode().map_err(Error::from)?;
    let MetadataOnly { metadata } = raw.decode().map_err(Error::from)?;
    if !member::belongs_to(&object, meta::name(&work.metadata)) || meta::is_terminating(&metadata) {
        return Ok(());
    }
    let removed = if work.spec.preserve_resources_on_deletion == Some(true) {
        store.remote().replace(&key, member::released(object.clone())).await.map(drop)
    } else {
        store.delete(&metadata).await
    };
    Ok(removed.map_err(|error| redact(error, &[&object]))?)
}
