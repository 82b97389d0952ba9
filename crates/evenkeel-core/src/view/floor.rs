//! The fewest ready replicas that a workload's budgets allow.

use evenkeel_api::{Binding, MoveOptions, ObjectMeta, RolloutPolicy, RolloutPolicySpec};
use serde_json::Value;

use crate::binding::record::MoveRecord;
use crate::interpret::kinds::Rolling;
use crate::interpret::template::Template;
use crate::moves;
use crate::object::manifest;
use crate::report::overview::WorkloadRow;
use crate::rollout::{ReleaseRecord, budget};

/// What the template and its policies allow. A binding does not say.
#[derive(Clone, Debug)]
pub struct Budgets {
    moves: MoveOptions,
    /// With its spec.
    rolling: Option<(Rolling, Value)>,
    rollout: Option<RolloutPolicySpec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floor {
    pub replicas: i64,
    pub spender: Spender,
}

/// Whose budget sets the floor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spender {
    Move,
    Release,
}

impl Budgets {
    /// `policy` is the propagation policy's metadata.
    pub fn of(
        template: &Template,
        policy: Option<&ObjectMeta>,
        rollout: Option<&RolloutPolicy>,
    ) -> Self {
        let asked_by =
            |object: &ObjectMeta| MoveOptions::from_annotations(object.annotations.as_ref()?).ok();
        let [own, by_policy] =
            [asked_by(&template.meta), policy.and_then(asked_by)].map(Option::unwrap_or_default);
        let object = template.identity();
        let spec = || manifest::at(&template.object, &["spec"]).clone();
        Self {
            moves: own.or(by_policy),
            rolling: Rolling::named(object.api_version, object.kind).map(|it| (it, spec())),
            rollout: rollout.map(|it| it.spec.clone()),
        }
    }

    /// During a move alone, that is the move's. At any other time a release may begin, so it is the
    /// lower of the two.
    pub fn floor(&self, binding: &Binding, row: &WorkloadRow) -> Floor {
        let (is_moving, total) = (MoveRecord::of(binding).is_some(), row.total.wanted);
        let by_move = moves::budget(binding, self.moves);
        let is_releasing =
            binding.status.release.as_ref().is_some_and(|it| !it.clusters.is_empty());
        let by_release = self.by_release(binding, row).filter(|_| !is_moving || is_releasing);
        let (budget, spender) = match by_release {
            Some(budget) if budget >= by_move => (budget, Spender::Release),
            _ => (by_move, Spender::Move),
        };
        Floor { replicas: total.saturating_sub(budget).max(0), spender }
    }

    fn by_release(&self, binding: &Binding, row: &WorkloadRow) -> Option<i64> {
        let ((rolling, spec), total) = (self.rolling.as_ref()?, row.total.wanted);
        let dips = row.clusters.iter().map(|share| rolling.dip(spec, share.count.wanted));
        let takes_turns = ReleaseRecord::of(binding).is_some() || budget::is_default_for(binding);
        if !takes_turns {
            return Some(dips.sum());
        }
        let budget = budget::size(self.rollout.as_ref(), *rolling, spec, total);
        // A member whose own worst case is over the budget goes alone.
        Some(dips.fold(budget, i64::max))
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_api::Budget;
    use evenkeel_api::keys::annotation::{MAX_UNAVAILABLE, MOVE_STRATEGY};
    use serde_json::json;

    use super::Spender::{Move, Release};
    use super::*;
    use crate::binding::record::Mover;
    use crate::testing::{binding, typed};

    fn template(annotations: Value, strategy: Value) -> Template {
        let metadata = json!({"namespace": "shop", "name": "web", "annotations": annotations});
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"strategy": strategy}});
        Template::new(object).unwrap()
    }

    fn placed(how: &str) -> Binding {
        let mut binding = binding(&[("a", 4), ("b", 4), ("c", 4)]);
        binding.spec.placement =
            typed(json!({"replicaScheduling": {"replicaSchedulingType": how}}));
        binding
    }

    fn floor(budgets: &Budgets, binding: &Binding) -> (i64, Spender) {
        let Floor { replicas, spender } = budgets.floor(binding, &WorkloadRow::of(binding));
        (replicas, spender)
    }

    #[test]
    fn at_rest_the_floor_is_what_a_release_may_leave() {
        let one = json!({"rollingUpdate": {"maxUnavailable": 1}});
        for (how, strategy, stated, expected) in [
            ("Divided", json!({}), None, 9),
            ("Divided", one.clone(), None, 11),
            ("Divided", one.clone(), Some("50%"), 6),
            ("Divided", json!({"type": "Recreate"}), None, 8),
            ("Duplicated", one, None, 9),
        ] {
            let rollout: RolloutPolicy = typed(json!({"spec": {"maxUnavailable": stated}}));
            let budgets = Budgets::of(&template(json!({}), strategy.clone()), None, Some(&rollout));
            assert_eq!(floor(&budgets, &placed(how)), (expected, Release), "{how} {strategy}");
        }
    }

    #[test]
    fn a_move_has_the_budget_of_its_rebalancer_or_else_its_workload_or_else_its_policy() {
        let most = |count: &str| json!({MAX_UNAVAILABLE: count});
        for (paced, own, by_policy, expected) in [
            (None, json!({}), json!({}), 12),
            (None, json!({}), most("1"), 11),
            (None, most("2"), most("1"), 10),
            (Some(Budget::Percent(25)), most("2"), most("1"), 9),
            (None, json!({MOVE_STRATEGY: "Immediate"}), json!({}), 0),
        ] {
            let options = MoveOptions { max_unavailable: paced, ..MoveOptions::default() };
            let by = Some(Mover { name: "it".into(), uid: "1".into(), options });
            let mut binding = placed("Divided");
            MoveRecord { by, ..MoveRecord::default() }.store(&mut binding);
            let policy = typed(json!({"annotations": by_policy}));
            let budgets = Budgets::of(&template(own, json!({})), Some(&policy), None);
            assert_eq!(floor(&budgets, &binding), (expected, Move));
        }
    }
}
