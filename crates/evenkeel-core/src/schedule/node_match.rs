//! Whether a pod may run on the nodes of a class, by the rules of Kubernetes' scheduler.

use evenkeel_api::{ANY_LABEL, NodeClass, NodeClasses, NodeSelectorTerm, Requirement, Taint};

use super::pods::Pod;
use crate::object::select::tolerates;

/// True also if only some of the nodes may suit it.
pub(super) fn may_suit(all: &NodeClasses, class: &NodeClass, pod: &Pod) -> bool {
    let Some(claim) = &pod.claim else { return true };
    // A member may add the toleration for a taint that is named after a device, as GKE does.
    let is_tolerated = |taint: &Taint| {
        claim.tolerations.iter().any(|it| tolerates(it, taint)) || pod.requests.contains(&taint.key)
    };
    let is_selected = |(key, value): (&String, &String)| {
        Label::of(all, class, key).may_be(|present| present == value)
    };
    let may_hold = |term: &NodeSelectorTerm| {
        // A field can only be the node's name, which is not published.
        let is_blank = term.match_expressions.is_empty() && term.match_fields.is_empty();
        !is_blank
            && term.match_expressions.iter().all(|it| Label::of(all, class, &it.key).may_pass(it))
    };
    class.taints.iter().all(is_tolerated)
        && claim.node_selector.iter().all(is_selected)
        && claim.hard_node_affinity.iter().all(|it| it.node_selector_terms.iter().any(may_hold))
}

/// What is known of one label on the nodes of a class.
enum Label<'a> {
    /// The same on all of them.
    Exactly(Option<&'a str>),
    /// One of these, or absent.
    Among(&'a [String]),
    Unknown,
}

impl<'a> Label<'a> {
    fn of(all: &'a NodeClasses, class: &'a NodeClass, key: &str) -> Self {
        if let Some(value) = class.labels.get(key).or_else(|| all.labels.get(key)) {
            Self::Exactly(Some(value))
        } else if let Some(values) = class.mixed_labels.get(key) {
            Self::Among(values)
        } else if all.unlisted_labels.iter().any(|it| it == key || it == ANY_LABEL) {
            Self::Unknown
        } else {
            Self::Exactly(None)
        }
    }

    /// Whether it may be present with a value that passes `test`.
    fn may_be(&self, test: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Exactly(value) => value.is_some_and(test),
            Self::Among(values) => values.iter().any(|value| test(value)),
            Self::Unknown => true,
        }
    }

    fn may_pass(&self, Requirement { operator, values, .. }: &Requirement) -> bool {
        let may_be_absent = !matches!(self, Self::Exactly(Some(_)));
        let is_listed = |value: &str| values.iter().any(|listed| listed == value);
        let beside_bound =
            |value: &str| Some(value.parse::<i64>().ok()?.cmp(&values.first()?.parse().ok()?));
        match operator.as_str() {
            "In" => self.may_be(is_listed),
            "NotIn" => may_be_absent || self.may_be(|value| !is_listed(value)),
            "Exists" => self.may_be(|_| true),
            "DoesNotExist" => may_be_absent,
            "Gt" => self.may_be(|value| beside_bound(value).is_some_and(|it| it.is_gt())),
            "Lt" => self.may_be(|value| beside_bound(value).is_some_and(|it| it.is_lt())),
            _ => false,
        }
    }
}
