//! Taking a hub over from Karmada, and handing it back.
//!
//! Both begin with a backup, and a note on the hub that names it. While the note is there, `run` and
//! `init` refuse the hub, and a new attempt goes on from that backup. Every step can be repeated.

mod backup;
mod clusters;
mod installation;

mod survey;
mod workloads;
mod works;

use std::io;
use std::path::{Path, PathBuf};

use evenkeel_api::{Kind, ObjectKey, names};
use evenkeel_core::binding::record::MoveRecord;
use evenkeel_core::cluster::Link;
use evenkeel_core::object::manifest::Identity;
use evenkeel_runtime::{Client, RawObject, Remote};
use evenkeel_server::proxy::route;
use evenkeel_server::registration::installed_url;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;

use self::backup::Backup;
use self::clusters::ClusterServer;
pub use self::survey::{Finding, Weight};
use crate::handover_note::Note;
pub(crate) use crate::handover_note::unfinished;
use crate::install::fitness::karmada_serves_clusters;
use crate::install::{self, InstalledObject, Installer, Webhook};

const KARMADAS_LEASES: [&str; 3] =
    ["karmada-controller-manager", "karmada-scheduler", "karmada-descheduler"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("on the hub")]
    Hub(#[from] evenkeel_runtime::Error),
    #[error("an object on the hub is unreadable")]
    Unreadable(#[from] serde_json::Error),
    #[error(transparent)]
    Install(#[from] install::Error),
    #[error("Karmada does not run this hub; `evenkeel init` installs or upgrades Evenkeel")]
    NotKarmadas,
    #[error("stop these first, and let their leases run out: {}", .0.join(", "))]
    StillRunning(Vec<String>),
    #[error("the hub uses what Evenkeel lacks; see `evenkeel adopt --check`, or pass --force")]
    Gaps,
    #[error("{0} is moving, which Karmada would end at once; wait for it, or pass --force")]
    Moving(ObjectKey),
    #[error(
        "{0} runs Evenkeel's agent, which removes no copy for Karmada; put Karmada's agent back first, or pass --force"
    )]
    OwnAgent(ObjectKey),
    #[error("cannot use the backup {}", path.display())]
    Backup { path: PathBuf, source: io::Error },
    #[error("{} is not the backup of this hub's adoption", .0.display())]
    WrongBackup(PathBuf),
    #[error("{0} does not serve Clusters; once it does, run this again")]
    NotServed(&'static str),
}

pub struct Handover<'a> {
    /// From [`as_installer`], since nothing answers the webhook meanwhile.
    pub hub: &'a Client,
    pub backup_folder: &'a Path,
    /// Goes on although something will be lost.
    pub force: bool,
    pub report: fn(InstalledObject),
}

/// What adoption would mean for this hub. It changes nothing.
pub async fn check(hub: &Client) -> Result<Vec<Finding>, Error> {
    if !karmada_serves_clusters(hub).await? {
        return Err(Error::NotKarmadas);
    }
    let mut findings = survey::survey(hub).await?;
    let running = live_leases(hub, &KARMADAS_LEASES).await?.into_iter();
    findings.extend(running.map(|name| Finding::note(name, "is running, and must be stopped")));
    Ok(findings)
}

impl Handover<'_> {
    /// Returns the backup's path, or `None` if the hub is Evenkeel's already.
    pub async fn adopt(&self, webhook: &Webhook) -> Result<Option<PathBuf>, Error> {
        let (hub, installer) = (self.hub, self.installer());
        if unfinished(hub).await?.is_none() {
            if !karmada_serves_clusters(hub).await? {
                let installed = installed_url(hub).await?;
                return installed.map(|_| None).ok_or(Error::NotKarmadas);
            }
            let has_gap = |all: Vec<Finding>| all.iter().any(|it| it.weight == Weight::Gap);
            if !self.force && has_gap(survey::survey(hub).await?) {
                return Err(Error::Gaps);
            }
        }
        let backup = self.begin("evenkeel adopt").await?;
        installer
            .foundations(&Webhook { proxy: webhook.proxy.or(Some(true)), ..webhook.clone() })
            .await?;
        installation::remove_webhooks(hub).await?;
        installation::migrate_bindings(hub).await?;
        clusters::free_dependents(hub, &backup).await?;
        installer.kinds().await?;
        installation::remove_route(hub).await?;
        clusters::carry_over(hub, &backup, ClusterServer::Evenkeel).await?;
        Note::remove(hub).await?;
        Ok(Some(backup.path))
    }

    /// Gives the hub back to Karmada, as it is installed in the backup of an adoption.
    pub async fn revert(&self, adoption: &Path) -> Result<PathBuf, Error> {
        let (hub, karmadas) = (self.hub, Backup::load(adoption)?);
        if !karmadas.is_of(hub).await? || installation::karmadas_route(&karmadas).is_none() {
            return Err(Error::WrongBackup(adoption.into()));
        }
        for kind in [true, false].map(Kind::binding).into_iter().filter(|_| !self.force) {
            for binding in Remote::ours(hub, kind).list("").await? {
                if binding.decode().is_ok_and(|binding| MoveRecord::of(&binding).is_some()) {
                    return Err(Error::Moving(binding.key()));
                }
            }
        }
        let clusters = Remote::ours(hub, Kind::Cluster).list("").await;
        // An earlier attempt may have given the Clusters back already.
        let clusters = clusters
            .or_else(|error| if error.is_not_found() { Ok(Vec::new()) } else { Err(error) })?;
        let has_agent =
            |it: &&RawObject| it.decode().is_ok_and(|cluster| Link::of(&cluster) == Link::Agent);
        if let Some(served) = clusters.iter().find(has_agent).filter(|_| !self.force) {
            return Err(Error::OwnAgent(served.key()));
        }
        let from_anywhere = std::path::absolute(adoption).unwrap_or_else(|_| adoption.into());
        let backup =
            self.begin(&format!("evenkeel adopt --revert {}", from_anywhere.display())).await?;
        works::restore_contents(hub).await?;
        works::preserve_kept_copies(hub).await?;
        clusters::free_dependents(hub, &backup).await?;
        installation::restore_kinds(hub, &karmadas).await?;
        clusters::carry_over(hub, &backup, ClusterServer::Karmada).await?;
        installation::restore_webhooks(hub, &karmadas).await?;
        self.installer().remove_foundations().await?;
        Note::remove(hub).await?;
        Ok(backup.path)
    }

    fn installer(&self) -> Installer<'_> {
        Installer { hub: self.hub, report: self.report }
    }

    async fn begin(&self, command: &str) -> Result<Backup, Error> {
        let (hub, ours) =
            (self.hub, ObjectKey::new(names::SYSTEM_NAMESPACE, names::LEADER_LEASE).name);
        let running = live_leases(hub, &[&KARMADAS_LEASES[..], &[&ours]].concat()).await?;
        if !running.is_empty() {
            return Err(Error::StillRunning(running));
        }
        // Nothing answers there while the control plane is stopped.
        route::turn_off(hub).await?;
        let backup = match unfinished(hub).await? {
            Some(note) => Backup::load(&note.backup)?,
            None => Backup::save(hub, self.backup_folder).await?,
        };
        if !backup.is_of(hub).await? {
            return Err(Error::WrongBackup(backup.path));
        }
        // Written each time, since a handover may be turned round halfway.
        Note::write(hub, &backup.path, command).await?;
        Ok(backup)
    }
}

/// The Leases with these names that are still being renewed. All namespaces are searched, since a
/// flag of Karmada's chooses the namespace.
async fn live_leases(hub: &Client, names: &[&str]) -> Result<Vec<String>, Error> {
    let expiry = |lease: Lease| {
        let spec =
            lease.spec.filter(|spec| spec.holder_identity.iter().any(|it| !it.is_empty()))?;
        let lasts = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
        spec.renew_time?.0.checked_add(lasts).ok()
    };
    let mut live = Vec::new();
    for lease in Remote::namespaced::<Lease>(hub).list("").await? {
        let name = lease.key().name;
        if names.contains(&name.as_str()) && expiry(lease.decode()?) > Some(Timestamp::now()) {
            live.push(name.into());
        }
    }
    Ok(live)
}

fn text<'a>(object: &'a serde_json::Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(serde_json::Value::as_str).unwrap_or_default()
}

fn key_of(object: &serde_json::Value) -> ObjectKey {
    let Identity { namespace, name, .. } = Identity::of(object);
    ObjectKey::new(namespace, name)
}
