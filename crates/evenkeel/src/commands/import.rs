//! `evenkeel import`: plan, ask, store, and wait until the members' objects are the hub's.

use std::collections::BTreeSet;

use anyhow::ensure;
use evenkeel_api::{Binding, Kind, condition};
use evenkeel_core::binding::conditions::FULLY_APPLIED;
use evenkeel_core::import::{Entry, Import};
use evenkeel_core::object::{meta, secrecy, syntax};
use evenkeel_core::rebalance::plan::binds;
use evenkeel_core::report::overview::WorkloadRow;
use evenkeel_core::view::text::{name, or_dash, row};
use evenkeel_ops::import::{Proposal, Request, propose};
use evenkeel_ops::reading::HubReader;
use evenkeel_runtime::Client;

use crate::access::HubAccess;
use crate::fleet::Reach;
use crate::selection::{Filters, targets};
use crate::terminal::output::{Format, confirm, note, one_line, print, table};
use crate::terminal::plan::DryRun;
use crate::terminal::progress::{Patience, Progress};

const SHOWN_PATHS: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Such as deploy/web svc/web; a kind alone means all of that kind
    #[arg(value_name = "KIND/NAME", required_unless_present_any = ["all", "selector"])]
    objects: Vec<String>,
    /// Everything in the namespace
    #[arg(long, conflicts_with_all = ["objects", "selector"])]
    all: bool,
    /// Only objects with these labels, such as app=web
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// The policy's name, with which the overrides' names begin
    #[arg(long, default_value = "imported")]
    name: String,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    dry_run: DryRun,
    /// Print the manifests, and change nothing
    #[arg(short, long, value_name = "FORMAT", conflicts_with_all = ["no_wait", "timeout"])]
    output: Option<Format>,
    /// Print the Secrets too, with their content
    #[arg(long, requires = "output")]
    show_secrets: bool,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    hub: HubAccess,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        // An unset variable in a script must not select everything.
        ensure!(
            self.selector.as_ref().is_none_or(|it| !it.trim().is_empty()),
            "--selector is empty"
        );
        ensure!(
            syntax::cluster_name(&self.name).is_ok(),
            "--name must be at most 48 small letters, digits and dashes"
        );
        let (targets, hub) = (targets(&self.objects)?, self.hub.reader().await?);
        ensure!(
            self.selector.is_none() || targets.iter().all(|(_, name)| name.is_none()),
            "give either names or --selector, not both"
        );
        let namespace =
            &Filters { selector: None, namespace: self.namespace, all_namespaces: false }
                .namespace(&hub);
        let request = Request {
            members: &hub.members(&self.reach.clusters, namespace).await?,
            namespace,
            targets: &targets,
            labels: self.selector.as_deref().unwrap_or_default(),
            name: &self.name,
            patience: self.reach.request_timeout,
        };
        let proposal = propose(&hub, &request).await?;
        let (plan, entries) = (describe(&proposal, !targets.is_empty()), &proposal.import.entries);
        if self.dry_run.is_asked() && self.output.is_none() {
            return print(plan).map(drop);
        }
        note(plan);
        ensure!(!entries.is_empty(), "there is nothing to import in {namespace}");

        if let Some(format) = self.output {
            proposal.ensure_unrivalled()?;
            let mut manifests = proposal.manifests();
            let count = manifests.len();
            // Applied without its content, a Secret would empty the members' copies.
            manifests.retain(|it| self.show_secrets || !secrecy::is_secret(it));
            if manifests.len() < count {
                note(
                    "The Secrets are left out, and the policy takes them over once the hub has them; --show-secrets prints them.",
                );
            }
            return print(format.render_objects(&manifests)?).map(drop);
        }
        if self.yes {
            proposal.store(&hub).await?;
        } else {
            confirm("Import?")?;
            let afresh = propose(&hub, &request).await?;
            ensure!(
                afresh.manifests() == proposal.manifests(),
                "a member has changed meanwhile, and nothing was imported; run this again"
            );
            afresh.store(&hub).await?;
        }
        if !self.patience.no_wait {
            let next_step = format!("the hub goes on: see `evenkeel get -n {namespace}`");
            self.patience.bear(taken_over(&hub, namespace, entries), &next_step).await?;
        }
        entries.iter().try_for_each(|it| {
            print(one_line(&format!("{} imported", name(&it.workload)))).map(drop)
        })
    }
}

async fn taken_over(hub: &HubReader, namespace: &str, entries: &[Entry]) -> anyhow::Result<()> {
    let (mirror, mut progress) =
        (hub.mirror::<Binding>(Kind::ResourceBinding, namespace).await?, Progress::new());
    loop {
        let bindings = Vec::from_iter(mirror.all());
        let mut waits = Vec::new();
        for Entry { workload, sizes, .. } in entries {
            let binding = bindings.iter().find(|it| binds(it, workload));
            let has_it = |cluster: &String| {
                binding
                    .iter()
                    .flat_map(|it| &it.status.aggregated_status)
                    .any(|it| it.applied && it.cluster_name == *cluster)
            };
            if !sizes.keys().all(has_it)
                || !binding
                    .is_some_and(|it| condition::is_true(&it.status.conditions, FULLY_APPLIED))
            {
                waits.push((
                    workload,
                    binding.map(|it| WorkloadRow::of(it).message).unwrap_or_default(),
                ));
            }
        }
        if waits.is_empty() {
            return Ok(());
        }
        let details = waits
            .iter()
            .filter(|(_, why)| !why.is_empty())
            .map(|(it, why)| format!("{}: {why}", name(it)));
        progress.show(
            format!("{} of {} taken over", entries.len() - waits.len(), entries.len()),
            details.collect(),
        );
        hub.changed().await;
    }
}

/// What owners have made is listed one by one only where it `was_named`.
fn describe(
    Proposal { import, namespace, unread, untried, .. }: &Proposal,
    was_named: bool,
) -> String {
    let Import { entries, policies, skipped, derived, writers } = import;
    let mut parts = Vec::new();
    if !entries.is_empty() {
        parts.push(table(
            [row!["OBJECT", "CLUSTERS", "DIFFERS IN"]]
                .into_iter()
                .chain(entries.iter().map(entry_row)),
        ));
    }
    let made = derived
        .iter()
        .filter(|_| was_named)
        .map(|(it, maker)| row![name(it), format!("{maker} has made it")]);
    let left = Vec::from_iter(skipped.iter().map(|(it, why)| row![name(it), why]).chain(made));
    if !left.is_empty() {
        parts.push(table([row!["NOT IMPORTED", "BECAUSE"]].into_iter().chain(left)));
    }

    let list = |names: BTreeSet<String>| Vec::from_iter(names).join(", ");
    let mut lines = Vec::new();
    if !derived.is_empty() && !was_named {
        let kinds = derived.iter().map(|(it, _)| it.kind.clone()).collect();
        lines.push(format!(
            "Left to Kubernetes or to their owners, which made them: {} objects ({}).",
            derived.len(),
            list(kinds)
        ));
    }
    for member in BTreeSet::from_iter(unread.iter().map(|(_, member)| member)) {
        let kinds =
            unread.iter().filter(|(_, it)| it == member).map(|(kind, _)| kind.clone()).collect();
        lines.push(format!("Not read in {member}, where you may not list them: {}.", list(kinds)));
    }
    if !entries.is_empty() {
        if *untried > 0 {
            lines.push(format!("The hub would not try out {untried} of the objects for you, and may yet refuse one."));
        }
        let writers =
            list(writers.iter().filter(|it| *it != Client::FIELD_MANAGER).cloned().collect());
        if !writers.is_empty() {
            lines.push(format!("So far written by {writers}. Point those at the hub, which will undo their edits in a member."));
        }
        lines.extend(
            namespace.iter().map(|_| {
                "The namespace is made on the hub, and in any member that lacks it.".into()
            }),
        );
        let overrides = entries.iter().filter(|it| it.overrides.is_some()).count();
        let names = policies.iter().map(|it| meta::name(&it.metadata).to_owned()).collect();
        lines.push(format!(
            "Plan: {} to import, {overrides} of them with an override, under {}. No pod restarts, and no size or port changes.",
            entries.len(),
            list(names)
        ));
    }
    parts.extend(
        (!lines.is_empty()).then(|| Vec::from_iter(lines.iter().map(|it| one_line(it))).join("\n")),
    );
    if parts.is_empty() { "No object was found.".into() } else { parts.join("\n\n") }
}

fn entry_row(Entry { workload, sizes, overrides, .. }: &Entry) -> Vec<String> {
    let share = |(cluster, size): (&String, &Option<i32>)| {
        size.map_or(cluster.clone(), |size| format!("{cluster}={size}"))
    };
    let rules = overrides.iter().flat_map(|it| &it.spec.override_rules);
    let paths = BTreeSet::from_iter(
        rules.flat_map(|it| &it.overriders.plaintext).map(|it| it.path.as_str()),
    );
    let more =
        (paths.len() > SHOWN_PATHS).then(|| format!("and {} more", paths.len() - SHOWN_PATHS));
    let paths =
        Vec::from_iter(paths.into_iter().take(SHOWN_PATHS).chain(more.as_deref())).join(" ");
    row![name(workload), Vec::from_iter(sizes.iter().map(share)).join(" "), or_dash(&paths)]
}
