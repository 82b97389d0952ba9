//! The processes that make up a lab, and the command line of each.

use std::fmt;
use std::net::SocketAddr;

use tokio::process::Command;

use crate::parts::folder::{OWN_KUBECONFIG, State};
use crate::parts::pki;
use crate::parts::ports::Ports;
use crate::{CONTROL_PLANE, CONTROL_PLANE_USER, HUB};

/// No workload controllers: a Deployment on the hub is a template and must make no ReplicaSet.
const HUB_CONTROLLERS: &str = "namespace,garbagecollector,serviceaccount-token,\
    ttl-after-finished,bootstrapsigner,tokencleaner,csrcleaner,csrsigning,clusterrole-aggregation";
const MEMBER_CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,cronjob,\
    namespace,garbagecollector,serviceaccount,serviceaccount-token,root-ca-cert-publisher,\
    horizontalpodautoscaling,disruption,resourcequota,clusterrole-aggregation,pvc-protection";

/// They make up nine tenths of an API server's metrics, which tests read again and again.
const HISTOGRAMS: &str = "apiserver_request_duration_seconds,apiserver_response_sizes,\
    apiserver_request_sli_duration_seconds,apiserver_request_body_size_bytes,\
    apiserver_watch_cache_read_wait_seconds,etcd_request_duration_seconds,\
    apiserver_admission_controller_admission_duration_seconds";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cluster {
    Hub,
    /// Numbered from 1.
    Member(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Component {
    Etcd,
    ApiServer(Cluster),
    Controllers(Cluster),
    Scheduler(Cluster),
    Kubelet,
    ControlPlane,
    /// With its member's number.
    Agent(u8),
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hub => f.write_str(HUB),
            Self::Member(number) => write!(f, "member{number}"),
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Etcd => f.write_str("etcd"),
            Self::ApiServer(cluster) => write!(f, "{cluster}"),
            Self::Controllers(cluster) => write!(f, "{cluster}-controllers"),
            Self::Scheduler(cluster) => write!(f, "{cluster}-scheduler"),
            Self::Kubelet => f.write_str("kubelet"),
            Self::Agent(member) => write!(f, "{}-agent", Cluster::Member(*member)),
            Self::ControlPlane => f.write_str(CONTROL_PLANE),
        }
    }
}

impl State {
    pub(crate) fn members(&self) -> impl Iterator<Item = Cluster> + use<> {
        (1..=self.members).map(Cluster::Member)
    }

    pub(crate) fn clusters(&self) -> impl Iterator<Item = Cluster> + use<> {
        std::iter::once(Cluster::Hub).chain(self.members())
    }

    pub(crate) fn components(&self) -> Vec<Component> {
        use Component::{ApiServer, ControlPlane, Controllers, Etcd, Kubelet, Scheduler};
        let mut all = Vec::from_iter((!self.bare).then_some(ControlPlane));
        all.extend([ApiServer(Cluster::Hub), Controllers(Cluster::Hub)]);
        all.extend(self.members().flat_map(|m| [ApiServer(m), Controllers(m), Scheduler(m)]));
        all.extend(
            self.pulled.iter().filter(|_| !self.bare).map(|member| Component::Agent(*member)),
        );
        all.extend([Kubelet, Etcd]);
        all
    }
}

impl Component {
    /// The parts of Kubernetes that work through this one, if it is an API server.
    pub(crate) fn clients(self) -> Vec<Self> {
        match self {
            Self::ApiServer(Cluster::Hub) => vec![Self::Controllers(Cluster::Hub)],
            Self::ApiServer(member) => vec![Self::Controllers(member), Self::Scheduler(member)],
            _ => Vec::new(),
        }
    }

    pub(crate) fn addresses(self, ports: Ports) -> Vec<SocketAddr> {
        match self {
            Self::Etcd => vec![ports.etcd(), ports.etcd_peers()],
            Self::ApiServer(cluster) => vec![ports.api_server(cluster)],
            Self::ControlPlane => vec![ports.webhooks(), ports.health(), ports.metrics()],
            Self::Agent(member) => vec![ports.agent(member)],
            Self::Kubelet => vec![ports.kubelet()],
            Self::Controllers(_) | Self::Scheduler(_) => Vec::new(),
        }
    }

    /// The command to run in the lab's folder, to which its paths are relative.
    pub(crate) fn command(self, state: &State) -> Command {
        let binaries = match self {
            Self::ApiServer(cluster) | Self::Controllers(cluster) | Self::Scheduler(cluster) => {
                state.own_binaries.get(&cluster.to_string()).unwrap_or(&state.binaries)
            }
            Self::Etcd | Self::Kubelet | Self::ControlPlane | Self::Agent(_) => &state.binaries,
        };
        // A clean environment: etcd and the Kubernetes programs take settings from theirs.
        let stock = |program: &str| {
            let mut command = Command::new(binaries.join(program));
            command.env_clear();
            if state.spare_cpu {
                // A fifth of a start goes on collecting garbage.
                command.env("GOGC", "400");
            }
            command
        };
        let own = || Command::new(&state.program);
        let ports = state.ports;
        let (mut command, args) = match self {
            Self::Etcd => (stock("etcd"), etcd(ports)),
            Self::ApiServer(cluster) => (stock("kube-apiserver"), api_server(cluster, ports)),
            Self::Controllers(cluster) => (stock("kube-controller-manager"), controllers(cluster)),
            Self::Scheduler(cluster) => (stock("kube-scheduler"), client_of(cluster)),
            Self::Kubelet => (own(), ["lab", "kubelet", "--dir=."].map(String::from).into()),
            Self::ControlPlane => (own(), control_plane(state)),
            Self::Agent(member) => (own(), agent(member, ports)),
        };
        command.args(args);
        if let (Self::ApiServer(Cluster::Hub), Some(bytes)) = (self, state.hub_memory) {
            command.env("GOMEMLIMIT", bytes.to_string());
        }
        if state.spare_cpu && matches!(self, Self::ApiServer(_)) {
            command.arg(format!("--disabled-metrics={HISTOGRAMS}"));
        }
        command
    }
}

fn etcd(ports: Ports) -> Vec<String> {
    let (clients, peers, keys) = (ports.etcd(), ports.etcd_peers(), pki::ETCD);
    let mut args = vec![
        "--name=lab".into(),
        "--data-dir=etcd".into(),
        "--logger=zap".into(),
        // Writes still reach the operating system, so only a crash of the machine loses data.
        "--unsafe-no-fsync".into(),
        // All clusters share it, and the default is 2 GiB.
        format!("--quota-backend-bytes={}", 8_u64 << 30),
        // A lone etcd has nobody to hear from before it elects itself.
        "--heartbeat-interval=50".into(),
        "--election-timeout=250".into(),
        format!("--listen-client-urls=https://{clients}"),
        format!("--advertise-client-urls=https://{clients}"),
        format!("--listen-peer-urls=https://{peers}"),
        format!("--initial-advertise-peer-urls=https://{peers}"),
        format!("--initial-cluster=lab=https://{peers}"),
    ];
    for side in ["", "peer-"] {
        args.extend([
            format!("--{side}client-cert-auth"),
            format!("--{side}trusted-ca-file=pki/{keys}/ca.crt"),
            format!("--{side}cert-file=pki/{keys}/server.crt"),
            format!("--{side}key-file=pki/{keys}/server.key"),
        ]);
    }
    args
}

fn api_server(cluster: Cluster, ports: Ports) -> Vec<String> {
    let (address, etcd, proxy) = (ports.api_server(cluster), pki::ETCD, pki::FRONT_PROXY);
    let mut args = vec![
        format!("--bind-address={}", address.ip()),
        format!("--advertise-address={}", address.ip()),
        format!("--secure-port={}", address.port()),
        // The default reconciler refuses a loopback address.
        "--endpoint-reconciler-type=none".into(),
        "--service-cluster-ip-range=10.96.0.0/16".into(),
        "--authorization-mode=Node,RBAC".into(),
        "--allow-privileged".into(),
        // Streamed lists need progress reports that etcd before 3.4.31 cannot give.
        "--feature-gates=WatchList=false".into(),
        // Without these two, open watches hold up a clean stop for a minute.
        "--shutdown-send-retry-after".into(),
        "--shutdown-watch-termination-grace-period=1s".into(),
        format!("--etcd-servers=https://{}", ports.etcd()),
        format!("--etcd-prefix=/{cluster}"),
        format!("--etcd-cafile=pki/{etcd}/ca.crt"),
        format!("--etcd-certfile=pki/{etcd}/client.crt"),
        format!("--etcd-keyfile=pki/{etcd}/client.key"),
        format!("--client-ca-file=pki/{cluster}/ca.crt"),
        format!("--tls-cert-file=pki/{cluster}/server.crt"),
        format!("--tls-private-key-file=pki/{cluster}/server.key"),
        format!("--service-account-issuer=https://{cluster}.lab.invalid"),
        format!("--service-account-key-file=pki/{cluster}/service-accounts.pub"),
        format!("--service-account-signing-key-file=pki/{cluster}/service-accounts.key"),
    ];
    if cluster == Cluster::Hub {
        args.extend([
            "--disable-admission-plugins=StorageObjectInUseProtection,ServiceAccount".into(),
            // For the proxy, and for other aggregated API servers.
            format!("--requestheader-client-ca-file=pki/{proxy}/ca.crt"),
            format!("--requestheader-allowed-names={}", pki::CLIENT),
            "--requestheader-username-headers=X-Remote-User".into(),
            "--requestheader-group-headers=X-Remote-Group".into(),
            "--requestheader-extra-headers-prefix=X-Remote-Extra-".into(),
            format!("--proxy-client-cert-file=pki/{proxy}/client.crt"),
            format!("--proxy-client-key-file=pki/{proxy}/client.key"),
        ]);
    }
    args
}

fn client_of(cluster: Cluster) -> Vec<String> {
    vec![
        format!("--kubeconfig=pki/{cluster}/kubeconfig"),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
    ]
}

fn controllers(cluster: Cluster) -> Vec<String> {
    let mut args = client_of(cluster);
    args.extend([
        format!("--root-ca-file=pki/{cluster}/ca.crt"),
        format!("--service-account-private-key-file=pki/{cluster}/service-accounts.key"),
        "--flex-volume-plugin-dir=volume-plugins".into(),
    ]);
    match cluster {
        Cluster::Hub => args.extend([
            format!("--controllers={HUB_CONTROLLERS}"),
            format!("--cluster-signing-cert-file=pki/{cluster}/ca.crt"),
            format!("--cluster-signing-key-file=pki/{cluster}/ca.key"),
        ]),
        Cluster::Member(_) => args.extend([
            format!("--controllers={MEMBER_CONTROLLERS}"),
            "--kube-api-qps=100".into(),
            "--kube-api-burst=200".into(),
        ]),
    }
    args
}

fn control_plane(state: &State) -> Vec<String> {
    let mut args = vec![
        "run".into(),
        format!("--kubeconfig={OWN_KUBECONFIG}"),
        format!("--as={CONTROL_PLANE_USER}"),
        format!("--secure-port={}", state.ports.webhooks().port()),
        format!("--health-probe-bind-address={}", state.ports.health()),
        format!("--metrics-bind-address={}", state.ports.metrics()),
    ];
    args.extend(state.run_flags.iter().cloned());
    args
}

fn agent(number: u8, ports: Ports) -> Vec<String> {
    let member = Cluster::Member(number);
    vec![
        "agent".into(),
        format!("--cluster-name={member}"),
        format!("--kubeconfig=pki/{member}/kubeconfig"),
        format!("--health-probe-bind-address={}", ports.agent(number)),
        "--metrics-bind-address=0".into(),
    ]
}
