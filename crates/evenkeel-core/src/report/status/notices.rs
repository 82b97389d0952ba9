//! Conditions that a binding has only while there is something to know.

use std::collections::BTreeSet;

use evenkeel_api::{Binding, BindingStatus, Condition, condition};
use jiff::Timestamp;
use serde::Serialize;

use super::{STALE, wanted};
use crate::binding::conditions::PODS_STARTING;
use crate::binding::shape;
use crate::event::EventReason;
use crate::interpret::rules::{Operation, Undivided};
use crate::interpret::template::Template;
use crate::object::{manifest, meta};
use crate::place::carryover;
use crate::rollout::ROLLING_OUT;
use crate::schedule::abridge;
use crate::traffic::TRAFFIC_STEERED;
use crate::work::holding::{AUTOSCALED, CONTESTED, Holding};
use crate::work::removal::KEPT;

const DELETION_HELD: &str = "DeletionHeld";
const DIVIDED: &str = "Divided";
/// In the order in which they are shown.
const SHOWN: [&str; 7] =
    [DELETION_HELD, PODS_STARTING, STALE, CONTESTED, AUTOSCALED, KEPT, DIVIDED];
/// The hub's garbage collector lifts these.
const COLLECTORS_FINALIZERS: [&str; 2] = ["foregroundDeletion", "orphan"];
const MOST_CLUSTERS_NAMED: usize = 5;

/// One of those conditions. The field names are public, in the output of `get -o json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Notice {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub message: String,
}

impl Notice {
    pub fn all(conditions: &[Condition]) -> Vec<Self> {
        let shown =
            |kind| Some(Self { kind, message: condition::find(conditions, kind)?.message.clone() });
        // These two are always there for some workloads, and are news only when something is amiss.
        let is_amiss = |kind: &&str| {
            condition::find(conditions, kind).is_some_and(|it| {
                ["NotSteered", "Held", "Failed", "RolledBack"].contains(&&*it.reason)
            })
        };
        SHOWN
            .into_iter()
            .chain([ROLLING_OUT, TRAFFIC_STEERED].into_iter().filter(is_amiss))
            .filter_map(shown)
            .collect()
    }

    /// The finalizers that keep a deleted template on the hub, where no operator runs to lift them.
    pub fn of_deletion(template: &Template) -> Option<Self> {
        let finalizers = template.meta.finalizers.iter().flatten().map(String::as_str);
        let foreign: Vec<_> = finalizers.filter(|it| !COLLECTORS_FINALIZERS.contains(it)).collect();
        (meta::is_terminating(&template.meta) && !foreign.is_empty()).then(|| Self {
            kind: DELETION_HELD,
            message: format!(
                "its deletion is held on the hub by the finalizer {}; if nothing there will lift \
                 that, remove it from metadata.finalizers",
                foreign.join(", ")
            ),
        })
    }

    pub(crate) fn is_deletion(&self) -> bool {
        self.kind == DELETION_HELD
    }

    /// The reason of the warning event that goes with it, if it is news on the hub.
    pub fn event(&self) -> Option<EventReason> {
        match self.kind {
            DELETION_HELD => Some(EventReason::DeletionHeld),
            PODS_STARTING => Some(EventReason::PodsCannotStart),
            CONTESTED => Some(EventReason::Contested),
            DIVIDED => Some(EventReason::NotDivisible),
            _ => None,
        }
    }
}

/// Shows what the template and the Works say beside their replicas.
pub fn report_notices(
    status: &mut BindingStatus,
    template: &Template,
    binding: &Binding,
    holdings: &[Holding],
    lingering: &BTreeSet<String>,
    now: Timestamp,
) {
    let joined = |parts: Vec<String>| {
        (!parts.is_empty()).then(|| abridge(&parts, MOST_CLUSTERS_NAMED, "; "))
    };
    let each = |say: fn(&Holding) -> Option<&String>| {
        let said = |held: &Holding| Some(format!("in {}: {}", held.cluster, say(held)?));
        joined(wanted(holdings).filter_map(said).collect())
    };
    let kept = holdings.iter().filter(|held| held.leaving || held.is_spare).filter_map(|held| {
        let state = if held.leaving { "still in" } else { "left in" };
        Some(format!("{state} {}: {}", held.cluster, held.kept.as_ref()?))
    });
    let kept =
        kept.chain(lingering.iter().map(|it| format!("still in {it}: workloads there may use it")));
    for (kind, holds, reason, message) in [
        (DELETION_HELD, true, "Finalizer", Notice::of_deletion(template).map(|it| it.message)),
        (CONTESTED, true, "FieldKeepsChanging", each(|held| held.contested.as_ref())),
        (AUTOSCALED, true, "MemberAutoscaler", each(|held| held.autoscaled.as_ref())),
        (KEPT, true, "CopyLeft", joined(kept.collect())),
        (DIVIDED, false, "NotDivisible", undivided(template, binding)),
    ] {
        match message {
            Some(message) => {
                condition::set(&mut status.conditions, kind, holds, reason, &message, now)
            }
            None => condition::remove(&mut status.conditions, kind),
        }
    }
}

/// The whole status of a binding whose deletion waits for these copies.
pub fn report_last_copies(status: &mut BindingStatus, holdings: &[Holding], now: Timestamp) {
    let wait = |held: &Holding| match &held.kept {
        Some(why) => format!("{} ({why})", held.cluster),
        None => held.cluster.clone(),
    };
    let waits = abridge(&Vec::from_iter(holdings.iter().map(wait)), MOST_CLUSTERS_NAMED, ", ");
    let message = format!("its deletion waits for the copy in {waits}");
    (status.aggregated_status, status.weights, status.release) = Default::default();
    status.conditions.retain(|it| it.type_ == DELETION_HELD);
    condition::set(&mut status.conditions, DELETION_HELD, true, "CopiesEnding", &message, now);
}

/// Kubernetes' own kinds have no replicas that we do not know of. A custom kind may.
fn undivided(template: &Template, binding: &Binding) -> Option<String> {
    let (object, rules) = (template.identity(), template.rules());
    if !rules.built_in().is_plain() || rules.is_scaled() {
        return carryover::notice(binding, template);
    }
    if let Some(why) = rules.undivided() {
        let is_in_one = why == Undivided::HoldsData && !carryover::is_spread(binding);
        let outcome = if is_in_one {
            "it goes whole to one cluster"
        } else {
            "every cluster gets a whole copy"
        };
        let why = match why {
            Undivided::HoldsData => "it has persistent claims, and its parts would share no data; \
                                     to divide it, annotate it with evenkeel.io/divisible=true"
                .into(),
            Undivided::SetsNo(field) => format!("it sets no {field}"),
        };
        return shape::is_divided(&binding.spec)
            .then(|| format!("its policy says Divided, but {outcome}: {why}"));
    }
    let is_custom = manifest::is_custom(object.api_version);
    let needed = [Operation::InterpretReplica, Operation::ReviseReplica];
    let missing =
        needed.into_iter().filter(|it| rules.source(*it).is_none()).map(Operation::function);
    let missing: Vec<_> = missing.collect();
    (is_custom && shape::is_divided(&binding.spec) && !missing.is_empty()).then(|| {
        format!(
            "its policy says Divided, but every cluster gets a whole copy: no customization gives \
             the kind {} {}",
            object.kind,
            missing.join(" and ")
        )
    })
}
