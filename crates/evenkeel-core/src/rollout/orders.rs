//! Steering a release by annotations on its binding, which Git does not own.

use std::fmt;

use evenkeel_api::Binding;
use evenkeel_api::keys::annotation::{ABORTED, APPROVED, IGNORE_BUDGET, PAUSED, RETRIED};

use super::{Number, Outcome, ReleaseRecord};
use crate::object::meta;

/// The orders that stand until someone takes them back.
#[derive(Clone, Copy, Default)]
pub(crate) struct Orders<'a> {
    pub(crate) is_paused: bool,
    approved: &'a str,
    ignores_budget: &'a str,
}

/// Leave for one revision to enter one stage.
#[derive(Clone, Copy, Debug)]
pub struct Approval<'a> {
    pub revision: Number,
    pub stage: &'a str,
}

/// What a person asks of the latest release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Steering {
    Pause,
    /// Ends a pause, or else tries a failed release again.
    Resume,
    /// The named stage, or the one that is waiting.
    Approve(Option<String>),
    IgnoreBudget,
    /// Rolls back a release that is not complete.
    Abort,
    /// Rolls back to this revision, or to the last good one before the latest.
    Undo(Option<Number>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SteeringError {
    #[error("no earlier revision is kept without a RolloutPolicy; edit the workload back instead")]
    NoPolicy,
    #[error("no stage awaits approval")]
    NothingToApprove,
    #[error("the release has no stage {0:?}")]
    NoSuchStage(String),
    #[error("no release is under way")]
    NothingUnderWay,
    #[error("revision {0} is complete; `undo` rolls it back")]
    Complete(Number),
    #[error("it is about {0:?}, and the latest revision is {1}")]
    NotLatest(String, Number),
    #[error("no earlier revision is complete")]
    NothingEarlier,
    #[error("revision {0} is not an earlier one that is kept and complete")]
    NotGood(String),
}

impl fmt::Display for Approval<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.revision, self.stage)
    }
}

impl<'a> Orders<'a> {
    pub(crate) fn on(binding: &'a Binding) -> Self {
        let text = |key| meta::annotation(&binding.metadata, key).unwrap_or_default().trim();
        // Whoever misspells a pause still means one.
        let is_paused = !text(PAUSED).is_empty() && !text(PAUSED).eq_ignore_ascii_case("false");
        Self { is_paused, approved: text(APPROVED), ignores_budget: text(IGNORE_BUDGET) }
    }

    pub(crate) fn approve(&self, approval: Approval) -> bool {
        self.approvals().any(|given| given == approval.to_string())
    }

    pub(crate) fn ignore_budget_of(&self, revision: &str) -> bool {
        self.ignores_budget == revision
    }

    /// Carries out the orders that count once, and takes them off the binding. `holders` are the
    /// clusters that have a copy.
    pub(crate) fn carry_out<'h>(
        binding: &mut Binding,
        record: Option<&mut ReleaseRecord>,
        holders: impl Iterator<Item = &'h str>,
    ) -> Result<(), SteeringError> {
        // A waiver ends with its release. The same digest may be shipped again.
        let under_way = binding.status.release.as_ref().filter(|it| !it.clusters.is_empty());
        if !under_way.is_some_and(|it| Orders::on(binding).ignore_budget_of(&it.revision)) {
            meta::set_annotation(&mut binding.metadata, IGNORE_BUDGET, None);
        }
        let [aborted, retried] = [ABORTED, RETRIED].map(|key| {
            let text = binding.metadata.annotations.as_mut()?.remove(key)?;
            Some(text.trim().to_ascii_lowercase()).filter(|text| text != "false")
        });
        let Some(order) = aborted.as_ref().or(retried.as_ref()) else { return Ok(()) };
        let record = record.ok_or(SteeringError::NoPolicy)?;
        let latest = record.latest().ok_or(SteeringError::NothingEarlier)?;
        let (about, to) = order.split_once('/').map_or((&**order, None), |(it, to)| (it, Some(to)));
        if about != "true" && about.parse() != Ok(latest.revision) {
            return Err(SteeringError::NotLatest(about.into(), latest.revision));
        }
        if aborted.is_some() {
            let to = to.map(|to| to.parse().map_err(|_| SteeringError::NotGood(to.into())));
            let to = way_back(record, to.transpose()?)?;
            let by_hand = if latest.outcome == Outcome::Complete {
                "it was undone"
            } else {
                "it was aborted"
            };
            let why = record.attempt.failure.clone().unwrap_or_else(|| by_hand.into());
            let is_by_hand = record.attempt.failure.is_none();
            let undone = record.attempt.undone.or(is_by_hand.then_some(latest.revision));
            record.roll_back(to, why, holders);
            record.attempt.undone = undone;
        } else if matches!(latest.outcome, Outcome::Failed | Outcome::RolledBack) {
            record.retry();
            // They were given for the attempt that failed.
            for key in [APPROVED, IGNORE_BUDGET] {
                meta::set_annotation(&mut binding.metadata, key, None);
            }
        }
        Ok(())
    }

    fn approvals(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.approved.split(',').map(str::trim)
    }
}

/// The revision that a rollback restores.
fn way_back(record: &ReleaseRecord, asked: Option<Number>) -> Result<Number, SteeringError> {
    let earlier = record.history.iter().rev().skip(1);
    let mut good = earlier.filter(|it| it.outcome == Outcome::Complete).map(|it| it.revision);
    match asked {
        Some(asked) => {
            good.find(|it| *it == asked).ok_or(SteeringError::NotGood(asked.to_string()))
        }
        None if record.latest().is_some_and(|it| it.revision != record.good) => Ok(record.good),
        None => good.next().ok_or(SteeringError::NothingEarlier),
    }
}

impl Steering {
    /// The annotation to set on the binding, or with `None` to remove. It names the revision, so it
    /// cannot touch a newer one than the person has seen.
    pub fn annotation(
        &self,
        binding: &Binding,
    ) -> Result<(&'static str, Option<String>), SteeringError> {
        let (orders, record) = (Orders::on(binding), ReleaseRecord::of(binding));
        let status = binding.status.release.as_deref().cloned().unwrap_or_default();
        let staged = || {
            let record = record.as_ref().ok_or(SteeringError::NoPolicy)?;
            Ok((record, record.latest().ok_or(SteeringError::NothingEarlier)?))
        };
        match self {
            Self::Pause => Ok((PAUSED, Some("true".into()))),
            Self::Resume => Ok(match staged() {
                Ok((record, latest)) if !orders.is_paused && record.attempt.failure.is_some() => {
                    (RETRIED, Some(latest.revision.to_string()))
                }
                _ => (PAUSED, None),
            }),
            Self::Approve(stage) => {
                let approval = match stage {
                    None if status.awaited_approval.is_empty() => {
                        return Err(SteeringError::NothingToApprove);
                    }
                    None => status.awaited_approval,
                    Some(stage) if status.stages.iter().any(|it| it.name == *stage) => {
                        format!("{}/{stage}", status.revision)
                    }
                    Some(stage) => return Err(SteeringError::NoSuchStage(stage.clone())),
                };
                let prefix = format!("{}/", status.revision);
                let others =
                    orders.approvals().filter(|it| it.starts_with(&prefix) && *it != approval);
                Ok((APPROVED, Some(Vec::from_iter(others.chain([&*approval])).join(","))))
            }
            Self::IgnoreBudget if status.clusters.is_empty() => Err(SteeringError::NothingUnderWay),
            Self::IgnoreBudget => Ok((IGNORE_BUDGET, Some(status.revision))),
            Self::Abort => match staged()? {
                (_, latest) if latest.outcome == Outcome::Complete => {
                    Err(SteeringError::Complete(latest.revision))
                }
                (_, latest) => Ok((ABORTED, Some(latest.revision.to_string()))),
            },
            Self::Undo(to) => {
                let (record, latest) = staged()?;
                Ok((ABORTED, Some(format!("{}/{}", latest.revision, way_back(record, *to)?))))
            }
        }
    }

    /// What it does to this binding's release, for the person who asked.
    pub fn describe(&self, binding: &Binding) -> String {
        let Ok((key, value)) = self.annotation(binding) else { return String::new() };
        let value = value.unwrap_or_default();
        match (self, key) {
            (Self::Pause, _) => {
                "paused; clusters that have begun go on, and no other starts".into()
            }
            (Self::Resume, RETRIED) => {
                format!("revision {value} is tried again from the first stage")
            }
            (Self::Resume, _) if Orders::on(binding).is_paused => "resumed".into(),
            (Self::Resume, _) => "it was not paused".into(),
            (Self::Approve(_), _) => {
                format!("approved {}", value.rsplit(',').next().unwrap_or_default())
            }
            (Self::IgnoreBudget, _) => format!("revision {value} no longer waits for the budget"),
            (Self::Abort, _) => format!("revision {value} is aborted"),
            (Self::Undo(_), _) => {
                format!("rolling back from revision {}", value.replace('/', " to "))
            }
        }
    }

    /// Those that would change something now, the likeliest first.
    pub fn on_offer(binding: &Binding) -> Vec<Self> {
        let is_paused = Orders::on(binding).is_paused;
        let outcome = ReleaseRecord::of(binding).and_then(|it| Some(it.latest()?.outcome));
        let has_failed = matches!(outcome, Some(Outcome::Failed | Outcome::RolledBack));
        let changes = |steering: &Self| match steering {
            Self::Pause => !is_paused && binding.status.release.is_some(),
            Self::Resume => is_paused || has_failed,
            Self::Abort => outcome != Some(Outcome::RolledBack),
            Self::Undo(_) => outcome == Some(Outcome::Complete),
            Self::Approve(_) | Self::IgnoreBudget => true,
        };
        let all = [Self::Approve(None), Self::Resume, Self::Pause, Self::Abort, Self::Undo(None)];
        all.into_iter().filter(|it| changes(it) && it.annotation(binding).is_ok()).collect()
    }

    /// A pause stands until it is lifted, also between releases.
    pub fn is_paused(binding: &Binding) -> bool {
        Orders::on(binding).is_paused
    }

    /// Whether the binding has an order that the control plane has yet to take up.
    pub fn is_pending(binding: &Binding) -> bool {
        [ABORTED, RETRIED].iter().any(|key| meta::annotation(&binding.metadata, key).is_some())
    }
}
