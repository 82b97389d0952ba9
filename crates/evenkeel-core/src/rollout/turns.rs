//! The rule of a safe release, on numbers alone. A cluster starts when the most that its controller
//! may take down fits in the budget, beside the other clusters' and beside what is unavailable now.

use std::collections::{BTreeMap, BTreeSet};

use super::site::{Access, Knowledge, Site};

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
    /// In replicas. `None` if the operator has said to ignore it.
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
    // must reach it. Copies that are on their way out go last.
    candidates.sort_by_cached_key(|it| {
        sites
            .iter()
            .find(|site| site.name == it.name)
            .map(|site| (!site.is_wanted, !is_replacing(site), cost(site, it.dip) > 0))
    });
    let mut dealt = sites.to_vec();
    let mut turns = BTreeMap::new();
    for candidate in candidates {
        let Some(site) = dealt.iter().find(|site| site.name == candidate.name) else { continue };
        let others = Vec::from_iter(in_service(&dealt).filter(|other| other.name != site.name));
        let mut turn = judge(site, &candidate, &others, terms.budget, is_suspect);
        let goes_dark = site.floor() > 0
            && site.floor_with(candidate.dip) == 0
            && others.iter().any(|it| it.floor() > 0);
        if turn.starts()
            && goes_dark
            && terms.drained.is_some_and(|drained| !drained.contains(&site.name))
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
    let Candidate { dip, concurrency, is_proven, .. } = *candidate;
    let updating =
        Vec::from_iter(others.iter().filter(|it| is_updating(it)).map(|it| it.name.as_str()));
    let waits_for = |names: &[&str]| {
        Turn::Waits(format!("it waits for {}", crate::schedule::abridge(names, 3, ", ")))
    };
    if !updating.is_empty() && updating.len() >= concurrency {
        return waits_for(&updating);
    }
    let Some(budget) = budget else { return Turn::Starts };
    // In a move, its replicas stand in for others, and must not be staked on a doubt.
    if (site.is_receiver || !site.is_wanted) && is_suspect && !is_proven && !updating.is_empty() {
        return waits_for(&updating);
    }
    let is_free = cost(site, dip) <= 0;
    let has_nothing_to_lose = site.pods.available == 0 && !is_suspect || is_free && is_proven;
    if dip == 0 || has_nothing_to_lose || is_replacing(site) && dip <= site.dip {
        return Turn::Starts;
    }
    // A cluster that is not up with the new revision keeps its part of the budget even when it has
    // no old pod left. So a bad revision spreads no further, whatever else comes and goes.
    let claim =
        |it: &&Site| if it.may_replace_pods() || is_updating(it) { it.dip.min(it.want) } else { 0 };
    let claimed: i64 = others.iter().map(claim).sum();
    let lacking: i64 = others.iter().map(|it| it.want - it.floor()).sum();
    let would_lack = lacking + site.want - site.floor_with(dip);
    if claimed + dip.min(site.want) <= budget && (is_free || would_lack <= budget) {
        Turn::Starts
    } else if dip > budget && claimed == 0 && (is_free || lacking <= 0) {
        Turn::StartsAlone { dip, budget }
    } else if claimed > 0 {
        waits_for(&Vec::from_iter(
            others.iter().filter(|it| claim(it) > 0).map(|it| it.name.as_str()),
        ))
    } else {
        let short = others.iter().filter(|it| it.floor() < it.want).map(|it| it.name.as_str());
        let short =
            Vec::from_iter(short.chain((site.floor() < site.want).then_some(site.name.as_str())));
        let short = crate::schedule::abridge(&short, 3, ", ");
        Turn::Waits(format!(
            "it may take {dip} down, and replicas that are unavailable in {short} use the budget of {budget}"
        ))
    }
}

fn in_service(sites: &[Site]) -> impl Iterator<Item = &Site> {
    sites.iter().filter(|site| site.access != Access::Down)
}

fn is_updating(site: &Site) -> bool {
    site.has_goal && site.is_awaited() && !site.is_up()
}

/// Whether it is known to be in the middle of a rollout, and so has had a turn.
fn is_replacing(site: &Site) -> bool {
    site.knowledge != Knowledge::Awaited && site.pods.outdated > 0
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
            pods: PodCounts { desired: size, available, updated: size, outdated: 0 },
            knowledge: Knowledge::Current,
            has_timed_out: false,
            dip: 0,
            has_goal: false,
        }
    }

    fn new(size: i64, available: i64) -> Site {
        Site { has_goal: true, ..old(size, available) }
    }

    fn rolling(site: Site) -> Site {
        Site { pods: PodCounts { outdated: 1, ..site.pods }, ..site }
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
