//! What one cluster holds of a workload, as its Work tells it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Condition, Health, ManifestStatus, Work, condition, names};
use serde_json::Value;

use crate::binding::resize::ResizeOrder;
use crate::interpret::kinds::{self, Counts, KindRules, PodReport, Run, cron_job};
use crate::interpret::rules::{self, Rules};
use crate::object::manifest::Section;
use crate::object::meta;
use crate::work::census::Census;
use crate::work::removal::{self, Nature};
use crate::work::{drift, messages, pull};

pub const APPLIED: &str = "Applied";
/// A Work's condition while something in the member keeps changing a field that the hub sets.
pub const CONTESTED: &str = "Contested";
/// A Work's condition while an autoscaler of the member's own sets the copy's size.
pub const AUTOSCALED: &str = "Autoscaled";

/// Whether the member has accepted the Work as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The member has not answered for this generation of the Work.
    Pending,
    Applied,
    Refused(String),
}

impl Delivery {
    pub fn of(work: &Work) -> Self {
        let answer = condition::find(&work.status.conditions, APPLIED);
        let is_current = |answer: &&Condition| {
            if pull::is_pulled(work) {
                answer.status != "True" || !pull::is_behind(work)
            } else {
                answer.observed_generation == work.metadata.generation
            }
        };
        match answer.filter(is_current) {
            None => Self::Pending,
            Some(answer) if answer.status == "True" => Self::Applied,
            Some(answer) => Self::Refused(answer.message.clone()),
        }
    }
}

/// One cluster's copy of a workload: what was sent, and what the member has reported on it.
#[derive(Clone)]
pub struct Holding {
    pub cluster: String,
    /// The Work's size before overrides. A whole copy of a kind without replicas is 1.
    pub sent: i32,
    /// The Work's size after overrides.
    pub rendered: Option<i32>,
    /// The Work is being deleted, and its copy with it.
    pub leaving: bool,
    /// No placement wants the copy. It is deleted unless the removal gate ([`removal::decide`])
    /// finds a reason to keep it, such as data.
    pub is_spare: bool,
    /// Why the gate keeps it.
    pub kept: Option<String>,
    /// The field that something in the member keeps changing, and who does.
    pub contested: Option<String>,
    /// Names the member's own autoscaler, which the hub leaves the count to.
    pub autoscaled: Option<String>,
    pub delivery: Delivery,
    /// Whether the member accepted this or an earlier generation, and has refused none since.
    pub accepted: bool,
    /// The latest status, which may describe an earlier generation.
    pub status: Option<Value>,
    pub health: Health,
    /// The member's autoscaler owns the count.
    pub retained: bool,
    /// That autoscaler may scale it to zero, and will raise it again.
    pub(crate) may_idle: bool,
    /// The last order to resize a retained copy.
    pub resize: Option<ResizeOrder>,
    /// Why a script could not read the member's copy.
    pub misread: Option<String>,
    /// A webhook has yet to say what a look at the copy has found.
    pub(crate) awaits_webhook: bool,
    /// A look at its pods has shown a Job at work, whatever its report says.
    pub has_begun: bool,
    /// What a look at its pods has added to its report.
    pub census: Census,
    /// An agent applies the Work, and the hub cannot look at the copy.
    pub(crate) is_pulled: bool,
    is_claim: bool,
    /// The member has more replicas than the Work, and `sent` is their number.
    pub(crate) is_oversized: bool,
    /// The size that the Work itself has.
    pub(crate) written: i32,
    /// A CronJob that starts no more runs in its member.
    pub(crate) is_suspended: bool,
    /// The hub object that the Work was rendered from.
    template_uid: Option<String>,
    /// Whether `sent` is a number of replicas.
    pub is_sized: bool,
    /// An agent has reported, perhaps on another size.
    pub(crate) is_untraceable: bool,
    /// The size that a script has just found the member's copy to have.
    found_size: Option<i32>,
    rules: &'static dyn KindRules,
}

impl Holding {
    pub fn of(work: &Work) -> Self {
        let manifest = work.spec.workload.manifests.first().unwrap_or(&Value::Null);
        let rules = kinds::of(manifest);
        let rendered = rules.replicas(manifest);
        let noted = meta::annotation(&work.metadata, annotation::REPLICAS);
        let report = work.status.manifest_statuses.first();
        let is_pulled = pull::is_pulled(work);
        let notice = |kind| Some(condition::find(&work.status.conditions, kind)?.message.clone());
        let sizes = (noted.and_then(|size| size.parse().ok()), rendered);
        let written = match sizes {
            // The noted size and the manifest's differ only if one was edited by hand. The larger
            // is taken, so that the edit cannot remove a replica.
            (Some(noted), Some(rendered)) if drift::is_sized_by_hub(work) => rendered.max(noted),
            (noted, rendered) => noted.or(rendered).unwrap_or(1),
        };
        let found = drift::oversized(work);
        let delivery = Delivery::of(work);
        Self {
            cluster: names::cluster_of(meta::namespace(&work.metadata)).unwrap_or_default().into(),
            sent: found.unwrap_or(written),
            written,
            is_oversized: found.is_some(),
            awaits_webhook: false,
            has_begun: false,
            census: Census::default(),
            is_pulled,
            is_claim: Nature::of(manifest) == Nature::Claim,
            is_suspended: cron_job::is_suspended(manifest) && delivery == Delivery::Applied,
            template_uid: Section::Annotations
                .get(manifest, annotation::TEMPLATE_UID)
                .map(Into::into),
            rendered,
            leaving: removal::is_leaving(&work.metadata),
            is_spare: removal::is_spare(Nature::of(manifest), &work.metadata),
            kept: notice(removal::KEPT),
            contested: notice(CONTESTED),
            autoscaled: notice(AUTOSCALED),
            delivery,
            accepted: condition::is_true(&work.status.conditions, APPLIED),
            status: if is_pulled {
                pull::report(work)
            } else {
                report.and_then(|it| it.status.clone())
            },
            health: is_pulled
                .then(|| pull::health(work))
                .flatten()
                .or_else(|| report.and_then(|report: &ManifestStatus| report.health))
                .unwrap_or_default(),
            retained: kinds::retains_replicas(manifest),
            may_idle: drift::may_idle(work, manifest),
            resize: Section::Annotations
                .get(manifest, annotation::RESIZE)
                .and_then(|order| order.parse().ok()),
            misread: rules::failure(&work.status.conditions).map(Into::into),
            is_sized: noted.is_some(),
            is_untraceable: is_pulled && pull::is_untraceable(work),
            found_size: None,
            rules,
        }
    }

    /// Replaces the report with one taken from the member's object just now.
    pub fn observe(&mut self, object: Option<&Value>, rules: &Rules) {
        (self.status, self.health) = (None, Health::Unknown);
        let Some(object) = object else { return };
        let is_counted = self.is_sized && rules.counts_otherwise();
        let read = || {
            // All are asked before any can fail, so that a webhook gets them at once.
            let size = is_counted.then(|| rules.replicas(object)).transpose();
            let (status, health) = (rules.reflect(object), rules.health(object));
            Ok((status?, health?, size?))
        };
        match read() {
            Ok(report) => (self.status, self.health, self.found_size) = report,
            Err::<_, rules::ScriptError>(error) => {
                (self.misread, self.awaits_webhook) = (Some(error.to_string()), error.is_pending());
            }
        }
    }

    /// For a copy that was sent whole, and whose replicas have now been counted.
    pub(crate) fn take_size(&mut self, size: i32) {
        (self.sent, self.written) = (size, size);
    }

    /// The latest counts, however old.
    pub fn counts(&self) -> Option<Counts> {
        self.reported_counts().map(|counts| self.corrected(counts))
    }

    fn reported_counts(&self) -> Option<Counts> {
        // A copy that was sent as one whole is not up with the first of its replicas.
        self.rules.counts(self.status.as_ref()?).filter(|_| self.is_sized || !self.rules.is_plain())
    }

    /// The counts by the copy's own report. A kind that reports none is up as a whole, or not at
    /// all.
    fn claimed_counts(&self) -> Counts {
        self.reported_counts().unwrap_or_else(|| {
            // An override or a Retain script may keep it smaller than it was sent.
            let size = self.found_size.unwrap_or(self.sent);
            let desired = size;
            let pods = size;
            let available = if self.health == Health::Healthy { size } else { 0 };
            let shrinks_blindly = self.sent > 1;
            Counts { desired, pods, available, observed: true, shrinks_blindly, shrink_margin: 0 }
        })
    }

    fn corrected(&self, counts: Counts) -> Counts {
        let ceiling = self.census.ceiling.as_ref().map_or(i32::MAX, |it| it.count);
        let observed = counts.observed && !self.census.is_behind;
        Counts { available: counts.available.min(ceiling), observed, ..counts }
    }

    /// Why less is available than its report makes it seem.
    pub(crate) fn overstatement(&self) -> Option<&str> {
        let ceiling = self.census.ceiling.as_ref()?;
        (self.is_claim || ceiling.count < self.claimed_counts().available).then_some(&ceiling.why)
    }

    /// Whether a look has found something that will change with no new report.
    pub fn is_unsettled(&self) -> bool {
        self.census.is_behind || self.census.surplus.is_some() || self.overstatement().is_some()
    }

    /// The pods that it last reported beyond its size, a rollout's surge apart.
    pub(crate) fn spare_pods(&self) -> i32 {
        let is_rolling = self.status.as_ref().is_some_and(|it| self.rules.may_surge(it));
        let counts = self.counts().filter(|_| !is_rolling);
        counts.map_or(0, |counts| counts.pods.saturating_sub(counts.desired).max(0))
    }

    /// Whether the copy is a claim that is pending only because no pod uses it yet. That is assumed
    /// of any pending claim, unless a look at the member has shown otherwise.
    pub(crate) fn awaits_consumer(&self) -> bool {
        let is_pending = self.status.as_ref().is_some_and(|it| it["phase"] == "Pending");
        self.is_claim && is_pending && self.census.ceiling.is_none()
    }

    /// The latest counts; for a kind that reports none, what its present health implies.
    pub(crate) fn known_counts(&self) -> Option<Counts> {
        self.counts().or_else(|| self.current_counts())
    }

    /// Counts that were made for the Work as it is now, by a controller that has seen it.
    pub fn current_counts(&self) -> Option<Counts> {
        if self.delivery != Delivery::Applied || self.is_untraceable {
            return None;
        }
        Some(self.corrected(self.claimed_counts())).filter(|counts| counts.observed)
    }

    /// Whether the Work was made from the hub object with this UID. An object that is deleted and
    /// created again under the same name finds its predecessor's Works until they have gone.
    pub fn is_made_from(&self, uid: &str) -> bool {
        self.template_uid.as_ref().is_none_or(|own| own == uid)
    }

    /// Whether the member has an object of that name which is not the hub's.
    pub(crate) fn is_unmanaged(&self) -> bool {
        matches!(&self.delivery, Delivery::Refused(why) if messages::read_unmanaged(why))
    }

    /// How far a Job or a Pod has come.
    pub fn run(&self) -> Option<Run> {
        match self.status.as_ref().and_then(|status| self.rules.run(status)) {
            None | Some(Run::NothingDone) if self.has_begun => Some(Run::Begun),
            run => run,
        }
    }

    /// How many pods the copy has a use for, if that is not simply its size.
    pub(crate) fn wanted_pods(&self) -> Option<i32> {
        self.rules.wanted_pods(self.status.as_ref()?)
    }

    /// What a copy of this size counts for in a placement. An idle one must keep its cluster.
    pub(crate) fn share_at(&self, size: i32) -> i32 {
        size.max((self.may_idle && self.retained).into())
    }

    /// The size that the copy really has: for a retained one, whatever its autoscaler has made it.
    pub(crate) fn live_size(&self) -> i32 {
        let Some(counts) = self.counts().filter(|_| self.retained) else { return self.sent };
        // A member that has yet to carry out an order will do so before anything else.
        let carried_out = self.status.as_ref().and_then(|it| {
            PodReport::read(it).resized.or_else(|| rules::last_resize_by_scale(it))?.parse().ok()
        });
        let pending = self.resize.as_ref().filter(|order| Some(*order) != carried_out.as_ref());
        pending.map_or(counts.desired, ResizeOrder::size)
    }
}

/// The copy that a cluster has and is not losing.
pub fn staying<'a>(holdings: &'a [Holding], cluster: &str) -> Option<&'a Holding> {
    holdings.iter().find(|holding| holding.cluster == cluster && !holding.leaving)
}

pub fn without<'a>(holdings: &'a [Holding], clusters: &BTreeSet<String>) -> Cow<'a, [Holding]> {
    if clusters.is_empty() {
        return holdings.into();
    }
    holdings.iter().filter(|held| !clusters.contains(&held.cluster)).cloned().collect()
}
