//! The weights in an HTTPRoute's backends, and in a DNSEndpoint's Route 53 records.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::request::{CLUSTER, Request};
use crate::interpret::kinds::items;
use crate::object::manifest::{self, at};

const MOST_ROUTE_WEIGHT: i64 = 1_000_000;
const MOST_DNS_WEIGHT: i64 = 255;
const DNS_WEIGHT: &str = "aws/weight";

/// One workload's backends in one object.
pub(crate) struct Backends<'a> {
    object: &'a Value,
    /// The one by which the object names them.
    pattern: &'a str,
    found: Vec<Backend<'a>>,
}

struct Backend<'a> {
    cluster: &'a str,
    /// The backends with the same one share the same requests.
    group: String,
    /// A JSON pointer, from the spec, to the object that has the weight.
    pointer: String,
}

/// An object's spec with new weights.
pub(crate) struct Steered {
    pub(crate) spec: Value,
    /// Clusters that keep a weight, because nothing else in one of their groups serves.
    pub(crate) stuck: BTreeSet<String>,
}

impl<'a> Backends<'a> {
    /// A name counts only if it is that of one of `clusters`.
    pub(crate) fn find(
        object: &'a Value,
        request: &'a Request,
        clusters: &'a BTreeSet<String>,
    ) -> Self {
        let weighted = weighted(object);
        let by = |pattern: &'a String| {
            let names = BTreeMap::from_iter(
                clusters.iter().map(|it| (pattern.replace(CLUSTER, it), it.as_str())),
            );
            let backend = |(name, group, pointer): &(&str, String, String)| {
                Some(Backend {
                    cluster: names.get(*name)?,
                    group: group.clone(),
                    pointer: pointer.clone(),
                })
            };
            Self { object, pattern, found: weighted.iter().filter_map(backend).collect() }
        };
        let mut candidates = request.patterns.iter().map(by);
        let first = candidates.clone().next().unwrap_or(Self {
            object,
            pattern: CLUSTER,
            found: Vec::new(),
        });
        candidates.find(|it| !it.found.is_empty()).unwrap_or(first)
    }

    /// What the object lacks for a cluster, if it has no backend for it.
    pub(crate) fn lack(&self, cluster: &str) -> Option<String> {
        let name = self.pattern.replace(CLUSTER, cluster);
        self.found.iter().all(|it| it.cluster != cluster).then(|| match is_route(self.object) {
            true => format!("has no backend named {name}"),
            false => format!("has no record with setIdentifier {name} and {DNS_WEIGHT}"),
        })
    }

    /// Whether both would write some weight. Names can overlap: `web` in `us-east`, and `web-us` in `east`.
    pub(crate) fn overlap(&self, other: &Self) -> bool {
        let own = BTreeSet::from_iter(self.found.iter().map(|it| &it.pointer));
        other.found.iter().any(|it| own.contains(&it.pointer))
    }

    /// A cluster that `weights` leaves out gets 0.
    pub(crate) fn steer(&self, weights: &BTreeMap<String, i32>) -> Steered {
        let mut steered = Steered { spec: self.object["spec"].clone(), stuck: BTreeSet::new() };
        let weight =
            |backend: &Backend| i64::from(weights.get(backend.cluster).copied().unwrap_or(0));
        let limit = if is_route(self.object) { MOST_ROUTE_WEIGHT } else { MOST_DNS_WEIGHT };
        let mut highest = BTreeMap::new();
        for backend in &self.found {
            let highest = highest.entry(&backend.group).or_insert(0);
            *highest = weight(backend).max(*highest);
        }
        for backend in &self.found {
            let highest = highest.get(&backend.group).copied().unwrap_or(0);
            let Some(holder) = steered.spec.pointer_mut(&backend.pointer).filter(|_| highest > 0)
            else {
                steered.stuck.insert(backend.cluster.into());
                continue;
            };
            // Rounded up, so that a cluster that serves never gets 0.
            let scaled = (weight(backend) * limit.min(highest) + highest - 1) / highest;
            if is_route(self.object) {
                manifest::set(holder, &["weight"], scaled.into());
            } else {
                manifest::set(holder, &["value"], scaled.to_string().into());
            }
        }
        steered
    }
}

fn is_route(object: &Value) -> bool {
    object["kind"] == "HTTPRoute"
}

/// The name, group and pointer of everything in the object that has a weight.
fn weighted(object: &Value) -> Vec<(&str, String, String)> {
    let mut found = Vec::new();
    for (rule, content) in items(at(object, &["spec", "rules"])).enumerate() {
        for (index, backend) in items(&content["backendRefs"]).enumerate() {
            let pointer = format!("/rules/{rule}/backendRefs/{index}");
            found.extend(backend["name"].as_str().map(|name| (name, rule.to_string(), pointer)));
        }
    }
    for (index, record) in items(at(object, &["spec", "endpoints"])).enumerate() {
        // Adding a weight would turn a record of another routing policy into one that is refused.
        let property = items(&record["providerSpecific"]).position(|it| it["name"] == DNS_WEIGHT);
        if let Some((name, property)) = record["setIdentifier"].as_str().zip(property) {
            let group = format!("{} {}", record["dnsName"], record["recordType"]);
            found.push((name, group, format!("/endpoints/{index}/providerSpecific/{property}")));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn steer(object: &Value, weights: &[(&str, i32)]) -> Steered {
        let request =
            Request { targets: Vec::new(), patterns: vec!["web-{cluster}".into(), CLUSTER.into()] };
        let clusters = ["east", "west"].map(String::from).into();
        let weights = weights.iter().map(|&(name, weight)| (name.into(), weight)).collect();
        Backends::find(object, &request, &clusters).steer(&weights)
    }

    #[test]
    fn only_the_workloads_own_backends_change_and_no_rule_is_left_with_none() {
        let route = |east: i32, west: i32| {
            let backend = |name, weight| json!({"name": name, "port": 80, "weight": weight});
            let others = [backend("api-east", 7), backend("web-legacy", 7), backend("east", 7)];
            let shared =
                [&[backend("web-east", east), backend("web-west", west)][..], &others].concat();
            let rules = json!([{"backendRefs": shared, "timeouts": {}}, {"backendRefs": [backend("web-east", 1)]}]);
            json!({"kind": "HTTPRoute", "spec": {"hostnames": ["shop.example"], "rules": rules}})
        };
        let steered = steer(&route(1, 1), &[("west", 4)]);
        assert_eq!(
            (steered.spec, steered.stuck),
            (route(0, 4)["spec"].take(), ["east".into()].into())
        );
    }

    #[test]
    fn two_patterns_may_name_one_backend() {
        let backends = ["web-east", "web-us-east", "api-east"].map(|name| json!({"name": name}));
        let route = json!({"kind": "HTTPRoute", "spec": {"rules": [{"backendRefs": backends}]}});
        let clusters = ["east", "us-east"].map(String::from).into();
        let requests = ["web", "web-us", "api"].map(|name| Request {
            targets: Vec::new(),
            patterns: vec![format!("{name}-{CLUSTER}")],
        });
        let [web, web_us, api] =
            requests.each_ref().map(|it| Backends::find(&route, it, &clusters));
        assert!(web.overlap(&web_us) && !web.overlap(&api));
    }

    #[test]
    fn dns_weights_fit_route_53_and_keep_a_small_cluster_in() {
        let records = |east: &str, west: &str| {
            let record = |name, key, value| json!({"dnsName": "a", "setIdentifier": name, "providerSpecific": [{"name": key, "value": value}]});
            let all = [
                record("east", DNS_WEIGHT, east),
                record("west", DNS_WEIGHT, west),
                record("east", "aws/region", "x"),
            ];
            json!({"kind": "DNSEndpoint", "spec": {"endpoints": all}})
        };
        for (east, west, wanted) in
            [(3, 0, ["3", "0"]), (1000, 1, ["255", "1"]), (510, 200, ["255", "100"])]
        {
            let steered = steer(&records("1", "1"), &[("east", east), ("west", west)]);
            assert_eq!(steered.spec, records(wanted[0], wanted[1])["spec"]);
        }
    }
}
