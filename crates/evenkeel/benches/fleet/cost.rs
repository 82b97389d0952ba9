//! What has been spent so far: writes by the hub's own count, CPU and memory by the kernel's.

use std::net::SocketAddr;
use std::ops::Sub;

use evenkeel_runtime::Client;

use crate::shared::process::with_process;
use crate::shared::prometheus;

const WRITES: [&str; 5] = ["POST", "PUT", "PATCH", "APPLY", "DELETE"];
/// Leases are renewed whatever happens, and reviews store nothing.
const UNCOUNTED: [&str; 3] = ["leases", "subjectaccessreviews", "tokenreviews"];

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub(crate) writes: f64,
    pub(crate) conflicts: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) hub_cpu_seconds: f64,
}

impl Cost {
    pub(crate) fn read(hub_metrics: &Metrics, plane: &[u32], hub: u32) -> anyhow::Result<Self> {
        let is_write = |labels: &str| {
            WRITES.iter().any(|verb| has_label(labels, "verb", verb))
                && !UNCOUNTED.iter().any(|resource| has_label(labels, "resource", resource))
        };
        let requests = "apiserver_request_total";
        Ok(Self {
            writes: hub_metrics.sum(requests, is_write),
            conflicts: hub_metrics.sum(requests, |it| is_write(it) && has_label(it, "code", "409")),
            cpu_seconds: plane.iter().copied().map(cpu_seconds).sum::<anyhow::Result<_>>()?,
            hub_cpu_seconds: cpu_seconds(hub)?,
        })
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            writes: self.writes - earlier.writes,
            conflicts: self.conflicts - earlier.conflicts,
            cpu_seconds: self.cpu_seconds - earlier.cpu_seconds,
            hub_cpu_seconds: self.hub_cpu_seconds - earlier.hub_cpu_seconds,
        }
    }
}

/// A page in Prometheus's text format.
pub(crate) struct Metrics(pub(crate) String);

impl Metrics {
    pub(crate) async fn fetch(address: SocketAddr) -> anyhow::Result<Self> {
        Self::of(&plain_client(address)?).await
    }

    pub(crate) async fn of(server: &Client) -> anyhow::Result<Self> {
        Ok(Self(String::from_utf8(server.get_bytes("/metrics").await?.into())?))
    }

    pub(crate) fn sum(&self, metric: &str, wanted: impl Fn(&str) -> bool) -> f64 {
        prometheus::sum(&self.0, metric, wanted)
    }
}

pub(crate) fn plain_client(address: SocketAddr) -> anyhow::Result<Client> {
    Ok(Client::new(kube::Config::new(format!("http://{address}").parse()?))?)
}

pub(crate) fn has_label(labels: &str, name: &str, value: &str) -> bool {
    let mut pairs = labels.split(['{', ',', '}']).filter_map(|pair| pair.split_once('='));
    pairs.any(|(key, quoted)| key == name && quoted.trim_matches('"') == value)
}

pub(crate) fn cpu_seconds(pid: u32) -> anyhow::Result<f64> {
    with_process(pid, |process| process.accumulated_cpu_time() as f64 / 1000.0)
}
