//! All that one running page has.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::action::Action;
use crate::action::proposal::Proposal;
use crate::address::Address;
use crate::live::Live;
use crate::live::pulse::Freshness;

/// A large hub takes minutes to list.
const PLANNED_WITHIN: Duration = Duration::from_secs(600);
const NEWS_LASTS: Duration = Duration::from_secs(8);

pub(crate) struct Page {
    pub(crate) live: Arc<Live>,
    /// The flags that choose the hub and the user, for the commands that the page shows.
    pub(crate) access: Vec<String>,
    /// Why no action is offered.
    pub(crate) lock: Mutex<Option<String>>,
    /// What the demo is doing.
    pub(crate) caption: Mutex<Option<String>>,
    /// What was last done from the page.
    pub(crate) news: Mutex<Option<(String, Instant)>>,
}

pub(crate) enum Outcome {
    /// It can be followed there.
    Done(Address),
    /// The plan is no longer the one that was confirmed.
    Changed(Proposal),
}

impl Page {
    /// Why the action cannot be taken, by what is known without a request.
    pub(crate) fn obstacle(&self, action: &Action) -> Option<String> {
        if let Some(why) = self.general_obstacle() {
            return Some(why);
        }
        let answers = Vec::from_iter(action.rights().into_iter().map(|it| self.live.may(it)));
        // Until the hub has answered it is offered. Its plan asks again.
        let is_denied = answers.iter().all(|it| matches!(it, Some(Ok(may)) if !**may));
        is_denied.then(|| action.denial())
    }

    /// The same, once the hub has been asked.
    pub(crate) async fn permit(&self, action: &Action) -> anyhow::Result<()> {
        if let Some(why) = self.general_obstacle() {
            bail!(why);
        }
        let rights = action.rights();
        let mut asking = Vec::new();
        for (verb, kind, object) in &rights {
            asking.push(self.live.hub.may(verb, *kind, object));
        }
        ensure!(try_join_all(asking).await?.contains(&true), action.denial());
        Ok(())
    }

    /// Carries the action out, if its plan still has this seal.
    pub(crate) async fn act(&self, action: &Action, seal: &str) -> anyhow::Result<Outcome> {
        self.permit(action).await?;
        let planning =
            timeout(PLANNED_WITHIN, Proposal::of(action, &self.live, Some(Instant::now())));
        let proposal =
            planning.await.context("the hub was not listed in time, and nothing was done")??;
        if proposal.seal != seal {
            return Ok(Outcome::Changed(proposal));
        }
        let done = proposal.carry_out(&self.live.hub).await?;
        *self.news.lock() = Some((done.what, Instant::now()));
        // One workload's own screen shows more of its move than its rebalancer's does.
        let follow = done.follow.filter(|_| !matches!(action, Action::Rebalance(_)));
        Ok(Outcome::Done(follow.unwrap_or_else(|| action.home())))
    }

    pub(crate) fn news(&self) -> Option<String> {
        self.news.lock().clone().filter(|(_, at)| at.elapsed() < NEWS_LASTS).map(|(what, _)| what)
    }

    /// As it would be typed into a shell.
    pub(crate) fn command(&self, words: &[String]) -> String {
        let words =
            ["evenkeel"].into_iter().chain(words.iter().chain(&self.access).map(String::as_str));
        shlex::try_join(words).unwrap_or_default()
    }

    fn general_obstacle(&self) -> Option<String> {
        let stale = match self.live.pulse.freshness() {
            Freshness::Current => None,
            Freshness::Leaderless => Some("no control plane leads this hub"),
            _ => Some("the page is not current"),
        };
        self.lock.lock().clone().or(stale.map(String::from))
    }
}
