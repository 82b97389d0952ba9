//! Before a copy is put right: whether its size is someone else's.

use std::time::Duration;

use evenkeel_core::object::manifest::Identity;
use evenkeel_core::work::drift::{self, Notices};
use evenkeel_core::work::member;
use evenkeel_runtime::{Client, Error, Next};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::Value;

use crate::hub::Hub;
use crate::setup;

/// No watch tells when a member's autoscaler is deleted, or a rival gives up.
const RECHECK_AFTER: Duration = Duration::from_secs(15);

pub(super) fn recheck(notices: &Notices) -> Next {
    let is_passing = notices.autoscaler.is_some() || notices.fight.is_some();
    if is_passing { Next::After(RECHECK_AFTER) } else { Next::OnChange }
}

/// The name of an autoscaler in the member that targets the object, and that the marker does not know.
pub(super) async fn autoscaler(
    hub: &Hub,
    client: &Client,
    object: Identity<'_>,
) -> Result<Option<String>, Error> {
    if object.namespace.is_empty() {
        return Ok(None);
    }
    for raw in setup::namespaced::<HorizontalPodAutoscaler>(client).list(object.namespace).await? {
        let autoscaler: Value = raw.decode()?;
        if drift::scales(&autoscaler, object)
            && !(hub.options.controllers.marker && member::is_managed(&autoscaler))
        {
            return Ok(Some(raw.key().name.into()));
        }
    }
    Ok(None)
}
