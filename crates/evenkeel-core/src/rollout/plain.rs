//! A release with no RolloutPolicy: a Divided workload spends its own update budget once, across the
//! fleet. Nothing is stored. A cluster that waits keeps the spec that its Work has.

use std::collections::BTreeMap;

use evenkeel_api::{
    BindingStatus, ClusterRelease, CopyState, OverridePolicy, ReleaseStatus, condition,
};
use serde_json::{Value, json};

use super::deadline;
use super::site::{Access, Knowledge, Site};
use super::turns::{self, Candidate, Terms, Turn};
use super::verdict::{self, Phase, ROLLING_OUT, Situation, Verdict};
use crate::interpret::kinds::Rolling;
use crate::object::digest::Digester;
use crate::render::Payload;

/// For a cluster whose revision was never shown.
const EARLIER: &str = "earlier";

/// Names what the pods are made from, and so changes with each release.
pub(crate) fn revision<'a>(
    spec: &Value,
    overrides: impl Iterator<Item = &'a OverridePolicy>,
) -> String {
    let mut digester = Digester::default();
    Rolling::triggers(spec).into_iter().for_each(|part| _ = digester.value(part));
    overrides.for_each(|policy| _ = digester.value(&json!(policy.spec)));
    format!("{:07x}", digester.finish() >> 36)
}

/// The verdict if every Work has the template's pods, and the binding shows no release under way.
/// That is nearly always so, and needs no look at the clusters.
pub(crate) fn at_rest(revision: &str, shown: &BindingStatus) -> Option<Verdict> {
    let is_known =
        shown.release.as_ref().is_none_or(|it| it.revision == revision && it.clusters.is_empty());
    let has_been = condition::find(&shown.conditions, ROLLING_OUT).is_some();
    is_known.then(|| Verdict {
        condition: has_been.then(|| (Phase::Complete, complete(revision))),
        status: Some(ReleaseStatus { revision: revision.into(), ..ReleaseStatus::default() }),
        ..Verdict::default()
    })
}

/// The template's own payload for each cluster, or why it cannot be rendered there.
pub(crate) type Latest = BTreeMap<String, Result<Payload, String>>;

pub(crate) fn step(
    revision: &str,
    mut sites: Vec<Site>,
    latest: &Latest,
    situation: &Situation,
) -> Verdict {
    let rendered = |site: &Site| latest.get(&site.name)?.as_ref().ok();
    for site in &mut sites {
        site.has_goal = site
            .sent
            .as_ref()
            .is_none_or(|sent| rendered(site).is_some_and(|it| !sent.restarts_for(it)));
    }
    let rest = at_rest(revision, situation.shown);
    if let Some(verdict) =
        rest.filter(|_| sites.iter().all(|site| site.has_goal || rendered(site).is_none()))
    {
        return verdict;
    }
    let had_begun = sites.iter().any(|site| site.has_goal && site.is_awaited());
    let turns = deal(revision, &mut sites, latest, situation);

    let mut verdict = Verdict::default();
    verdict.note_turns(&sites, &turns);
    // If all start together, each cluster's own controller keeps its part of the budget.
    let are_all_starting = !had_begun && turns.values().all(|turn| *turn == Turn::Starts);
    let is_costly = |site: &Site| site.dip > 0 && turns.get(&site.name).is_some_and(Turn::starts);
    verdict.needs_look = !are_all_starting && sites.iter().any(is_costly);
    let waiting = sites.iter().filter(|site| !site.has_goal);
    verdict.payloads =
        waiting.filter_map(|site| Some((site.name.clone(), site.sent.clone()?))).collect();
    // A new copy may be a failover's, and must come up. The new revision has yet to show that it does.
    if !sites.iter().any(|site| site.has_goal && site.is_up() && site.size > 0) {
        let waiting = verdict.payloads.clone();
        for site in sites.iter_mut().filter(|site| site.sent.is_none()) {
            let like = |(name, before)| {
                rendered(site)?.without_edit(before, latest.get(name)?.as_ref().ok()?)
            };
            if let Some(earlier) = waiting.iter().find_map(like) {
                verdict.payloads.insert(site.name.clone(), earlier);
                site.has_goal = false;
            }
        }
    }
    let lines = sites
        .iter()
        .map(|site| line(revision, site, turns.get(&site.name), latest.get(&site.name), situation));
    report(revision, &sites, lines.collect(), &turns, situation, verdict)
}

fn deal(
    revision: &str,
    sites: &mut [Site],
    latest: &Latest,
    situation: &Situation,
) -> BTreeMap<String, Turn> {
    let Situation { rolling, spec, orders, drained, .. } = *situation;
    let due = sites.iter().filter(|site| {
        !site.has_goal && site.access == Access::Open && situation.pause().is_none()
    });
    let candidate = |site: &Site| {
        let dip = site.dip_for(rolling, latest.get(&site.name)?.as_ref().ok()?);
        Some(Candidate {
            name: site.name.clone(),
            dip,
            concurrency: usize::MAX,
            is_proven: false,
            is_goal: true,
        })
    };
    let candidates = due.filter_map(candidate).collect();
    let budget =
        (!orders.ignore_budget_of(revision)).then(|| rolling.budget(spec, turns::total(sites)));
    turns::deal(sites, candidates, Terms { budget, drained })
}

fn has_timed_out(site: &Site) -> bool {
    site.has_goal && site.knowledge == Knowledge::Current && site.has_timed_out
}

fn line(
    revision: &str,
    site: &Site,
    turn: Option<&Turn>,
    latest: Option<&Result<Payload, String>>,
    situation: &Situation,
) -> ClusterRelease {
    let idle =
        if situation.pause().is_some() { "the release is paused" } else { "it waits for its turn" };
    let wait = (!site.has_goal).then(|| verdict::wait(turn).unwrap_or_else(|| idle.into()));
    let has =
        if site.has_goal { revision } else { earlier_revision(&site.name, revision, situation) };
    let line = verdict::line(site, has.into(), wait, has_timed_out(site));
    match latest {
        Some(Err(why)) => {
            ClusterRelease { state: CopyState::Failing, message: why.clone(), ..line }
        }
        _ => line,
    }
}

fn report(
    revision: &str,
    sites: &[Site],
    mut lines: Vec<ClusterRelease>,
    turns: &BTreeMap<String, Turn>,
    situation: &Situation,
    mut verdict: Verdict,
) -> Verdict {
    let behind = lines.iter().filter(|line| verdict.payloads.contains_key(&line.name));
    verdict.behind = behind.map(|line| (line.name.clone(), line.message.clone())).collect();

    let mut status = ReleaseStatus { revision: revision.into(), ..ReleaseStatus::default() };
    // A Deployment fails as it would in one cluster. Kubernetes gives other kinds no deadline.
    let waits_for_budget = turns.values().any(|turn| matches!(turn, Turn::Waits(_)));
    let mut is_overdue = false;
    if waits_for_budget && situation.rolling == Rolling::Deployment {
        let earlier = situation.shown_of(revision).and_then(|it| it.progress.as_ref());
        let progress = deadline::track(earlier, sites, situation.now);
        let due = deadline::due(
            &progress,
            deadline::length(None, situation.spec),
            situation.watched_since,
        );
        let had_failed =
            earlier == Some(&progress) && Phase::of(situation.shown) == Some(Phase::Failed);
        is_overdue = had_failed || due <= situation.now;
        (verdict.wake_at, status.progress) = (Some(due).filter(|_| !is_overdue), Some(progress));
    }
    let awaited = || sites.iter().filter(|site| site.is_awaited());
    let timed_out =
        Vec::from_iter(awaited().filter(|site| has_timed_out(site)).map(|site| site.name.as_str()));
    let (waits, skipped) =
        (verdict::waits(lines.iter()), verdict::skipped(&lines, &verdict.behind));
    let is_done = awaited().all(|site| site.has_goal && site.is_up());
    let (phase, message) = match situation.pause() {
        _ if is_done && verdict.behind.is_empty() => (Phase::Complete, complete(revision)),
        Some(way_out) => (Phase::Paused, format!("Revision {revision} is paused: {way_out}.")),
        None if awaited().next().is_none() => {
            (Phase::Held, format!("No cluster can take revision {revision} now.{skipped}"))
        }
        None if is_done => (Phase::Complete, complete(revision) + &skipped),
        None if is_overdue || !timed_out.is_empty() => {
            // The deadline may pass before a member has said why. One that is silent may be well.
            for (line, site) in lines.iter_mut().zip(sites).filter(|_| is_overdue) {
                if line.state == CopyState::Updating && site.knowledge != Knowledge::Awaited {
                    line.state = CopyState::Failing;
                }
            }
            verdict.failure = Some(match timed_out[..] {
                [] => "The rollout has made no progress within its deadline.".into(),
                _ => format!("The rollout has timed out in {}.", timed_out.join(",")),
            });
            (
                Phase::Failed,
                format!("Revision {revision} has passed its deadline: {waits}.{skipped}"),
            )
        }
        None => (Phase::Progressing, format!("Revision {revision}: {waits}.{skipped}")),
    };
    if phase != Phase::Complete || !verdict.behind.is_empty() {
        status.clusters = lines;
    }
    Verdict { status: Some(status), condition: Some((phase, message)), ..verdict }
}

/// What the binding last showed for a cluster that has not been given `latest`.
fn earlier_revision<'a>(cluster: &str, latest: &str, situation: &Situation<'a>) -> &'a str {
    let Some(shown) = situation.shown.release.as_deref() else { return EARLIER };
    let line = shown.clusters.iter().find(|line| line.name == cluster);
    Some(line.map_or(&shown.revision, |line| &line.revision))
        .filter(|it| *it != latest)
        .map_or(EARLIER, String::as_str)
}

fn complete(revision: &str) -> String {
    format!("Revision {revision} is complete.")
}
