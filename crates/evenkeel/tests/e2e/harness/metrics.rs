//! What the control plane and the API servers have counted.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::Fleet;
use super::cluster::REQUEST_TIMEOUT;
use crate::shared::prometheus;

impl Fleet {
    /// One series of the control plane's, named as on its page: `workqueue_depth{name="binding"}`.
    pub(crate) fn metric(&self, series: &str) -> Option<f64> {
        read(self.lab.metrics_address(), series)
    }

    pub(crate) fn metrics_page(&self) -> String {
        get(self.lab.metrics_address(), "/metrics").unwrap().1
    }

    /// How many requests an API server has counted whose labels include all of `labels`. It may
    /// have served other tests, so compare two counts.
    pub(crate) fn requests(&self, server: &str, labels: &[&str]) -> u64 {
        self.requests_where(server, |all| labels.iter().all(|label| all.contains(label)))
    }

    pub(crate) fn requests_where(&self, server: &str, wanted: impl Fn(&str) -> bool) -> u64 {
        let mut clusters = std::iter::once(&self.hub).chain(&self.members);
        let page = clusters.find(|cluster| cluster.name == server).unwrap().text("/metrics");
        prometheus::sum(&page, "apiserver_request_total", wanted) as u64
    }
}

pub(super) fn read(address: SocketAddr, series: &str) -> Option<f64> {
    let (_, page) = get(address, "/metrics")?;
    prometheus::series(&page, series).find_map(|(rest, value)| rest.is_empty().then_some(value))
}

/// The status and body of a reply over plain HTTP, if one comes.
pub(crate) fn get(address: SocketAddr, path: &str) -> Option<(u16, String)> {
    let (mut server, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    server.set_read_timeout(Some(REQUEST_TIMEOUT)).ok()?;
    server.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    server.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}
