//! How a Work stands with its member, and what a change of that says of an apply.

use evenkeel_api::{Work, condition};

use crate::object::meta;
use crate::work::holding::{Delivery, Holding};
use crate::work::removal::{self, KEPT, RemovalOrder};
use crate::work::{owner, pull};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkState {
    /// The member has not answered for this generation.
    Pending,
    Applied,
    Refused,
    /// It has a change for the member, and dispatching is suspended.
    Suspended,
    /// Its copy is to go, and has not gone yet.
    Leaving,
    /// It is deleted, but stays on purpose, as its copy does.
    Kept,
}

/// What a new version of a Work shows of the attempt to apply it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApplyNews {
    Began,
    Succeeded,
    Failed,
    /// It is no longer to be applied.
    CalledOff,
}

impl WorkState {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Applied, Self::Refused, Self::Suspended, Self::Leaving, Self::Kept];

    pub fn of(work: &Work) -> Self {
        Self::of_removal(work).unwrap_or_else(|| Self::of_delivery(work))
    }

    fn of_removal(work: &Work) -> Option<Self> {
        let is_ordered = RemovalOrder::on(&work.metadata).is_some();
        let kept = condition::find(&work.status.conditions, KEPT).map(removal::is_on_purpose);
        if !meta::is_terminating(&work.metadata) {
            // A spare copy is removed before its Work is deleted.
            return (is_ordered && kept == Some(false)).then_some(Self::Leaving);
        }
        // Deleting a binding's Work by hand removes nothing.
        let stays = kept.unwrap_or(!is_ordered && owner::binding_of(&work.metadata).is_some());
        Some(if stays { Self::Kept } else { Self::Leaving })
    }

    fn of_delivery(work: &Work) -> Self {
        match Delivery::of(work) {
            Delivery::Applied => Self::Applied,
            _ if work.spec.suspend_dispatching == Some(true) => Self::Suspended,
            Delivery::Pending => Self::Pending,
            Delivery::Refused(_) if has_own_namespace(work) => Self::Applied,
            Delivery::Refused(_) => Self::Refused,
        }
    }

    /// Whether [`Self::of`] reads more than the metadata, the flags and the conditions. Karmada's
    /// agent names no generation.
    pub fn needs_manifests(work: &Work) -> bool {
        pull::is_pulled(work)
    }

    /// `None` stands for no Work.
    pub fn news(old: Option<Self>, new: Option<Self>) -> Option<ApplyNews> {
        (old != new).then_some(match new {
            Some(Self::Pending) => ApplyNews::Began,
            Some(Self::Applied) => ApplyNews::Succeeded,
            Some(Self::Refused) => ApplyNews::Failed,
            Some(Self::Suspended | Self::Leaving | Self::Kept) | None => ApplyNews::CalledOff,
        })
    }
}

/// Whether the Work sends a namespace by itself, to a member that has its own. That is all it needs.
pub fn has_own_namespace(work: &Work) -> bool {
    let mut owners = work.metadata.owner_references.iter().flatten();
    owner::binding_of(&work.metadata).is_none()
        && owners.any(|it| it.kind == "Namespace")
        && Holding::of(work).is_unmanaged()
}

#[cfg(test)]
mod tests {
    use evenkeel_api::keys::annotation;
    use serde_json::json;

    use super::WorkState::{Applied, Kept, Leaving, Pending, Refused, Suspended};
    use super::*;
    use crate::testing::{at, running, typed};
    use crate::work::member::UpdateError;
    use crate::work::removal::KeepReason;

    #[test]
    fn only_an_answer_for_this_generation_counts() {
        let own = UpdateError::NotOurs.to_string();
        let owner = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "a", "uid": "1"}]);
        let namespace = json!({"metadata": {"ownerReferences": owner}});
        let suspended = json!({"spec": {"suspendDispatching": true}});
        let deleted = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
        for (status, generation, message, rest, state) in [
            ("True", 2, "", json!({}), Applied),
            ("True", 1, "", json!({}), Pending),
            ("False", 2, "denied", json!({}), Refused),
            ("False", 1, "denied", json!({}), Pending),
            ("True", 1, "", suspended.clone(), Suspended),
            ("True", 2, "", suspended, Applied),
            ("True", 1, "", deleted, Leaving),
            ("False", 2, &own, json!({}), Refused),
            ("False", 2, "denied", namespace.clone(), Refused),
            ("False", 2, &own, namespace, Applied),
        ] {
            let answer = json!({
                "type": "Applied", "status": status, "observedGeneration": generation, "reason": "R",
                "message": message, "lastTransitionTime": "2030-01-01T00:00:00Z",
            });
            let mut work = json!({"metadata": {"generation": 2}, "spec": {}, "status": {"conditions": [answer]}});
            json_patch::merge(&mut work, &rest);
            assert_eq!(WorkState::of(&typed(work.clone())), state, "{work}");
        }
    }

    #[test]
    fn a_copy_that_is_kept_on_purpose_is_not_leaving() {
        use KeepReason::{Ending, Failed, Finalizer, HoldsData, InUse, Occupied};
        use RemovalOrder::{Deleted, Spare};
        let it = String::new;
        for (order, is_deleted, why, state) in [
            (Some(Deleted), true, None, Leaving),
            (Some(Deleted), true, Some(Finalizer(it())), Leaving),
            (Some(Deleted), true, Some(Failed(it())), Leaving),
            (Some(Deleted), true, Some(Ending(it())), Leaving),
            (Some(Deleted), true, Some(InUse(it())), Kept),
            (Some(Deleted), true, Some(Occupied(it())), Kept),
            (Some(Spare), true, Some(HoldsData), Kept),
            (Some(Spare), false, Some(HoldsData), Applied),
            (Some(Spare), false, Some(Finalizer(it())), Leaving),
            (None, false, Some(Finalizer(it())), Applied),
            (None, true, None, Kept),
        ] {
            let mut work = running("a", 1, 1);
            meta::set_annotation(&mut work.metadata, annotation::BINDING_NAMESPACE, Some("shop"));
            meta::set_annotation(&mut work.metadata, annotation::BINDING_NAME, Some("web"));
            work.metadata.deletion_timestamp = is_deleted.then(|| evenkeel_api::Time(at(0)));
            RemovalOrder::write(order, &mut work.metadata);
            removal::report(&mut work.status, why.as_ref(), at(0));
            assert_eq!(WorkState::of(&work), state, "{order:?} {is_deleted} {why:?}");
        }
    }

    #[test]
    fn only_a_change_of_state_is_news() {
        for (old, new, news) in [
            (None, Some(Pending), Some(ApplyNews::Began)),
            (Some(Suspended), Some(Pending), Some(ApplyNews::Began)),
            (Some(Pending), Some(Pending), None),
            (Some(Pending), Some(Applied), Some(ApplyNews::Succeeded)),
            (Some(Applied), Some(Refused), Some(ApplyNews::Failed)),
            (Some(Refused), Some(Refused), None),
            (Some(Pending), Some(Suspended), Some(ApplyNews::CalledOff)),
            (Some(Pending), None, Some(ApplyNews::CalledOff)),
        ] {
            assert_eq!(WorkState::news(old, new), news, "{old:?} {new:?}");
        }
    }
}
