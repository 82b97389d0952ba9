//! `evenkeel explain`: why an object is where it is.

use anyhow::{Context, ensure};
use evenkeel_api::{Binding, Kind, ObjectKey, Policy, Work, names};
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::binding::shape::{self, Shares};
use evenkeel_core::binding::suspension;
use evenkeel_core::claim::Claim;
use evenkeel_core::interpret::template::{Exclusions, Template};
use evenkeel_core::object::meta;
use evenkeel_core::rebalance::plan::{self, Placed};
use evenkeel_core::report::overview::WorkloadRow;
use evenkeel_core::report::status::Notice;
use evenkeel_core::view::explain::{self, Arithmetic, Ranking, Reasoning};
use evenkeel_core::work::owner;
use evenkeel_ops::reading::HubReader;

use crate::access::HubAccess;
use crate::selection::{Filters, Selection, targets};
use crate::terminal::leader;
use crate::terminal::output::{one_line, print, row, table, title};

/// Of the policies that do not select the object, a fleet may have thousands.
const MOST_NEAR_MISSES: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Such as deploy/web, or deploy web
    #[arg(value_name = "KIND/NAME", required = true)]
    object: Vec<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    #[command(flatten)]
    hub: HubAccess,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let targets = targets(&self.object)?;
        ensure!(matches!(targets[..], [(_, Some(_))]), "name one object, such as deploy/web");
        let hub = self.hub.reader().await?;
        leader::warn_if_none(&hub.client).await;
        let filters = Filters { selector: None, namespace: self.namespace, all_namespaces: false };
        let selection = Selection::new(&hub, &targets, filters).await?;
        let workload = selection.named.first().context("no object is named")?;
        let template = selection.template(&hub, workload).await?;
        let (policies, snapshot) =
            tokio::try_join!(policies(&hub, &workload.namespace), hub.snapshot())?;

        let placed = snapshot.workloads.get(&plan::binding_key(workload));
        let mut sections = Vec::new();
        match placed.filter(|placed| plan::binds(&placed.binding, workload)) {
            Some(placed) => {
                let seen = WorkloadRow::of(&placed.binding);
                let (ready, wanted) = (seen.total.ready, seen.total.wanted);
                let headline = format!(
                    "{} is {:?}, with {ready} of {wanted} ready.",
                    title(workload),
                    seen.state
                );
                sections.push(section(&headline, &status(&placed.binding, &seen)));
                sections.push(section("Policies:", &contest(&template, &policies)));
                let is_ours = Claim::on(&placed.binding.metadata).is_some()
                    && shape::is_ours(&placed.binding.spec);
                let reasoning = is_ours.then(|| explain::reasoning(&snapshot, placed));
                sections.push(section(
                    "Clusters:",
                    &clusters(&placed.binding, &seen, reasoning.as_ref()),
                ));
                sections.extend(
                    reasoning
                        .map(|it| section("A fresh placement:", &division(&placed.binding, &it))),
                );
                sections.push(section("Overrides:", &overrides(&hub, &template, placed).await?));
            }
            None => {
                let headline = format!("{} is not propagated.", title(workload));
                let held = Notice::of_deletion(&template).map(|held| held.message);
                let why = held.as_deref().unwrap_or_else(|| unbound(&template, &policies));
                sections.push(section(&headline, why));
                sections.push(section("Policies:", &contest(&template, &policies)));
            }
        }
        print(sections.join("\n\n")).map(drop)
    }
}

async fn policies(hub: &HubReader, namespace: &str) -> anyhow::Result<Vec<Policy>> {
    let mut policies: Vec<_> = hub.list(Kind::ClusterPropagationPolicy, "").await?.collect();
    if !namespace.is_empty() {
        policies.extend(hub.list::<Policy>(Kind::PropagationPolicy, namespace).await?);
    }
    Ok(policies)
}

fn section(heading: &str, body: &str) -> String {
    let lines = body.lines().map(|line| format!("\n  {}", one_line(line)));
    std::iter::once(heading.to_owned()).chain(lines).collect()
}

fn unbound(template: &Template, policies: &[Policy]) -> &'static str {
    let candidacies = explain::candidacies(template, &Vec::from_iter(policies));
    if Exclusions::default().has(template.identity()) {
        "Objects in this namespace are left out, unless `evenkeel run` is told otherwise."
    } else if candidacies.iter().any(|candidacy| candidacy.outcome == Ranking::Wins) {
        "A policy selects it, but it has no binding. See its events, and that `evenkeel run` is running."
    } else {
        "No policy selects it. Apply a propagation policy whose resourceSelectors match it."
    }
}

fn status(binding: &Binding, seen: &WorkloadRow) -> String {
    let mut lines = Vec::new();
    if let Some(record) = MoveRecord::of(binding) {
        let by = record.by.map(|mover| format!(", for the rebalancer {}", mover.name));
        let (from, to) = (Shares(&record.from), Shares(&binding.spec.clusters));
        lines.push(format!(
            "From {from} to {to}, since {:.0}{}.",
            record.since,
            by.unwrap_or_default()
        ));
    }
    lines.extend(seen.remarks().map(one_line));
    let dependents = binding.spec.required_by.iter();
    lines.extend(
        dependents.map(|other| format!("It follows the binding {}, which needs it.", other.name)),
    );
    if suspension::holds_scheduling(&binding.spec) {
        lines.push("Its binding has suspension.scheduling set.".into());
    } else if !shape::is_ours(&binding.spec) {
        lines.push(format!("It is placed by {}.", binding.spec.scheduler_name));
    }
    lines.join("\n")
}

fn contest(template: &Template, policies: &[Policy]) -> String {
    let candidacies = explain::candidacies(template, &Vec::from_iter(policies));
    if candidacies.is_empty() {
        return format!("None has a selector for the kind {}.", template.identity().kind);
    }
    let rivals = candidacies.iter().filter(|it| !matches!(it.outcome, Ranking::AsksFor(_))).count();
    let rows = candidacies.iter().take(rivals + MOST_NEAR_MISSES).map(|candidacy| {
        let metadata = &candidacy.policy.metadata;
        let kind = Kind::policy(!meta::namespace(metadata).is_empty());
        row![format!("{kind}/{}", meta::name(metadata)), candidacy.outcome]
    });
    match candidacies.len().saturating_sub(rivals + MOST_NEAR_MISSES) {
        0 => table(rows),
        more => format!("{}\nand {more} more that do not select it", table(rows)),
    }
}

fn clusters(binding: &Binding, seen: &WorkloadRow, reasoning: Option<&Reasoning>) -> String {
    let verdicts = reasoning.map_or(&[][..], |reasoning| &reasoning.verdicts);
    let mut names: Vec<_> = verdicts.iter().map(|verdict| &verdict.cluster).collect();
    names.extend(seen.clusters.iter().map(|share| &share.name));
    names.sort();
    names.dedup();
    let rows = names.into_iter().map(|name| {
        let share = seen.clusters.iter().find(|share| share.name == *name);
        let count = share.map(|share| share.count).unwrap_or_default();
        let verdict = verdicts.iter().find(|verdict| verdict.cluster == *name);
        let verdict = verdict.map_or("-".into(), |verdict| verdict.standing.to_string());
        let mut reports = binding.status.aggregated_status.iter();
        match reports.find(|it| it.cluster_name == *name && !it.applied_message.is_empty()) {
            Some(it) => row![
                name,
                count.wanted,
                count.ready,
                format!("{verdict}; not applied: {}", it.applied_message)
            ],
            None => row![name, count.wanted, count.ready, verdict],
        }
    });
    table([row!["NAME", "WANTED", "READY", "VERDICT"]].into_iter().chain(rows))
}

fn division(binding: &Binding, reasoning: &Reasoning) -> String {
    let Reasoning { strategy, term, skipped, arithmetic, step, .. } = reasoning;
    let mut lines = vec![format!("Strategy: {strategy}.")];
    let requests =
        binding.spec.replica_requirements.iter().flat_map(|it| it.resource_request.iter());
    let requests: Vec<_> = requests.map(|(name, amount)| format!("{name}={amount}")).collect();
    if !requests.is_empty() {
        lines.push(format!("Each replica requests {}.", requests.join(" ")));
    }
    let groups = skipped.iter().filter(|attempt| attempt.term.is_some());
    lines.extend(groups.map(|attempt| format!("Passed over {attempt}.")));
    lines.extend(term.iter().map(|term| format!("The group {term} fits.")));
    lines.extend(arithmetic.iter().map(sums));
    lines.push(match &step.obstacle {
        Some(obstacle) => format!("A rebalance would fail: {obstacle}."),
        None if step.moves() => format!("A rebalance would move it to {}.", Shares(&step.to)),
        None => "A rebalance would move nothing.".into(),
    });
    lines.join("\n")
}

fn sums(Arithmetic { replicas, parts }: &Arithmetic) -> String {
    let total: i128 = parts.iter().map(|part| i128::from(part.weight)).sum();
    table(parts.iter().map(|part| {
        let exact = *replicas as f64 * part.weight as f64 / total as f64;
        let sum = format!("{replicas} x {}/{total} = {exact:.2}", part.weight);
        row![part.cluster, sum, format!("gets {}", part.share)]
    }))
}

async fn overrides(
    hub: &HubReader,
    template: &Template,
    placed: &Placed,
) -> anyhow::Result<String> {
    let (name, mut rows) = (owner::work_name(template.identity()), Vec::new());
    for held in placed.holdings.iter().filter(|held| !held.leaving) {
        let key = ObjectKey::new(&names::execution_namespace(&held.cluster), &name);
        let work: Option<Work> = hub.get(Kind::Work, &key).await?;
        rows.extend(work.iter().flat_map(explain::applied_overrides).map(|applied| {
            row![
                held.cluster,
                format!("{}/{}", applied.kind, applied.policy),
                applied.changes.join(", ")
            ]
        }));
    }
    Ok(if rows.is_empty() { "None is applied.".into() } else { table(rows) })
}
