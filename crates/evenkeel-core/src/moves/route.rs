//! From a binding and its Works to the size that each Work should have next.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use evenkeel_api::{Binding, MoveOptions, MoveStrategy};

use super::Proven;
use super::step::{KnownState, Limits, Share, step};
use crate::binding::record::MoveRecord;
use crate::binding::resize::ResizeOrder;
use crate::binding::shape::{is_divided, is_workload};
use crate::binding::suspension;
use crate::interpret::kinds::{self, plain};
use crate::work::census::keeps_too_many;
use crate::work::holding::{Delivery, Holding, staying};

pub(super) const UNREACHABLE: &str = "it is unreachable";

/// What a step depends on besides the binding and its Works.
pub struct Circumstances<'a> {
    /// From the template, its policy and the flags. A rebalancer's own win over these.
    pub options: MoveOptions,
    pub paused: bool,
    pub unreachable: &'a BTreeSet<String>,
    /// Those of them that are no longer Ready.
    pub down: &'a BTreeSet<String>,
    /// Clusters that are down, or answer only that they are not ready.
    pub out_of_service: &'a BTreeSet<String>,
    pub proven: Option<&'a Proven>,
    /// Clusters that the placement has left, and whose copies pods may still use.
    pub lingering: &'a BTreeSet<String>,
    /// Why a cluster could not run its new copy. No old one is given up for it.
    pub barred: &'a BTreeMap<String, String>,
}

impl Default for Circumstances<'_> {
    fn default() -> Self {
        static NONE: BTreeSet<String> = BTreeSet::new();
        static NOWHERE: BTreeMap<String, String> = BTreeMap::new();
        Self {
            options: MoveOptions::default(),
            paused: false,
            unreachable: &NONE,
            down: &NONE,
            out_of_service: &NONE,
            proven: None,
            lingering: &NONE,
            barred: &NOWHERE,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    pub replicas: i32,
    /// A new order to a retained copy to take this size.
    pub resize: Option<ResizeOrder>,
}

#[derive(Clone, Debug, Default)]
pub struct Route {
    /// The Works that should exist. Any other is deleted.
    pub sizes: BTreeMap<String, Size>,
    /// Whether this step takes replicas away, or may end a move. No report is good enough for that.
    pub needs_look: bool,
    pub waits: Vec<Wait>,
    /// The replicas yet to be sent, brought up, released or ended. A move ends at 0.
    pub remaining: i64,
    /// Whether autoscaled copies have taken their last sizes, and only pods are left to end.
    pub frees_autoscalers: bool,
}

impl Route {
    /// Names what keeps a cluster's Work from being written.
    pub fn blame(&mut self, cluster: &str, obstacle: &str) {
        let cause = Some(obstacle.to_owned());
        match self.waits.iter_mut().find(|wait| wait.cluster == cluster) {
            Some(wait) => wait.cause = cause,
            None => self.waits.push(Wait { cluster: cluster.into(), available: 0, want: 0, cause }),
        }
    }
}

/// What one cluster holds a move up with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub cluster: String,
    pub available: i32,
    pub want: i32,
    pub cause: Option<String>,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster, available, want, cause } = self;
        if available < want {
            write!(f, "{cluster} has {available} of {want} available")?;
        } else {
            write!(f, "{cluster} is to shrink")?;
        }
        cause.as_ref().map_or(Ok(()), |cause| write!(f, " ({cause})"))
    }
}

pub(super) fn walk(binding: &Binding, holdings: &[Holding], conditions: &Circumstances) -> Route {
    let wanted = wanted(binding);
    let is_suspended = |cluster: &str| suspension::holds_dispatch(&binding.spec, cluster);
    let Some(record) = MoveRecord::resizing(binding) else {
        let kept = holdings.iter().filter(|held| !held.leaving && is_suspended(&held.cluster));
        let kept = kept.map(|held| (held.cluster.as_str(), held.sent));
        let size = |(name, replicas): (&str, i32)| (name.into(), Size { replicas, resize: None });
        return Route { sizes: kept.chain(wanted).map(size).collect(), ..Route::default() };
    };
    let holders = holdings.iter().filter(|held| !held.leaving).map(|held| held.cluster.as_str());
    let clusters: BTreeSet<_> = wanted.keys().copied().chain(holders).collect();
    let doubt = |cluster: &str| {
        let held = staying(holdings, cluster)
            .filter(|_| record.receivers.contains(cluster) && wanted.contains_key(cluster))?;
        let old = holdings.iter().filter(|other| !wanted.contains_key(other.cluster.as_str()));
        let bar = conditions.barred.get(cluster).map(|why| (0, why.clone()));
        bar.or_else(|| doubt(binding, held, old, conditions.proven))
    };
    // A whole copy replaces one that its autoscaler may have made far larger than the template.
    let replaced = holdings.iter().filter(|held| {
        held.retained && !held.leaving && !wanted.contains_key(held.cluster.as_str())
    });
    let autoscaled_size = replaced.map(Holding::live_size).max().filter(|_| !is_resized(binding));
    let limits = limits(binding, &record, conditions.options);
    // Nothing is gained by a truer report where no replica is held for it.
    let is_urgent = limits.unavailable == i64::MAX
        || clusters.iter().any(|cluster| conditions.out_of_service.contains(*cluster));
    let share = |&cluster: &&str| {
        let (want, held) = (wanted.get(cluster).copied().unwrap_or(0), staying(holdings, cluster));
        let is_receiver = record.receivers.contains(cluster);
        // A copy is sized when it is made, and its autoscaler has it from then on.
        let want = match autoscaled_size.filter(|_| is_receiver && want > 0) {
            Some(size) => want.max(held.map_or(size, |held| held.sent)),
            None => want,
        };
        let mut report = report(held, conditions.unreachable.contains(cluster));
        if let (KnownState::Current { available, .. }, Some((most, _))) =
            (&mut report, doubt(cluster))
        {
            *available = most.min(*available);
        }
        Share {
            want,
            sent: held.map_or(0, |held| sent(held, want, binding, &record)),
            is_receiver,
            may_grow: is_urgent || !held.is_some_and(may_hide_ending_pods),
            margin: held.and_then(Holding::current_counts).map_or(0, |it| it.shrink_margin),
            report,
        }
    };
    let shares: Vec<_> = clusters.iter().map(share).collect();
    let next = if conditions.paused {
        shares.iter().map(|share| share.sent).collect()
    } else {
        // Such a copy keeps the size that it is created with, so it must be created whole.
        let is_fixed = !is_resized(binding) && holdings.iter().any(|held| held.retained);
        step(&shares, Limits { surge: limits.surge.filter(|_| !is_fixed), ..limits })
    };

    let mut route = Route::default();
    for ((cluster, share), replicas) in clusters.into_iter().zip(shares).zip(next) {
        let held = staying(holdings, cluster);
        let is_held_back = is_suspended(cluster);
        let replicas = if is_held_back { share.sent } else { replicas };
        route.needs_look |= replicas < share.sent;
        route.remaining += i64::from(share.sent.abs_diff(share.want)) + i64::from(share.lack());
        let keeps_a_margin = share.margin > 0 && share.shrinks_blindly();
        if share.lack() > 0
            || share.surplus() > 0
                && (is_held_back || keeps_a_margin || share.report == KnownState::Awaited)
        {
            let (available, want) = (share.up(), share.want.min(share.up() + share.lack()));
            let cause = is_held_back.then(|| suspension::CAUSE.into()).or(cause(held, &share));
            let cause = cause.or(doubt(cluster).map(|(_, why)| why));
            route.waits.push(Wait { cluster: cluster.into(), available, want, cause });
        }
        let stays = replicas > 0 || is_held_back && held.is_some();
        if stays || wanted.contains_key(cluster) && (held.is_some() || share.want == 0) {
            let resize = (replicas != share.sent && is_resized(binding))
                .then(|| record.resize_order(replicas));
            route.sizes.insert(cluster.into(), Size { replicas, resize });
        }
    }
    route
}

/// Each cluster's share, in the unit of a move: replicas, or whole copies for a kind without them.
pub(crate) fn wanted(binding: &Binding) -> BTreeMap<&str, i32> {
    let divisible = has_replicas(binding);
    let targets = binding.spec.clusters.iter();
    targets.map(|to| (to.name.as_str(), if divisible { to.replicas.max(0) } else { 1 })).collect()
}

/// The most that a receiver's report counts for, if it is not taken at its word yet, and why.
fn doubt<'a>(
    binding: &Binding,
    receiver: &Holding,
    old: impl Iterator<Item = &'a Holding>,
    proven: Option<&Proven>,
) -> Option<(i32, String)> {
    if lacks_status(binding, receiver, old) {
        return Some((0, "it lacks the status that the old copy has".into()));
    }
    let counted = *proven?.limits.get(&receiver.cluster)?;
    let new = receiver.known_counts()?.available - counted;
    Some((counted, format!("{new} more must stay available for the release delay")))
}

/// Whether a copy of a kind with no rules lacks a status that an `old` one has.
pub(crate) fn lacks_status<'a>(
    binding: &Binding,
    new: &Holding,
    old: impl Iterator<Item = &'a Holding>,
) -> bool {
    let bound = &binding.spec.resource;
    let mut statuses = old.filter_map(|held| held.status.as_ref());
    kinds::named(&bound.api_version, &bound.kind).is_plain()
        && statuses.any(|old| plain::lacks_status(new.status.as_ref(), old))
}

pub(crate) fn has_replicas(binding: &Binding) -> bool {
    let spec = &binding.spec;
    is_workload(spec)
        || kinds::named(&spec.resource.api_version, &spec.resource.kind).has_replicas()
}

/// Whether a move resizes retained copies. A Duplicated count says nothing about any one member.
fn is_resized(binding: &Binding) -> bool {
    is_divided(&binding.spec) && has_replicas(binding)
}

/// A retained copy is as large as its autoscaler has made it, until it has been ordered to `want`.
fn sent(held: &Holding, want: i32, binding: &Binding, record: &MoveRecord) -> i32 {
    let is_ordered = held.resize == Some(record.resize_order(held.sent));
    let order_stands = is_ordered && (held.sent == want || held.delivery != Delivery::Applied);
    if is_resized(binding) && !order_stands { held.live_size() } else { held.sent }
}

/// The hub cannot count a Pull member's pods. If such a copy grew again before it had finished
/// shrinking, its report would count pods that are ending.
fn may_hide_ending_pods(held: &Holding) -> bool {
    held.is_pulled && (held.delivery != Delivery::Applied || held.spare_pods() > 0)
}

fn report(held: Option<&Holding>, unreachable: bool) -> KnownState {
    match held.and_then(Holding::current_counts) {
        _ if unreachable => KnownState::Unreachable,
        Some(counts) => {
            let is_up = held.is_some_and(Holding::awaits_consumer);
            let available = counts.available.max(is_up.into());
            KnownState::Current { available, shrinks_blindly: counts.shrinks_blindly }
        }
        None => KnownState::Awaited,
    }
}

fn limits(binding: &Binding, record: &MoveRecord, options: MoveOptions) -> Limits {
    let options = record.by.as_ref().map_or(options, |mover| mover.options.or(options));
    if options.strategy == Some(MoveStrategy::Immediate) {
        return Limits { surge: None, unavailable: i64::MAX };
    }
    if !has_replicas(binding) {
        return Limits::default();
    }
    let total = wanted(binding).values().copied().map(i64::from).sum();
    let unavailable = options.max_unavailable.map_or(0, |budget| budget.resolve_down(total));
    // Budgets that both come to 0 could never start. One extra replica is the smaller harm.
    let least_surge = i64::from(unavailable == 0);
    let surge = options.max_surge.map(|budget| budget.resolve_up(total).max(least_surge));
    Limits { surge, unavailable }
}

fn cause(held: Option<&Holding>, share: &Share) -> Option<String> {
    if share.report == KnownState::Unreachable {
        return Some(UNREACHABLE.into());
    }
    let held = held?;
    if !share.may_grow && share.want > share.sent && held.spare_pods() > 0 {
        return Some(format!(
            "{}, and grows again after that, or with Immediate",
            keeps_too_many(held.spare_pods())
        ));
    }
    let Some(counts) = held.current_counts().filter(|_| held.misread.is_none()) else {
        return Some(silence(held));
    };
    if let Some(why) = held.overstatement() {
        return Some(why.into());
    }
    if share.surplus() > 0 && share.shrinks_blindly() {
        let who = if share.margin > 0 { "its unfinished rollout" } else { "it" };
        return Some(format!(
            "{who} might drop its available replicas; max-unavailable lets it try"
        ));
    }
    let setter = if held.retained { "its autoscaler" } else { "an override" };
    (counts.desired < share.sent).then(|| format!("{setter} holds it at {}", counts.desired))
}

/// Why there is no report to go by.
pub(super) fn silence(held: &Holding) -> String {
    match (&held.delivery, &held.misread) {
        (Delivery::Refused(why), _) | (_, Some(why)) => why.clone(),
        _ if held.is_untraceable => "its agent does not say which size it reports on".into(),
        _ if held.census.is_behind => "its controllers have yet to act on the latest change".into(),
        _ => "it has not reported on the latest change".into(),
    }
}
