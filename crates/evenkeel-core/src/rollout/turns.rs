//! The rule of a safe release, on numbers alone. A cluster starts when the most that its controller
//! may take down fits in the budget, beside the other clusters' and beside what is unavailable now.

use std::collections::{BTreeMap, BTreeSet};

use super::site::{Access, Knowledge, Site};
use crate::schedule::abridge;

/// A cluster that is due another revision.
pub(super) struct Candidate {
    pub(super) name: String,
    /// The most pods that the change may take down. 0 if it replaces none.
    pub(super) dip: i64,
    /// How many clusters may be updating, counting this one.
    pub(super) concurrency: usize,
    /// The revision has passed every stage before.
    pub(super) is_proven: bool,
    /// It is the revision that every cluster is to end with.
    pub(super) is_goal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Starts,
    /// Its dip alone is over the budget, so it starts while no other cluster lacks a replica.
    StartsAlone {
        dip: i64,
        budget: i64,
    },
    /// It may lose every pod, and starts once its traffic has left.
    Drains,
    Waits(String),
}

/// What the turns depend on besides the clusters.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    /// In replicas. `None` if the operator has said to wait neither for it nor for traffic.
    pub(super) budget: Option<i64>,
    /// If traffic is steered: the clusters that have had none for the release delay.
    pub(super) drained: Option<&'a BTreeSet<String>>,
}

impl Turn {
    pub(super) fn starts(&self) -> bool {
        matches!(self, Self::Starts | Self::StartsAlone { .. })
    }
}

/// The replicas that a budget is a percentage of.
pub(super) fn total(sites: &[Site]) -> i64 {
    in_service(sites).map(|site| site.want).sum()
}

/// Gives each candidate its turn or its reason to wait, and notes in `sites` those that start.
pub(super) fn deal(
    sites: &mut [Site],
    mut candidates: Vec<Candidate>,
    terms: Terms,
) -> BTreeMap<String, Turn> {
    let is_suspect = sites.iter().any(is_updating);
    // A cluster that has already lost what it may lose goes first: its turn costs nothing, and a fix
    // must reach it. One that has been drained keeps its place. Copies that are on their way out go last.
    candidates.sort_by_cached_key(|it| {
        sites.iter().find(|site| site.name == it.name).map(|site| {
            (!site.is_wanted, !is_replacing(site), cost(site, it.dip) > 0, site.has_traffic)
        })
    });
    let mut dealt = sites.to_vec();
    let mut turns = BTreeMap::new();
    for candidate in candidates {
        let Some(site) = dealt.iter().find(|site| site.name == candidate.name) else { continue };
        let others = Vec::from_iter(in_service(&dealt).filter(|other| other.name != site.name));
        let mut turn = judge(site, &candidate, &others, terms.budget, is_suspect);
        let goes_dark = site.floor_with(0) > 0
            && site.floor_with(candidate.dip) == 0
            && others.iter().any(|it| it.floor_with(0) > 0 && !it.is_dark());
        if turn.starts()
            && goes_dark
            && terms.budget.and(terms.drained).is_some_and(|drained| !drained.contains(&site.name))
        {
            turn = Turn::Drains;
        }
        // One that drains keeps its turn from the others, though it has been given nothing yet.
        if turn.starts() || turn == Turn::Drains {
            start(&mut dealt, &candidate);
        }
        if turn.starts() {
            start(sites, &candidate);
        }
        turns.insert(candidate.name, turn);
    }
    turns
}

fn start(sites: &mut [Site], candidate: &Candidate) {
    for site in sites.iter_mut().filter(|site| site.name == candidate.name) {
        site.expect_change(candidate.dip);
        site.has_goal = candidate.is_goal;
    }
}

/// `is_suspect` says that some cluster had the revision before this step, and is not up with it.
fn judge(
    site: &Site,
    candidate: &Candidate,
    others: &[&Site],
    budget: Option<i64>,
    is_suspect: bool,
) -> Turn {
    let updating = others.iter().filter(|it| is_updating(it)).count();
    let waits_for_updates = || Turn::Waits(format!("it waits for {}", names(others, is_updating)));
    if updating >= candidate.concurrency {
        return waits_for_updates();
    }
    let Some(budget) = budget else { return Turn::Starts };
    // In a move, its replicas stand in for others, and must not be staked on a doubt.
    let stands_in = site.is_receiver || !site.is_wanted;
    if stands_in && is_suspect && !candidate.is_proven && updating > 0 {
        waits_for_updates()
    } else if has_nothing_to_lose(site, candidate, is_suspect) {
        Turn::Starts
    } else {
        fit(site, candidate.dip, others, budget)
    }
}

fn has_nothing_to_lose(site: &Site, candidate: &Candidate, is_suspect: bool) -> bool {
    let keeps_its_turn = is_replacing(site) && candidate.dip <= site.dip;
    // Pods that are down may be about to come back, unless they are replaced by ones that cannot.
    let is_all_down = site.pods.available == 0 && !is_suspect;
    let is_mended = cost(site, candidate.dip) <= 0 && candidate.is_proven;
    candidate.dip == 0 || keeps_its_turn || is_all_down || is_mended
}

fn fit(site: &Site, dip: i64, others: &[&Site], budget: i64) -> Turn {
    let claimed: i64 = others.iter().map(|it| claim(it)).sum();
    let others_lack: i64 = others.iter().map(|it| it.want - it.floor()).sum();
    let all_would_lack = others_lack + site.want - site.floor_with(dip);
    let is_free = cost(site, dip) <= 0;
    if claimed + dip.min(site.want) <= budget && (is_free || all_would_lack <= budget) {
        Turn::Starts
    } else if dip > budget && claimed == 0 && (is_free || others_lack <= 0) {
        Turn::StartsAlone { dip, budget }
    } else if claimed > 0 {
        Turn::Waits(format!("it waits for {}", names(others, |it| claim(it) > 0)))
    } else {
        let short = names(&[others, &[site]].concat(), |it| it.floor() < it.want);
        Turn::Waits(format!(
            "it may take {dip} down, and replicas that are unavailable in {short} use the budget of {budget}"
        ))
    }
}

/// A cluster's part of the budget. One that is not up with the new revision keeps it even when it has
/// no old pod left, so a bad revision spreads no further, whatever else comes and goes.
fn claim(site: &Site) -> i64 {
    if site.may_replace_pods() || is_updating(site) { site.dip.min(site.want) } else { 0 }
}

fn names(sites: &[&Site], test: impl Fn(&Site) -> bool) -> String {
    abridge(&Vec::from_iter(sites.iter().filter(|it| test(it)).map(|it| &it.name)), 3, ", ")
}

fn in_service(sites: &[Site]) -> impl Iterator<Item = &Site> {
    sites.iter().filter(|site| site.access != Access::Down)
}

fn is_updating(site: &Site) -> bool {
    site.has_goal && site.is_awaited() && !site.is_up()
}

/// Whether it is known to be in the middle of a rollout, and so has had a turn.
fn is_replacing(site: &Site) -> bool {
    site.knowledge != Knowledge::Awaited && site.pods.is_mid_rollout
}

/// The available replicas that a turn may cost it.
fn cost(site: &Site, dip: i64) -> i64 {
    site.floor_with(0) - site.floor_with(dip)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interpret::kinds::PodCounts;
    use crate::render::Payload;

    /// A copy of `size` replicas with the old revision.
    fn old(size: i64, available: i64) -> Site {
        Site {
            name: String::new(),
            cluster: None,
            access: Access::Open,
            sent: Some(Payload::default()),
            replicas: 0,
            trouble: None,
            is_wanted: true,
            is_receiver: false,
            want: size,
            size,
            pods: PodCounts { desired: size, available, updated: size, ..PodCounts::default() },
            knowledge: Knowledge::Current,
            has_timed_out: false,
            dip: 0,
            has_goal: false,
            is_starting: false,
            has_traffic: available > 0,
        }
    }

    fn new(size: i64, available: i64) -> Site {
        Site { has_goal: true, ..old(size, available) }
    }

    fn rolling(site: Site) -> Site {
        Site { pods: PodCounts { outdated: 1, is_mid_rollout: true, ..site.pods }, ..site }
    }

    /// The names of those that start, of a, b and c.
    fn starters(sites: [Site; 3], dip: i64, budget: i64) -> String {
        let named = |(site, name): (Site, &str)| Site { name: name.into(), dip, ..site };
        let mut sites = Vec::from_iter(sites.into_iter().zip(["a", "b", "c"]).map(named));
        let due = sites.iter().filter(|it| !it.has_goal && it.access == Access::Open);
        let candidate = |it: &Site| Candidate {
            name: it.name.clone(),
            dip,
            concurrency: 9,
            is_proven: false,
            is_goal: true,
        };
        let candidates = due.map(candidate).collect();
        let turns = deal(&mut sites, candidates, Terms { budget: Some(budget), drained: None });
        turns.into_iter().filter(|(_, turn)| turn.starts()).map(|(name, _)| name).collect()
    }

    #[test]
    fn clusters_start_as_far_as_their_worst_cases_fit() {
        let down = Site { access: Access::Down, ..old(1, 0) };
        let silent = Site { knowledge: Knowledge::Awaited, ..new(1, 1) };
        let receiver = Site { is_receiver: true, ..old(2, 0) };
        for (case, sites, dip, budget, wanted) in [
            ("a quarter of each", [old(4, 4), old(4, 4), old(4, 4)], 1, 3, "abc"),
            ("surge alone", [old(1, 1), old(1, 0), old(1, 1)], 0, 0, "abc"),
            ("one of all", [old(1, 1), old(1, 1), old(1, 1)], 1, 1, "a"),
            ("the next", [new(1, 1), old(1, 1), old(1, 1)], 1, 1, "b"),
            ("an old report", [silent, old(1, 1), old(1, 1)], 1, 1, ""),
            ("a stall", [new(1, 0), old(1, 1), old(1, 1)], 1, 1, ""),
            ("a stall and a restart", [new(1, 0), old(1, 0), old(1, 1)], 1, 1, ""),
            ("a fix", [old(2, 2), old(2, 2), rolling(old(2, 1))], 1, 1, "c"),
            ("all is down", [old(2, 0), old(2, 0), old(2, 0)], 1, 1, "abc"),
            ("the short one first", [old(2, 2), old(2, 1), old(2, 2)], 1, 1, "b"),
            ("too much is missing", [old(8, 3), old(8, 8), old(8, 8)], 2, 6, "a"),
            ("an outage", [down, old(1, 1), old(1, 1)], 1, 1, "b"),
            ("Recreate", [old(2, 2), old(2, 2), old(2, 2)], 2, 0, "a"),
            ("Recreate after a stall", [new(2, 1), old(2, 2), old(2, 2)], 2, 0, ""),
            ("a receiver", [rolling(new(2, 2)), receiver, old(2, 2)], 0, 0, "c"),
        ] {
            assert_eq!(starters(sites, dip, budget), wanted, "{case}");
        }
    }
}
