//! Metrics that are worked out at each scrape, so that a series goes with its subject.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// The answer to one scrape, while it is written.
pub struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    /// A counter's `name` lacks its `_total`.
    pub fn family<'l, const N: usize, M: EncodeMetric + TypedMetric>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'l str, &'l str); N], M)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, M::TYPE)?;
        series
            .into_iter()
            .try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
    }

    pub fn single(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        metric.encode(self.0.encode_descriptor(name, help, None, metric.metric_type())?)
    }
}

pub fn gauge(count: impl TryInto<i64>) -> ConstGauge {
    ConstGauge::new(count.try_into().unwrap_or(i64::MAX))
}

/// Has `write` called at each scrape.
pub fn collect(
    registry: &mut Registry,
    write: impl Fn(&mut Page) -> fmt::Result + Send + Sync + 'static,
) {
    registry.register_collector(Box::new(Writer(write)));
}

struct Writer<F>(F);

impl<F> fmt::Debug for Writer<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Writer")
    }
}

impl<F: Fn(&mut Page) -> fmt::Result + Send + Sync + 'static> Collector for Writer<F> {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        (self.0)(&mut Page(encoder))
    }
}
