//! `evenkeel diff`: how each member's copy differs from what the hub wants there.

use std::collections::BTreeSet;

use anyhow::ensure;
use evenkeel_api::{Binding, Kind, WorkloadReference};
use evenkeel_core::binding::shape::workload_of;
use evenkeel_core::view::diff::CopyDiff;
use evenkeel_core::view::text::title;
use evenkeel_core::work::difference::FieldChange;
use evenkeel_ops::diff::compare;
use serde_json::{Value, json};

use crate::access::HubAccess;
use crate::fleet::Reach;
use crate::selection::{Filters, Selection, targets};
use crate::terminal::output::{Format, note, one_line, print};

/// `-o json` has the whole of a longer value.
const SHOWN_CHARACTERS: usize = 400;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Such as deploy or deploy/web [default: everything that is propagated]
    #[arg(value_name = "KIND[/NAME]")]
    objects: Vec<String>,
    /// Print data in place of lines
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    hub: HubAccess,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let hub = self.hub.reader().await?;
        let selection = Selection::new(&hub, &targets(&self.objects)?, self.filters).await?;
        let mut bindings =
            Vec::from_iter(hub.list::<Binding>(Kind::ResourceBinding, &selection.namespace).await?);
        if selection.reaches_cluster_scope() {
            bindings.extend(hub.list::<Binding>(Kind::ClusterResourceBinding, "").await?);
        }
        let mut workloads = BTreeSet::from_iter(
            selection.filter(&hub, bindings.iter()).await?.into_iter().map(workload_of),
        );
        for named in &selection.named {
            if workloads.insert(named.clone()) {
                selection.template(&hub, named).await?;
            }
        }

        let (mut fleet, workloads) =
            (self.reach.fleet(&hub, &selection.namespace, None).await?, Vec::from_iter(workloads));
        let answers = compare(&hub, &fleet.members, &workloads, fleet.patience).await?;
        let answers = fleet.take(answers);
        let copies = answers.iter().flat_map(|(member, all)| {
            all.iter().map(|(workload, diff)| (*workload, member.name.as_str(), diff))
        });
        let mut copies = Vec::from_iter(copies);
        let compared = copies.len();
        copies.retain(|(_, _, diff)| !diff.is_empty());
        copies.sort_by_key(|(workload, cluster, _)| (*workload, *cluster));
        match self.output {
            Some(format) => {
                let item = |(workload, cluster, diff): &(_, _, _)| json!({"workload": workload, "cluster": cluster, "diff": diff});
                print(format.render(&json!({"items": Vec::from_iter(copies.iter().map(item))}))?)?;
            }
            None => copies.iter().try_for_each(|(workload, cluster, diff)| {
                print(describe(workload, cluster, diff)).map(drop)
            })?,
        }
        fleet.ensure_all_answered()?;
        ensure!(compared > 0, "nothing that matches is propagated {}", selection.whereabouts());
        ensure!(copies.is_empty(), "{} of {compared} copies differ", copies.len());
        note(format!("Every copy is as wanted: {compared} compared."));
        Ok(())
    }
}

fn describe(workload: &WorkloadReference, cluster: &str, diff: &CopyDiff) -> String {
    let shown = |sign: char, value: &Value| {
        let text = value.to_string();
        let more = if text.chars().count() > SHOWN_CHARACTERS { "..." } else { "" };
        format!("  {sign} {text:.SHOWN_CHARACTERS$}{more}")
    };
    let fault = diff.fault.as_ref().map(|fault| format!(" {fault}")).unwrap_or_default();
    let mut lines = vec![format!("{}, in {cluster}:{fault}", title(workload))];
    for FieldChange { path, found, wanted } in &diff.changes {
        lines.push(format!("  {path}"));
        lines.extend(
            found.iter().map(|it| shown('-', it)).chain(wanted.iter().map(|it| shown('+', it))),
        );
    }
    lines.extend(diff.cause.iter().map(|cause| format!("  Why: {cause}")));
    Vec::from_iter(lines.iter().map(|line| one_line(line))).join("\n")
}
