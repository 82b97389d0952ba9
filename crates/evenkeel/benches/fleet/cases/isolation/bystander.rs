//! A Deployment in member1 that has nothing to do with the trouble, and its edits.

use std::time::{Duration, Instant};

use evenkeel_runtime::Part;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::deployment::deployment;
use crate::fleet::Fleet;
use crate::manifests::policy;
use crate::sight::{Sight, each_has};

const NAME: &str = "bystander";
const BETWEEN_EDITS: Duration = Duration::from_millis(200);
/// An edit that has not arrived by then counts as having taken this long.
const LONGEST_WAIT: Duration = Duration::from_secs(100);

pub(super) struct Bystander(Sight);

impl Bystander {
    pub(super) async fn place(fleet: &Fleet) -> anyhow::Result<Self> {
        let sight = Sight::of(fleet.members.get(..1).unwrap_or_default()).await;
        let placement = json!({
            "clusterAffinity": {"clusterNames": ["member1"]},
            "clusterTolerations": [{"key": super::taint::KEY, "operator": "Exists"}],
        });
        fleet.hub.create(policy(NAME, Some(NAME), placement)).await?;
        // Its edits are changes of size, and a paused Deployment makes no pods for them.
        let mut paused = deployment(NAME, 1, 0);
        json_patch::merge(&mut paused, &json!({"spec": {"paused": true}}));
        fleet.hub.create(paused).await?;
        sight.until(&[NAME.into()], each_has(1)).await?;
        Ok(Self(sight))
    }

    /// Edits it again and again for `window`. Returns the milliseconds that each edit took to arrive.
    pub(super) async fn edit_for(
        &self,
        fleet: &Fleet,
        window: Duration,
    ) -> anyhow::Result<Vec<f64>> {
        let (began, mut times) = (Instant::now(), Vec::new());
        while began.elapsed() < window {
            let size = self.0.copies(NAME).first().map_or(0, |copy| copy.replicas) + 1;
            let start = Instant::now();
            fleet.hub.patch(Part::Main, &deployment(NAME, size, 0)).await?;
            let arrival = timeout(LONGEST_WAIT, self.0.until(&[NAME.into()], each_has(size))).await;
            arrival.unwrap_or(Ok(()))?;
            times.push(1000.0 * start.elapsed().as_secs_f64());
            sleep(BETWEEN_EDITS).await;
        }
        Ok(times)
    }
}
