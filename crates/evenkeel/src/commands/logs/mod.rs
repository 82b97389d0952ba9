//! `evenkeel logs`: the logs of a workload's pods in every member, each line with where it is from.

mod follow;
mod reading;

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use evenkeel_api::duration;
use evenkeel_core::view::logs::Containers;
use evenkeel_core::view::text::title;
use evenkeel_ops::reading::members::Member;
use evenkeel_ops::reading::pods::pod_kind;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::LogParams;

use self::follow::Following;
use self::reading::{Log, Reading};
use crate::fleet::Reach;
use crate::selection::OneObject;
use crate::terminal::output::{Reader, note, one_line};

/// So that pods on nodes that do not answer are waited for together.
const OPENED_AT_ONCE: usize = 50;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    object: OneObject,
    /// Keep running, also for pods that start later
    #[arg(short, long, conflicts_with = "previous")]
    follow: bool,
    /// The container [default: the pod's default one, or else its first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Every container, those that initialize the pod too
    #[arg(long, conflicts_with = "container")]
    all_containers: bool,
    /// Of each container's last run before this one
    #[arg(short, long)]
    previous: bool,
    /// Only so many of each container's latest lines; -1 is all
    #[arg(long, value_name = "COUNT", default_value_t = -1, allow_negative_numbers = true)]
    tail: i64,
    /// Only lines newer than this
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_positive)]
    since: Option<Duration>,
    /// Give each line's time
    #[arg(long)]
    timestamps: bool,
    /// The most containers that are followed at once
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    max_log_requests: usize,
    #[command(flatten)]
    reach: Reach,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (hub, selection, workload) = self.object.or_pod().select("workload or pod").await?;
        let subject = selection.subject()?.context("no object is named")?;
        let params = LogParams {
            follow: self.follow,
            previous: self.previous,
            since_seconds: self.since.map(|it| it.as_secs().max(1).cast_signed()),
            tail_lines: Some(self.tail).filter(|count| *count >= 0),
            timestamps: self.timestamps,
            ..LogParams::default()
        };
        let reading = &Reading {
            namespace: workload.namespace.clone(),
            params,
            patience: self.reach.request_timeout,
            containers: match self.container {
                Some(name) => Containers::Named(name),
                None if self.all_containers => Containers::All,
                None => Containers::Default,
            },
        };
        let mut fleet = self
            .reach
            .fleet(&hub, &reading.namespace, Some(&subject).filter(|_| !self.follow))
            .await?;
        let find = async |member: &Member| match subject.lineage(member).await? {
            Some(lineage) => lineage.pods(member).await,
            None => Ok(Vec::new()),
        };
        let pods = fleet.ask(find).await;
        if pods.iter().all(|(_, pods)| pods.is_empty()) {
            fleet.ensure_all_answered()?;
            // It may be about to start, unless its name is mistyped.
            let is_awaited = self.follow && selection.template(&hub, &workload).await.is_ok();
            ensure!(is_awaited, "no member has a pod of {}", title(&workload));
        }

        if !self.follow {
            let printed = print_all(reading, reading.logs(&pods)).await;
            return fleet.ensure_all_answered().and(printed);
        }

        let _watches = fleet.heed(&hub, &pod_kind(), &reading.namespace);
        let (mut following, mut pods) = (Following::new(reading, self.max_log_requests), pods);
        loop {
            following.take_up(reading.logs(&pods));
            let looking = async {
                fleet.changed(&hub).await;
                fleet.ask(find).await
            };
            tokio::select! {
                found = looking => pods = found,
                () = following.until_nobody_reads() => return Ok(()),
            }
        }
    }
}

/// One log after the other.
async fn print_all(reading: &Reading, logs: Vec<Log>) -> anyhow::Result<()> {
    // As tasks, which go on while this one waits for a pager.
    let open = |log: Log| {
        let reading = reading.clone();
        tokio::spawn(async move {
            match &log.lack {
                Some(why) => (Err(anyhow!(why.clone())), log),
                None => (reading.open(&log, None).await, log),
            }
        })
    };
    let (mut opened, mut failed) = (stream::iter(logs).map(open).buffered(OPENED_AT_ONCE), 0);
    while let Some((lines, Log { source, .. })) = opened.try_next().await? {
        match async { reading.print(&source, lines?).await }.await {
            Ok(Reader::Gone) => break,
            Ok(Reader::Listening) => {}
            Err(error) => {
                note(one_line(&format!("Warning: {source} {error:#}")));
                failed += 1;
            }
        }
    }
    ensure!(failed == 0, "{failed} of the logs could not be read");
    Ok(())
}
