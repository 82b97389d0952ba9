//! Where a workload runs, and how many pods its count stands for there.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{Binding, NamespacedReference, ObjectKey, Work, condition};
use serde_json::{Value, json};

use crate::binding::conditions::{QUOTA_EXCEEDED, SCHEDULED};
use crate::binding::shape;
use crate::facts::{Facts, MemberView};
use crate::object::manifest::{self, Identity};
use crate::schedule;
use crate::work::holding::Holding;

#[derive(Debug)]
pub struct Footprint {
    pub hosts: Vec<Host>,
    /// Otherwise each cluster of the placement runs the whole count.
    is_divided: bool,
    /// A rise goes where there is room, and so may pass a member by.
    goes_by_room: bool,
    is_stopped: bool,
    pub(super) ceiling: Option<Ceiling>,
}

/// The count that is placed while a quota refuses the workload something.
#[derive(Debug)]
pub(super) struct Ceiling {
    pub(super) admitted: i32,
    pub(super) why: String,
}

/// One member that is meant to run the workload's pods, or still may.
#[derive(Debug)]
pub struct Host {
    pub cluster: String,
    /// The kind and name of its copy. An error says why the member cannot be asked about it.
    pub copy: Result<Value, &'static str>,
    /// Its replicas in the placement, or 1 for a whole copy. It is 0 for a copy that is leaving.
    share: f64,
    /// The replicas that an override adds to its share.
    added: f64,
    /// The hub's count does not reach its copy, whose size is left to an autoscaler in the member.
    pub(super) sizes_itself: bool,
}

impl Footprint {
    /// An error says why the workload is not known to run anywhere.
    pub fn find(
        facts: &dyn Facts,
        namespace: &str,
        workload: &NamespacedReference,
    ) -> Result<Self, String> {
        let key = ObjectKey::new(namespace, &workload.name).binding(&workload.kind);
        let is_its_own = |binding: &Binding| {
            let bound = &binding.spec.resource;
            bound.name == workload.name
                && manifest::group(&bound.api_version) == manifest::group(&workload.api_version)
        };
        let binding = facts.binding(&key).found().filter(is_its_own);
        let binding =
            binding.ok_or("it has no binding; see that a propagation policy selects it")?;
        if binding.spec.clusters.is_empty() {
            return Err("it is not placed on any cluster".into());
        }
        let works = facts.works_of(&key).map_err(|error| error.message)?;
        Ok(Self::of(&binding, &works, |cluster| facts.member(cluster)))
    }

    pub(super) fn of(
        binding: &Binding,
        works: &[Work],
        member: impl Fn(&str) -> MemberView,
    ) -> Self {
        let spec = &binding.spec;
        let is_divided = shape::is_divided(spec) && shape::total(&spec.clusters) > 0;
        let share_of = |cluster: &str| match spec.clusters.iter().find(|it| it.name == cluster) {
            Some(target) if is_divided => f64::from(target.replicas),
            Some(_) => 1.0,
            None => 0.0,
        };
        let mut hosts = Vec::new();
        for work in works {
            let held = Holding::of(work);
            let (share, member) = (share_of(&held.cluster), member(&held.cluster));
            // The Work of a member that has been failed over lasts for as long as the outage.
            if share == 0.0 && (held.sent == 0 || member.is_out_of_service()) {
                continue;
            }
            let size = held.rendered.filter(|_| held.is_sized && share > 0.0);
            hosts.push(Host {
                copy: if member.has_karmadas_agent() {
                    Err("it has Karmada's agent, which reports no metrics")
                } else {
                    work.spec.workload.manifests.first().map(identity).ok_or("its Work is empty")
                },
                share,
                added: size.map_or(0.0, |size| f64::from(size) - f64::from(held.written)),
                sizes_itself: held.retained || held.autoscaled.is_some(),
                cluster: held.cluster,
            });
        }
        for target in &spec.clusters {
            let (cluster, share) = (target.name.clone(), share_of(&target.name));
            if share > 0.0 && hosts.iter().all(|host| host.cluster != cluster) {
                let copy = Err("its copy has not been sent yet");
                hosts.push(Host { cluster, copy, share, added: 0.0, sizes_itself: false });
            }
        }
        let ceiling = condition::find(&binding.status.conditions, SCHEDULED)
            .filter(|it| it.reason == QUOTA_EXCEEDED)
            .map(|it| Ceiling { admitted: spec.replicas, why: it.message.clone() });
        let goes_by_room = is_divided && schedule::goes_by_room(spec);
        Self { hosts, is_divided, goes_by_room, is_stopped: spec.replicas == 0, ceiling }
    }

    /// The pods that a count of `replicas` stands for in some of the hosts. It goes by the placement,
    /// so the surge of a move or a release is no part of it.
    pub(super) fn pods<'a>(&self, replicas: i32, hosts: impl Iterator<Item = &'a Host>) -> f64 {
        let whole = if self.is_divided { self.hosts.iter().map(|it| it.share).sum() } else { 1.0 };
        hosts.map(|host| (f64::from(replicas) * host.share / whole + host.added).max(0.0)).sum()
    }

    /// Why setting the hub's count to `replicas` would resize no copy. Only 0, and the way back
    /// from it, always reach them.
    pub fn why_undone(&self, replicas: i32) -> Option<&'static str> {
        let why = "the copies' sizes are left to autoscalers in the members";
        (replicas > 0 && !self.is_stopped && self.sizes_itself()).then_some(why)
    }

    /// Whether the hub's count reaches none of the copies that are to stay.
    pub(super) fn sizes_itself(&self) -> bool {
        let mut staying = self.hosts.iter().filter(|host| host.share > 0.0).peekable();
        staying.peek().is_some() && staying.all(|host| host.sizes_itself)
    }
}

/// Where the last rise of a placement has gone, if room decided that.
#[derive(Debug, Default)]
pub(super) struct LastRise {
    shares: BTreeMap<String, f64>,
    gainers: BTreeSet<String>,
}

impl LastRise {
    pub(super) fn observe(&mut self, footprint: &Footprint) {
        let hosts = footprint.hosts.iter().filter(|_| footprint.goes_by_room);
        let shares: BTreeMap<_, _> = hosts.map(|it| (it.cluster.clone(), it.share)).collect();
        if shares != self.shares {
            let before = |cluster: &String| self.shares.get(cluster).copied().unwrap_or(0.0);
            let gainers = shares.iter().filter(|(cluster, share)| **share > before(cluster));
            self.gainers = gainers.map(|(cluster, _)| cluster.clone()).collect();
            self.shares = shares;
        }
    }

    pub(super) fn went_only_to(&self, clusters: &[&String]) -> bool {
        !self.gainers.is_empty() && self.gainers.iter().all(|it| clusters.contains(&it))
    }
}

/// An override may have renamed the copy.
fn identity(manifest: &Value) -> Value {
    let Identity { api_version, kind, namespace, name } = Identity::of(manifest);
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}
