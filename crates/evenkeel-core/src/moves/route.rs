//! From a binding and its Works to the size that each Work should have next.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use evenkeel_api::{Binding, MoveOptions, MoveStrategy};

use super::Proven;
use super::step::{KnownState, Limits, Share, step};
use crate::binding::record::MoveRecord;
use crate::binding::resize::ResizeOrder;
use crate::binding::shape::is_divided;
use crate::binding::suspension;
use crate::binding::traits::Traits;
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
    /// Takes each copy's latest report for a current one. Such a step is only foreseen, for the
    /// weights of traffic, and never taken.
    pub trusts_old_reports: bool,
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
            trusts_old_reports: false,
        }
    }
}

/// The size that one Work should have next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    pub replicas: i32,
    /// A new order to a retained copy to take this size.
    pub resize: Option<ResizeOrder>,
}

/// The next step of a move, and what the move still waits for.
#[derive(Clone, Debug, Default)]
pub struct Route {
    /// The Works that should exist. Any other is deleted.
    pub sizes: BTreeMap<String, Size>,
    /// Whether the members must be read afresh before this step is taken, because it takes replicas
    /// away or may end the move. A stored report could be out of date.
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
            None => self.waits.push(Wait {
                cluster: cluster.into(),
                available: 0,
                uncounted: 0,
                want: 0,
                cause,
            }),
        }
    }
}

/// What one cluster holds a move up with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub cluster: String,
    /// As far as the move counts them.
    pub available: i32,
    /// The member has these too, but they do not count yet, for the `cause`.
    pub uncounted: i32,
    pub want: i32,
    pub cause: Option<String>,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster, available, uncounted, want, cause } = self;
        if available < want {
            write!(f, "{cluster} has {} of {want} available", (available + uncounted).min(*want))?;
        } else {
            write!(f, "{cluster} is to shrink")?;
        }
        cause.as_ref().map_or(Ok(()), |cause| write!(f, " ({cause})"))
    }
}

/// The next step towards the binding's placement. With no move under way, that is the placement.
pub(super) fn walk(binding: &Binding, holdings: &[Holding], conditions: &Circumstances) -> Route {
    let Some(record) = MoveRecord::resizing(binding) else { return at_rest(binding, holdings) };
    let walk = Walk { binding, holdings, conditions, record, wanted: wanted(binding) };
    let clusters = walk.clusters();
    let limits = limits(binding, Some(&walk.record), conditions.options);
    let shares = walk.shares(&clusters, limits);
    let next = walk.next_sizes(&shares, limits);

    let mut route = Route::default();
    for ((cluster, share), replicas) in clusters.into_iter().zip(shares).zip(next) {
        let replicas = if walk.is_held_back(cluster) { share.sent } else { replicas };
        route.needs_look |= replicas < share.sent;
        route.remaining += i64::from(share.sent.abs_diff(share.want)) + i64::from(share.lack());
        route.waits.extend(walk.wait(cluster, &share));
        route.sizes.extend(walk.size(cluster, &share, replicas).map(|size| (cluster.into(), size)));
    }
    route
}

/// Every cluster gets its share at once. A copy that the placement has left stays as it is while
/// dispatching to its cluster is suspended.
fn at_rest(binding: &Binding, holdings: &[Holding]) -> Route {
    let is_suspended = |cluster: &str| suspension::holds_dispatch(&binding.spec, cluster);
    let kept = holdings.iter().filter(|held| !held.leaving && is_suspended(&held.cluster));
    let kept = kept.map(|held| (held.cluster.as_str(), held.sent));
    let size = |(name, replicas): (&str, i32)| (name.into(), Size { replicas, resize: None });
    Route { sizes: kept.chain(wanted(binding)).map(size).collect(), ..Route::default() }
}

/// What one step of a move is worked out from.
struct Walk<'a> {
    binding: &'a Binding,
    holdings: &'a [Holding],
    conditions: &'a Circumstances<'a>,
    record: MoveRecord,
    /// Each cluster's share at the destination.
    wanted: BTreeMap<&'a str, i32>,
}

impl<'a> Walk<'a> {
    /// The clusters that are in the destination, or still have a copy.
    fn clusters(&self) -> BTreeSet<&'a str> {
        let holders = self.holdings.iter().filter(|held| !held.leaving);
        self.wanted.keys().copied().chain(holders.map(|held| held.cluster.as_str())).collect()
    }

    /// The copies in clusters that are not in the destination.
    fn old_copies(&self) -> impl Iterator<Item = &'a Holding> {
        self.holdings.iter().filter(|held| !self.wanted.contains_key(held.cluster.as_str()))
    }

    /// Each cluster as the numbers that the step rule works on.
    fn shares(&self, clusters: &BTreeSet<&str>, limits: Limits) -> Vec<Share> {
        let autoscaled_size = self.autoscaled_size();
        // A copy's growth is delayed only to keep its report exact. That gains nothing if no old
        // replica waits for the report: the move is Immediate, or a cluster is out of service.
        let is_urgent = limits.unavailable == i64::MAX
            || clusters.iter().any(|cluster| self.conditions.out_of_service.contains(*cluster));
        let share = |&cluster: &&str| {
            let held = staying(self.holdings, cluster);
            let want = self.want(cluster, autoscaled_size);
            Share {
                want,
                sent: held.map_or(0, |held| sent(held, want, self.binding, &self.record)),
                is_receiver: self.record.receivers.contains(cluster),
                may_grow: is_urgent || !held.is_some_and(may_hide_ending_pods),
                margin: held.and_then(Holding::current_counts).map_or(0, |it| it.shrink_margin),
                report: self.believed_report(cluster),
            }
        };
        clusters.iter().map(share).collect()
    }

    /// The size of the largest whole copy that is being replaced, if autoscalers own the counts.
    /// It may be far larger than the template's, and its replacement must carry the same load.
    fn autoscaled_size(&self) -> Option<i32> {
        let replaced = self.old_copies().filter(|held| held.retained && !held.leaving);
        replaced.map(Holding::live_size).max().filter(|_| !is_resized(self.binding))
    }

    /// The size that a cluster's copy is to end with.
    fn want(&self, cluster: &str, autoscaled_size: Option<i32>) -> i32 {
        let want = self.wanted.get(cluster).copied().unwrap_or(0);
        match autoscaled_size.filter(|_| self.record.receivers.contains(cluster) && want > 0) {
            // A copy is sized when it is made, and its autoscaler has the count from then on.
            Some(size) => want.max(staying(self.holdings, cluster).map_or(size, |held| held.sent)),
            None => want,
        }
    }

    fn report(&self, cluster: &str) -> KnownState {
        let held = staying(self.holdings, cluster);
        let counts = if self.conditions.trusts_old_reports {
            Holding::known_counts
        } else {
            Holding::current_counts
        };
        match held.and_then(counts) {
            _ if self.conditions.unreachable.contains(cluster) => KnownState::Unreachable,
            Some(counts) => {
                let is_up = held.is_some_and(Holding::awaits_consumer);
                let available = counts.available.max(is_up.into());
                KnownState::Current { available, shrinks_blindly: counts.shrinks_blindly }
            }
            None => KnownState::Awaited,
        }
    }

    /// A cluster's report, without the available replicas that do not count yet.
    fn believed_report(&self, cluster: &str) -> KnownState {
        let mut report = self.report(cluster);
        if let KnownState::Current { available, .. } = &mut report
            && let Some((most, _)) = self.doubt(cluster)
        {
            *available = most.min(*available);
        }
        report
    }

    /// For a receiver that is not taken at its word yet: the most replicas that count, and why.
    fn doubt(&self, cluster: &str) -> Option<(i32, String)> {
        let is_receiver =
            self.record.receivers.contains(cluster) && self.wanted.contains_key(cluster);
        let held = staying(self.holdings, cluster).filter(|_| is_receiver)?;
        let bar = self.conditions.barred.get(cluster).map(|why| (0, why.clone()));
        bar.or_else(|| doubt(self.binding, held, self.old_copies(), self.conditions.proven))
    }

    /// The next size of each copy, in the order of `shares`.
    fn next_sizes(&self, shares: &[Share], limits: Limits) -> Vec<i32> {
        if self.conditions.paused {
            return shares.iter().map(|share| share.sent).collect();
        }
        // A retained copy that moves do not resize keeps the size that it is created with. So it
        // must be created whole, whatever the surge budget.
        let is_fixed = !is_resized(self.binding) && self.holdings.iter().any(|held| held.retained);
        step(shares, Limits { surge: limits.surge.filter(|_| !is_fixed), ..limits })
    }

    /// What the move is waiting for in a cluster: replicas to come up, or a chance to shrink it.
    fn wait(&self, cluster: &str, share: &Share) -> Option<Wait> {
        let is_held_back = self.is_held_back(cluster);
        let keeps_a_margin = share.margin > 0 && share.shrinks_blindly();
        let cannot_shrink = is_held_back || keeps_a_margin || share.report == KnownState::Awaited;
        let is_awaited = share.lack() > 0 || share.surplus() > 0 && cannot_shrink;
        let reported = Share { report: self.report(cluster), ..*share };
        is_awaited.then(|| Wait {
            cluster: cluster.into(),
            available: share.up(),
            uncounted: reported.up() - share.up(),
            want: share.want.min(share.up() + share.lack()),
            cause: is_held_back
                .then(|| suspension::CAUSE.into())
                .or_else(|| cause(staying(self.holdings, cluster), share))
                .or_else(|| self.doubt(cluster).map(|(_, why)| why)),
        })
    }

    /// The size of a cluster's Work after this step. `None` if it should have no Work: its old copy
    /// has been released, or its new one has been given no replica yet.
    fn size(&self, cluster: &str, share: &Share, replicas: i32) -> Option<Size> {
        let has_copy = staying(self.holdings, cluster).is_some();
        let has_work = replicas > 0
            || has_copy && self.is_held_back(cluster)
            || self.wanted.contains_key(cluster) && (has_copy || share.want == 0);
        let is_ordered = replicas != share.sent && is_resized(self.binding);
        has_work.then(|| Size {
            replicas,
            resize: is_ordered.then(|| self.record.resize_order(replicas)),
        })
    }

    fn is_held_back(&self, cluster: &str) -> bool {
        suspension::holds_dispatch(&self.binding.spec, cluster)
    }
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
    Some((counted, format!("{new} of them must stay available for the release delay")))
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
    spec.is_workload()
        || kinds::named(&spec.resource.api_version, &spec.resource.kind).has_replicas()
        || Traits::of(binding).has_count
}

/// Whether a move resizes retained copies. A Duplicated count says nothing about any one member.
fn is_resized(binding: &Binding) -> bool {
    is_divided(&binding.spec) && has_replicas(binding)
}

/// The size that a step starts from. For a retained copy that is whatever its autoscaler has made
/// it, unless this move has ordered it to its final size, or its last order has yet to be applied.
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

/// How many replicas the move under way, or else the next one, may have unavailable.
pub(crate) fn budget(binding: &Binding, options: MoveOptions) -> i64 {
    limits(binding, MoveRecord::of(binding).as_ref(), options).unavailable
}

fn limits(binding: &Binding, record: Option<&MoveRecord>, options: MoveOptions) -> Limits {
    let mover = record.and_then(|it| it.by.as_ref());
    let options = mover.map_or(options, |mover| mover.options.or(options));
    if options.strategy == Some(MoveStrategy::Immediate) {
        return Limits { surge: None, unavailable: i64::MAX };
    }
    if !has_replicas(binding) {
        return Limits::default();
    }
    let total = wanted(binding).values().copied().map(i64::from).sum();
    let unavailable = options.max_unavailable.map_or(0, |budget| budget.resolve_down(total));
    // With both budgets at 0, the move could never start. It is allowed one extra replica, which
    // does less harm than one unavailable replica.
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
    let setter = if held.retained { "its autoscaler" } else { "an override or a script" };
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
