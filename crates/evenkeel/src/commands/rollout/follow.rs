//! Following a release to its end.

use anyhow::{Context, bail};
use evenkeel_api::{Binding, Kind};
use evenkeel_core::rollout::Phase;
use evenkeel_core::view::release::{self, ReleaseView};
use evenkeel_core::view::text::{arguments, or_dash, title};
use evenkeel_ops::reading::Mirror;
use evenkeel_runtime::WatchFilter;

use super::Found;
use crate::terminal::output::{Format, block, one_line, print};
use crate::terminal::progress::{Patience, Progress};

/// The end that counts as success.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    Complete,
    RolledBack,
}

impl Found {
    pub(super) async fn follow(
        &self,
        aim: Aim,
        patience: &Patience,
        format: Option<Format>,
    ) -> anyhow::Result<()> {
        let next_step =
            format!("it goes on: see `evenkeel rollout status {}`", arguments(&self.workload));
        let view = if patience.no_wait {
            self.view(&self.binding().await?)?
        } else {
            let mirror = self
                .hub
                .mirror_matching(Kind::ResourceBinding, WatchFilter::named(&self.key()))
                .await?;
            patience.bear(self.ended(&mirror, aim), &next_step).await?
        };
        let headline = format!("{}: {}", title(&self.workload), one_line(&view.message));
        print(match format {
            Some(format) => format.render(&view)?,
            None => format!("{headline}\n{}", block(&release::clusters(&view.clusters))),
        })?;
        match (view.phase, aim) {
            (Phase::RolledBack, Aim::RolledBack) => Ok(()),
            (Phase::Failed | Phase::RolledBack, _) => {
                bail!("revision {} has failed", view.revision)
            }
            (_, Aim::RolledBack) => {
                bail!("nothing was rolled back; see the events of {}", title(&self.workload))
            }
            _ => Ok(()),
        }
    }

    fn view(&self, binding: &Binding) -> anyhow::Result<ReleaseView> {
        ReleaseView::of(binding, self.template.meta.generation).with_context(|| self.all_at_once())
    }

    async fn ended(&self, mirror: &Mirror<Binding>, aim: Aim) -> anyhow::Result<ReleaseView> {
        let mut progress = Progress::new();
        loop {
            match mirror.all().next() {
                None => progress.show(
                    format!("Waiting for a policy to select {}.", title(&self.workload)),
                    Vec::new(),
                ),
                Some(binding) => {
                    let view = self.view(&binding)?;
                    if view.is_over && (aim == Aim::Complete || !view.is_restoring) {
                        return Ok(view);
                    }
                    progress.show(one_line(&view.message), stages(&view));
                }
            }
            self.hub.changed().await;
        }
    }
}

/// A line for each stage, with its clusters.
fn stages(view: &ReleaseView) -> Vec<String> {
    let members = |stage: &str| {
        let own = view.clusters.iter().filter(|it| it.stage == stage);
        Vec::from_iter(own.map(|it| format!("{} {:?} on {}", it.name, it.state, it.revision)))
            .join(", ")
    };
    match view.stages[..] {
        [] => vec![members("")],
        _ => view
            .stages
            .iter()
            .map(|it| format!("{} ({:?}): {}", it.name, it.state, or_dash(&members(&it.name))))
            .collect(),
    }
}
