//! `evenkeel logs`: the logs of a workload's pods in every member, each line with where it is from.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, IsTerminal};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use evenkeel_api::duration;
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::view::logs::Containers;
use evenkeel_ops::reading::members::Member;
use evenkeel_ops::reading::pods::pod_kind;
use futures::stream::FuturesUnordered;
use futures::{AsyncBufReadExt, AsyncReadExt, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, LogParams};
use serde_json::Value;

use crate::fleet::Reach;
use crate::selection::OneObject;
use crate::terminal::output::{Reader, note, one_line, print, title};

/// A longer line is printed in pieces.
const LONGEST_LINE: u64 = 1 << 20;
const OPENS_WITHIN: Duration = Duration::from_secs(20);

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

/// One run of one container.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    cluster: String,
    pod: String,
    container: String,
    /// The pod's UID, and how often the container has restarted.
    run: (String, i64),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&format!("[{}/{}/{}]", self.cluster, self.pod, self.container)))
    }
}

/// Which containers' logs are read, and how.
struct Reading {
    namespace: String,
    params: LogParams,
    containers: Containers,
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
        let mut pods = fleet.ask(find).await;
        if pods.iter().all(|(_, pods)| pods.is_empty()) {
            fleet.ensure_all_answered()?;
            // It may be about to start, unless its name is mistyped.
            let is_awaited = self.follow && selection.template(&hub, &workload).await.is_ok();
            ensure!(is_awaited, "no member has a pod of {}", title(&workload));
        }

        if !self.follow {
            let mut failed = 0;
            for (member, source, waits) in reading.sources(&pods) {
                let outcome = match waits {
                    Some(why) => Err(anyhow!(why)),
                    None => reading.print(member, &source, None).await,
                };
                match outcome {
                    Ok(Reader::Gone) => return Ok(()),
                    Ok(Reader::Listening) => {}
                    Err(error) => {
                        note(one_line(&format!("Warning: {source} {error:#}")));
                        failed += 1;
                    }
                }
            }
            fleet.ensure_all_answered()?;
            ensure!(failed == 0, "{failed} of the logs could not be read");
            return Ok(());
        }

        let _watches = fleet.heed(&hub, &pod_kind(), &reading.namespace);
        let (mut begun, mut told, mut streams) =
            (BTreeSet::new(), BTreeSet::new(), FuturesUnordered::new());
        loop {
            let sources = reading.sources(&pods);
            for (member, source, waits) in
                sources.iter().filter(|it| !begun.contains(&it.1)).cloned().collect::<Vec<_>>()
            {
                let is_full = streams.len() >= self.max_log_requests;
                match waits.or(is_full.then(|| "is not followed: raise --max-log-requests".into()))
                {
                    Some(why) if told.insert(source.clone()) => {
                        note(one_line(&format!("{source} {why}")))
                    }
                    Some(_) => {}
                    None => {
                        begun.insert(source.clone());
                        streams.push(reading.follow(member.clone(), source));
                    }
                }
            }
            let mut looking = pin!(async {
                fleet.changed(&hub).await;
                fleet.ask(find).await
            });
            pods = loop {
                tokio::select! {
                    found = &mut looking => break found,
                    Some(reader) = streams.next() => if reader == Reader::Gone {
                        return Ok(());
                    },
                }
            };
        }
    }
}

impl Reading {
    /// Each with why it has no log, if it has none.
    fn sources<'a>(
        &self,
        pods: &'a [(Member, Vec<Value>)],
    ) -> Vec<(&'a Member, Source, Option<String>)> {
        let mut sources = Vec::new();
        for (member, pod) in
            pods.iter().flat_map(|(member, pods)| pods.iter().map(move |pod| (member, pod)))
        {
            let Identity { name, .. } = Identity::of(pod);
            let uid = pod.pointer("/metadata/uid").map(Value::to_string).unwrap_or_default();
            for log in self.containers.logs(pod, self.params.previous) {
                let source = Source {
                    cluster: member.name.clone(),
                    pod: name.into(),
                    container: log.container.into(),
                    run: (uid.clone(), log.restarts),
                };
                sources.push((member, source, log.lack));
            }
        }
        sources
    }

    /// Until the run ends. A stream that breaks is taken up again from that moment.
    async fn follow(&self, member: Member, source: Source) -> Reader {
        let (mut since, mut has_complained) = (None, false);
        loop {
            let error = match self.print(&member, &source, since).await {
                Ok(reader) => return reader,
                Err(error) => error,
            };
            let has_streamed = error.is::<io::Error>();
            if has_streamed || !has_complained {
                note(one_line(&format!("Warning: {source} {error:#}")));
            }
            if matches!(error.downcast_ref(), Some(Refused(400..500))) {
                return Reader::Listening;
            }
            (since, has_complained) = (has_streamed.then(Timestamp::now).or(since), true);
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    async fn print(
        &self,
        member: &Member,
        source: &Source,
        since: Option<Timestamp>,
    ) -> anyhow::Result<Reader> {
        let mut params =
            LogParams { container: Some(source.container.clone()), ..self.params.clone() };
        if since.is_some() {
            (params.since_time, params.since_seconds, params.tail_lines) = (since, None, None);
        }
        let connection = member.client.kube_for_a_stream();
        let pods = Api::<Pod>::namespaced(kube::Client::clone(&connection), &self.namespace);
        let opened =
            tokio::time::timeout(OPENS_WITHIN, pods.log_stream(&source.pod, &params)).await;
        let mut log = pin!(match opened.map_err(|_| anyhow!("no answer in {OPENS_WITHIN:?}"))? {
            Err(kube::Error::Api(status)) =>
                return Err(anyhow!(Refused(status.code)).context(status.message)),
            opened => opened?,
        });
        let (mut line, is_terminal) = (Vec::new(), io::stdout().is_terminal());
        while (&mut log).take(LONGEST_LINE).read_until(b'\n', &mut line).await? > 0 {
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_end_matches(['\r', '\n']);
            // A pod must not steer the terminal.
            let text = if is_terminal {
                text.replace(|it: char| it.is_control() && it != '\t', " ")
            } else {
                text.into()
            };
            if print(format_args!("{source} {text}"))? == Reader::Gone {
                return Ok(Reader::Gone);
            }
            line.clear();
        }
        Ok(Reader::Listening)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("status {0}")]
struct Refused(u16);
