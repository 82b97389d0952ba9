//! How much a move may add or give up on the way.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use crate::Pacing;
use crate::duration;
use crate::keys::annotation;
use crate::schema::is_default;

/// A number of replicas, or a percentage of a workload's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Budget {
    Count(u32),
    Percent(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be a whole number or a percentage that is not negative, such as 2 or 25%")]
pub struct InvalidBudget;

impl Budget {
    /// The budget in replicas, rounded up, as Kubernetes rounds a surge.
    pub fn resolve_up(self, total: i64) -> i64 {
        self.resolve(total, 99)
    }

    /// The budget in replicas, rounded down, as Kubernetes rounds unavailability.
    pub fn resolve_down(self, total: i64) -> i64 {
        self.resolve(total, 0)
    }

    fn resolve(self, total: i64, rounding: i64) -> i64 {
        match self {
            Self::Count(count) => count.into(),
            Self::Percent(percent) => {
                total.max(0).saturating_mul(percent.into()).saturating_add(rounding) / 100
            }
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}

impl FromStr for Budget {
    type Err = InvalidBudget;

    fn from_str(text: &str) -> Result<Self, InvalidBudget> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().map(Self::Percent),
            None => text.parse().map(Self::Count),
        }
        .map_err(|_| InvalidBudget)
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl TryFrom<&IntOrString> for Budget {
    type Error = InvalidBudget;

    fn try_from(value: &IntOrString) -> Result<Self, InvalidBudget> {
        match value {
            IntOrString::Int(count) => {
                u32::try_from(*count).map(Self::Count).map_err(|_| InvalidBudget)
            }
            IntOrString::String(text) => text.parse(),
        }
    }
}

impl From<Budget> for IntOrString {
    fn from(budget: Budget) -> Self {
        match budget {
            Budget::Count(count) => Self::Int(count.try_into().unwrap_or(i32::MAX)),
            Budget::Percent(_) => Self::String(budget.to_string()),
        }
    }
}

impl TryFrom<String> for Budget {
    type Error = InvalidBudget;

    fn try_from(text: String) -> Result<Self, InvalidBudget> {
        text.parse()
    }
}

impl From<Budget> for String {
    fn from(budget: Budget) -> Self {
        budget.to_string()
    }
}

/// How Works get to a new placement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MoveStrategy {
    /// Old replicas stay until new ones are ready.
    #[default]
    Safe,
    /// Every cluster is resized at once.
    Immediate,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be Safe or Immediate")]
pub struct InvalidStrategy;

impl FromStr for MoveStrategy {
    type Err = InvalidStrategy;

    fn from_str(text: &str) -> Result<Self, InvalidStrategy> {
        match text {
            "Safe" => Ok(Self::Safe),
            "Immediate" => Ok(Self::Immediate),
            _ => Err(InvalidStrategy),
        }
    }
}

impl fmt::Display for MoveStrategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What one source (a rebalancer, a template, a policy) says about moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveOptions {
    #[serde(default, skip_serializing_if = "is_default")]
    pub strategy: Option<MoveStrategy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_surge: Option<Budget>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_unavailable: Option<Budget>,
    /// How long a new replica must stay available before it counts. No rebalancer sets it.
    #[serde(skip)]
    pub release_delay: Option<Duration>,
}

/// A move option whose value cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key} is {value:?} but {problem}")]
pub struct InvalidMoveOption {
    /// The annotation, or the field of `spec.pacing`.
    pub key: &'static str,
    pub value: String,
    pub problem: String,
}

impl MoveOptions {
    pub fn from_annotations(
        annotations: &BTreeMap<String, String>,
    ) -> Result<Self, InvalidMoveOption> {
        let text = |key| annotations.get(key).cloned();
        Ok(Self {
            strategy: parse(annotation::MOVE_STRATEGY, text(annotation::MOVE_STRATEGY))?,
            max_surge: parse(annotation::MAX_SURGE, text(annotation::MAX_SURGE))?,
            max_unavailable: parse(annotation::MAX_UNAVAILABLE, text(annotation::MAX_UNAVAILABLE))?,
            release_delay: parse_with(
                annotation::RELEASE_DELAY,
                text(annotation::RELEASE_DELAY),
                duration::parse,
            )?,
        })
    }

    pub fn from_pacing(pacing: &Pacing) -> Result<Self, InvalidMoveOption> {
        let text = |value: &IntOrString| match value {
            IntOrString::Int(count) => count.to_string(),
            IntOrString::String(text) => text.clone(),
        };
        Ok(Self {
            strategy: None,
            max_surge: parse("maxSurge", pacing.max_surge.as_ref().map(text))?,
            max_unavailable: parse("maxUnavailable", pacing.max_unavailable.as_ref().map(text))?,
            release_delay: None,
        })
    }

    /// These options, with `other` filling in those that are not set.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            strategy: self.strategy.or(other.strategy),
            max_surge: self.max_surge.or(other.max_surge),
            max_unavailable: self.max_unavailable.or(other.max_unavailable),
            release_delay: self.release_delay.or(other.release_delay),
        }
    }

    /// Whether a move could neither add a replica nor give one up, and so never start.
    pub fn leaves_no_room(self) -> bool {
        self.max_surge.is_some_and(Budget::is_zero)
            && self.max_unavailable.is_none_or(Budget::is_zero)
    }
}

fn parse<T: FromStr<Err: fmt::Display>>(
    key: &'static str,
    text: Option<String>,
) -> Result<Option<T>, InvalidMoveOption> {
    parse_with(key, text, str::parse)
}

fn parse_with<T, E: fmt::Display>(
    key: &'static str,
    text: Option<String>,
    read: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, InvalidMoveOption> {
    let Some(value) = text else { return Ok(None) };
    read(&value).map(Some).map_err(|problem| InvalidMoveOption {
        key,
        value,
        problem: problem.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budgets_resolve_against_a_total() {
        for (text, total, up, down) in [
            ("3", 12, 3, 3),
            ("25%", 12, 3, 3),
            ("25%", 10, 3, 2),
            ("0%", 9, 0, 0),
            ("1%", 0, 0, 0),
        ] {
            let budget: Budget = text.parse().unwrap();
            assert_eq!(
                (budget.resolve_up(total), budget.resolve_down(total)),
                (up, down),
                "{text} of {total}"
            );
            assert_eq!(serde_json::to_value(budget).unwrap(), text);
        }
    }

    #[test]
    fn malformed_budgets_are_refused() {
        for text in ["", "%", "-1", "-5%", "1.5", "two", "5%%", "99999999999"] {
            assert_eq!(text.parse::<Budget>(), Err(InvalidBudget), "{text}");
        }
        assert_eq!(Budget::try_from(&IntOrString::Int(-1)), Err(InvalidBudget));
    }

    #[test]
    fn nearer_options_win_one_by_one() {
        let read = |pairs: &[(&str, &str)]| {
            MoveOptions::from_annotations(
                &pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
            )
        };
        let template =
            read(&[(annotation::MAX_SURGE, "1"), (annotation::RELEASE_DELAY, "1m30s")]).unwrap();
        let policy =
            read(&[(annotation::MAX_SURGE, "50%"), (annotation::MOVE_STRATEGY, "Immediate")])
                .unwrap();
        assert_eq!(
            template.or(policy),
            MoveOptions {
                strategy: Some(MoveStrategy::Immediate),
                max_surge: Some(Budget::Count(1)),
                max_unavailable: None,
                release_delay: Some(Duration::from_secs(90)),
            }
        );
        assert_eq!(
            read(&[(annotation::MOVE_STRATEGY, "Fast")]).unwrap_err().to_string(),
            r#"evenkeel.io/move-strategy is "Fast" but must be Safe or Immediate"#
        );
    }
}
