//! What end-to-end tests are written with. Everything is synchronous, and panics on failure.
//!
//! ```ignore
//! let fleet = Fleet::shared();
//! fleet.hub.apply(deployment("web", 6));
//! fleet.hub.apply(POLICY);
//! eventually_eq("sizes", [Some(2); 3], || fleet.sizes(WEB));
//! ```

mod cluster;
mod command;
mod fleet;
mod kubeconfig;
mod manual;
mod metrics;
mod pool;
mod proxy;
mod replica;
mod turn;
mod wait;
mod webhook;

use std::sync::LazyLock;

use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub(crate) use self::cluster::Cluster;
pub(crate) use self::command::{EVENKEEL, Output, evenkeel, run};
pub(crate) use self::fleet::Fleet;
pub(crate) use self::manual::example;
pub(crate) use self::metrics::get as http_get;
pub(crate) use self::proxy::{Call, Fault, Plan, Proxy, Verb};
pub(crate) use self::replica::Replica;
pub(crate) use self::wait::{eventually, eventually_eq, stays};
pub(crate) use self::webhook::Webhook;

/// The workload of most tests.
pub(crate) const WEB: &str = "deployment/web";

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        evenkeel_runtime::install_crypto();
        Runtime::new().unwrap()
    });
    RUNTIME.block_on(future)
}

/// A Deployment whose pods have the label `app=NAME`, ask for 10m of CPU and start in a second.
pub(crate) fn deployment(name: &str, replicas: u32) -> Value {
    let requests = json!({"cpu": "10m"});
    let container = json!({"name": "app", "image": "registry.invalid/app:1", "resources": {"requests": requests}});
    let spec = evenkeel_lab::kubelet::deployment_spec(name, replicas, 1, container);
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

/// An object's status condition of this type, or null.
pub(crate) fn condition(object: &Value, kind: &str) -> Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}

/// One field of each item in a list, which may be null.
pub(crate) fn each(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().into_iter().flatten().map(|item| item[field].clone()).collect()
}

/// The lab's result, or a panic with the whole chain of causes.
#[track_caller]
fn must<T>(outcome: Result<T, evenkeel_lab::Error>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{}", evenkeel_runtime::describe(&error)),
    }
}
