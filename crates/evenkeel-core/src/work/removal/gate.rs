//! The one decision that every delete in a member passes.

use serde_json::{Value, json};

use super::installers::{self, Installer};
use super::{Inhabitant, Tenure};
use crate::interpret::kinds::{cron_job, items};
use crate::object::manifest::{Identity, at, group};
use crate::work::update::Fields;

/// Why a copy is to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Its own hub object was deleted.
    Deleted,
    /// A move, a drain or a failover has left the cluster, or nothing there depends on it any more.
    Unplaced,
    /// An override has given its successor another name.
    Renamed,
    /// The member leaves the fleet.
    Unjoined,
    /// The member leaves the fleet, and is to lose its copies.
    Emptied,
}

/// What deleting an object of some kind can cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// The hub can make it again.
    Replaceable,
    /// Pods may mount it, run as it or be reached through it.
    Needed,
    Claim,
    Volume,
    /// A CronJob, whose runs go with it.
    Schedule,
    /// Everything in it goes with it.
    Namespace,
    /// A CRD. Every object of its kind goes with it.
    Definition,
    /// Its controller deletes what it has installed.
    Installer,
}

/// An object in a member that is to be removed, and why.
#[derive(Clone, Copy)]
pub struct GateRequest<'a> {
    /// As the member has it.
    pub object: &'a Value,
    /// Its `managedFields`, if they were read.
    pub writers: &'a Value,
    pub cause: Cause,
    /// `preserveResourcesOnDeletion` holds for this removal.
    pub is_preserved: bool,
}

/// What was found around the object in its member.
#[derive(Default)]
pub struct Findings {
    /// A pod that needs it, or a run of its schedule, as `Kind name`.
    pub user: Option<String>,
    /// What a namespace or a CRD holds, or the data that would go with an installer. `None` if that
    /// cannot be seen.
    pub contents: Option<Vec<Inhabitant>>,
    /// Whether the hub still has workloads of its own to remove beside it.
    pub hub_is_clearing: bool,
}

/// What the gate decides for an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Delete,
    /// It stays managed, and the gate is asked again.
    Keep(KeepReason),
    /// It becomes the member's own.
    HandOver(KeepReason),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeepReason {
    #[error("it holds data; delete it on the hub, or in the member, to remove it")]
    HoldsData,
    #[error("{0} would go with it; delete that claim, or this object in the member, to remove it")]
    InstalledData(String),
    #[error("{0} still needs it")]
    InUse(String),
    #[error("its schedule is being suspended")]
    Unsuspended,
    #[error("it still holds {0}")]
    Occupied(String),
    #[error("it holds {0}, which is not the hub's to delete")]
    HoldsOthers(String),
    #[error("the hub cannot see what it holds")]
    Unseen,
    #[error("its policy has preserveResourcesOnDeletion")]
    Preserved,
    #[error("the member leaves the fleet")]
    Unjoined,
    #[error("its replacement is not up yet")]
    Unreplaced,
    #[error("its deletion is held by the finalizer {0}")]
    Finalizer(String),
    #[error("{0} has yet to end")]
    Ending(String),
    #[error("its pods have {0} seconds to end, and the hub cannot see them")]
    GracePeriod(u64),
    #[error("its earlier copy {0} stays, as {1}")]
    Former(String, Box<Self>),
    #[error("it cannot be removed: {0}")]
    Failed(String),
}

impl KeepReason {
    /// The reason of the `Kept` condition.
    pub(super) fn word(&self) -> &'static str {
        match self {
            Self::HoldsData | Self::InstalledData(_) => "HoldsData",
            Self::InUse(_) | Self::Unsuspended => "InUse",
            Self::Occupied(_) | Self::HoldsOthers(_) | Self::Unseen => "NotEmpty",
            Self::Preserved | Self::Unjoined => "HandedOver",
            Self::Unreplaced => "Unreplaced",
            Self::Finalizer(_) => "HeldByFinalizer",
            Self::Ending(_) | Self::GracePeriod(_) => "PodsEnding",
            Self::Former(..) => "Renamed",
            Self::Failed(_) => "RemovalFailed",
        }
    }
}

impl Nature {
    pub fn of(object: &Value) -> Self {
        let Identity { api_version, kind, .. } = Identity::of(object);
        Self::named(api_version, kind)
    }

    pub fn named(api_version: &str, kind: &str) -> Self {
        match (group(api_version), kind) {
            ("", "ConfigMap" | "Secret" | "ServiceAccount" | "Service") => Self::Needed,
            ("", "PersistentVolumeClaim") => Self::Claim,
            ("", "PersistentVolume") => Self::Volume,
            _ if cron_job::is_one(api_version, kind) => Self::Schedule,
            ("", "Namespace") => Self::Namespace,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::Definition,
            _ if Installer::named(api_version, kind).is_some() => Self::Installer,
            _ => Self::Replaceable,
        }
    }

    pub fn holds_objects(self) -> bool {
        matches!(self, Self::Namespace | Self::Definition)
    }
}

impl GateRequest<'_> {
    /// The answer, if nothing that could be found in the member would change it.
    pub fn foregone(self) -> Option<Fate> {
        let nature = Nature::of(self.object);
        let holds_data = nature == Nature::Volume
            || nature == Nature::Claim && is_bound(self.object)
            || self.has_members_key();
        match self.cause {
            Cause::Unjoined => Some(Fate::HandOver(KeepReason::Unjoined)),
            Cause::Emptied if holds_data => Some(Fate::HandOver(KeepReason::HoldsData)),
            Cause::Unplaced | Cause::Renamed if holds_data => {
                Some(Fate::Keep(KeepReason::HoldsData))
            }
            _ if self.is_preserved => Some(Fate::HandOver(KeepReason::Preserved)),
            _ if nature.holds_objects() => None,
            // As in one cluster: a leaked Secret must go when it is deleted, whoever mounts it.
            Cause::Deleted => Some(Fate::Delete),
            _ if installers::leaves_everything(self.object) => Some(Fate::Delete),
            _ => (nature == Nature::Replaceable).then_some(Fate::Delete),
        }
    }

    /// Whether it is a ConfigMap or a Secret with a key that the hub could not make again.
    fn has_members_key(self) -> bool {
        let Self { object, writers, .. } = self;
        let Identity { api_version, kind, .. } = Identity::of(object);
        let has_keys = api_version == "v1" && matches!(kind, "ConfigMap" | "Secret");
        let is_refilled = object["type"] == "kubernetes.io/service-account-token";
        if !has_keys || is_refilled {
            return false;
        }
        // A copy with no note of the hub's fields was taken over. The keys that it was created with
        // count as the hub's too, whoever wrote them.
        let inherited =
            || Fields::inherited(&json!({"data": {}, "binaryData": {}}), object, writers);
        let ours = Fields::noted_on(object).unwrap_or_else(inherited);
        // What admission added has no writer, and would be added again.
        let has_writer = |section, key| {
            let path = ["fieldsV1", &format!("f:{section}"), &format!("f:{key}")];
            items(writers).any(|write| !at(write, &path).is_null())
        };
        ["data", "binaryData"].into_iter().any(|section| {
            let mut keys = object[section].as_object().into_iter().flatten();
            let is_ours = |key| ours.part(section).and_then(|it| it.part(key)).is_some();
            keys.any(|(key, _)| !is_ours(key) && has_writer(section, key))
        })
    }
}

pub fn decide(request: GateRequest, found: &Findings) -> Fate {
    if let Some(fate) = request.foregone() {
        return fate;
    }
    let nature = Nature::of(request.object);
    if nature.holds_objects() {
        return by_contents(found.contents.as_deref());
    }
    if nature == Nature::Installer {
        let why = match found.contents.as_deref() {
            Some([]) => return Fate::Delete,
            Some([claim, ..]) => KeepReason::InstalledData(claim.name.clone()),
            None => KeepReason::Unseen,
        };
        return if request.cause == Cause::Emptied { Fate::HandOver(why) } else { Fate::Keep(why) };
    }
    match (found.user.clone().map(KeepReason::InUse), request.cause) {
        // The pods that need it are the member's own, since the hub has none left to remove. The
        // member is leaving the fleet, so the hub cannot wait for them to end.
        (Some(in_use), Cause::Emptied) if nature != Nature::Schedule && !found.hub_is_clearing => {
            Fate::HandOver(in_use)
        }
        (Some(in_use), _) => Fate::Keep(in_use),
        // A CronJob is suspended first, or a run could begin between this check and the delete.
        (None, Cause::Unplaced | Cause::Renamed)
            if nature == Nature::Schedule && !cron_job::is_suspended(request.object) =>
        {
            Fate::Keep(KeepReason::Unsuspended)
        }
        (None, _) => Fate::Delete,
    }
}

fn by_contents(contents: Option<&[Inhabitant]>) -> Fate {
    let Some(contents) = contents else { return Fate::HandOver(KeepReason::Unseen) };
    let first = |tenure| contents.iter().find(|it| it.tenure == tenure).map(|it| it.name.clone());
    // While objects of the hub's are inside, it waits: each must pass the gate itself, which may
    // hand it over to the member, and then the namespace or the CRD must stay too.
    match (first(Tenure::Members), first(Tenure::Hubs)) {
        (Some(theirs), _) => Fate::HandOver(KeepReason::HoldsOthers(theirs)),
        (None, Some(ours)) => Fate::Keep(KeepReason::Occupied(ours)),
        (None, None) => Fate::Delete,
    }
}

/// Whether a claim may hold data. Only one that is still waiting for its first volume cannot: a
/// lost one may get its volume back.
pub fn is_bound(claim: &Value) -> bool {
    let names_a_volume =
        at(claim, &["spec", "volumeName"]).as_str().is_some_and(|it| !it.is_empty());
    names_a_volume || at(claim, &["status", "phase"]) != "Pending"
}
