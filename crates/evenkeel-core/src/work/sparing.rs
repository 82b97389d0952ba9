//! When a copy keeps the size that it was found with, although its Work has another.

use evenkeel_api::Work;
use serde_json::Value;

use crate::claim::marker::Scaler;
use crate::interpret::kinds;
use crate::work::drift::{self, OwnAutoscaler};

/// Why a copy's size is left alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spared {
    ForAutoscaler(OwnAutoscaler),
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

    /// The kinds of autoscaler to look for in the member. None may undo the hub's order to stop, and
    /// only one scales to zero.
    pub fn suspects(self) -> &'static [Scaler] {
        match (self.sent, self.found) {
            (..=0, _) => &[],
            (_, ..=0) => &[Scaler::ScaledObject],
            _ => &Scaler::ALL,
        }
    }

    /// `None` means that the copy is given the Work's size.
    pub fn spared(
        self,
        autoscaler: Option<OwnAutoscaler>,
        is_placed_by_policy: bool,
    ) -> Option<Spared> {
        let may_be_a_move = self.sent < self.found && self.is_sized_by_hub && is_placed_by_policy;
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
        let own = |name: &str| OwnAutoscaler { scaler: Scaler::Horizontal, name: name.into() };
        let for_autoscaler = Some(Spared::ForAutoscaler(own("web")));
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
            let spared = size.and_then(|it| {
                let found = autoscaler.filter(|_| it.suspects().contains(&Scaler::Horizontal));
                it.spared(found.map(own), is_placed_by_policy)
            });
            assert_eq!(spared, expected, "{sent} {found} {autoscaler:?}");
        }
    }
}
