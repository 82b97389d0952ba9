//! What descends from a workload in one member: its controllers and its pods, finished or not.

use evenkeel_api::keys::{annotation, label};
use evenkeel_api::{WorkloadReference, names};
use evenkeel_core::interpret::family::{self, Descent, Family};
use evenkeel_core::interpret::pods;
use evenkeel_core::object::manifest::Identity;
use evenkeel_runtime::ServedKind;
use serde_json::Value;

use super::members::{Member, Table};

pub fn pod_kind() -> ServedKind {
    ServedKind::new("v1", "Pod", "pods", true)
}

pub struct Lineage {
    copy: Value,
    family: Family,
}

impl Lineage {
    /// `None` if the member has no copy.
    pub async fn find(
        member: &Member,
        kind: &ServedKind,
        workload: &WorkloadReference,
    ) -> anyhow::Result<Option<Self>> {
        let Some(copy) = copy_of(member, kind, workload).await? else { return Ok(None) };
        let apps = |kind, plural| ServedKind::new("apps/v1", kind, plural, true);
        let (sets, jobs) =
            (apps("ReplicaSet", "replicasets"), ServedKind::new("batch/v1", "Job", "jobs", true));
        let between = match Descent::of(&copy) {
            Descent::ThroughReplicaSets => vec![sets],
            Descent::Unknown => vec![
                sets,
                jobs,
                apps("Deployment", "deployments"),
                apps("StatefulSet", "statefulsets"),
                apps("DaemonSet", "daemonsets"),
            ],
            _ if workload.kind == "CronJob" => vec![jobs],
            Descent::Direct | Descent::Barren => Vec::new(),
        };
        let mut controllers = Vec::new();
        for kind in &between {
            let listed = member.list(kind, &workload.namespace, &family::selector(&copy)).await?;
            controllers.extend(listed.into_iter().map(|it| it.object));
        }
        Ok(Some(Self { family: Family::of(&copy, controllers, Vec::new()), copy }))
    }

    /// A label selector that finds all of its pods, and perhaps others.
    fn selector(&self) -> String {
        family::selector(&self.copy)
    }

    /// Whether a pod is the copy, or is run or served by it.
    fn has(&self, pod: &Value) -> bool {
        match Identity::of(&self.copy) {
            Identity { kind: "Pod", name, .. } => Identity::of(pod).name == name,
            Identity { api_version: "v1", kind: "Service", .. } => pods::needs(pod, &self.copy),
            _ => pods::is_owned_by(pod, self.family.uids()),
        }
    }

    pub async fn pods(&self, member: &Member) -> anyhow::Result<Vec<Value>> {
        let listed =
            member.list(&pod_kind(), Identity::of(&self.copy).namespace, &self.selector()).await?;
        Ok(listed.into_iter().map(|it| it.object).filter(|pod| self.has(pod)).collect())
    }

    /// Its pods, as the member lays them out for kubectl.
    pub async fn table(&self, member: &Member) -> anyhow::Result<Table> {
        let namespace = Identity::of(&self.copy).namespace;
        let mut table = member.table(&pod_kind(), namespace, &self.selector()).await?;
        table.rows.retain(|row| self.has(&row.object));
        Ok(table)
    }

    /// Whether an event about this object concerns the copy. A pod that has gone is known by its name,
    /// which is its controller's and one word more.
    pub fn includes(&self, kind: &str, name: &str) -> bool {
        let maker = name.rsplit_once('-').filter(|_| kind == "Pod").map(|(maker, _)| maker);
        [&self.copy].into_iter().chain(self.family.controllers()).map(Identity::of).any(|it| {
            (it.kind, it.name) == (kind, name)
                || maker == Some(it.name)
                    && matches!(it.kind, "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job")
        })
    }
}

async fn copy_of(
    member: &Member,
    kind: &ServedKind,
    workload: &WorkloadReference,
) -> anyhow::Result<Option<Value>> {
    let WorkloadReference { namespace, name, .. } = workload;
    if let Some(found) = member.get(kind, namespace, name).await? {
        return Ok(Some(found.object));
    }
    // An override may have renamed it.
    let work = names::work(&workload.kind, namespace, name);
    let managed = member.list(kind, namespace, &format!("{}=true", label::MANAGED)).await?;
    let is_its = |it: &Value| {
        it.pointer("/metadata/annotations").is_some_and(|it| it[annotation::WORK_NAME] == *work)
    };
    Ok(managed.into_iter().map(|it| it.object).find(is_its))
}
