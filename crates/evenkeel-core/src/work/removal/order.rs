//! What a Work says about the end of its copy: the `evenkeel.io/removal` annotation.
//!
//! Anyone with the right can delete a Work, so that alone removes nothing. The binding's controller
//! says why the copy is to go, and only then is the member touched.

use evenkeel_api::ObjectMeta;
use evenkeel_api::keys::annotation;

use super::Nature;
use crate::object::meta;
use crate::work::owner;

/// Why the binding's controller wants a Work's copy removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalOrder {
    /// The copy's own hub object was deleted.
    Deleted,
    /// No placement wants the copy there any more.
    Unplaced,
    /// The same, for a copy that the gate may keep. Its Work stays until the gate lets it go.
    Spare,
}

impl RemovalOrder {
    pub fn on(work: &ObjectMeta) -> Option<Self> {
        let text = meta::annotation(work, annotation::REMOVAL)?;
        [Self::Deleted, Self::Unplaced, Self::Spare].into_iter().find(|it| it.as_str() == text)
    }

    /// The order for the Work of a copy that no placement wants any more. A copy that the gate may
    /// keep is `Spare` first. Once the gate has let it go, its Work has `Unplaced`, which never
    /// turns back.
    pub fn for_unplaced(nature: Nature, work: &ObjectMeta) -> Self {
        let may_be_kept = nature != Nature::Replaceable && Self::on(work) != Some(Self::Unplaced);
        if may_be_kept { Self::Spare } else { Self::Unplaced }
    }

    pub fn write(order: Option<Self>, work: &mut ObjectMeta) {
        meta::set_annotation(work, annotation::REMOVAL, order.map(Self::as_str));
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Deleted => "Deleted",
            Self::Unplaced => "Unplaced",
            Self::Spare => "Spare",
        }
    }
}

/// Whether a Work's copy is spare, or was until the gate let it go a moment ago.
pub(crate) fn is_spare(nature: Nature, work: &ObjectMeta) -> bool {
    match RemovalOrder::on(work) {
        Some(RemovalOrder::Spare) => true,
        Some(RemovalOrder::Unplaced) => {
            nature != Nature::Replaceable && !meta::is_terminating(work)
        }
        Some(RemovalOrder::Deleted) | None => false,
    }
}

/// Whether a Work is going, and its copy with it. One without a binding needs no order.
pub fn is_leaving(work: &ObjectMeta) -> bool {
    let is_ordered =
        matches!(RemovalOrder::on(work), Some(RemovalOrder::Deleted | RemovalOrder::Unplaced));
    meta::is_terminating(work) && (is_ordered || owner::binding_of(work).is_none())
}
