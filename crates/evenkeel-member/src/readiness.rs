//! Counting the ready pods of a copy whose own status does not.

use std::time::Duration;

use evenkeel_api::Health;
use evenkeel_core::interpret::rules::{self, Rules};
use evenkeel_core::object::manifest::Identity;
use evenkeel_runtime::{Client, Next};
use serde_json::Value;

use crate::error::MemberError;
use crate::family;

/// No watch tells of these pods.
const WHILE_DOWN_EVERY: Duration = Duration::from_secs(5);
const WHILE_UP_EVERY: Duration = Duration::from_secs(30);

/// Adds the count to `copy`, if its rules need one, and says when to count again.
pub(crate) async fn count_pods(
    client: &Client,
    copy: &mut Value,
    rules: &Rules,
) -> Result<Next, MemberError> {
    let Some(selector) = rules.pods_to_count(copy) else { return Ok(Next::OnChange) };
    match family::pods(client, Identity::of(copy).namespace, selector).await {
        Ok(pods) => rules::note_pods(copy, &pods),
        Err(error) => {
            // A selector that the member refuses is no evidence, and no fault of the manifest's.
            let error = MemberError::from(error);
            if error.is_passing() || error.is_server_fault() {
                return Err(error);
            }
        }
    }
    let is_up = rules.health(copy) == Ok(Health::Healthy);
    Ok(Next::After(if is_up { WHILE_UP_EVERY } else { WHILE_DOWN_EVERY }))
}
