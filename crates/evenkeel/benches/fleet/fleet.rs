//! A fresh lab of three members, under one of the systems.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use evenkeel_lab::{CONTROL_PLANE, HUB, Lab, Options};
use evenkeel_runtime::Client;
use tokio::time::sleep;

use crate::PATIENCE;
use crate::cost::{self, Cost, Metrics};
use crate::hub::Hub;
use crate::karmada::{Installation, Karmada, Limits};

/// The hub has settled when it has had no write for this long.
const QUIET: Duration = Duration::from_secs(4);

#[derive(Clone, Copy)]
pub(crate) enum System<'a> {
    Evenkeel,
    Karmada(&'a Installation, Limits),
}

impl fmt::Display for System<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Evenkeel => "Evenkeel",
            Self::Karmada(_, Limits::Raised) => "Karmada, raised",
            Self::Karmada(_, Limits::Default) => "Karmada, stock",
        })
    }
}

pub(crate) struct Fleet {
    pub(crate) karmada: Option<Karmada>,
    pub(crate) lab: Lab,
    pub(crate) hub: Hub,
    pub(crate) members: Vec<Client>,
}

impl Fleet {
    pub(crate) async fn start(system: System<'_>) -> anyhow::Result<Self> {
        let bare = matches!(system, System::Karmada(..));
        // The wait is the user's choice, and would hide what a move costs.
        let run_flags = if bare { Vec::new() } else { vec!["--release-delay=0s".into()] };
        let options = Options { bare, run_flags, ..Options::new(env!("CARGO_BIN_EXE_evenkeel")) };
        let lab = Lab::up_tethered(&options).await?;
        let (hub, mut members) = (Hub(lab.connect(HUB).await?), Vec::new());
        for member in lab.members() {
            members.push(lab.connect(&member).await?);
        }
        let karmada = match system {
            System::Evenkeel => None,
            System::Karmada(files, limits) => {
                Some(Karmada::start(files, limits, &lab, &hub).await?)
            }
        };
        Ok(Self { karmada, lab, hub, members })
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
        match &self.karmada {
            Some(karmada) => Ok(karmada.pids()),
            None => Ok(vec![self.pid(CONTROL_PLANE)?]),
        }
    }

    pub(crate) fn peak_mebibytes(&self) -> anyhow::Result<f64> {
        self.control_plane()?.into_iter().map(cost::peak_mebibytes).sum()
    }

    pub(crate) async fn cost(&self) -> anyhow::Result<Cost> {
        Cost::read(&Metrics::of(&self.hub.0).await?, &self.control_plane()?, self.pid(HUB)?)
    }

    /// The cost once the writes have stopped, so that none is left for the next measurement.
    pub(crate) async fn settled_cost(&self) -> anyhow::Result<Cost> {
        let (start, mut earlier) = (Instant::now(), self.cost().await?);
        loop {
            sleep(QUIET).await;
            let now = self.cost().await?;
            if now.writes == earlier.writes {
                return Ok(now);
            }
            ensure!(start.elapsed() < PATIENCE, "the hub never stops being written to");
            earlier = now;
        }
    }
}
