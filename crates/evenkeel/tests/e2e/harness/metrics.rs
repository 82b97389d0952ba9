//! What the control plane and the API servers have counted.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::Fleet;

impl Fleet {
    /// One series of the control plane's, named as on its page: `workqueue_depth{name="binding"}`.
    pub(crate) fn metric(&self, series: &str) -> Option<f64> {
        read(self.lab.metrics_address(), series)
    }

    /// How many requests an API server has counted whose labels include all of `labels`.
    pub(crate) fn requests(&self, server: &str, labels: &[&str]) -> u64 {
        let page = self.kubectl(&["--context", server, "get", "--raw", "/metrics"]).success();
        let counters = page.lines().filter(|line| line.starts_with("apiserver_request_total{"));
        let matching = counters.filter(|line| labels.iter().all(|label| line.contains(label)));
        matching.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }
}

pub(super) fn read(address: SocketAddr, series: &str) -> Option<f64> {
    let (mut server, mut page) = (TcpStream::connect(address).ok()?, String::new());
    server.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").ok()?;
    server.read_to_string(&mut page).ok()?;
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}
