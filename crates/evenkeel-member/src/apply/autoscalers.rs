//! A member's own autoscalers. A copy that one of them targets keeps its size.

use std::time::Duration;

use evenkeel_core::object::manifest::Identity;
use evenkeel_core::work::drift::{self, Notices};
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

/// The name of an autoscaler in the member that targets the object. One that came from the hub is
/// left out if the hub labels its target, since that label already protects the size.
pub(crate) async fn find(
    member: &Member,
    client: &Client,
    object: Identity<'_>,
) -> Result<Option<String>, Error> {
    if object.namespace.is_empty() {
        return Ok(None);
    }
    for raw in Remote::namespaced::<HorizontalPodAutoscaler>(client).list(object.namespace).await? {
        let autoscaler: Value = raw.decode()?;
        if drift::scales(&autoscaler, object)
            && !(member.hub.marks_autoscaled() && member::is_managed(&autoscaler))
        {
            return Ok(Some(raw.key().name.into()));
        }
    }
    Ok(None)
}
