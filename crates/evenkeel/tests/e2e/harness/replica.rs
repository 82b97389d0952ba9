//! An `evenkeel run` of the test's own, beside the lab's or in its place.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use evenkeel_lab::{CONTROL_PLANE_USER, Lab, PROCESS_MARK};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use sysinfo::Signal;

use super::cluster::{Refusal, request};
use super::{EVENKEEL, Fleet, eventually, eventually_eq, metrics};
use crate::shared::process::with_process;

/// Far above what any test needs, and far below what an unchecked input would take.
const CAPS: &str = r#"ulimit -d 1500000; ulimit -t 1200; exec "$@""#;

pub(crate) struct Replica {
    lab: Arc<Lab>,
    name: String,
    command: Command,
    process: Child,
    host: Ipv4Addr,
    health: SocketAddr,
}

impl Replica {
    /// Replica N listens on the lab's ports at 127.0.0.N, so the hub calls the webhook of replica 1.
    pub(crate) fn start(fleet: &Fleet, number: u8, kubeconfig: &Path, flags: &[&str]) -> Self {
        let (lab, host) = (fleet.lab.clone(), Ipv4Addr::new(127, 0, 0, number));
        // No other lab has this port, and on this address nothing else of ours has it either.
        let health = SocketAddr::from(([127, 0, 1, number], lab.metrics_address().port()));
        let name = format!("replica{number}");
        let log = lab.dir().join(format!("logs/{name}.log"));
        let log = File::options().create(true).append(true).open(log).unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", CAPS, "sh", EVENKEEL, "run", "--kubeconfig"]).arg(kubeconfig);
        command.args(flags).arg(super::fleet::NO_RELEASE_DELAY).args([
            format!("--as={CONTROL_PLANE_USER}"),
            format!("--bind-address={host}"),
            format!("--secure-port={}", lab.webhook_address().port()),
            format!("--metrics-bind-address={host}:{}", lab.metrics_address().port()),
            format!("--health-probe-bind-address={health}"),
        ]);
        // Marked like this, it ends with the lab even if the test is killed.
        command.env(PROCESS_MARK, "1").current_dir(lab.dir());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        Self { process: command.spawn().unwrap(), lab, name, command, host, health }
    }

    /// With SIGKILL. It does not wait for the new process to serve.
    pub(crate) fn restart(&mut self) {
        self.kill();
        self.process = self.command.spawn().unwrap();
    }

    pub(crate) fn metric(&self, series: &str) -> Option<f64> {
        metrics::read((self.host, self.lab.metrics_address().port()).into(), series)
    }

    pub(crate) fn metrics_page(&self) -> String {
        metrics::get((self.host, self.lab.metrics_address().port()).into(), "/metrics").unwrap().1
    }

    /// The status that it answers `/healthz` or `/readyz` with.
    pub(crate) fn probe(&self, path: &str) -> Option<u16> {
        metrics::get(self.health, path).map(|(status, _)| status)
    }

    #[track_caller]
    pub(crate) fn await_leading(&self, leads: bool) {
        let wanted = Some(f64::from(leads));
        eventually_eq("leading", wanted, || self.metric("leader_election_master_status"));
    }

    pub(crate) fn signal(&self, signal: Signal) {
        assert_eq!(self.inspect(|process| process.kill_with(signal)), Some(true));
    }

    pub(crate) fn resident_bytes(&self) -> u64 {
        self.inspect(sysinfo::Process::memory)
    }

    #[track_caller]
    pub(crate) fn await_exit(&mut self) -> Option<i32> {
        eventually("the replica to exit", || self.process.try_wait().unwrap()).code()
    }

    pub(crate) fn log(&self) -> String {
        self.lab.log_tail(&self.name, 40)
    }

    /// Whether its webhook admits this as a Work. Asked on a new connection, with the hub's trust.
    pub(crate) fn review(&self, fleet: &Fleet, object: &str) -> Result<Value, Refusal> {
        let hooks = fleet.hub.get("mutatingwebhookconfiguration/evenkeel");
        let bundle: k8s_openapi::ByteString =
            serde_json::from_value(hooks["webhooks"][0]["clientConfig"]["caBundle"].clone())
                .unwrap();
        let roots = CertificateDer::pem_slice_iter(&bundle.0);
        let address = SocketAddr::from((self.host, self.lab.webhook_address().port()));
        let mut config = kube::Config::new(format!("https://{address}").parse().unwrap());
        config.root_cert = Some(roots.map(|root| root.unwrap().to_vec()).collect());
        config.tls_server_name = Some("127.0.0.1".into());
        let review = format!(r#"{{"request": {{"uid": "7", "object": {object}}}}}"#);
        let post = http::Request::post("/mutate-work").header("content-type", "application/json");
        request(async {
            let client = evenkeel_runtime::Client::new(config).unwrap().kube();
            let reply: Value = client.request(post.body(review.into_bytes()).unwrap()).await?;
            Ok(reply["response"]["allowed"].clone())
        })
    }

    fn inspect<T>(&self, read: impl FnOnce(&sysinfo::Process) -> T) -> T {
        with_process(self.process.id(), read).unwrap()
    }

    fn kill(&mut self) {
        let _unless_it_has_ended = self.process.kill();
        self.process.wait().unwrap();
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The log of {} ends:\n{}", self.name, self.log());
        }
        self.kill();
    }
}
