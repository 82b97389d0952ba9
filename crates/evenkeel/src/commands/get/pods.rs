//! `evenkeel get pods`: the members' pods, in the columns that their own servers give kubectl.

use anyhow::ensure;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::view::text::{row, title};
use evenkeel_ops::reading::HubReader;
use evenkeel_ops::reading::members::{Member, Row, Table};
use evenkeel_ops::reading::pods::pod_kind;
use serde_json::json;

use crate::fleet::Reach;
use crate::selection::{Filters, Selection, targets};
use crate::terminal::listing::{Item, Listing};

/// `words` are pods' names, or one workload as `KIND/NAME`.
pub(super) async fn list(
    hub: &HubReader,
    words: &[String],
    filters: Filters,
    reach: &Reach,
    mut listing: Listing,
) -> anyhow::Result<()> {
    let (workload, names) =
        if words.iter().any(|it| it.contains('/')) { (words, &[][..]) } else { (&[][..], words) };
    let selection = Selection::new(hub, &targets(workload)?, filters).await?;
    let (namespace, subject) = (selection.namespace.as_str(), selection.subject()?);
    let mut fleet =
        reach.fleet(hub, namespace, subject.as_ref().filter(|_| !listing.watches)).await?;
    let _watches = listing.watches.then(|| fleet.heed(hub, &pod_kind(), namespace));

    let read = async |member: &Member| {
        let Some(subject) = &subject else {
            return member
                .table(&pod_kind(), namespace, selection.selector.as_deref().unwrap_or_default())
                .await;
        };
        let Some(lineage) = subject.lineage(member).await? else { return Ok(Table::default()) };
        lineage.table(member).await
    };
    let mut items = Vec::<(String, Item)>::new();
    loop {
        let answers = fleet.ask(read).await;
        // A member's silence does not mean that its pods have gone.
        items.retain(|(member, _)| fleet.is_missing(member));
        let skipped = usize::from(!namespace.is_empty());
        for (member, table) in answers.iter().filter(|(_, table)| !table.rows.is_empty()) {
            let is_wide = listing.is_wide();
            let header = table.header(is_wide).map(str::to_uppercase);
            listing.header =
                row!["NAMESPACE", "CLUSTER"].into_iter().chain(header).skip(skipped).collect();
            for line @ Row { object, .. } in &table.rows {
                let (pod, cluster) = (Identity::of(object), &member.name);
                if names.is_empty() || names.iter().any(|name| name == pod.name) {
                    let cells =
                        row![pod.namespace, cluster].into_iter().chain(table.cells(line, is_wide));
                    let (id, name) = (
                        format!("pod/{} in {} of {cluster}", pod.name, pod.namespace),
                        format!("{cluster} pod/{}", pod.name),
                    );
                    let data = json!({"cluster": cluster, "pod": object});
                    items.push((
                        cluster.clone(),
                        Item::new(id, name, cells.skip(skipped).collect(), &data),
                    ));
                }
            }
        }
        let shown = Vec::from_iter(items.iter().map(|(_, item)| item.clone()));
        let is_empty = shown.is_empty();
        if names.is_empty() && fleet.ensure_all_answered().is_ok() {
            listing.if_empty(&shown, || match &subject {
                Some(it) => format!("No member has a pod of {}.", title(&it.workload)),
                None => format!("No pods were found {}.", selection.whereabouts()),
            });
        }
        if !listing.show(shown)? {
            fleet.ensure_all_answered()?;
            ensure!(
                names.is_empty() || !is_empty,
                "no member has the pod {} {}",
                names.join(", "),
                selection.whereabouts()
            );
            return Ok(());
        }
        fleet.changed(hub).await;
    }
}
