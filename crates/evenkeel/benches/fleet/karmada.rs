//! Karmada's four processes on a bare lab, from binaries and a checkout that the user supplies.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_lab::{HUB, Lab};
use serde_json::json;
use tokio::process::{Child, Command};

use crate::hub::Hub;
use crate::manifests;

const SERVES_WITHIN: Duration = Duration::from_secs(120);
const WORKER_KINDS: [&str; 9] = [
    "cluster",
    "clusterresourcebinding",
    "resourcebinding",
    "work",
    "namespace",
    "propagation-policy",
    "cluster-propagation-policy",
    "resource-template",
    "dependent-resource",
];

#[derive(clap::Args)]
#[group(requires_all = ["binaries", "checkout"])]
pub(crate) struct Installation {
    /// A folder with karmadactl, karmada-controller-manager, karmada-scheduler, karmada-webhook
    /// and karmada-aggregated-apiserver
    #[arg(long = "karmada-binaries", value_name = "DIR", required = false)]
    binaries: PathBuf,
    /// Karmada's source at v1.18.2, for its CRDs and webhook configuration
    #[arg(long = "karmada-checkout", value_name = "DIR", required = false)]
    checkout: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Limits {
    Default,
    /// 1,000 requests a second and 20 workers.
    Raised,
}

/// Dropping it ends the processes.
pub(crate) struct Karmada {
    processes: Vec<Child>,
    controllers: Option<Child>,
    pub(crate) scheduler_metrics: SocketAddr,
}

struct Setup<'a> {
    files: &'a Installation,
    limits: Limits,
    lab: &'a Lab,
    hub: &'a Hub,
    /// The hub's own certificate serves for the webhook and the aggregated server too.
    keys: PathBuf,
    authority: String,
}

impl Karmada {
    pub(crate) async fn start(
        files: &Installation,
        limits: Limits,
        lab: &Lab,
        hub: &Hub,
    ) -> anyhow::Result<Self> {
        let keys = lab.pki(HUB);
        let authority = BASE64_STANDARD.encode(fs::read(keys.join("ca.crt"))?);
        let setup = Setup { files, limits, lab, hub, keys, authority };
        setup.install_kinds().await?;
        let mut processes = vec![setup.aggregated_server().await?, setup.webhook().await?];
        // The garbage collector would otherwise find the new kinds in the middle of a measurement.
        lab.stop("hub-controllers").await?;
        lab.start("hub-controllers").await?;
        let scheduler_metrics = free_address()?;
        processes.push(setup.scheduler(scheduler_metrics)?);
        let controllers = Some(setup.controller_manager()?);
        for member in lab.members() {
            setup.join(&member).await?;
        }
        Ok(Self { processes, controllers, scheduler_metrics })
    }

    pub(crate) fn pids(&self) -> Vec<u32> {
        self.processes.iter().chain(&self.controllers).filter_map(Child::id).collect()
    }

    pub(crate) fn stop_controllers(&mut self) {
        self.controllers = None;
    }
}

impl Setup<'_> {
    async fn install_kinds(&self) -> anyhow::Result<()> {
        let namespace = json!({"name": "karmada-system"});
        self.hub
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace}))
            .await?;
        self.apply(&self.files.checkout.join("charts/karmada/_crds/bases")).await
    }

    async fn aggregated_server(&self) -> anyhow::Result<Child> {
        let (address, etcd) = (free_address()?, self.lab.pki("etcd"));
        let file =
            |flag: &str, dir: &Path, name: &str| format!("--{flag}={}", dir.join(name).display());
        let flags = [
            format!("--bind-address={}", address.ip()),
            format!("--secure-port={}", address.port()),
            format!("--etcd-servers=https://{}", self.lab.etcd_address()),
            file("etcd-cafile", &etcd, "ca.crt"),
            file("etcd-certfile", &etcd, "client.crt"),
            file("etcd-keyfile", &etcd, "client.key"),
            file("tls-cert-file", &self.keys, "server.crt"),
            file("tls-private-key-file", &self.keys, "server.key"),
            file("authentication-kubeconfig", &self.keys, "kubeconfig"),
            file("authorization-kubeconfig", &self.keys, "kubeconfig"),
            "--feature-gates=WatchList=false".into(),
        ];
        let server = self.spawn("karmada-aggregated-apiserver", flags)?;
        let service =
            json!({"name": "karmada-aggregated-apiserver", "namespace": "karmada-system"});
        let spec = json!({"type": "ExternalName", "externalName": "localhost"});
        self.hub
            .create(
                json!({"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": spec}),
            )
            .await?;
        let mut route = service;
        json_patch::merge(&mut route, &json!({"port": address.port()}));
        let registration = json!({
            "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
            "metadata": {"name": "v1alpha1.cluster.karmada.io"},
            "spec": {
                "group": "cluster.karmada.io", "version": "v1alpha1", "service": route,
                "groupPriorityMinimum": 2000, "versionPriority": 10,
                // The certificate names loopback, not the Service.
                "insecureSkipTLSVerify": true,
            },
        });
        self.hub.create(registration).await?;
        let clusters = "/apis/cluster.karmada.io/v1alpha1/clusters";
        let serves = async || self.hub.0.get_bytes(clusters).await.is_ok();
        self.wait_for("karmada-aggregated-apiserver", serves).await.map(|()| server)
    }

    async fn webhook(&self) -> anyhow::Result<Child> {
        let address = free_address()?;
        let flags = [
            format!("--bind-address={}", address.ip()),
            format!("--secure-port={}", address.port()),
            format!("--cert-dir={}", self.keys.display()),
            "--tls-cert-file-name=server.crt".into(),
            "--tls-private-key-file-name=server.key".into(),
            "--metrics-bind-address=0".into(),
            "--health-probe-bind-address=0".into(),
        ];
        let server = self.spawn("karmada-webhook", flags.into_iter().chain(self.rates("kube")))?;
        let serves = async || tokio::net::TcpStream::connect(address).await.is_ok();
        self.wait_for("karmada-webhook", serves).await?;
        let theirs = self.files.checkout.join("artifacts/deploy/webhook-configuration.yaml");
        let text = fs::read_to_string(&theirs).with_context(|| theirs.display().to_string())?;
        let text = text.replace("karmada-webhook.karmada-system.svc:443", &address.to_string());
        let ours = self.lab.dir().join("karmada-webhooks.yaml");
        fs::write(&ours, text.replace("{{caBundle}}", &self.authority))?;
        self.apply(&ours).await.map(|()| server)
    }

    fn scheduler(&self, metrics: SocketAddr) -> anyhow::Result<Child> {
        let flags = [
            format!("--metrics-bind-address={metrics}"),
            format!("--health-probe-bind-address={}", free_address()?),
        ];
        self.spawn("karmada-scheduler", flags.into_iter().chain(self.rates("kube")))
    }

    fn controller_manager(&self) -> anyhow::Result<Child> {
        let mut flags =
            vec!["--metrics-bind-address=0".into(), "--health-probe-bind-address=0".into()];
        flags.extend(self.rates("kube").into_iter().chain(self.rates("cluster")));
        if self.limits == Limits::Raised {
            flags.extend(WORKER_KINDS.map(|kind| format!("--concurrent-{kind}-syncs=20")));
        }
        self.spawn("karmada-controller-manager", flags)
    }

    fn rates(&self, client: &str) -> Vec<String> {
        match self.limits {
            Limits::Default => Vec::new(),
            Limits::Raised => {
                vec![format!("--{client}-api-qps=1000"), format!("--{client}-api-burst=1500")]
            }
        }
    }

    async fn join(&self, member: &str) -> anyhow::Result<()> {
        let mut join = self.command(&self.files.binaries.join("karmadactl"));
        join.args(["join", member, "--cluster-kubeconfig"])
            .arg(self.lab.pki(member).join("kubeconfig"));
        run(join).await?;
        let cluster = manifests::cluster(json!({"name": member}));
        let is_open = async || {
            let stored = self.hub.get(&cluster).await.unwrap_or_default();
            let has = |pointer| stored.pointer(pointer).is_some();
            has("/status/resourceSummary/allocatable")
                && has("/status/apiEnablements")
                && !has("/spec/taints/0")
        };
        self.wait_for("karmada-controller-manager", is_open).await
    }

    async fn apply(&self, path: &Path) -> anyhow::Result<()> {
        let mut kubectl = self.command(&self.lab.kubectl());
        kubectl.args(["apply", "--server-side", "--recursive", "--filename"]).arg(path);
        run(kubectl).await
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.lab.dir()).current_dir(self.lab.dir());
        // With this, the lab ends them even if we are killed.
        command.env(evenkeel_lab::PROCESS_MARK, "1").kill_on_drop(true);
        command.arg(format!("--kubeconfig={}", self.keys.join("kubeconfig").display()));
        command
    }

    fn spawn(&self, name: &str, flags: impl IntoIterator<Item = String>) -> anyhow::Result<Child> {
        let log = File::create(self.lab.dir().join(format!("logs/{name}.log")))?;
        let mut command = self.command(&self.files.binaries.join(name));
        // The lab's etcd cannot stream lists, and each client would first try.
        command.env("KUBE_FEATURE_WatchListClient", "false");
        command.args(flags).stdout(log.try_clone()?).stderr(log);
        command.spawn().with_context(|| format!("cannot run {name}"))
    }

    async fn wait_for(&self, name: &str, done: impl AsyncFn() -> bool) -> anyhow::Result<()> {
        let start = Instant::now();
        while !done().await {
            if start.elapsed() > SERVES_WITHIN {
                bail!("{name} does not work. Its log ends:\n{}", self.lab.log_tail(name, 20));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }
}

async fn run(mut command: Command) -> anyhow::Result<()> {
    let output = command.output().await.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn free_address() -> std::io::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()
}
