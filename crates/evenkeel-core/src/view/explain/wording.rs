//! An explanation, as people read it.

use std::collections::BTreeMap;

use evenkeel_api::WorkloadReference;

use super::explanation::{ClusterLine, Explanation, FreshPlacement, PolicyLine, Propagation};
use super::overrides::AppliedOverride;
use super::placement::Arithmetic;
use crate::binding::shape::Shares;
use crate::interpret::rules::Origin;
use crate::report::overview::Count;
use crate::view::text::{Block, Section, TAKES_WHOLE_SIGHT, row, title};

/// Of the policies that do not select the object, a fleet may have thousands.
const MOST_NEAR_MISSES: usize = 10;

impl Explanation {
    /// The first section gives the object's state.
    pub fn sections(&self, object: &WorkloadReference) -> Vec<Section> {
        let needs_none = object.kind == "Namespace" && self.policies.is_empty();
        let policies =
            (!needs_none).then(|| section("Policies:", contest(&object.kind, &self.policies)));
        let Propagation { summary, remarks, clusters: lines, fresh, overrides: applied, rules } =
            match &self.propagation {
                Ok(propagation) => propagation,
                Err(why) => {
                    let verdict =
                        if needs_none { "has no copies to show" } else { "is not propagated" };
                    let first =
                        section(format!("{} {verdict}.", title(object)), [Block::line(why)]);
                    return [first].into_iter().chain(policies).collect();
                }
            };
        let Count { ready, wanted } = summary.total;
        let headline =
            format!("{} is {:?}, with {ready} of {wanted} ready.", title(object), summary.state);
        let sections = [
            Some(section(headline, [Block::Lines(remarks.clone())])),
            policies,
            Some(section("Clusters:", [clusters(lines)])),
            releases(lines).map(|it| section("Revisions and traffic:", [it])),
            fresh.as_ref().map(|it| section("A fresh placement:", division(it))),
            Some(match applied {
                Some(applied) => section("Overrides:", [overrides(applied)]),
                None => section(format!("To show verdicts and overrides {TAKES_WHOLE_SIGHT}."), []),
            }),
            (!rules.is_empty()).then(|| section("Rules:", [by_origin(rules)])),
        ];
        sections.into_iter().flatten().collect()
    }
}

fn section(heading: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Section {
    Section { heading: heading.into(), blocks: blocks.into_iter().collect() }
}

fn contest(kind: &str, policies: &[PolicyLine]) -> Vec<Block> {
    if policies.is_empty() {
        return vec![Block::line(format!("None has a selector for the kind {kind}."))];
    }
    let shown = policies.iter().filter(|it| !it.is_near_miss).count() + MOST_NEAR_MISSES;
    let rows =
        policies.iter().take(shown).map(|it| row![format!("{}/{}", it.kind, it.name), it.ranking]);
    let more = policies.len().saturating_sub(shown);
    let more = (more > 0).then(|| Block::line(format!("and {more} more that do not select it")));
    [Block::table(row![], rows)].into_iter().chain(more).collect()
}

fn clusters(lines: &[ClusterLine]) -> Block {
    let rows = lines.iter().map(|ClusterLine { name, count, fitness, refusal, .. }| {
        let refusal =
            refusal.as_ref().map(|why| format!("; not applied: {why}")).unwrap_or_default();
        let verdict = format!("{}{refusal}", fitness.as_deref().unwrap_or("-"));
        row![name, count.wanted, count.ready, verdict]
    });
    Block::table(row!["NAME", "WANTED", "READY", "VERDICT"], rows)
}

fn releases(lines: &[ClusterLine]) -> Option<Block> {
    let lines =
        Vec::from_iter(lines.iter().filter(|it| it.revision.is_some() || it.weight.is_some()));
    let rows = lines.iter().map(|it| {
        let weight = it.weight.map_or("-".into(), |it| it.to_string());
        row![it.name, it.revision.as_deref().unwrap_or("-"), weight]
    });
    (!lines.is_empty()).then(|| Block::table(row!["NAME", "REVISION", "WEIGHT"], rows))
}

fn division(fresh: &FreshPlacement) -> Vec<Block> {
    let mut lines = vec![format!("Strategy: {}.", fresh.strategy)];
    let requests: Vec<_> =
        fresh.requests.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
    if !requests.is_empty() {
        lines.push(format!("Each replica requests {}.", requests.join(" ")));
    }
    lines.extend(fresh.passed_over.iter().map(|group| format!("Passed over {group}.")));
    lines.extend(fresh.group.iter().map(|group| format!("The group {group} fits.")));
    let outlook = Block::line(match &fresh.destination {
        Err(obstacle) => format!("A rebalance would fail: {obstacle}."),
        Ok(Some(clusters)) => format!("A rebalance would move it to {}.", Shares(clusters)),
        Ok(None) => "A rebalance would move nothing.".into(),
    });
    let sums = fresh.arithmetic.iter().map(sums);
    [Block::Lines(lines)].into_iter().chain(sums).chain([outlook]).collect()
}

fn sums(Arithmetic { replicas, parts }: &Arithmetic) -> Block {
    let total: i128 = parts.iter().map(|part| i128::from(part.weight)).sum();
    let rows = parts.iter().map(|part| {
        let exact = *replicas as f64 * part.weight as f64 / total as f64;
        let sum = format!("{replicas} x {}/{total} = {exact:.2}", part.weight);
        row![part.cluster, sum, format!("gets {}", part.share)]
    });
    Block::table(row![], rows)
}

fn overrides(applied: &[(String, AppliedOverride)]) -> Block {
    if applied.is_empty() {
        return Block::line("None is applied.");
    }
    let rows = applied.iter().map(|(cluster, it)| {
        row![cluster, format!("{}/{}", it.kind, it.policy), it.changes.join(", ")]
    });
    Block::table(row![], rows)
}

fn by_origin(rules: &[(&str, Origin)]) -> Block {
    let mut operations = BTreeMap::<_, Vec<_>>::new();
    for (operation, origin) in rules {
        operations.entry(origin).or_default().push(*operation);
    }
    Block::table(row![], operations.iter().map(|(origin, all)| row![origin, all.join(", ")]))
}
