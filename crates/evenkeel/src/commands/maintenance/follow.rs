//! Following a drain until the cluster is empty, or what is left cannot leave.

use std::time::Duration;

use evenkeel_core::view::remainder::Remainder;
use evenkeel_ops::drain::DrainWatch;
use evenkeel_ops::reading::HubReader;
use tokio::time::{Instant, timeout_at};

use crate::terminal::progress::Progress;

/// A refusal may be older than the taint, so the control plane gets this long to think again.
const BLOCKED_FOR: Duration = Duration::from_secs(3);

/// Waits until nothing more will leave by itself.
pub(super) async fn follow(hub: &HubReader, name: &str) -> anyhow::Result<Remainder> {
    let watch = DrainWatch::start(hub, name).await?;
    let (mut progress, mut give_up_at) = (Progress::new(), None);
    loop {
        let remainder = watch.remainder()?;
        let left = remainder.objects();
        if left == 0 {
            return Ok(remainder);
        }
        let objects = if left == 1 { "object" } else { "objects" };
        progress.show(format!("{left} {objects} left on {name}"), remainder.waits());
        if remainder.is_stuck() {
            let deadline = *give_up_at.get_or_insert(Instant::now() + BLOCKED_FOR);
            if timeout_at(deadline, hub.changed()).await.is_err() {
                return Ok(remainder);
            }
        } else {
            give_up_at = None;
            hub.changed().await;
        }
    }
}
