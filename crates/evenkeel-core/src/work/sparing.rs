//! When a copy keeps the size that it was found with, although its Work has another.

use evenkeel_api::Work;
use serde_json::Value;

use crate::interpret::kinds;
use crate::work::drift;

/// Why a copy's size is left alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spared {
    /// For the member's own HorizontalPodAutoscaler of this name.
    ForAutoscaler(String),
    /// The copy has this many replicas, which is more than the pass knew of. They may be needed
    /// until other members have theirs, so only a pass that knows the size may lower it.
    UntilSafe(i32),
}

/// A copy whose size the pass did not know when it chose the one in the Work.
#[derive(Clone, Copy, Debug)]
pub struct UnforeseenSize {
    sent: i32,
    found: i32,
    is_sized_by_hub: bool,
}

impl UnforeseenSize {
    pub fn of(work: &Work, manifest: &Value, sent: i32, found: i32) -> Option<Self> {
        let is_unforeseen = sent != found
            && drift::is_unforeseen(work, sent, found)
            && !kinds::retains_replicas(manifest);
        is_unforeseen.then(|| Self { sent, found, is_sized_by_hub: drift::is_sized_by_hub(work) })
    }

    /// Whether to look for an autoscaler in the member. None scales from or to zero.
    pub fn may_be_autoscaled(self) -> bool {
        self.sent > 0 && self.found > 0
    }

    /// `None` means that the copy is given the Work's size.
    pub fn spared(self, autoscaler: Option<String>, is_placed_by_policy: bool) -> Option<Spared> {
        let may_be_a_move = self.sent < self.found && self.is_sized_by_hub && is_placed_by_policy;
        let autoscaler = autoscaler.filter(|_| self.may_be_autoscaled());
        autoscaler
            .map(Spared::ForAutoscaler)
            .or(may_be_a_move.then_some(Spared::UntilSafe(self.found)))
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_api::keys::annotation;

    use super::*;
    use crate::object::meta;
    use crate::testing;

    #[test]
    fn a_size_is_left_to_an_autoscaler_or_until_the_pass_knows_of_it() {
        let for_autoscaler = Some(Spared::ForAutoscaler("web".into()));
        for (sent, found, autoscaler, is_placed_by_policy, expected) in [
            (3, 3, Some("web"), true, None),
            (3, 6, Some("web"), true, for_autoscaler.clone()),
            (3, 1, Some("web"), true, for_autoscaler),
            (3, 0, Some("web"), true, None),
            (0, 6, Some("web"), true, Some(Spared::UntilSafe(6))),
            (3, 6, None, true, Some(Spared::UntilSafe(6))),
            (3, 6, None, false, None),
            (3, 1, None, true, None),
        ] {
            let mut work = testing::sent("east", sent);
            meta::set_annotation(&mut work.metadata, annotation::REPLICAS, Some(&sent.to_string()));
            let size = UnforeseenSize::of(&work, &work.spec.workload.manifests[0], sent, found);
            let spared =
                size.and_then(|it| it.spared(autoscaler.map(Into::into), is_placed_by_policy));
            assert_eq!(spared, expected, "{sent} {found} {autoscaler:?}");
        }
    }
}
