//! Workload affinity: the groups that stay together or apart, and what that rules out for one member.
//!
//! A member that must leave its group's clusters *leads*: it chooses clusters that suit them all,
//! and notes the time. The members with an older time are then left behind, and follow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_api::{
    Binding, BindingSpec, Cluster, TargetCluster, WorkloadAffinityGroups, WorkloadGroup,
};
use jiff::{SignedDuration, Timestamp};

use crate::binding::history::{History, Regrouping};
use crate::binding::shape;
use crate::interpret::template::Template;
use crate::object::meta;
use crate::place::pins;
use crate::schedule::{PodNotes, Rejection, holder_name};
use crate::work::holding::Holding;

/// Puts the binding in the groups that its placement's label keys name on the template.
pub fn declare(spec: &mut BindingSpec, template: &Template) {
    let group = |term: &Option<WorkloadGroup>| {
        let key = &term.as_ref()?.group_by_label_key;
        Some(format!("{key}={}", meta::label(&template.meta, key)?))
    };
    let terms = spec.placement.as_ref().and_then(|it| it.workload_affinity.as_ref());
    let groups = terms.map(|terms| WorkloadAffinityGroups {
        affinity_group: group(&terms.affinity).unwrap_or_default(),
        anti_affinity_group: group(&terms.anti_affinity).unwrap_or_default(),
    });
    spec.workload_affinity_groups = groups.filter(|it| *it != WorkloadAffinityGroups::default());
}

/// One group, among those of a namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId {
    bond: Bond,
    namespace: String,
    /// `key=value`.
    label: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Bond {
    Together,
    Apart,
}

impl GroupId {
    pub fn all_of(spec: &BindingSpec) -> impl Iterator<Item = Self> {
        [Bond::Together, Bond::Apart].into_iter().filter_map(|bond| Self::of(spec, bond))
    }

    fn of(spec: &BindingSpec, bond: Bond) -> Option<Self> {
        let groups = spec.workload_affinity_groups.as_ref()?;
        let label = match bond {
            Bond::Together => &groups.affinity_group,
            Bond::Apart => &groups.anti_affinity_group,
        };
        let namespace = spec.resource.namespace.clone();
        (!label.is_empty()).then(|| Self { bond, namespace, label: label.clone() })
    }
}

/// A placed member of a group, as the others see it.
#[derive(Debug, PartialEq)]
pub struct Mate {
    pub(super) name: String,
    pub(super) spec: BindingSpec,
    pub(super) notes: PodNotes,
    pub(super) mobility: Mobility,
    regrouped_at: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Mobility {
    Free,
    /// It holds the whole group where it is, for this reason.
    Pinned(String),
    /// A Job finishes where it is, and holds nobody there.
    Finishing,
}

impl Mobility {
    fn of(binding: &Binding, holdings: &[Holding], down: &BTreeSet<String>) -> Self {
        let pin = || pins::of(binding, holdings, down).map(|pin| pin.to_string());
        match shape::why_it_stays(binding).map(|it| it.message).or_else(pin) {
            _ if shape::runs_once(binding) => Self::Finishing,
            Some(why) => Self::Pinned(why),
            None => Self::Free,
        }
    }
}

impl Mate {
    pub fn of(binding: &Binding, holdings: &[Holding], down: &BTreeSet<String>) -> Option<Self> {
        let spec = &binding.spec;
        (spec.workload_affinity_groups.is_some() && !spec.clusters.is_empty()).then(|| Self {
            name: holder_name(spec),
            spec: spec.clone(),
            notes: PodNotes::of(binding),
            mobility: Mobility::of(binding, holdings, down),
            regrouped_at: regrouped_at(spec, &History::of(binding)),
        })
    }

    /// Changes whenever the others of its groups may have to be placed anew.
    pub fn whereabouts(&self) -> String {
        let clusters: Vec<_> = self.spec.clusters.iter().map(|it| &it.name).collect();
        format!("{clusters:?} {:?} {:?}", self.regrouped_at, self.mobility)
    }

    fn meets(&self, clusters: &[TargetCluster]) -> bool {
        clusters.iter().any(|it| self.spec.is_placed_on(&it.name))
    }
}

fn is_duplicated(spec: &BindingSpec) -> bool {
    spec.counts_pods() && !shape::is_divided(spec)
}

/// A time that was noted in another group says nothing about this one.
fn regrouped_at(spec: &BindingSpec, history: &History) -> Option<Timestamp> {
    let group = &spec.workload_affinity_groups.as_ref()?.affinity_group;
    history.regrouped.as_ref().filter(|it| it.group == *group).map(|it| it.at)
}

/// The placed members of every group, by name.
#[derive(Default)]
pub struct Groups(BTreeMap<GroupId, BTreeMap<String, Arc<Mate>>>);

impl Groups {
    pub(super) fn join(&mut self, mate: &Arc<Mate>) {
        for id in GroupId::all_of(&mate.spec) {
            self.0.entry(id).or_default().insert(mate.name.clone(), mate.clone());
        }
    }

    pub(super) fn leave(&mut self, mate: &Mate) {
        for id in GroupId::all_of(&mate.spec) {
            let members = self.0.entry(id.clone()).or_default();
            members.remove(&mate.name);
            if members.is_empty() {
                self.0.remove(&id);
            }
        }
    }

    pub fn around(&self, binding: &Binding) -> Company<'_> {
        let spec = &binding.spec;
        let Some(groups) = &spec.workload_affinity_groups else { return Company::default() };
        let mut mates = self.others(spec, Bond::Together);
        // Jobs stay behind when a group moves. So one tells where the group is only if nothing else
        // does, or to another Job if it is still among the rest.
        let mobility = Mobility::of(binding, &[], &BTreeSet::new());
        let mut jobs: Vec<_> =
            mates.extract_if(.., |it| it.mobility == Mobility::Finishing).collect();
        if !mates.is_empty() {
            let has_all = |cluster: &str| mates.iter().all(|it| it.spec.is_placed_on(cluster));
            let is_among_them = |job: &Mate| job.spec.clusters.iter().any(|it| has_all(&it.name));
            jobs.retain(|job| mobility == Mobility::Finishing && is_among_them(job));
        }
        mates.extend(jobs.into_iter().max_by_key(|it| it.regrouped_at));
        Company {
            latest: mates.iter().filter_map(|it| it.regrouped_at).max(),
            own: regrouped_at(spec, &History::of(binding)),
            is_free: mobility == Mobility::Free,
            group: groups.affinity_group.clone(),
            mates,
        }
    }

    /// The clusters that the workload may not enter, since one of its anti-affinity group is there.
    pub(super) fn taken_by_rivals(&self, spec: &BindingSpec) -> BTreeMap<String, Rejection> {
        let mut taken = BTreeMap::new();
        for rival in self.others(spec, Bond::Apart) {
            let why = Rejection::Group(format!("it must stay apart from {}", rival.name));
            let clusters = rival.spec.clusters.iter().filter(|it| !spec.is_placed_on(&it.name));
            taken.extend(clusters.map(|it| (it.name.clone(), why.clone())));
        }
        taken
    }

    /// The clusters that the workload's groups rule out, unless it leads.
    pub fn barred(&self, binding: &Binding, clusters: &[&Cluster]) -> BTreeMap<String, Rejection> {
        let (company, spec) = (self.around(binding), &binding.spec);
        let mut barred = self.taken_by_rivals(spec);
        if company.mates.is_empty() {
            return barred;
        }
        let left = company.left(spec);
        for name in clusters.iter().map(|it| meta::name(&it.metadata)) {
            let mut absent = company.anchors().filter(|it| !it.spec.is_placed_on(name));
            if let Some(mate) =
                absent.next().filter(|_| !spec.is_placed_on(name) || left.contains(name))
            {
                barred.insert(name.into(), mate.is_elsewhere());
            }
        }
        barred
    }

    fn others(&self, spec: &BindingSpec, bond: Bond) -> Vec<&Mate> {
        let Some(members) = GroupId::of(spec, bond).and_then(|id| self.0.get(&id)) else {
            return Vec::new();
        };
        let own = holder_name(spec);
        members.values().filter(|it| it.name != own).map(AsRef::as_ref).collect()
    }
}

impl Mate {
    pub(super) fn is_elsewhere(&self) -> Rejection {
        Rejection::Group(match &self.mobility {
            Mobility::Pinned(why) => {
                format!("it must stay with {}, which cannot move: {why}", self.name)
            }
            _ => format!("it must stay with {}", self.name),
        })
    }
}

/// The others of the group that one workload stays with.
#[derive(Default)]
pub struct Company<'a> {
    pub(super) mates: Vec<&'a Mate>,
    group: String,
    /// When the group last moved, by the others' notes and by its own.
    latest: Option<Timestamp>,
    own: Option<Timestamp>,
    is_free: bool,
}

impl<'a> Company<'a> {
    /// Its clusters that the group has left. A whole copy is given up only for another, or following
    /// would cost the workload replicas.
    pub fn left<'s>(&self, spec: &'s BindingSpec) -> BTreeSet<&'s str> {
        self.left_first_of(&BTreeSet::new(), spec)
    }

    /// The same, where the copies in `lost` go in any case, and so are the first to be given up.
    pub(super) fn left_first_of<'s>(
        &self,
        lost: &BTreeSet<&str>,
        spec: &'s BindingSpec,
    ) -> BTreeSet<&'s str> {
        let is_behind = self.is_free && self.own < self.latest;
        let holders = spec.clusters.iter().map(|it| it.name.as_str()).filter(|_| is_behind);
        let (going, others): (Vec<_>, Vec<_>) = holders.partition(|it| lost.contains(it));
        let lacks_mate = |name: &&str| self.current().any(|it| !it.spec.is_placed_on(name));
        let theirs = self.current().take(1).flat_map(|it| &it.spec.clusters);
        let gained = theirs.filter(|it| !spec.is_placed_on(&it.name) && !lacks_mate(&&*it.name));
        let most = if is_behind && is_duplicated(spec) { gained.count() } else { usize::MAX };
        going.into_iter().chain(others.into_iter().filter(lacks_mate)).take(most).collect()
    }

    pub(super) fn has_moved_since(&self, time: Timestamp) -> bool {
        self.last_move() >= Some(time)
    }

    /// Those that would have to follow the workload to this placement.
    pub(super) fn abandoned(&self, clusters: &[TargetCluster]) -> impl Iterator<Item = &'a Mate> {
        let free = self.mates.iter().copied().filter(|it| it.mobility == Mobility::Free);
        free.filter(|it| !it.meets(clusters))
    }

    /// What to note after a placement, if that has changed. One that `may_lead` takes along whom it
    /// has parted from.
    pub(super) fn regrouping(
        &self,
        spec: &BindingSpec,
        may_lead: bool,
        now: Timestamp,
    ) -> Option<Regrouping> {
        let parts = self.abandoned(&spec.clusters).any(|it| it.regrouped_at >= self.last_move());
        let at = if may_lead && parts && !spec.clusters.is_empty() {
            let after =
                self.last_move().and_then(|it| it.checked_add(SignedDuration::from_nanos(1)).ok());
            after.map_or(now, |after| after.max(now))
        } else {
            let is_beside =
                |to: &TargetCluster| self.current().all(|it| it.spec.is_placed_on(&to.name));
            let has_arrived = spec.clusters.iter().any(is_beside)
                && (spec.clusters.iter().all(is_beside)
                    || self.is_free && is_duplicated(spec) && self.left(spec).is_empty());
            self.latest.filter(|_| self.own < self.latest && has_arrived)?
        };
        Some(Regrouping { group: self.group.clone(), at })
    }

    fn last_move(&self) -> Option<Timestamp> {
        self.latest.max(self.own)
    }

    /// Those that have taken part in the group's last move.
    fn current(&self) -> impl Iterator<Item = &'a Mate> {
        self.mates.iter().copied().filter(|it| it.regrouped_at >= self.last_move())
    }

    /// Those whose clusters are the group's.
    fn anchors(&self) -> impl Iterator<Item = &'a Mate> {
        let pinned = self.mates.iter().filter(|it| matches!(it.mobility, Mobility::Pinned(_)));
        pinned.copied().chain(self.current())
    }
}
