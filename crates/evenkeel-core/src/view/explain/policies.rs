//! Which policy won an object, and why each other one did not.

use evenkeel_api::{Policy, ResourceSelector};

use crate::claim;
use crate::claim::gates::Gates;
use crate::interpret::template::Template;
use crate::object::meta;
use crate::object::select::Specificity;

#[derive(Debug, PartialEq)]
pub(super) struct Candidacy<'p> {
    pub policy: &'p Policy,
    pub outcome: PolicyRanking,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(super) enum PolicyRanking {
    #[error("wins")]
    Wins,
    #[error("loses: the winner claimed it first, and keeps it")]
    CameLater,
    #[error("loses: a policy in the object's namespace comes first")]
    ClusterWide,
    #[error("loses: its priority {own} is below {winners}")]
    LowerPriority { own: i32, winners: i32 },
    #[error("loses: it selects by {own}, and the winner by {winners}")]
    LessSpecific { own: &'static str, winners: &'static str },
    #[error("loses: all else is equal, and its name sorts later")]
    LaterName,
    #[error("is being deleted")]
    Terminating,
    #[error("does not select it: it asks for {0}")]
    AsksFor(String),
}

/// The policies that have a selector for the template's kind, the winner first.
pub(super) fn candidacies<'p>(template: &Template, policies: &[&'p Policy]) -> Vec<Candidacy<'p>> {
    // No feature gate is needed: if a policy has preempted another, the template's marks name it.
    let winner = claim::choose(template, policies, Gates::default());
    let judge = |&policy: &&'p Policy| {
        let outcome = match winner.filter(|_| claim::fit(policy, template).is_some()) {
            Some(winner) if std::ptr::eq(winner, policy) => PolicyRanking::Wins,
            Some(winner) => defeat(template, policy, winner),
            None => near_miss(template, policy)?,
        };
        Some(Candidacy { policy, outcome })
    };
    let mut candidacies: Vec<_> = policies.iter().filter_map(judge).collect();
    candidacies.sort_by(|one, other| one.outcome.cmp(&other.outcome));
    candidacies
}

fn defeat(template: &Template, loser: &Policy, winner: &Policy) -> PolicyRanking {
    let mut unclaimed = template.clone();
    claim::mark(&mut unclaimed.meta, None);
    let is_cluster_wide = |policy: &Policy| meta::namespace(&policy.metadata).is_empty();
    let selects_by = |policy| match claim::fit(policy, template) {
        Some(Specificity::Name) => "name",
        Some(Specificity::Labels) => "labels",
        Some(Specificity::All) | None => "kind",
    };
    if claim::choose(&unclaimed, &[loser, winner], Gates::default()) == Some(loser) {
        PolicyRanking::CameLater
    } else if is_cluster_wide(loser) != is_cluster_wide(winner) {
        PolicyRanking::ClusterWide
    } else if loser.spec.priority != winner.spec.priority {
        PolicyRanking::LowerPriority { own: loser.spec.priority, winners: winner.spec.priority }
    } else if selects_by(loser) != selects_by(winner) {
        PolicyRanking::LessSpecific { own: selects_by(loser), winners: selects_by(winner) }
    } else {
        PolicyRanking::LaterName
    }
}

fn near_miss(template: &Template, policy: &Policy) -> Option<PolicyRanking> {
    let object = template.identity();
    let selectors = policy.spec.resource_selectors.iter();
    let near = selectors.filter(|selector| selector.kind.eq_ignore_ascii_case(object.kind));
    let ResourceSelector { api_version, kind, namespace, name, label_selector } =
        near.max_by_key(|selector| (selector.name == object.name, selector.name.is_empty()))?;
    if meta::is_terminating(&policy.metadata) {
        return Some(PolicyRanking::Terminating);
    }
    Some(PolicyRanking::AsksFor(if !name.is_empty() && name != object.name {
        format!("the name {name}")
    } else if (api_version.as_str(), kind.as_str()) != (object.api_version, object.kind) {
        format!("{api_version} {kind}, not {} {}", object.api_version, object.kind)
    } else if !namespace.is_empty() && namespace != object.namespace {
        format!("the namespace {namespace}")
    } else {
        let wanted = label_selector.as_ref()?;
        let labels = wanted.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let tests = wanted.match_expressions.iter().map(|test| match &test.values[..] {
            [] => format!("{} {}", test.key, test.operator),
            values => format!("{} {} ({})", test.key, test.operator, values.join(",")),
        });
        format!("the labels {}", labels.chain(tests).collect::<Vec<_>>().join(", "))
    }))
}
