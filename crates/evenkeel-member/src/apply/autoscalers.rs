//! A member's own autoscalers. A copy that one of them targets keeps its size.

use std::time::Duration;

use evenkeel_core::claim::marker::Scaler;
use evenkeel_core::interpret::kinds::is_retainable;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::work::drift::{self, Notices, OwnAutoscaler};
use evenkeel_core::work::member;
use evenkeel_runtime::{Client, Error, Next, Remote};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::Value;

use crate::member::Member;

/// No watch tells when a member's autoscaler is deleted, or a rival gives up.
const RECHECK_AFTER: Duration = Duration::from_secs(15);

pub(crate) fn recheck(notices: &Notices) -> Next {
    let is_passing = notices.autoscaler.is_some() || notices.fight.is_some();
    if is_passing { Next::After(RECHECK_AFTER) } else { Next::OnChange }
}

/// An autoscaler in the member that targets the manifest's copy. One from the hub is left out if
/// the hub labels its target, and that label protects the size.
pub(crate) async fn find(
    member: &Member,
    client: &Client,
    kinds: &[Scaler],
    manifest: &Value,
) -> Result<Option<OwnAutoscaler>, Error> {
    let object = Identity::of(manifest);
    let is_labelled = member.hub.marks_autoscaled() && is_retainable(manifest);
    if object.namespace.is_empty() {
        return Ok(None);
    }
    for &scaler in kinds {
        let kind = scaler.kind();
        let remote = match scaler {
            Scaler::Horizontal => Remote::namespaced::<HorizontalPodAutoscaler>(client),
            Scaler::ScaledObject => match client.discover(&kind.api_version, &kind.kind).await? {
                Some(served) => Remote::new(client.clone(), served),
                None => continue,
            },
        };
        for raw in remote.list(object.namespace).await? {
            let autoscaler: Value = raw.decode()?;
            if drift::scales(scaler, &autoscaler, object)
                && !(is_labelled && member::is_managed(&autoscaler))
            {
                return Ok(Some(OwnAutoscaler { scaler, name: raw.key().name.into() }));
            }
        }
    }
    Ok(None)
}
