//! `evenkeel rollout`: following a workload's release, and steering it.

mod follow;

use anyhow::{Context, bail, ensure};
use evenkeel_api::{Binding, Kind, ObjectKey, WorkloadReference};
use evenkeel_core::interpret::kinds::Rolling;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::rollout::{Number, ReleaseRecord, Steering};
use evenkeel_core::view::release;
use evenkeel_core::view::text::{arguments, title};
use evenkeel_ops::reading::HubReader;
use evenkeel_ops::rollout;
use serde_json::json;

use self::follow::Aim;
use crate::selection::OneObject;
use crate::terminal::output::{Format, block, print};
use crate::terminal::progress::Patience;

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// Follow a release stage by stage, and fail if it does
    Status {
        #[command(flatten)]
        object: OneObject,
        /// Print the release's status in place of a table
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
        #[command(flatten)]
        patience: Patience,
    },
    /// List the revisions that are kept
    History {
        #[command(flatten)]
        object: OneObject,
        /// Print data in place of a table
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Let the latest revision into the stage that awaits approval
    Approve {
        #[command(flatten)]
        object: OneObject,
        /// Approve this stage, also before the release has reached it
        #[arg(long, value_name = "STAGE")]
        stage: Option<String>,
        /// Approve no stage, but let this revision's clusters start whatever is unavailable
        #[arg(long, conflicts_with = "stage")]
        ignore_budget: bool,
        /// Refuse unless this is the latest revision
        #[arg(long, value_name = "REVISION")]
        revision: Option<String>,
    },
    /// Start no further cluster, for this edit or a later one
    Pause(OneObject),
    /// End a pause, or try a failed release again
    Resume(OneObject),
    /// Give up the release under way, and restore the last good revision in the members
    Abort {
        #[command(flatten)]
        object: OneObject,
        #[command(flatten)]
        patience: Patience,
    },
    /// Restore an earlier revision in the members, leaving the hub's object as it is
    Undo {
        #[command(flatten)]
        object: OneObject,
        /// One that was complete [default: the last before the latest]
        #[arg(long, value_name = "REVISION")]
        to_revision: Option<Number>,
        #[command(flatten)]
        patience: Patience,
    },
}

/// A workload that has been found on its hub.
struct Found {
    hub: HubReader,
    workload: WorkloadReference,
    template: Template,
}

impl Verb {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Status { object, output, patience } => {
                Found::new(object).await?.follow(Aim::Complete, &patience, output).await
            }
            Self::History { object, output } => history(&Found::new(object).await?, output).await,
            Self::Approve { object, stage, ignore_budget, revision } => {
                let steering =
                    if ignore_budget { Steering::IgnoreBudget } else { Steering::Approve(stage) };
                Found::new(object).await?.steer(steering, revision.as_deref()).await
            }
            Self::Pause(object) => Found::new(object).await?.steer(Steering::Pause, None).await,
            Self::Resume(object) => Found::new(object).await?.steer(Steering::Resume, None).await,
            Self::Abort { object, patience } => {
                Found::new(object).await?.roll_back(Steering::Abort, &patience).await
            }
            Self::Undo { object, to_revision, patience } => {
                Found::new(object).await?.roll_back(Steering::Undo(to_revision), &patience).await
            }
        }
    }
}

impl Found {
    async fn new(object: OneObject) -> anyhow::Result<Self> {
        let (hub, selection, workload) = object.select("workload").await?;
        ensure!(
            Rolling::named(&workload.api_version, &workload.kind).is_some(),
            "a {} has no releases: only a Deployment, a StatefulSet or a DaemonSet does",
            workload.kind
        );
        let template = selection.template(&hub, &workload).await?;
        Ok(Self { hub, workload, template })
    }

    fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.workload.namespace, &self.workload.name).binding(&self.workload.kind)
    }

    async fn binding(&self) -> anyhow::Result<Binding> {
        let found = self.hub.get(Kind::ResourceBinding, &self.key()).await?;
        found.with_context(|| {
            format!(
                "{} is not propagated; see `evenkeel explain {}`",
                title(&self.workload),
                arguments(&self.workload)
            )
        })
    }

    fn all_at_once(&self) -> String {
        format!(
            "{} gets each edit in every cluster at once, as it is not Divided and has no RolloutPolicy; \
             `kubectl rollout status` follows that",
            title(&self.workload)
        )
    }

    /// `revision` is the one that the person means, if they have said.
    async fn steer(&self, steering: Steering, revision: Option<&str>) -> anyhow::Result<()> {
        let (binding, workload) = (self.binding().await?, title(&self.workload));
        let latest = binding.status.release.as_ref().map(|it| it.revision.as_str());
        ensure!(latest.is_some() || steering == Steering::Resume, self.all_at_once());
        let latest = latest.unwrap_or_default();
        ensure!(
            revision.is_none_or(|it| it == latest),
            "the latest revision of {workload} is {latest}"
        );
        let done = steering.describe(&binding);
        rollout::steer(&self.hub, &binding, &steering)
            .await
            .with_context(|| format!("cannot steer {workload}"))?;
        print(format!("{workload}: {done}")).map(drop)
    }

    async fn roll_back(&self, steering: Steering, patience: &Patience) -> anyhow::Result<()> {
        self.steer(steering, None).await?;
        if patience.no_wait { Ok(()) } else { self.follow(Aim::RolledBack, patience, None).await }
    }
}

async fn history(found: &Found, format: Option<Format>) -> anyhow::Result<()> {
    let binding = found.binding().await?;
    let Some(record) = ReleaseRecord::of(&binding) else {
        bail!("{} has no RolloutPolicy, so no revisions are kept", title(&found.workload));
    };
    let text = match format {
        Some(format) => {
            let item = |it: &evenkeel_core::rollout::Entry| {
                let clusters = release::holders(&binding, &record, it.revision);
                json!({"revision": it.revision, "at": it.at, "outcome": it.outcome, "clusters": clusters, "change": it.change})
            };
            format.render(&json!({"items": Vec::from_iter(record.history.iter().map(item))}))?
        }
        None => block(&release::history(&binding, &record)),
    };
    print(text).map(drop)
}
