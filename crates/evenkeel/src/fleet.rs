//! Which members a command asks, and what it says of those that do not answer.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use evenkeel_api::{Binding, Kind, ObjectKey, WorkloadReference, duration};
use evenkeel_ops::reading::members::{self, Answers, Member};
use evenkeel_ops::reading::pods::Lineage;
use evenkeel_ops::reading::{HubReader, if_allowed};
use evenkeel_runtime::{ServedKind, Task, WatchFilter};
use tokio::time::{sleep, timeout};

use crate::terminal::output::{note, one_line};

const ASK_AT_MOST_EVERY: Duration = Duration::from_secs(1);
const ASK_AT_LEAST_EVERY: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(next_help_heading = "Members")]
pub(crate) struct Reach {
    /// Only this cluster; can be repeated
    #[arg(long = "cluster", value_name = "CLUSTER", value_delimiter = ',')]
    pub(crate) clusters: Vec<String>,
    /// How long a member has to begin its answer
    #[arg(long, value_name = "DURATION", default_value = "4s", value_parser = duration::parse_positive)]
    pub(crate) request_timeout: Duration,
}

/// A workload, with its kind as the hub serves it.
pub(crate) struct Subject {
    pub(crate) workload: WorkloadReference,
    pub(crate) kind: ServedKind,
}

impl Subject {
    pub(crate) async fn lineage(&self, member: &Member) -> anyhow::Result<Option<Lineage>> {
        Lineage::find(member, &self.kind, &self.workload).await
    }
}

/// The members that one command asks.
pub(crate) struct Fleet {
    pub(crate) members: Vec<Member>,
    pub(crate) patience: Duration,
    /// Those that have not answered the last question, with why.
    missing: BTreeMap<String, String>,
}

impl Reach {
    /// About one `subject`, a command that ends asks only the members that have it.
    pub(crate) async fn fleet(
        &self,
        hub: &HubReader,
        namespace: &str,
        subject: Option<&Subject>,
    ) -> anyhow::Result<Fleet> {
        let mut members = hub.members(&self.clusters, namespace).await?;
        if let Some(Subject { workload, kind }) = subject.filter(|_| self.clusters.is_empty()) {
            let key = ObjectKey::new(&workload.namespace, &workload.name).binding(&workload.kind);
            let binding =
                if_allowed(hub.get::<Binding>(Kind::binding(kind.namespaced), &key).await)?
                    .flatten();
            if let Some(holders) =
                binding.as_ref().map(members::holders).filter(|it| !it.is_empty())
            {
                members.retain(|member| holders.contains(&member.name));
            }
        }
        Ok(Fleet { members, patience: self.request_timeout, missing: BTreeMap::new() })
    }
}

impl Fleet {
    pub(crate) async fn ask<T>(
        &mut self,
        ask: impl AsyncFn(&Member) -> anyhow::Result<T>,
    ) -> Vec<(Member, T)> {
        let answers = members::ask_all(&self.members, self.patience, ask).await;
        self.take(answers)
    }

    /// Tells of each member that has ceased to answer, or has begun again.
    pub(crate) fn take<T>(&mut self, Answers { given, missing }: Answers<T>) -> Vec<(Member, T)> {
        for (name, why) in missing.iter().filter(|(name, _)| !self.missing.contains_key(name)) {
            note(one_line(&format!("Warning: {name} is left out: {why}")));
        }
        for (member, _) in given.iter().filter(|(it, _)| self.missing.contains_key(&it.name)) {
            note(format!("{} answers again.", member.name));
        }
        self.missing = missing.into_iter().collect();
        given
    }

    /// Has [`Self::changed`] return when an object of the kind changes in any member.
    pub(crate) fn heed(&self, hub: &HubReader, kind: &ServedKind, namespace: &str) -> Vec<Task> {
        let filter = WatchFilter { namespace: Some(namespace.into()), ..WatchFilter::default() };
        self.members.iter().map(|member| hub.heed(member.remote(kind), filter.clone())).collect()
    }

    /// Waits until it is worth asking again. No watch tells that a member has fallen silent.
    pub(crate) async fn changed(&self, hub: &HubReader) {
        tokio::join!(timeout(ASK_AT_LEAST_EVERY, hub.changed()), sleep(ASK_AT_MOST_EVERY)).1
    }

    pub(crate) fn is_missing(&self, member: &str) -> bool {
        self.missing.contains_key(member)
    }

    /// So that a script does not take a part for the whole.
    pub(crate) fn ensure_all_answered(&self) -> anyhow::Result<()> {
        let names = Vec::from_iter(self.missing.keys().map(String::as_str));
        ensure!(names.is_empty(), "this leaves out {}", names.join(", "));
        Ok(())
    }
}
