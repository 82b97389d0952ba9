//! The cases, each on a lab of its own.

mod deciding;
mod moving;
mod placing;
mod widening;

use serde::Serialize;

use crate::fleet::System;
use crate::results::Sheet;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
pub(crate) enum Case {
    /// Many Deployments with the members' controllers stopped; then single ones, and idling
    Place,
    /// Deployments with pods, until they are available; then a rebalance of them all
    Run,
    /// One Deployment from 12/0/0 to 4/4/4
    Move,
    /// Single scheduling decisions among many clusters
    Decide,
    /// Evenkeel alone: ten times the Deployments, and a rebalancer for half of them
    Grow,
    /// Evenkeel alone: what a heartbeat and a policy edit touch, among many clusters and policies
    Widen,
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Sizes {
    /// Deployments in the place case. The others scale with it
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(10..))]
    workloads: u16,
    /// How long the settled fleet is watched
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u16).range(1..))]
    idle: u16,
}

impl Case {
    pub(crate) fn is_compared(self) -> bool {
        !matches!(self, Self::Grow | Self::Widen)
    }

    pub(crate) async fn run(
        self,
        system: System<'_>,
        sizes: Sizes,
        sheet: &mut Sheet<'_>,
    ) -> anyhow::Result<()> {
        let count = usize::from(sizes.workloads);
        match self {
            Self::Place => placing::place(system, count, sizes.idle, sheet).await,
            Self::Run => moving::run(system, count / 5, sheet).await,
            Self::Move => moving::one(system, sheet).await,
            Self::Decide => deciding::decide(system, count, sheet).await,
            Self::Grow => placing::grow(count * 10, sheet).await,
            Self::Widen => widening::widen(count, sheet).await,
        }
    }
}
