//! The fleet of the case: its members, its workloads, and the one that is edited.

use std::time::{Duration, Instant};

use anyhow::ensure;
use evenkeel_lab::{Lab, Options};
use evenkeel_runtime::Part;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::PATIENCE;
use crate::cost::Metrics;
use crate::deployment::Maker;
use crate::fleet::{Fleet, System};
use crate::light::{LightMember, Likeness};
use crate::manifests::{NAMESPACE, divided, names, policy};
use crate::results::Sheet;
use crate::shared::process;

/// The members that share their workloads, and a namespace for those.
const GROUP: usize = 100;
/// One member in so many is to fail.
const FAILS_EVERY: usize = 10;
/// Of the machine's. Go would otherwise let the hub grow to twice what it holds.
const HUB_MEMORY_PERCENT: u64 = 60;
const EDITED: &str = "edited";
const POLL: Duration = Duration::from_millis(250);
const POLL_FOR_EDIT: Duration = Duration::from_millis(10);

pub(super) struct World {
    pub(super) fleet: Fleet,
    pub(super) members: Vec<LightMember>,
    pub(super) options: Options,
    deployment: Maker,
    /// The control plane's memory before any light member.
    pub(super) empty_mebibytes: f64,
}

impl World {
    pub(super) async fn start(
        system: System<'_>,
        (count, deployment): (usize, Maker),
        sheet: &mut Sheet<'_>,
    ) -> anyhow::Result<Self> {
        let mut machine = sysinfo::System::new()?;
        machine.refresh_memory();
        let hub_memory = Some(machine.total_memory() / 100 * HUB_MEMORY_PERCENT);
        let mut options = Options { members: Some(1), hub_memory, ..system.options() };
        // How long a member is waited for is the user's choice.
        options.run_flags.extend(["--failover", "--failover-after=0s"].map(String::from));
        let fleet = Fleet::on(Lab::up_tethered(&options).await?, system).await?;
        fleet.stop_member_controllers().await?;
        let (likeness, mut members) =
            (Likeness::of(&fleet.lab.connect("member1").await?).await?, Vec::new());
        for name in names("light", count) {
            members.push(LightMember::start(&fleet.lab, name, &likeness).await?);
        }
        let world =
            Self { empty_mebibytes: fleet.peak_mebibytes()?, fleet, members, options, deployment };
        let start = Instant::now();
        world.join().await?;
        sheet.note("Members", count as f64);
        sheet.note("All joined and Ready, s", start.elapsed().as_secs_f64());
        world.place_edited().await?;
        Ok(world)
    }

    async fn join(&self) -> anyhow::Result<()> {
        let hub = &self.fleet.hub;
        hub.create_all(self.members.iter().map(LightMember::secret)).await?;
        let labelled = |(number, member): (usize, &LightMember)| {
            member.cluster(json!({"group": (number / GROUP).to_string()}))
        };
        hub.create_all(self.members.iter().enumerate().map(labelled)).await?;
        let all_are_ready = async || {
            let metrics = Metrics::fetch(self.fleet.lab.metrics_address()).await?;
            Ok(metrics.sum("cluster_ready_state", |_| true) > self.members.len() as f64)
        };
        until("every member to be Ready", Duration::from_secs(1), all_are_ready).await?;
        let namespace = |group| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team(group)}});
        hub.create_all((0..self.members.len().div_ceil(GROUP)).map(namespace)).await
    }

    async fn place_edited(&self) -> anyhow::Result<()> {
        let names = Vec::from_iter(self.bystanders().map(LightMember::name));
        let placement = json!({"clusterAffinity": {"clusterNames": names}});
        self.fleet.hub.create(policy(EDITED, Some(EDITED), placement)).await?;
        self.fleet.hub.create((self.deployment)(EDITED, 1, 0)).await?;
        let is_up = |member: &LightMember| member.sum(|_, copy| copy.available) > 0;
        until("the first copies", POLL, async || Ok(self.bystanders().all(is_up))).await
    }

    /// Each Deployment after a policy of its own, which gives each member of a group one replica.
    pub(super) fn workloads(&self) -> impl Iterator<Item = Value> {
        let names = names("app", self.members.len());
        names.into_iter().enumerate().flat_map(|(number, name)| {
            let group = number % self.members.len().div_ceil(GROUP);
            let affinity = json!({"labelSelector": {"matchLabels": {"group": group.to_string()}}});
            let weights = json!({"staticWeightList": [{"targetCluster": affinity, "weight": 1}]});
            let placement =
                json!({"clusterAffinity": affinity, "replicaScheduling": divided(weights)});
            let replicas = self.members.len().min(GROUP) as i64;
            [policy(&name, Some(&name), placement), (self.deployment)(&name, replicas, 0)].map(
                |mut it| {
                    json_patch::merge(&mut it, &json!({"metadata": {"namespace": team(group)}}));
                    it
                },
            )
        })
    }

    pub(super) fn copies(&self) -> i64 {
        (self.members.len() * self.members.len().min(GROUP)) as i64
    }

    pub(super) fn doomed(&self) -> impl Iterator<Item = &LightMember> {
        self.members.iter().step_by(FAILS_EVERY)
    }

    pub(super) fn survivors(&self) -> impl Iterator<Item = &LightMember> + Clone {
        let numbered = self.members.iter().enumerate();
        numbered.filter(|(number, _)| number % FAILS_EVERY != 0).map(|(_, member)| member)
    }

    /// The members of the Deployment that is edited.
    pub(super) fn bystanders(&self) -> impl Iterator<Item = &LightMember> {
        self.survivors().take(GROUP)
    }

    /// Until these members have so many available replicas, those of the edited Deployment apart.
    pub(super) async fn until_available<'a>(
        &self,
        members: impl Iterator<Item = &'a LightMember> + Clone,
        replicas: i64,
    ) -> anyhow::Result<()> {
        let available = |member: &LightMember| {
            member.sum(|name, copy| if name == EDITED { 0 } else { copy.available })
        };
        let has_enough = async || Ok(members.clone().map(available).sum::<i64>() >= replicas);
        until("the replicas", POLL, has_enough).await
    }

    /// Seconds from an edit's request to the hub until all of its members have it.
    pub(super) async fn time_edit(&self) -> anyhow::Result<f64> {
        let start = Instant::now();
        let edit = self.edit().await?;
        self.until_edited(edit, self.bystanders().count()).await?;
        Ok(start.elapsed().as_secs_f64())
    }

    /// Makes an edit that restarts no pod, and returns the generation that copies had before it.
    pub(super) async fn edit(&self) -> anyhow::Result<i64> {
        let before = self.bystanders().map(generation_of_edited).max().unwrap_or(0);
        let metadata = json!({"name": EDITED, "namespace": NAMESPACE, "annotations": {"edit": before.to_string()}});
        let edit = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata});
        self.fleet.hub.patch(Part::Main, &edit).await.map(|()| before)
    }

    pub(super) async fn until_edited(&self, before: i64, members: usize) -> anyhow::Result<()> {
        let edited = || self.bystanders().filter(|it| generation_of_edited(it) > before).count();
        until("the edit", POLL_FOR_EDIT, async || Ok(edited() >= members)).await
    }

    pub(super) fn peak_of(&self, process: &str) -> anyhow::Result<f64> {
        process::peak_mebibytes(self.fleet.pid(process)?)
    }
}

fn generation_of_edited(member: &LightMember) -> i64 {
    member.sum(|name, copy| if name == EDITED { copy.generation } else { 0 })
}

fn team(group: usize) -> String {
    format!("team-{group}")
}

pub(super) async fn until(
    what: &str,
    every: Duration,
    is_done: impl AsyncFn() -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let start = Instant::now();
    while !is_done().await? {
        ensure!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        sleep(every).await;
    }
    Ok(())
}
