//! A handle on a lab, running or not.

mod launch;
mod rewind;
pub(crate) mod up;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::{Error, Result};
use crate::lab::launch::Launch;
use crate::lab::rewind::Beginnings;
use crate::parts::component::{Cluster, Component};
use crate::parts::folder::{self, Folder, State};
use crate::parts::kubeconfig;
use crate::process::{self, Process};
use crate::tether::Tether;

/// Dropping the handle leaves the lab running, unless it is tethered.
pub struct Lab {
    pub(crate) folder: Folder,
    pub(crate) state: State,
    pub(crate) beginnings: Option<Beginnings>,
    pub(crate) _tether: Option<Tether>,
}

#[derive(Debug, Serialize)]
pub struct ProcessStatus {
    pub name: String,
    /// Set only while the process runs: afterwards the number may be someone else's.
    pub pid: Option<u32>,
    pub running: bool,
}

impl Lab {
    pub fn open(dir: &Path) -> Result<Self> {
        let folder = Folder::open(dir)?;
        let state = folder.state()?.ok_or_else(|| Error::NoLab(dir.to_owned()))?;
        Ok(Self { folder, state, beginnings: None, _tether: None })
    }

    pub fn dir(&self) -> &Path {
        self.folder.root()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.kubeconfig()
    }

    pub fn kubectl(&self) -> PathBuf {
        self.folder.kubectl()
    }

    pub fn members(&self) -> Vec<String> {
        self.state.members().map(|member| member.to_string()).collect()
    }

    /// Where the control plane serves `/metrics`, over plain HTTP.
    pub fn metrics_address(&self) -> SocketAddr {
        self.state.ports.metrics()
    }

    /// Where the hub looks for the webhook.
    pub fn webhook_address(&self) -> SocketAddr {
        self.state.ports.webhooks()
    }

    /// An administrator's client for the hub or a member.
    pub async fn client(&self, cluster: &str) -> Result<kube::Client> {
        Ok(self.connect(cluster).await?.kube())
    }

    pub async fn connect(&self, cluster: &str) -> Result<evenkeel_runtime::Client> {
        kubeconfig::client(&self.folder, cluster).await
    }

    pub fn etcd_address(&self) -> SocketAddr {
        self.state.ports.etcd()
    }

    /// The folder with the keys of a cluster or of `etcd`.
    pub fn pki(&self, authority: &str) -> PathBuf {
        self.folder.pki(authority)
    }

    /// The last `lines` of a process's log, indented.
    pub fn log_tail(&self, name: &str, lines: usize) -> String {
        self.folder.log_tail(name, lines)
    }

    pub fn status(&self) -> Result<Vec<ProcessStatus>> {
        let status = |component: Component| {
            let pid = self.process(component)?.map(|process| process.pid());
            Ok(ProcessStatus { name: component.to_string(), pid, running: pid.is_some() })
        };
        self.state.components().into_iter().map(status).collect()
    }

    /// Starts one process as it ran before, and returns once it serves. An API server's
    /// controllers and scheduler restart with it, if they are running.
    pub async fn start(&self, name: &str) -> Result<()> {
        let component = self.component(name)?;
        let _lock = folder::lock(self.dir()).await?;
        if component != Component::Etcd && self.process(Component::Etcd)?.is_none() {
            return Err(Error::Down);
        }
        let was_down = self.process(component)?.is_none();
        let launch = Launch::new(self);
        launch.start(component).await?;
        if component == Component::ControlPlane
            && self.process(Component::ApiServer(Cluster::Hub))?.is_some()
        {
            launch.await_proxy().await?;
        }
        // In a real cluster they lose their leases in an outage, and restart. Left running, they
        // would wait out a long backoff, and miss the deletion of what is soon made again.
        // One that was still starting when the outage began has ended by itself.
        for client in component.clients().into_iter().filter(|_| was_down) {
            if Process::is_wanted(&self.folder, &client.to_string()) {
                process::kill(self.process(client)?.as_slice())?;
                launch.start(client).await?;
            }
        }
        launch.finish()
    }

    /// Ends one process cleanly.
    pub async fn stop(&self, name: &str) -> Result<()> {
        let component = self.component(name)?;
        let _lock = folder::lock(self.dir()).await?;
        self.stop_component(component).await?;
        Process::forget(&self.folder, name)
    }

    /// Ends one process with SIGKILL.
    pub async fn kill(&self, name: &str) -> Result<()> {
        let component = self.component(name)?;
        let _lock = folder::lock(self.dir()).await?;
        process::kill(self.process(component)?.as_slice())?;
        Process::forget(&self.folder, name)
    }

    /// Ends every process and keeps the data.
    pub async fn down(&self) -> Result<()> {
        let _lock = folder::lock(self.dir()).await?;
        // The control plane goes first, to give up its lease. Only etcd has anything to save.
        self.stop_component(Component::ControlPlane).await?;
        let etcd = self.process(Component::Etcd)?.map(|etcd| etcd.pid());
        let mut others = Process::all(&self.folder);
        others.retain(|process| Some(process.pid()) != etcd);
        process::kill(&others)?;
        self.stop_component(Component::Etcd).await
    }

    pub(crate) async fn stop_component(&self, component: Component) -> Result<()> {
        match self.process(component)? {
            Some(process) => process.stop().await,
            None => Ok(()),
        }
    }

    pub(crate) fn process(&self, component: Component) -> Result<Option<Process>> {
        Process::find(&self.folder, &component.to_string())
    }

    fn component(&self, name: &str) -> Result<Component> {
        let all = self.state.components();
        all.iter().copied().find(|component| component.to_string() == name).ok_or_else(|| {
            let known = all.iter().map(Component::to_string).collect();
            Error::UnknownName { name: name.to_owned(), known }
        })
    }
}
