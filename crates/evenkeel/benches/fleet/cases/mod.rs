//! The cases, each on a lab that is new or as good as new.

mod deciding;
mod isolation;
mod members;
mod moving;
mod placing;
mod pulling;
mod viewing;
mod widening;

use serde::Serialize;

pub(crate) use self::isolation::Stage;
use self::isolation::{drain, reads, script, taint, webhooks};
use crate::deployment::{deployment, small_deployment};
use crate::fleet::System;
use crate::results::Sheet;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
pub(crate) enum Case {
    /// Many Deployments with the members' controllers stopped; then single ones, and idling
    Place,
    /// Deployments with pods, one after another, until they are available; then a rebalance of all
    Steady,
    /// One Deployment from 12/0/0 to 4/4/4
    Move,
    /// Single scheduling decisions among many clusters
    Decide,
    /// Evenkeel alone: many Deployments to one member, through its agent
    Agent,
    /// Evenkeel alone: ten times the Deployments, and a rebalancer for half of them
    Grow,
    /// Evenkeel alone: as many light members as small Deployments, each of which is in 100 of them.
    /// Runs only if it is named
    Members,
    /// Evenkeel alone: the same with a tenth of the members and of the Deployments
    MembersTenth,
    /// Evenkeel alone: that tenth with Deployments of 4 to 8 KB, as in the other cases. Runs only
    /// if it is named
    MembersHeavy,
    /// Evenkeel alone: what a heartbeat and a policy edit touch, among many clusters and policies
    Widen,
    /// Evenkeel alone: the web page of ten times the Deployments, in Chromium. Runs only if it is named
    Page,
    /// Evenkeel alone: an edit while a hub webhook hangs for another namespace
    HubWebhookHangs,
    /// Evenkeel alone: an edit while the member's webhook hangs for another namespace
    MemberWebhookHangs,
    /// Evenkeel alone: an edit while a hub webhook fails for many bindings
    HubWebhookFails,
    /// Evenkeel alone: an edit while many moves wait for a member that hangs on reads
    MemberReadsHang,
    /// Evenkeel alone: an edit while a script loops for many objects
    ScriptLoops,
    /// Evenkeel alone: an edit while a drain is blocked with many ConfigMaps
    DrainBlocked,
    /// Evenkeel alone: an edit, and the next failover, after a taint that was soon lifted
    TaintLifted,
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
        matches!(self, Self::Place | Self::Steady | Self::Move | Self::Decide)
    }

    /// The others need a browser, or much memory.
    pub(crate) fn runs_by_default(self) -> bool {
        !matches!(self, Self::Members | Self::MembersHeavy | Self::Page)
    }

    pub(crate) fn is_repeated(self) -> bool {
        !matches!(self, Self::Members | Self::Page)
    }

    /// Whether it shares its API servers with the other cases of isolation.
    fn is_staged(self) -> bool {
        matches!(
            self,
            Self::HubWebhookHangs
                | Self::MemberWebhookHangs
                | Self::HubWebhookFails
                | Self::MemberReadsHang
                | Self::ScriptLoops
                | Self::DrainBlocked
                | Self::TaintLifted
        )
    }

    pub(crate) async fn run(
        self,
        system: System<'_>,
        sizes: Sizes,
        stage: &mut Stage,
        sheet: &mut Sheet<'_>,
    ) -> anyhow::Result<()> {
        let count = usize::from(sizes.workloads);
        if !self.is_staged() {
            // Its servers would take a share of the machine.
            stage.close();
        }
        match self {
            Self::Place => placing::place(system, count, sizes.idle, sheet).await,
            Self::Steady => moving::steady(system, count / 5, sheet).await,
            Self::Move => moving::one(system, sheet).await,
            Self::Decide => deciding::decide(system, count, sheet).await,
            Self::Agent => pulling::agent(system, count, sizes.idle, sheet).await,
            Self::Grow => placing::grow(system, count * 10, sheet).await,
            Self::Members => {
                members::members(system, (count, small_deployment), sizes.idle, sheet).await
            }
            Self::MembersTenth => {
                members::members(system, (count / 10, small_deployment), sizes.idle, sheet).await
            }
            Self::MembersHeavy => {
                members::members(system, (count / 10, deployment), sizes.idle, sheet).await
            }
            Self::Widen => widening::widen(system, count, sheet).await,
            Self::Page => viewing::page(system, count * 10, sheet).await,
            Self::HubWebhookHangs => stage.play(webhooks::hub_hangs, system, count, sheet).await,
            Self::MemberWebhookHangs => {
                stage.play(webhooks::member_hangs, system, count, sheet).await
            }
            Self::HubWebhookFails => stage.play(webhooks::hub_fails, system, count, sheet).await,
            Self::MemberReadsHang => stage.play(reads::hang, system, count, sheet).await,
            Self::ScriptLoops => stage.play(script::loops, system, count, sheet).await,
            Self::DrainBlocked => stage.play(drain::blocked, system, count, sheet).await,
            Self::TaintLifted => stage.play(taint::lifted, system, count, sheet).await,
        }
    }
}
