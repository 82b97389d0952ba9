//! Telling the operator when no control plane keeps the hub's statuses current.

use std::time::Duration;

use evenkeel_ops::reading::leader::is_led;
use evenkeel_runtime::{Client, Task};
use tokio::time::sleep;

use super::output::note;

const RECHECK_AFTER: Duration = Duration::from_secs(5);
const WARNING: &str = "Warning: no control plane leads this hub, so what is shown may be out of \
    date and no edit is carried out; see that `evenkeel run` is running.";

/// Says so on stderr if none leads, and returns whether it has.
pub(crate) async fn warn_if_none(hub: &Client) -> bool {
    let is_missing = is_led(hub).await == Some(false);
    if is_missing {
        note(WARNING);
    }
    is_missing
}

/// Goes on looking until it is dropped, and tells of each change.
pub(crate) fn follow(hub: Client, mut is_missing: bool) -> Task {
    Task::spawn(async move {
        loop {
            sleep(RECHECK_AFTER).await;
            if !is_missing {
                is_missing = warn_if_none(&hub).await;
            } else if is_led(&hub).await == Some(true) {
                note("A control plane leads again.");
                is_missing = false;
            }
        }
    })
}
