//! `evenkeel explain`: why an object is where it is.

use std::collections::BTreeMap;

use evenkeel_core::binding::shape::Shares;
use evenkeel_core::interpret::rules::Origin;
use evenkeel_core::report::overview::Count;
use evenkeel_core::view::explain::{
    AppliedOverride, Arithmetic, ClusterLine, Explanation, FreshPlacement, PolicyLine, Propagation,
};
use evenkeel_ops::explain::explain;

use crate::selection::OneObject;
use crate::terminal::output::{one_line, print, row, table, title};
use crate::terminal::plan::TAKES_WHOLE_SIGHT;

/// Of the policies that do not select the object, a fleet may have thousands.
const MOST_NEAR_MISSES: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    object: OneObject,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (hub, selection, workload) = self.object.select("object").await?;
        let workload = &workload;
        let template = selection.template(&hub, workload).await?;
        let Explanation { policies, propagation } = explain(&hub, &template).await?;
        let needs_none = workload.kind == "Namespace" && policies.is_empty();
        let policies = if needs_none {
            String::new()
        } else {
            section("Policies:", &contest(&workload.kind, &policies))
        };
        let mut sections = match propagation {
            Err(why) => {
                let verdict =
                    if needs_none { "has no copies to show" } else { "is not propagated" };
                vec![section(&format!("{} {verdict}.", title(workload)), &why), policies]
            }
            Ok(Propagation {
                summary,
                remarks,
                clusters: lines,
                fresh,
                overrides: applied,
                rules,
            }) => {
                let Count { ready, wanted, .. } = summary.total;
                let headline = format!(
                    "{} is {:?}, with {ready} of {wanted} ready.",
                    title(workload),
                    summary.state
                );
                let remarks: Vec<_> = remarks.iter().map(|it| one_line(it)).collect();
                let mut sections = vec![
                    section(&headline, &remarks.join("\n")),
                    policies,
                    section("Clusters:", &clusters(&lines)),
                ];
                sections.extend(releases(&lines).map(|it| section("Revisions and traffic:", &it)));
                sections.extend(fresh.map(|it| section("A fresh placement:", &division(&it))));
                sections.push(match applied {
                    Some(applied) => section("Overrides:", &overrides(&applied)),
                    None => format!("To show verdicts and overrides {TAKES_WHOLE_SIGHT}."),
                });
                if !rules.is_empty() {
                    sections.push(section("Rules:", &by_origin(&rules)));
                }
                sections
            }
        };
        sections.retain(|it| !it.is_empty());
        print(sections.join("\n\n")).map(drop)
    }
}

fn contest(kind: &str, policies: &[PolicyLine]) -> String {
    if policies.is_empty() {
        return format!("None has a selector for the kind {kind}.");
    }
    let shown = policies.iter().filter(|it| !it.is_near_miss).count() + MOST_NEAR_MISSES;
    let rows =
        policies.iter().take(shown).map(|it| row![format!("{}/{}", it.kind, it.name), it.ranking]);
    match policies.len().saturating_sub(shown) {
        0 => table(rows),
        more => format!("{}\nand {more} more that do not select it", table(rows)),
    }
}

fn clusters(lines: &[ClusterLine]) -> String {
    let rows = lines.iter().map(|ClusterLine { name, count, fitness, refusal, .. }| {
        let refusal =
            refusal.as_ref().map(|why| format!("; not applied: {why}")).unwrap_or_default();
        row![
            name,
            count.wanted,
            count.ready,
            format!("{}{refusal}", fitness.as_deref().unwrap_or("-"))
        ]
    });
    table([row!["NAME", "WANTED", "READY", "VERDICT"]].into_iter().chain(rows))
}

fn releases(lines: &[ClusterLine]) -> Option<String> {
    let lines =
        Vec::from_iter(lines.iter().filter(|it| it.revision.is_some() || it.weight.is_some()));
    let rows = lines.iter().map(|it| {
        row![
            it.name,
            it.revision.as_deref().unwrap_or("-"),
            it.weight.map_or("-".into(), |it| it.to_string())
        ]
    });
    (!lines.is_empty()).then(|| table([row!["NAME", "REVISION", "WEIGHT"]].into_iter().chain(rows)))
}

fn division(fresh: &FreshPlacement) -> String {
    let mut lines = vec![format!("Strategy: {}.", fresh.strategy)];
    let requests: Vec<_> =
        fresh.requests.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
    if !requests.is_empty() {
        lines.push(format!("Each replica requests {}.", requests.join(" ")));
    }
    lines.extend(fresh.passed_over.iter().map(|group| format!("Passed over {group}.")));
    lines.extend(fresh.group.iter().map(|group| format!("The group {group} fits.")));
    lines.extend(fresh.arithmetic.iter().map(sums));
    lines.push(match &fresh.destination {
        Err(obstacle) => format!("A rebalance would fail: {obstacle}."),
        Ok(Some(clusters)) => format!("A rebalance would move it to {}.", Shares(clusters)),
        Ok(None) => "A rebalance would move nothing.".into(),
    });
    lines.join("\n")
}

fn overrides(applied: &[(String, AppliedOverride)]) -> String {
    if applied.is_empty() {
        return "None is applied.".into();
    }
    table(applied.iter().map(|(cluster, it)| {
        row![cluster, format!("{}/{}", it.kind, it.policy), it.changes.join(", ")]
    }))
}

fn by_origin(rules: &[(&str, Origin)]) -> String {
    let mut operations = BTreeMap::<_, Vec<_>>::new();
    for (operation, origin) in rules {
        operations.entry(origin).or_default().push(*operation);
    }
    table(operations.iter().map(|(origin, operations)| row![origin, operations.join(", ")]))
}

fn section(heading: &str, body: &str) -> String {
    let lines = body.lines().map(|line| format!("\n  {}", one_line(line)));
    std::iter::once(heading.to_owned()).chain(lines).collect()
}

fn sums(Arithmetic { replicas, parts }: &Arithmetic) -> String {
    let total: i128 = parts.iter().map(|part| i128::from(part.weight)).sum();
    table(parts.iter().map(|part| {
        let exact = *replicas as f64 * part.weight as f64 / total as f64;
        let sum = format!("{replicas} x {}/{total} = {exact:.2}", part.weight);
        row![part.cluster, sum, format!("gets {}", part.share)]
    }))
}
