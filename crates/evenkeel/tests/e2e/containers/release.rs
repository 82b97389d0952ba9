//! The chart, installed by Helm as the release `a`, and what tests do with it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, MutexGuard};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::docker::{Network, TOOLS, take_turn};
use super::kubernetes::{Kubernetes, connect};
use crate::chart::{CHART, helm};
use crate::harness::{Cluster, EVENKEEL, Output, condition, eventually, eventually_eq, run};
use crate::staging::text;

pub(super) const IMAGE: &str = "image=evenkeel.test/evenkeel";
pub(super) const DEDICATED: &str = "image=evenkeel.test/evenkeel,hub.dedicated.enabled=true,\
    hub.dedicated.registry=evenkeel.test,hub.dedicated.kubernetesVersion=local,\
    hub.dedicated.etcdVersion=local";

/// The cluster that the chart is installed on.
pub(super) struct Host {
    pub(super) cluster: Kubernetes,
    pub(super) network: Arc<Network>,
    _turn: MutexGuard<'static, ()>,
}

pub(super) struct Hub {
    pub(super) api: Cluster,
    pub(super) kubeconfig: PathBuf,
}

impl Host {
    pub(super) fn start() -> Self {
        let (_turn, network) = (take_turn(), Arc::new(Network::new()));
        Self { cluster: Kubernetes::start(&network, "host"), network, _turn }
    }

    pub(super) fn helm(&self, args: &[&str]) -> Output {
        helm(&self.cluster.kubeconfig, args)
    }

    /// Installs or upgrades, and waits until every pod is ready.
    pub(super) fn install(&self, values: &str) {
        self.install_from(CHART, &["--set", values]);
    }

    pub(super) fn install_from(&self, chart: &str, flags: &[&str]) {
        // Long enough for a busy machine.
        let install = ["upgrade", "--install", "a", chart, "--wait", "--timeout=9m"];
        self.helm(&[&install, flags].concat()).success();
    }

    /// The pods of one of the chart's components.
    pub(super) fn pods(&self, component: &str) -> Vec<Value> {
        self.cluster.api.list("pods", &format!("app.kubernetes.io/component={component}"))
    }

    /// The dedicated hub, through its Service and with its administrator's kubeconfig.
    pub(super) fn hub(&self) -> Hub {
        let api = &self.cluster.api;
        let file = api.get("secret/a-hub")["data"]["admin.kubeconfig"].take();
        let mut file: Value =
            serde_saphyr::from_slice(&BASE64_STANDARD.decode(text(&file)).unwrap()).unwrap();
        let address = api.get("service/a-hub")["spec"]["externalIPs"][0].take();
        let server = &mut file["clusters"][0]["cluster"];
        server["server"] = json!(format!("https://{}", text(&address)));
        server["tls-server-name"] = json!("a-hub.default.svc");
        Hub::at(&self.network.folder([("kubeconfig", file.to_string())]).join("kubeconfig"))
    }

    /// Starts member1 and member2, and joins them.
    pub(super) fn members(&self, hub: &Hub) -> [Kubernetes; 2] {
        ["member1", "member2"].map(|name| {
            let member = Kubernetes::start(&self.network, name);
            let file = member.kubeconfig.to_str().unwrap();
            hub.evenkeel(&["join", name, "--cluster-kubeconfig", file]).success();
            hub.await_ready(name, "True");
            member
        })
    }
}

impl Hub {
    pub(super) fn at(kubeconfig: &Path) -> Self {
        let api = Cluster::through(connect(kubeconfig), "hub", "default");
        Self { api, kubeconfig: kubeconfig.into() }
    }

    pub(super) fn evenkeel(&self, args: &[&str]) -> Output {
        let mut command = Command::new(EVENKEEL);
        command.env("KUBECONFIG", &self.kubeconfig).args(args);
        run(command, "")
    }

    /// Applies it as soon as the hub and its webhook answer.
    #[track_caller]
    pub(super) fn apply(&self, object: &Value) {
        eventually("the hub to take a write", || self.api.try_apply(object));
    }

    #[track_caller]
    pub(super) fn await_ready(&self, member: &str, status: &str) {
        eventually_eq("the member's readiness", status, || {
            condition(&self.api.get(&format!("cluster/{member}")), "Ready")["status"].take()
        });
    }
}

/// BusyBox's HTTP server. It takes some seconds to start, and fails its
/// health check for four before it ends, as a server behind a balancer should.
pub(super) fn web(replicas: u32, start_seconds: u32) -> Value {
    let serve = format!(
        "trap exit TERM; sleep {start_seconds}; echo up >/tmp/up; hostname | tee /tmp/index.html; \
         httpd -f -p 8080 -h /tmp & wait"
    );
    let container = json!({
        "name": "web",
        "image": TOOLS,
        "command": ["sh", "-c", serve],
        "readinessProbe": {"httpGet": {"path": "/up", "port": 8080}},
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "rm /tmp/up; sleep 4"]}}},
    });
    let labels = json!({"app": "web"});
    let pod = json!({"containers": [container]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

/// Waits until each member has so many pods, all of them ready.
#[track_caller]
pub(super) fn await_pods<const N: usize>(members: [&Kubernetes; N], counts: [usize; N]) {
    let wanted = counts.map(|count| vec![true; count]);
    eventually_eq("the members' pods", wanted, || {
        members.map(|member| Vec::from_iter(member.api.list("pods", "").iter().map(is_ready)))
    });
}

pub(super) fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True"
}

pub(super) fn container(pod: &Value) -> &str {
    text(&pod["status"]["containerStatuses"][0]["containerID"])
}

/// A page over plain HTTP, with its status.
pub(super) fn page(pod: &Value, port: u16, path: &str) -> Option<(u16, String)> {
    let address = text(&pod["status"]["podIP"]).parse().ok()?;
    crate::harness::http_get(std::net::SocketAddr::new(address, port), path)
}
