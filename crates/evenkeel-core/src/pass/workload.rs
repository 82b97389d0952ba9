//! The values that the stages hand to each other, in the order in which they arise.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_api::{Binding, ObjectKey, Policy, Work};

use super::Context;
use crate::binding::dependencies::Parent;
use crate::binding::history::Refusal;
use crate::event::{EventReason, Involved};
use crate::facts::RequestError;
use crate::interpret::rules::ScriptError;
use crate::interpret::template::Template;
use crate::moves::Route;
use crate::place::eviction::EvictionReview;
use crate::report::status::{Obstacles, StartFailure};
use crate::rollout::{Catalogue, Verdict};
use crate::traffic::Weights;
use crate::work::holding::Holding;

/// A binding, as the start of a pass finds it.
pub(super) enum KnownBinding {
    Missing,
    Stored(Binding),
    /// It was deleted while its template lives on, and is to be made again like this.
    Reborn(Binding),
}

impl KnownBinding {
    pub(super) fn stored(&self) -> Option<&Binding> {
        if let Self::Stored(binding) = self { Some(binding) } else { None }
    }

    pub(super) fn any(&self) -> Option<&Binding> {
        match self {
            Self::Missing => None,
            Self::Stored(binding) | Self::Reborn(binding) => Some(binding),
        }
    }
}

/// A template that has, or may get, the binding.
pub(super) struct Located {
    pub(super) template: Template,
    pub(super) binding: KnownBinding,
    /// The template is gone from the hub, and comes from a revision that still needs it.
    pub(super) is_withdrawn: bool,
}

/// The template has the marks of its policy.
pub(super) struct Claimed {
    pub(super) located: Located,
    /// The policy to act on now.
    pub(super) policy: Option<Arc<Policy>>,
}

/// The binding is up to date, but not stored yet.
pub(super) struct Drafted {
    pub(super) workload: Workload,
    pub(super) stored: Option<Binding>,
    /// What the bindings that depend on it disagree about.
    pub(super) dispute: Option<String>,
    pub(super) evictions: EvictionReview,
}

/// A template with its binding and its copies. It may be of any kind, also one that runs no pods.
pub(super) struct Workload {
    pub(super) template: Template,
    /// Without one, the Works stay as they were last rendered.
    pub(super) policy: Option<Arc<Policy>>,
    pub(super) binding: Binding,
    pub(super) works: Vec<Work>,
    /// One for each of the Works, in the same order.
    pub(super) holdings: Vec<Holding>,
    /// The bindings that depend on this object.
    pub(super) parents: Vec<(ObjectKey, Parent)>,
    /// Clusters that are no longer in the placement, but keep their copy because pods may use it.
    pub(super) lingering: BTreeSet<String>,
    /// Why the placement that is due could not be made.
    pub(super) refusal: Option<Refusal>,
    /// The first script that has failed in this pass. The report shows it.
    pub(super) script_error: Option<ScriptError>,
    /// Present under a RolloutPolicy.
    pub(super) revisions: Option<Revisions>,
}

/// A workload's stored revisions, as this pass has brought them up to date.
#[derive(Default)]
pub(super) struct Revisions {
    /// Empty if there are none yet.
    pub(super) catalogue: Catalogue,
    /// Why the template, as it is now, is not the latest of them.
    pub(super) unstored: Option<String>,
}

/// What has come of steering the workload's traffic.
#[derive(Default)]
pub(super) struct Traffic {
    pub(super) weights: Weights,
    /// What is amiss with the objects that are to have them. `None` leaves the last word standing.
    pub(super) problems: Option<Vec<String>>,
    /// The clusters that keep replicas until their traffic has left.
    pub(super) draining: Vec<String>,
}

/// The next step towards the placement, and what came of sending it.
pub(super) struct Routed {
    pub(super) workload: Workload,
    pub(super) route: Route,
    /// The size that each copy would have after this step if there were no release delay.
    pub(super) foreseen: BTreeMap<String, i32>,
    pub(super) release: Verdict,
    pub(super) traffic: Traffic,
    /// Why a move takes no step.
    pub(super) halted_by: Option<String>,
    /// No Work is written at all.
    pub(super) is_frozen: bool,
    pub(super) obstacles: Obstacles,
    /// The first write of a Work that failed. The others were still made.
    pub(super) error: Option<RequestError>,
}

/// The members have been asked why pods do not start, if that was due.
pub(super) struct Diagnosed {
    pub(super) routed: Routed,
    /// `None` leaves the last answer standing.
    pub(super) failures: Option<Vec<StartFailure>>,
}

impl Workload {
    pub(super) fn copies(&self) -> impl Iterator<Item = (&Work, &Holding)> {
        self.works.iter().zip(&self.holdings)
    }

    pub(super) fn work_in(&self, cluster: &str) -> Option<&Work> {
        self.copies().find(|(_, held)| held.cluster == cluster).map(|(work, _)| work)
    }

    /// Whether a policy is in force, or something depends on the object.
    pub(super) fn is_followed(&self) -> bool {
        self.policy.is_some() || !self.parents.is_empty()
    }

    /// Why the template's replicas are not known. Its Works must then stay as they are.
    pub(super) fn uncounted(&self) -> Option<&ScriptError> {
        self.script_error.as_ref().filter(|error| error.operation.gives_demand())
    }

    pub(super) fn tell(&self, cx: &mut Context, reason: EventReason, message: impl Into<String>) {
        cx.tell(Involved::template(&self.template), reason, message);
    }

    /// Tells at the binding as well as at the template.
    pub(super) fn tell_both(&self, cx: &mut Context, reason: EventReason, message: &str) {
        cx.tell(Involved::binding(&self.binding), reason, message);
        self.tell(cx, reason, message);
    }
}

pub(super) fn holdings_of(works: &[Work]) -> Vec<Holding> {
    works.iter().map(Holding::of).collect()
}
