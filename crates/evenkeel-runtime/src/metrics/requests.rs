//! The requests to each server, for as long as there is a client for it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Weak};

use http::{Method, StatusCode};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::ConstCounter;

use super::Page;

static BY_HOST: Mutex<BTreeMap<String, Weak<RequestCounts>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub(crate) struct RequestCounts(Mutex<HashMap<(Method, Option<StatusCode>), u64>>);

impl RequestCounts {
    /// The clients of one host share theirs.
    pub(crate) fn of(host: &str) -> Arc<Self> {
        let mut by_host = BY_HOST.lock();
        by_host.retain(|_, counts| counts.strong_count() > 0);
        let counts = by_host.get(host).and_then(Weak::upgrade).unwrap_or_default();
        by_host.insert(host.into(), Arc::downgrade(&counts));
        counts
    }

    pub(crate) fn count(&self, method: &Method, answer: Option<StatusCode>) {
        *self.0.lock().entry((method.clone(), answer)).or_default() += 1;
    }
}

pub(super) fn write(page: &mut Page) -> fmt::Result {
    let hosts = BY_HOST.lock().clone();
    let hosts = hosts.iter().filter_map(|(host, it)| Some((host, it.upgrade()?.0.lock().clone())));
    let hosts: Vec<_> = hosts.collect();
    let series = hosts.iter().flat_map(|(host, counts)| {
        counts.iter().map(|((method, answer), count)| {
            let code = answer.as_ref().map_or("<error>", StatusCode::as_str);
            let labels = [("code", code), ("host", host.as_str()), ("method", method.as_str())];
            (labels, ConstCounter::new(*count))
        })
    });
    page.family("rest_client_requests", "Requests other than watches", series)
}

#[cfg(test)]
mod tests {
    use prometheus_client::encoding::prometheus_text::encode;
    use prometheus_client::registry::Registry;

    use super::*;

    #[test]
    fn a_hosts_series_go_with_its_last_client() {
        let mut registry = Registry::default();
        crate::metrics::collect(&mut registry, write);
        let is_shown = || {
            let mut page = String::new();
            encode(&mut page, &registry).unwrap();
            page.contains(r#"rest_client_requests_total{code="200",host="gone",method="GET"} 2"#)
        };
        let [first, second] = ["gone"; 2].map(RequestCounts::of);
        [&first, &second].iter().for_each(|it| it.count(&Method::GET, Some(StatusCode::OK)));
        drop(first);
        assert!(is_shown());
        drop(second);
        assert!(!is_shown());
    }
}
