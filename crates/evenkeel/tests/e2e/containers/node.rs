//! What stands in for a node: each pod is a Docker container, and each Service in the namespace
//! `default` an HAProxy under its DNS name, before the endpoints that Kubernetes calls ready.

use std::collections::{HashMap, HashSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use evenkeel_runtime::Task;
use serde_json::{Value, json};

use super::docker::{Network, docker};
use super::{pod, streams};
use crate::harness::block_on;
use crate::staging::text;

const NAMESPACE: &str = "/api/v1/namespaces/default";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
const TICK: Duration = Duration::from_millis(500);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

pub(super) struct Node {
    pub(super) network: Arc<Network>,
    pub(super) api_server: Ipv4Addr,
    client: kube::Client,
    stopped: AtomicBool,
    _streams: Task,
}

/// Dropping it stops the node's threads, and leaves its containers to the network.
pub(super) struct Running(Arc<Node>, Option<JoinHandle<()>>);

struct Proxy {
    id: String,
    file: PathBuf,
    config: String,
}

impl Node {
    pub(super) fn start(
        network: Arc<Network>,
        client: kube::Client,
        api_server: Ipv4Addr,
    ) -> Running {
        let (address, _streams) = streams::serve(&network, client.clone());
        let node = Arc::new(Self {
            network,
            api_server,
            client,
            stopped: AtomicBool::new(false),
            _streams,
        });
        node.register(address);
        Running(node.clone(), Some(thread::spawn(move || node.serve())))
    }

    /// Waits a moment, and says whether to go on.
    pub(super) fn tick(&self) -> bool {
        thread::sleep(TICK);
        !self.stopped.load(Ordering::Relaxed)
    }

    /// Null for what does not exist, and None if the API server refuses or does not answer.
    pub(super) fn call(&self, method: &str, path: &str, body: &Value) -> Option<Value> {
        let form =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path);
        let reply = self.client.request(request.header("content-type", form).body(body).unwrap());
        match block_on(async { tokio::time::timeout(ANSWER_WITHIN, reply).await }).ok()? {
            Err(kube::Error::Api(status)) if status.code == 404 => Some(Value::Null),
            reply => reply.ok(),
        }
    }

    pub(super) fn get(&self, path: &str) -> Option<Value> {
        self.call("GET", path, &Value::Null)
    }

    fn register(&self, streams: SocketAddr) {
        let room = json!({"cpu": "32", "memory": "128Gi", "pods": "100"});
        let ready = json!({"type": "Ready", "status": "True"});
        let status = json!({
            "capacity": room, "allocatable": room, "conditions": [ready],
            "addresses": [{"type": "InternalIP", "address": streams.ip()}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": streams.port()}},
        });
        let node = json!({"metadata": {"name": "node"}, "status": status});
        self.call("POST", "/api/v1/nodes", &node).unwrap();
        // Only so that claims are bound. A claim's data is in a Docker volume.
        let spec = json!({
            "capacity": {"storage": "8Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/unused"},
        });
        let volume = json!({"metadata": {"generateName": "disk-"}, "spec": spec});
        for _ in 0..3 {
            self.call("POST", "/api/v1/persistentvolumes", &volume).unwrap();
        }
    }

    fn serve(&self) {
        let (mut seen, mut proxies) = (HashSet::new(), HashMap::new());
        let bound = "/api/v1/pods?fieldSelector=spec.nodeName%3Dnode";
        thread::scope(|scope| {
            while self.tick() {
                for pod in items(&self.get(bound).unwrap_or_default()["items"]) {
                    if seen.insert(pod["metadata"]["uid"].clone()) {
                        let pod = pod.clone();
                        scope.spawn(move || pod::run(self, &pod));
                    }
                }
                self.route(&mut proxies);
            }
        });
    }

    fn route(&self, proxies: &mut HashMap<String, Proxy>) -> Option<()> {
        let (services, slices) = (self.get(&format!("{NAMESPACE}/services"))?, self.get(SLICES)?);
        let has_proxy =
            |it: &&Value| it["spec"]["clusterIP"] != "None" && it["spec"]["selector"].is_object();
        for service in items(&services["items"]).iter().filter(has_proxy) {
            let name = text(&service["metadata"]["name"]);
            let config = proxy_config(service, items(&slices["items"]));
            let proxy = proxies.entry(name.to_owned()).or_insert_with(|| {
                let (id, file) =
                    self.network.start_haproxy(&format!("{name}.default.svc"), &config);
                Proxy { id, file, config: config.clone() }
            });
            if proxy.config != config {
                std::fs::write(&proxy.file, &config).unwrap();
                docker(&["kill", "--signal=USR2", &proxy.id]).success();
                proxy.config = config;
            }
            // For the test, which is outside the network and cannot use its names.
            if service["spec"]["externalIPs"].is_null() {
                let spec = json!({"spec": {"externalIPs": [self.network.address(&proxy.id)]}});
                self.call("PATCH", &format!("{NAMESPACE}/services/{name}"), &spec);
            }
        }
        Some(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.stopped.store(true, Ordering::Relaxed);
        let ended = self.1.take().unwrap().join();
        assert!(ended.is_ok() || thread::panicking(), "the node has failed");
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn proxy_config(service: &Value, slices: &[Value]) -> String {
    let port = &service["spec"]["ports"][0]["port"];
    let mut config = format!(
        "listen service\n bind :{port}\n timeout connect 2s\n timeout client 1h\n timeout server 1h\n"
    );
    let is_ours = |slice: &&Value| {
        slice["metadata"]["labels"]["kubernetes.io/service-name"] == service["metadata"]["name"]
    };
    for slice in slices.iter().filter(is_ours) {
        let port = &slice["ports"][0]["port"];
        for endpoint in items(&slice["endpoints"]) {
            if endpoint["conditions"]["ready"] == true {
                let name = text(&endpoint["targetRef"]["name"]);
                let address = text(&endpoint["addresses"][0]);
                config += &format!(" server {name} {address}:{port}\n");
            }
        }
    }
    config
}
