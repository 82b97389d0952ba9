//! A fresh lab, under one of the systems.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use evenkeel_lab::{CONTROL_PLANE, HUB, Lab, Options};
use evenkeel_runtime::Client;
use tokio::time::sleep;

use crate::PATIENCE;
use crate::cost::{Cost, Metrics};
use crate::hub::Hub;
use crate::karmada::{Installation, Karmada, Limits};
use crate::replica::Replica;
use crate::shared::process;

/// The program that was built with the benchmark.
pub(crate) const BUILT: &str = env!("CARGO_BIN_EXE_evenkeel");
/// The heading of Evenkeel's figures.
pub(crate) const OURS: &str = "Evenkeel";
/// The wait is the user's choice, and would hide what a move costs.
const NO_RELEASE_DELAY: &str = "--release-delay=0s";
/// The hub has settled when it has had no write for this long.
pub(crate) const QUIET: Duration = Duration::from_secs(4);

#[derive(Clone, Copy)]
pub(crate) enum System<'a> {
    /// With the program to run.
    Evenkeel(&'a Path),
    Karmada(&'a Installation, Limits),
}

impl System<'_> {
    pub(crate) fn options(self) -> Options {
        match self {
            Self::Evenkeel(program) => {
                Options { run_flags: vec![NO_RELEASE_DELAY.into()], ..Options::new(program) }
            }
            Self::Karmada(..) => Options { bare: true, ..Options::new(BUILT) },
        }
    }
}

impl fmt::Display for System<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Evenkeel(_) => OURS,
            Self::Karmada(_, Limits::Raised) => "Karmada, raised",
            Self::Karmada(_, Limits::Default) => "Karmada, stock",
        })
    }
}

pub(crate) struct Fleet {
    pub(crate) karmada: Option<Karmada>,
    /// Runs in place of the lab's own control plane.
    pub(crate) replica: Option<Replica>,
    pub(crate) lab: Lab,
    pub(crate) hub: Hub,
    pub(crate) members: Vec<Client>,
}

impl Fleet {
    /// With three members.
    pub(crate) async fn start(system: System<'_>) -> anyhow::Result<Self> {
        Self::on(Lab::up_tethered(&system.options()).await?, system).await
    }

    pub(crate) async fn on(lab: Lab, system: System<'_>) -> anyhow::Result<Self> {
        let (hub, mut members) = (Hub(lab.connect(HUB).await?), Vec::new());
        for member in lab.members() {
            members.push(lab.connect(&member).await?);
        }
        let karmada = match system {
            System::Evenkeel(_) => None,
            System::Karmada(files, limits) => {
                Some(Karmada::start(files, limits, &lab, &hub).await?)
            }
        };
        Ok(Self { karmada, replica: None, lab, hub, members })
    }

    /// Leaves the members' API servers, so that the machine's time goes to propagation.
    pub(crate) async fn stop_member_controllers(&self) -> anyhow::Result<()> {
        for member in self.lab.members() {
            self.lab.kill(&format!("{member}-controllers")).await?;
            self.lab.kill(&format!("{member}-scheduler")).await?;
        }
        Ok(self.lab.kill("kubelet").await?)
    }

    pub(crate) fn pid(&self, name: &str) -> anyhow::Result<u32> {
        let mut processes = self.lab.status()?.into_iter();
        processes.find(|it| it.name == name).and_then(|it| it.pid).context("a process has ended")
    }

    fn control_plane(&self) -> anyhow::Result<Vec<u32>> {
        match (&self.karmada, &self.replica) {
            (Some(karmada), _) => Ok(karmada.pids()),
            (_, Some(replica)) => Ok(vec![replica.pid()?]),
            _ => Ok(vec![self.pid(CONTROL_PLANE)?]),
        }
    }

    pub(crate) fn peak_mebibytes(&self) -> anyhow::Result<f64> {
        self.control_plane()?.into_iter().map(process::peak_mebibytes).sum()
    }

    pub(crate) async fn cost(&self) -> anyhow::Result<Cost> {
        Cost::read(&Metrics::of(&self.hub.0).await?, &self.control_plane()?, self.pid(HUB)?)
    }

    /// The cost once the writes have stopped, so that none is left for the next measurement.
    pub(crate) async fn settled_cost(&self) -> anyhow::Result<Cost> {
        self.cost_when_quiet_for(QUIET).await
    }

    pub(crate) async fn cost_when_quiet_for(&self, quiet: Duration) -> anyhow::Result<Cost> {
        let (start, mut earlier) = (Instant::now(), self.cost().await?);
        loop {
            sleep(quiet).await;
            let now = self.cost().await?;
            if now.writes == earlier.writes {
                return Ok(now);
            }
            ensure!(start.elapsed() < PATIENCE, "the hub never stops being written to");
            earlier = now;
        }
    }
}
