//! Starts processes and waits for them to serve. Unless it is finished, a launch kills what it
//! started, so that neither a failure nor a cancellation leaves anything behind.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::HUB;
use crate::error::{Error, Result};
use crate::lab::Lab;
use crate::parts::component::Component;
use crate::parts::ports;
use crate::process::{self, Process};

/// Generous, as a busy machine may be starting several labs.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// A process that has just ended can hold its port for a moment longer.
const PORT_RELEASE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(100);
const LOG_LINES: usize = 15;

pub(crate) struct Launch<'a> {
    pub(crate) lab: &'a Lab,
    started: Mutex<Vec<Process>>,
}

impl<'a> Launch<'a> {
    pub(crate) fn new(lab: &'a Lab) -> Self {
        Self { lab, started: Mutex::default() }
    }

    /// Leaves the processes running.
    pub(crate) fn finish(self) -> Result<()> {
        self.check_alive()?;
        self.started.lock().clear();
        Ok(())
    }

    /// Starts a component unless it is running, and returns once it serves.
    pub(crate) async fn start(&self, component: Component) -> Result<()> {
        let Lab { folder, state, .. } = self.lab;
        let name = component.to_string();
        if self.lab.process(component)?.is_none() {
            for address in component.addresses(state.ports) {
                wait_until_free(address, &name).await?;
            }
            let process = Process::spawn(folder, &name, component.command(state))?;
            self.started.lock().push(process);
        }

        let what = format!("{name} to serve");
        match component {
            Component::Etcd => {
                let listens = || async { TcpStream::connect(state.ports.etcd()).await.is_ok() };
                self.wait(&what, component, listens).await
            }
            Component::ApiServer(_) => {
                let client = self.lab.client(&name).await?;
                let ready = || async { get(&client, "/readyz").await.is_some() };
                self.wait(&what, component, ready).await
            }
            Component::ControlPlane => {
                self.wait(&what, component, || is_ready(state.ports.health())).await
            }
            Component::Agent(member) => {
                self.wait(&what, component, || is_ready(state.ports.agent(member))).await
            }
            Component::Controllers(_) | Component::Scheduler(_) | Component::Kubelet => Ok(()),
        }
    }

    /// Waits until the hub sends requests for members to the control plane, unless that is turned off.
    pub(crate) async fn await_proxy(&self) -> Result<()> {
        let hub = self.lab.client(HUB).await?;
        let is_on = || async {
            let wish = get(&hub, "/api/v1/namespaces/karmada-system/services").await;
            let served = || get(&hub, "/apis/cluster.karmada.io/v1alpha1");
            wish.is_some_and(|it| !it.contains(r#""name":"evenkeel""#))
                || served().await.is_some_and(|it| it.contains("clusters/proxy"))
        };
        self.wait("the proxy to serve", Component::ControlPlane, is_on).await
    }

    /// Polls until `done`. Giving up shows the log of the component that is `responsible`.
    pub(crate) async fn wait<F: Future<Output = bool>>(
        &self,
        what: &str,
        responsible: Component,
        done: impl Fn() -> F,
    ) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !timeout(PROBE_TIMEOUT, done()).await.unwrap_or(false) {
            self.check_alive()?;
            if Instant::now() > deadline {
                let name = responsible.to_string();
                let log = self.lab.log_tail(&name, LOG_LINES);
                return Err(Error::Timeout { what: what.to_owned(), name, log });
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    fn check_alive(&self) -> Result<()> {
        match self.started.lock().iter().find(|process| !process.is_running()) {
            Some(Process { name, .. }) => {
                Err(Error::Exited { name: name.clone(), log: self.lab.log_tail(name, LOG_LINES) })
            }
            None => Ok(()),
        }
    }
}

impl Drop for Launch<'_> {
    fn drop(&mut self) {
        if let Err(error) = process::kill(self.started.get_mut()) {
            tracing::warn!("{error}");
        }
    }
}

/// The body of a successful GET.
pub(crate) async fn get(client: &kube::Client, path: &str) -> Option<String> {
    client.request_text(http::Request::get(path).body(Vec::new()).ok()?).await.ok()
}

async fn is_ready(health: SocketAddr) -> bool {
    let ask = move || {
        let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(PROBE_TIMEOUT));
        config.build().new_agent().get(format!("http://{health}/readyz")).call().is_ok()
    };
    tokio::task::spawn_blocking(ask).await.unwrap_or(false)
}

async fn wait_until_free(address: SocketAddr, name: &str) -> Result<()> {
    let deadline = Instant::now() + PORT_RELEASE;
    while !ports::is_free(address) {
        if Instant::now() > deadline {
            return Err(Error::PortTaken { name: name.to_owned(), port: address.port() });
        }
        sleep(POLL).await;
    }
    Ok(())
}
