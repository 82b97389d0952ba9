//! Whether a Work's copy is to leave its member, and what becomes of the Work meanwhile.

use evenkeel_api::Work;

use super::MemberView;
use crate::object::meta;
use crate::work::owner;
use crate::work::removal::{Cause, KeepReason, RemovalOrder};

/// Whether a Work's copy is to be taken out of its member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalDue {
    No,
    /// It would be, but dispatch is suspended, so nothing is done at all.
    Suspended,
    /// Someone has deleted a Work that has no binding. If it propagates a namespace that the hub
    /// still has, it is made again and the copy stays. Otherwise the copy counts as deleted.
    UnlessItsNamespaceStays,
    Yes(Cause),
}

impl RemovalDue {
    pub fn of(work: &Work, member: &MemberView) -> Self {
        let (order, is_going) =
            (RemovalOrder::on(&work.metadata), meta::is_terminating(&work.metadata));
        match order {
            Some(RemovalOrder::Spare)
                if !is_going && work.spec.suspend_dispatching == Some(true) =>
            {
                Self::Suspended
            }
            Some(RemovalOrder::Spare) if !is_going => Self::Yes(Cause::Unplaced),
            _ if !is_going => Self::No,
            Some(RemovalOrder::Deleted) => Self::Yes(Cause::Deleted),
            Some(RemovalOrder::Unplaced) => Self::Yes(Cause::Unplaced),
            _ if member.is_leaving && member.is_to_be_emptied() => Self::Yes(Cause::Emptied),
            _ if member.is_leaving => Self::Yes(Cause::Unjoined),
            Some(RemovalOrder::Spare) => Self::Yes(Cause::Unplaced),
            // The binding's pass makes the Work again, or says what is to become of the copy.
            None if owner::binding_of(&work.metadata).is_some() => Self::No,
            None if member.has_karmadas_agent() => Self::Yes(Cause::Deleted),
            None => Self::UnlessItsNamespaceStays,
        }
    }
}

/// A copy that is to be removed.
#[derive(Clone, Copy)]
pub struct Parting {
    is_work_deleted: bool,
    is_spare: bool,
    /// A member that is being unjoined is let go even if its copies cannot be handed over. Only
    /// `unjoin --delete` waits for them.
    pub may_give_up: bool,
}

/// How to go about a removal, given how the member stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approach {
    /// Look at the copy in the member, and ask the removal gate.
    Inspect,
    /// The hub cannot look past Karmada's agent, so the gate is asked about the Work.
    JudgeByWork,
    /// Karmada's agent deletes the copy, and the Work stays until its pods must have ended.
    OutlastPods,
    /// The member is down and is being unjoined.
    LeaveBehind,
    /// The Work is deleted, and says that it waits for its member to answer.
    AwaitMember,
    /// The member does not answer, and its spare copy is reported on like any other.
    Postpone,
}

/// What becomes of the Work once its copy has been inspected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Aftermath {
    Release,
    /// It waits for this, and nothing is applied meanwhile.
    Hold(KeepReason),
    /// Its spare copy is kept for this reason, and is still managed.
    Stay(KeepReason),
}

impl Parting {
    pub fn of(work: &Work, member: &MemberView) -> Self {
        let is_work_deleted = meta::is_terminating(&work.metadata);
        Self {
            is_work_deleted,
            is_spare: RemovalOrder::on(&work.metadata) == Some(RemovalOrder::Spare),
            may_give_up: is_work_deleted && member.is_leaving && !member.is_to_be_emptied(),
        }
    }

    pub fn approach(self, member: &MemberView) -> Approach {
        match self.is_work_deleted {
            _ if self.may_give_up && member.is_down() => Approach::LeaveBehind,
            true if member.has_karmadas_agent() => Approach::OutlastPods,
            false if member.has_karmadas_agent() => Approach::JudgeByWork,
            _ if member.is_reachable() => Approach::Inspect,
            true => Approach::AwaitMember,
            false => Approach::Postpone,
        }
    }

    /// `kept` is why the copy is still there, if it is.
    pub fn aftermath(self, kept: Option<KeepReason>) -> Aftermath {
        match kept.filter(|_| !self.may_give_up) {
            None => Aftermath::Release,
            Some(why @ (KeepReason::Finalizer(_) | KeepReason::Ending(_))) => Aftermath::Hold(why),
            Some(why) if self.is_spare => Aftermath::Stay(why),
            Some(why) => Aftermath::Hold(why),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use evenkeel_api::keys::annotation;

    use crate::facts::Contact;
    use crate::testing::{at, cluster, sent};

    #[test]
    fn only_an_order_or_a_members_departure_removes_a_bound_copy() {
        use RemovalOrder::{Deleted, Spare, Unplaced};
        let (stays, leaves, is_emptied) = (0, 1, 2);
        for (order, is_going, member, expected) in [
            (None, false, leaves, RemovalDue::No),
            (None, true, stays, RemovalDue::No),
            (Some(Unplaced), false, stays, RemovalDue::No),
            (Some(Spare), false, leaves, RemovalDue::Yes(Cause::Unplaced)),
            (Some(Spare), true, stays, RemovalDue::Yes(Cause::Unplaced)),
            (Some(Spare), true, leaves, RemovalDue::Yes(Cause::Unjoined)),
            (Some(Deleted), true, leaves, RemovalDue::Yes(Cause::Deleted)),
            (Some(Unplaced), true, is_emptied, RemovalDue::Yes(Cause::Unplaced)),
            (None, true, leaves, RemovalDue::Yes(Cause::Unjoined)),
            (None, true, is_emptied, RemovalDue::Yes(Cause::Emptied)),
        ] {
            let mut work = sent("east", 1);
            meta::set_annotation(&mut work.metadata, annotation::CLUSTER_BINDING_NAME, Some("web"));
            RemovalOrder::write(order, &mut work.metadata);
            work.metadata.deletion_timestamp = is_going.then(|| evenkeel_api::Time(at(0)));
            let mut east = cluster("east", 1);
            meta::set_annotation(
                &mut east.metadata,
                annotation::REMOVE_COPIES,
                (member == is_emptied).then_some("true"),
            );
            let view = MemberView {
                cluster: Some(east.into()),
                is_leaving: member != stays,
                contact: Contact::NONE,
            };
            assert_eq!(RemovalDue::of(&work, &view), expected, "{order:?} {is_going} {member}");
        }
    }

    #[test]
    fn a_work_outlasts_its_copy_unless_its_member_is_being_unjoined() {
        let deleted = Parting { is_work_deleted: true, is_spare: false, may_give_up: false };
        let spare = Parting { is_work_deleted: false, is_spare: true, ..deleted };
        let unjoined = Parting { may_give_up: true, ..deleted };
        let gone = MemberView { cluster: None, is_leaving: true, contact: Contact::NONE };
        assert_eq!(
            [deleted, spare, unjoined].map(|it| it.approach(&gone)),
            [Approach::AwaitMember, Approach::Postpone, Approach::LeaveBehind]
        );
        let why = || KeepReason::HoldsData;
        assert_eq!(
            [deleted, spare, unjoined].map(|it| it.aftermath(Some(why()))),
            [Aftermath::Hold(why()), Aftermath::Stay(why()), Aftermath::Release]
        );
    }
}
