//! `evenkeel rebalance status`, `pause`, `resume` and `abort`

use anyhow::anyhow;
use evenkeel_api::{Kind, ObjectKey, WorkloadRebalancer};
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::is_finished;
use evenkeel_ops::reading::HubReader;
use evenkeel_ops::rebalance::{self, Steering};

use super::follow::{self, Follower};
use super::resource_name;
use crate::access::HubAccess;
use crate::terminal::output::{Format, print};
use crate::terminal::progress::Patience;

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Follow a rebalancer to its end, and print its results
    Status {
        /// Print the WorkloadRebalancer in place of a table
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
        #[command(flatten)]
        rebalancer: Rebalancer,
        #[command(flatten)]
        patience: Patience,
    },
    /// Hold a rebalancer's moves where they are
    Pause(Rebalancer),
    /// Let a paused rebalancer go on
    Resume(Rebalancer),
    /// Move a rebalancer's unfinished workloads back, just as safely
    Abort(Rebalancer),
}

#[derive(clap::Args)]
pub(super) struct Rebalancer {
    /// The WorkloadRebalancer
    name: String,
    #[command(flatten)]
    hub: HubAccess,
}

impl Verb {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Status { rebalancer, output, patience } => {
                let (hub, found) = rebalancer.find().await?;
                if patience.no_wait || is_finished(&found) {
                    return follow::report(&found, output);
                }
                let follower = Follower::start(&hub, meta::name(&found.metadata)).await?;
                follower.report(&patience, output).await
            }
            Self::Pause(rebalancer) => rebalancer.steer(Steering::Pause).await,
            Self::Resume(rebalancer) => rebalancer.steer(Steering::Resume).await,
            Self::Abort(rebalancer) => rebalancer.steer(Steering::Abort).await,
        }
    }
}

impl Rebalancer {
    async fn find(&self) -> anyhow::Result<(HubReader, WorkloadRebalancer)> {
        let hub = self.hub.reader().await?;
        let name = bare_name(&self.name);
        let found = hub.get(Kind::WorkloadRebalancer, &ObjectKey::cluster_scoped(name)).await?;
        let missing = || anyhow!("the hub has no rebalancer {name:?}; see `kubectl get wr`");
        Ok((hub, found.ok_or_else(missing)?))
    }

    async fn steer(&self, steering: Steering) -> anyhow::Result<()> {
        let (hub, found) = self.find().await?;
        rebalance::steer(&hub, &found, steering).await?;
        print(format!("{} {}", resource_name(meta::name(&found.metadata)), steering.done()))
            .map(drop)
    }
}

/// Takes what kubectl and we print, such as `wr/NAME`, as well as `NAME`.
fn bare_name(text: &str) -> &str {
    let is_ours =
        |kind: &str| kind == "wr" || kind.starts_with(&Kind::WorkloadRebalancer.singular());
    let named = text.split_once('/').filter(|(kind, _)| is_ours(&kind.to_lowercase()));
    named.map_or(text, |(_, name)| name)
}
