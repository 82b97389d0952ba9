//! One of an autoscaler's metrics: where it is read, and what level is wanted.

use std::collections::BTreeMap;
use std::fmt;

use evenkeel_api::keys::annotation;
use evenkeel_api::{
    ContainerMetric, FederatedHpa, Measured, MetricIdentifier, MetricLevel, MetricSpec,
    MetricStatus, MetricTarget, NamedMetric, NamespacedReference, ObjectMeta, ObjectMetric,
    Quantity, ResourceMetric, Targeted,
};
use serde::{Deserialize, Serialize};

use crate::object::meta;

const DEFAULT_UTILIZATION: i32 = 80;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// Of whole pods, unless it names a container.
    Resource {
        name: String,
        container: Option<String>,
    },
    Pods(MetricIdentifier),
    Object(NamespacedReference, MetricIdentifier),
    External(MetricIdentifier),
}

/// Each is above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Target {
    /// In percent of what the pods request.
    Utilization(f64),
    /// In thousandths, for each pod.
    Average(f64),
    /// In thousandths.
    Value(f64),
}

/// How the members' values of an Object or External metric become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aggregation {
    /// Each member has a part of the whole, as of the requests to its own Ingress.
    Sum,
    /// Each member sees the whole, as of a queue that they share.
    Max,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Metric {
    pub(super) source: Source,
    pub(super) target: Target,
    pub(super) aggregation: Aggregation,
}

pub(crate) fn default_metric() -> MetricSpec {
    let level =
        MetricLevel { average_utilization: Some(DEFAULT_UTILIZATION), ..Default::default() };
    let level = Targeted { target: MetricTarget { r#type: "Utilization".into(), level } };
    let resource = Some(ResourceMetric { name: "cpu".into(), level });
    MetricSpec { r#type: "Resource".into(), resource, ..MetricSpec::default() }
}

impl Metric {
    /// An error says what is wrong with an autoscaler that was stored without admission.
    pub(super) fn all(autoscaler: &FederatedHpa) -> Result<Vec<Self>, String> {
        let chosen = Aggregation::chosen(&autoscaler.metadata)
            .map_err(|why| format!("the annotation {} {why}", annotation::METRIC_AGGREGATION))?;
        let (written, default) = (autoscaler.spec.metrics.as_slice(), [default_metric()]);
        let specs = if written.is_empty() { &default } else { written };
        let read = |(index, spec)| {
            let mut metric = Self::of(spec)
                .ok_or_else(|| format!("spec.metrics[{index}] lacks its source or its target"))?;
            let choice = metric.whole_name().and_then(|name| chosen.get(name).copied());
            metric.aggregation = choice.unwrap_or(metric.aggregation);
            Ok(metric)
        };
        specs.iter().enumerate().map(read).collect()
    }

    pub(crate) fn of(spec: &MetricSpec) -> Option<Self> {
        let (source, Targeted { target }) = match spec.r#type.as_str() {
            "Resource" => {
                let ResourceMetric { name, level } = spec.resource.clone()?;
                (Source::Resource { name, container: None }, level)
            }
            "ContainerResource" => {
                let ContainerMetric { name, container, level } = spec.container_resource.clone()?;
                (Source::Resource { name, container: Some(container) }, level)
            }
            "Pods" => spec.pods.clone().map(|it| (Source::Pods(it.metric), it.level))?,
            "Object" => {
                let ObjectMetric { described_object, metric, level } = spec.object.clone()?;
                (Source::Object(described_object, metric), level)
            }
            "External" => {
                spec.external.clone().map(|it| (Source::External(it.metric), it.level))?
            }
            _ => return None,
        };
        let aggregation =
            if matches!(source, Source::External(_)) { Aggregation::Max } else { Aggregation::Sum };
        Some(Self { target: Target::of(&source, &target)?, source, aggregation })
    }

    /// The name of a metric that has one value in each member, and not one for each pod.
    pub(crate) fn whole_name(&self) -> Option<&str> {
        match &self.source {
            Source::Object(_, metric) | Source::External(metric) => Some(&metric.name),
            Source::Resource { .. } | Source::Pods(_) => None,
        }
    }
}

impl Target {
    /// As in Kubernetes, the field that is set counts for more than the target's type.
    fn of(source: &Source, MetricTarget { r#type, level }: &MetricTarget) -> Option<Self> {
        let positive = |amount: Option<Quantity>| {
            amount.filter(|it| *it > Quantity::ZERO).map(|it| it.millis() as f64)
        };
        let average = positive(level.average_value).map(Self::Average);
        let value = positive(level.value).map(Self::Value);
        let percent = level.average_utilization.filter(|percent| *percent > 0);
        match source {
            Source::Resource { .. } => average.or(percent.map(|it| Self::Utilization(it.into()))),
            Source::Pods(_) => average,
            _ if r#type == "Value" => value.or(average),
            _ => average.or(value),
        }
    }
}

impl Aggregation {
    /// What the autoscaler's annotation chooses, by the names of metrics.
    pub(crate) fn chosen(autoscaler: &ObjectMeta) -> Result<BTreeMap<&str, Self>, &'static str> {
        let text = meta::annotation(autoscaler, annotation::METRIC_AGGREGATION).unwrap_or_default();
        let items = text.split(',').filter(|item| !item.trim().is_empty());
        items
            .map(|item| match item.trim().rsplit_once('=') {
                Some((name, "Sum")) => Ok((name, Self::Sum)),
                Some((name, "Max")) => Ok((name, Self::Max)),
                _ => Err("must list METRIC=Sum or METRIC=Max, joined by commas"),
            })
            .collect()
    }
}

impl Source {
    /// Kubernetes' reason for a condition that this metric's failure causes.
    pub(super) fn failure(&self) -> &'static str {
        match self {
            Self::Resource { container: None, .. } => "FailedGetResourceMetric",
            Self::Resource { .. } => "FailedGetContainerResourceMetric",
            Self::Pods(_) => "FailedGetPodsMetric",
            Self::Object(..) => "FailedGetObjectMetric",
            Self::External(_) => "FailedGetExternalMetric",
        }
    }

    pub(super) fn status(&self, current: MetricLevel) -> MetricStatus {
        let (mut status, level) = (MetricStatus::default(), Measured { current });
        let r#type = match self.clone() {
            Self::Resource { name, container: None } => {
                status.resource = Some(ResourceMetric { name, level });
                "Resource"
            }
            Self::Resource { name, container: Some(container) } => {
                status.container_resource = Some(ContainerMetric { name, container, level });
                "ContainerResource"
            }
            Self::Pods(metric) => {
                status.pods = Some(NamedMetric { metric, level });
                "Pods"
            }
            Self::Object(described_object, metric) => {
                status.object = Some(ObjectMetric { described_object, metric, level });
                "Object"
            }
            Self::External(metric) => {
                status.external = Some(NamedMetric { metric, level });
                "External"
            }
        };
        MetricStatus { r#type: r#type.into(), ..status }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource { name, container: None } => f.write_str(name),
            Self::Resource { name, container: Some(it) } => write!(f, "{name} of container {it}"),
            Self::Pods(metric) | Self::External(metric) => f.write_str(&metric.name),
            Self::Object(object, metric) => {
                write!(f, "{} of {} {}", metric.name, object.kind, object.name)
            }
        }
    }
}
