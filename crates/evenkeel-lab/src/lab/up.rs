//! Brings a lab up: new, stopped, or partly running.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use evenkeel_runtime::Remote;
use futures::future::{try_join, try_join_all};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use serde_json::Value;
use tokio::process::Command;

use crate::error::{Error, Result, cannot};
use crate::lab::Lab;
use crate::lab::launch::{Launch, PATIENCE, get};
use crate::lab::rewind::Beginnings;
use crate::parts::component::{Cluster, Component};
use crate::parts::folder::{self, FORMAT, Folder, OWN_KUBECONFIG, State};
use crate::parts::ports::Ports;
use crate::parts::{kubeconfig, nodes, pki};
use crate::tether::Tether;
use crate::{BINARIES_VARIABLE, HUB, binaries};

pub const MAX_MEMBERS: u8 = 20;
const DEFAULT_MEMBERS: u8 = 3;

#[derive(Clone, Debug)]
pub struct Options {
    /// The `evenkeel` program, which is also the kubelet and the control plane.
    pub program: PathBuf,
    /// By default three in a new lab, and as many as before in an existing one.
    pub members: Option<u8>,
    /// Kubernetes only: no CRDs, no join, no control plane.
    pub bare: bool,
    /// The members that are to join through an agent, besides those that have.
    pub pull: Vec<String>,
    /// Extra flags for `evenkeel run`.
    pub run_flags: Vec<String>,
    /// A folder with the Kubernetes programs and etcd, in place of a download.
    pub binaries: Option<PathBuf>,
    /// The clusters that are to run the oldest Kubernetes that Evenkeel supports.
    pub oldest: Vec<String>,
    /// For machines that run many labs: each server takes more memory and keeps fewer metrics.
    pub spare_cpu: bool,
    /// The bytes that the hub's API server tries to stay within, by collecting garbage more often.
    pub hub_memory: Option<u64>,
    /// Prepares a new lab that is not bare for [`Lab::rewind`].
    pub rewindable: bool,
    /// Hears of each stage as it begins.
    pub progress: fn(&str),
}

impl Options {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            members: None,
            bare: false,
            pull: Vec::new(),
            run_flags: Vec::new(),
            binaries: None,
            oldest: Vec::new(),
            spare_cpu: false,
            hub_memory: None,
            rewindable: false,
            progress: |_| (),
        }
    }

    pub(crate) fn member_count(&self, earlier: Option<&State>) -> Result<u8> {
        let before = earlier.map(|state| state.members);
        match (self.members.or(before).unwrap_or(DEFAULT_MEMBERS), before) {
            (count, _) if !(1..=MAX_MEMBERS).contains(&count) => Err(Error::MemberCount(count)),
            (count, Some(before)) if count < before => Err(Error::Shrink(before)),
            (count, _) => Ok(count),
        }
    }

    pub(crate) fn pulled(&self, members: u8, earlier: Option<&State>) -> Result<BTreeSet<u8>> {
        let mut pulled = earlier.map(|state| state.pulled.clone()).unwrap_or_default();
        for name in &self.pull {
            let known =
                Vec::from_iter((1..=members).map(|number| Cluster::Member(number).to_string()));
            let number =
                known.iter().zip(1..).find_map(|(it, number)| (it == name).then_some(number));
            let number = number.ok_or_else(|| Error::UnknownName { name: name.clone(), known })?;
            if pulled.insert(number)
                && earlier.is_some_and(|state| !state.bare && number <= state.members)
            {
                return Err(Error::Pushed(name.clone()));
            }
        }
        Ok(pulled)
    }

    async fn find_binaries(&self, earlier: Option<&State>) -> Result<PathBuf> {
        let variable = std::env::var_os(BINARIES_VARIABLE).filter(|dir| !dir.is_empty());
        if let Some(dir) = self.binaries.clone().or(variable.map(PathBuf::from)) {
            return binaries::CURRENT.check(&dir);
        }
        match earlier.and_then(|state| binaries::CURRENT.check(&state.binaries).ok()) {
            Some(dir) => Ok(dir),
            None => binaries::CURRENT.cached(self.progress).await,
        }
    }
}

impl Lab {
    /// Starts whatever is not running of the lab in `dir`, making one if need be. If this fails or
    /// is cancelled, the processes that it started are killed.
    pub async fn up(dir: &Path, options: &Options) -> Result<Self> {
        let folder = Folder::create(dir)?;
        let _lock = folder::lock(folder.root()).await?;
        let earlier = folder.state()?;
        let members = options.member_count(earlier.as_ref())?;
        let pulled = options.pulled(members, earlier.as_ref())?;
        let binaries = options.find_binaries(earlier.as_ref()).await?;
        let mut own_binaries = BTreeMap::new();
        for cluster in &options.oldest {
            own_binaries.insert(cluster.clone(), binaries::OLDEST.cached(options.progress).await?);
        }
        let (ports, _claim) = match &earlier {
            Some(state) => (state.ports, state.ports.claim()),
            None => Ports::choose().map(|(ports, claim)| (ports, Some(claim)))?,
        };
        let state = State {
            format: FORMAT,
            members,
            bare: options.bare,
            ports,
            binaries,
            own_binaries,
            program: options.program.clone(),
            run_flags: options.run_flags.clone(),
            spare_cpu: options.spare_cpu,
            hub_memory: options.hub_memory,
            pulled,
        };

        let beginnings = options.rewindable.then(Beginnings::default);
        let mut lab = Self { folder, state, beginnings, _tether: None };
        if let Some(earlier) = earlier {
            lab.take_over_from(earlier).await?;
        }
        if options.bare && !lab.state.bare {
            (options.progress)(
                "Warning: --bare is ignored, since this lab's control plane is running. \
                 For a bare lab, choose another folder with --dir.",
            );
        }
        lab.launch(options.progress).await?;
        Ok(lab)
    }

    /// Starts a lab in a temporary folder. Both go when the handle is dropped or this process ends.
    pub async fn up_tethered(options: &Options) -> Result<Self> {
        let (tether, dir) = Tether::new(&options.program)?;
        let lab = Self::up(&dir, options).await?;
        Ok(Self { _tether: Some(tether), ..lab })
    }

    pub(crate) async fn launch(&self, progress: fn(&str)) -> Result<()> {
        self.write_files()?;
        let launch = Launch::new(self);
        launch.everything(progress).await?;
        launch.finish()
    }

    /// Stops only the running processes that the new settings outdate.
    async fn take_over_from(&mut self, earlier: State) -> Result<()> {
        if self.state.members != earlier.members {
            self.stop_component(Component::Kubelet).await?;
        }
        if self.process(Component::ControlPlane)?.is_some() {
            self.state.bare = false;
            if self.state.run_flags.is_empty() {
                self.state.run_flags = earlier.run_flags;
            } else if self.state.run_flags != earlier.run_flags {
                self.stop_component(Component::ControlPlane).await?;
            }
        }
        Ok(())
    }

    fn write_files(&self) -> Result<()> {
        let Self { folder, state, .. } = self;
        folder.save(state)?;
        pki::ensure(&folder.pki(pki::ETCD))?;
        pki::ensure(&folder.pki(pki::FRONT_PROXY))?;
        let clusters: Vec<_> = state.clusters().collect();
        for &cluster in &clusters {
            let keys = folder.pki(&cluster.to_string());
            pki::ensure(&keys)?;
            kubeconfig::write(&keys.join("kubeconfig"), folder, state.ports, &[cluster])?;
        }
        for path in [folder.kubeconfig(), folder.own_kubeconfig()] {
            kubeconfig::write(&path, folder, state.ports, &clusters)?;
        }

        let (kubectl, plugin) =
            (folder.kubectl(), folder.kubectl().with_file_name("kubectl-evenkeel"));
        folder::create_parent(&kubectl)?;
        for (link, program) in
            [(kubectl, &state.binaries.join("kubectl")), (plugin, &state.program)]
        {
            if link.is_symlink() {
                fs::remove_file(&link).map_err(cannot("replace", &link))?;
            }
            std::os::unix::fs::symlink(program, &link).map_err(cannot("create", &link))?;
        }
        Ok(())
    }
}

impl Launch<'_> {
    async fn everything(&self, progress: fn(&str)) -> Result<()> {
        let state = &self.lab.state;
        progress(&format!("Starting Kubernetes: {HUB}, {}", self.lab.members().join(", ")));
        self.start(Component::Etcd).await?;
        let members = async {
            try_join_all(state.members().map(|member| self.member(member))).await?;
            self.start(Component::Kubelet).await
        };
        try_join(self.hub(progress), members).await?;
        if !state.bare {
            progress("Joining the members");
            self.await_proxy().await?;
            try_join_all(state.members().map(|member| self.join(member))).await?;
        }
        Ok(())
    }

    async fn hub(&self, progress: fn(&str)) -> Result<()> {
        let state = &self.lab.state;
        self.start(Component::ApiServer(Cluster::Hub)).await?;
        let is_installed = self.lab.has_beginning(Cluster::Hub)
            || self.lab.process(Component::ControlPlane)?.is_some();
        if !state.bare && !is_installed {
            progress("Starting Evenkeel on the hub");
            let url = format!("https://{}", state.ports.webhooks());
            self.evenkeel(&["init", "--webhook-url", &url, "--proxy"]).await?;
            self.note_beginning(Cluster::Hub).await?;
        }
        // After the CRDs, or the garbage collector would take half a minute to notice them.
        self.start(Component::Controllers(Cluster::Hub)).await?;
        if !state.bare {
            self.start(Component::ControlPlane).await?;
        }
        Ok(())
    }

    async fn member(&self, member: Cluster) -> Result<()> {
        let name = member.to_string();
        self.start(Component::ApiServer(member)).await?;
        self.start(Component::Controllers(member)).await?;
        self.start(Component::Scheduler(member)).await?;
        let client = self.lab.client(&name).await?;
        nodes::register(&client, &name, self.lab.state.ports.kubelet()).await?;
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        let working = || async { get(&client, account).await.is_some() };
        self.wait(&format!("{name}'s controllers"), Component::Controllers(member), working)
            .await?;
        self.note_beginning(member).await
    }

    async fn join(&self, member: Cluster) -> Result<()> {
        let name = member.to_string();
        let hub = self.lab.client(HUB).await?;
        let path = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{name}");
        let is_known = get(&hub, &path).await.is_some();
        match member {
            Cluster::Member(number) if self.lab.state.pulled.contains(&number) => {
                let agent = Component::Agent(number);
                // A lab may have been down for longer than the agent's token lasts.
                if self.lab.process(agent)?.is_none() {
                    self.invite(&name).await?;
                }
                self.start(agent).await?;
            }
            _ if is_known => {}
            _ => {
                let access = ["--cluster-kubeconfig", OWN_KUBECONFIG, "--cluster-context", &name];
                self.evenkeel(&[&["join", &name][..], &access].concat()).await?;
            }
        }
        let usable = || async {
            let cluster = get(&hub, &path).await.and_then(|body| serde_json::from_str(&body).ok());
            cluster.as_ref().is_some_and(takes_workloads)
        };
        self.wait(&format!("cluster {name} to be Ready"), Component::ControlPlane, usable).await
    }

    /// Gives the member its join token. No pod runs in a lab, so the agent's Deployment is left out.
    async fn invite(&self, name: &str) -> Result<()> {
        let printed =
            self.evenkeel(&["join", name, "--pull", "--image=none", "--output=json"]).await?;
        let manifests: Value = serde_json::from_slice(&printed).unwrap_or_default();
        let member = self.lab.connect(name).await?;
        for remote in
            [Remote::cluster_scoped::<Namespace>(&member), Remote::namespaced::<Secret>(&member)]
        {
            let objects = manifests.get("items").and_then(Value::as_array).into_iter().flatten();
            for object in objects.filter(|it| it["kind"] == *remote.kind().resource.kind) {
                let text = |field| {
                    object["metadata"].get(field).and_then(Value::as_str).unwrap_or_default()
                };
                let applied = remote
                    .ensure(&remote.kind().key(text("namespace"), text("name")), object.clone())
                    .await;
                applied.map_err(|source| Error::Invitation { cluster: name.into(), source })?;
            }
        }
        Ok(())
    }

    /// Returns what it has printed.
    async fn evenkeel(&self, args: &[&str]) -> Result<Vec<u8>> {
        let Lab { folder, state, .. } = self.lab;
        let failed = |output| Error::Command { command: args.join(" "), output };
        let mut command = Command::new(&state.program);
        command.args(args).args(["--kubeconfig", OWN_KUBECONFIG]).current_dir(folder.root());
        let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(PATIENCE, running)
            .await
            .map_err(|_| failed(format!("it did not end within {PATIENCE:?}")))?
            .map_err(cannot("run", &state.program))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        Err(failed(String::from_utf8_lossy(&output.stderr).trim_end().to_owned()))
    }
}

/// Whether a Cluster is Ready, untainted by its health, and shows the room on its nodes.
fn takes_workloads(cluster: &Value) -> bool {
    let list = |path| cluster.pointer(path).and_then(Value::as_array).into_iter().flatten();
    let nodes = cluster.pointer("/status/nodeSummary/totalNum");
    list("/status/conditions").any(|c| c["type"] == "Ready" && c["status"] == "True")
        && list("/spec/taints").all(|taint| taint["key"] != "cluster.karmada.io/not-ready")
        && nodes.and_then(Value::as_u64) >= Some(nodes::PER_MEMBER)
}
