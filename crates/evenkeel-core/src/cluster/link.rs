//! Who applies a member's Works, and what the hub and Evenkeel's agent tell each other.

use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Cluster, SyncMode};
use jiff::SignedDuration;
use k8s_openapi::api::coordination::v1::Lease;
use serde::{Deserialize, Serialize};

use crate::object::meta;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// The control plane connects to the member.
    Push,
    /// `evenkeel agent` runs there, and does all that the control plane would.
    Agent,
    /// It applies Works as they are, and answers no questions.
    KarmadaAgent,
}

impl Link {
    pub fn of(cluster: &Cluster) -> Self {
        match (cluster.spec.sync_mode, meta::annotation(&cluster.metadata, annotation::AGENT)) {
            (SyncMode::Push, _) => Self::Push,
            (SyncMode::Pull, Some(_)) => Self::Agent,
            (SyncMode::Pull, None) => Self::KarmadaAgent,
        }
    }
}

/// The control plane's flags that hold for an agent too. It does nothing until its Cluster has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentSettings {
    pub marks_autoscaled: bool,
    pub tells_successes: bool,
    pub probe_interval: SignedDuration,
    pub success_threshold: SignedDuration,
    pub failure_threshold: SignedDuration,
}

impl AgentSettings {
    pub fn of(cluster: &Cluster) -> Option<Self> {
        let text = meta::annotation(&cluster.metadata, annotation::AGENT)?;
        let settings: Self = serde_json::from_str(text).ok()?;
        (Link::of(cluster) == Link::Agent && settings.probe_interval.is_positive())
            .then_some(settings)
    }
}

/// What an agent says with each renewal of its Lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentNote {
    /// Of the cluster that it runs in.
    pub id: String,
    pub is_reachable: bool,
    pub is_failing: bool,
    pub has_cordoned_node: bool,
    /// Changes whenever the Cluster's status has been brought up to a new survey.
    pub surveys: u64,
}

impl AgentNote {
    /// `None` unless one of our agents holds the Lease: any other would leave an old note on it.
    pub fn on(lease: &Lease) -> Option<Self> {
        let holder = lease.spec.as_ref()?.holder_identity.as_ref()?;
        let note = meta::annotation(&lease.metadata, annotation::AGENT_NOTE)?;
        serde_json::from_str(note).ok().filter(|_| !holder.is_empty() && !is_held_by_karmada(lease))
    }
}

/// Karmada's agent holds its Lease under the cluster's name.
pub fn is_held_by_karmada(lease: &Lease) -> bool {
    let holder = lease.spec.as_ref().and_then(|it| it.holder_identity.as_deref());
    holder == Some(meta::name(&lease.metadata))
}

/// How long an agent leaves an unrenewed Lease to its holder, which has `stated` its duration.
pub fn agents_patience(lease: &Lease, stated: Duration) -> Duration {
    match meta::annotation(&lease.metadata, annotation::RETIRED) {
        _ if !is_held_by_karmada(lease) => stated,
        // It works on without its Lease.
        None => Duration::MAX,
        // It has then missed two renewals of four, and the member is still Ready.
        Some(_) => stated * 5 / 8,
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Impostor {
    #[error("its agent runs in another cluster, whose id is {0}")]
    OtherCluster(String),
    #[error("its agent runs in a cluster that has been registered already, as {0}")]
    Twin(String),
}

/// Gives a Pull member's Cluster its agent's settings, once it is known which cluster that is. A
/// member that Karmada's agent has served changes over when Evenkeel's holds the Lease.
pub fn admit_agent<'a>(
    cluster: &mut Cluster,
    note: Option<&AgentNote>,
    settings: AgentSettings,
    fleet: impl IntoIterator<Item = &'a Cluster>,
) -> Result<(), Impostor> {
    let id = note.map(|note| &note.id).filter(|id| !id.is_empty());
    match (Link::of(cluster), id) {
        (Link::Push, _) | (Link::KarmadaAgent, None) => return Ok(()),
        (_, None) if cluster.spec.id.is_empty() => return Ok(()),
        (_, Some(id)) if cluster.spec.id.is_empty() => {
            if let Some(twin) = fleet.into_iter().find(|other| other.spec.id == *id) {
                return Err(Impostor::Twin(meta::name(&twin.metadata).into()));
            }
            cluster.spec.id.clone_from(id);
        }
        (_, Some(id)) if cluster.spec.id != *id => return Err(Impostor::OtherCluster(id.clone())),
        _ => {}
    }
    meta::set_json_annotation(&mut cluster.metadata, annotation::AGENT, &settings);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::typed;

    #[test]
    fn karmadas_agent_keeps_its_lease_until_it_is_retired() {
        for (holder, retired, seconds) in
            [("pod_1", None, 40), ("east", None, u64::MAX), ("east", Some("true"), 25)]
        {
            let annotations = retired.map(|it| json!({annotation::RETIRED: it}));
            let metadata = json!({"name": "east", "annotations": annotations});
            let lease = typed(json!({"metadata": metadata, "spec": {"holderIdentity": holder}}));
            assert_eq!(agents_patience(&lease, Duration::from_secs(40)).as_secs(), seconds);
        }
    }

    #[test]
    fn an_agent_gets_its_settings_only_in_the_cluster_that_its_name_stands_for() {
        let second = SignedDuration::from_secs(1);
        let settings = AgentSettings {
            marks_autoscaled: true,
            tells_successes: false,
            probe_interval: second,
            success_threshold: second,
            failure_threshold: second,
        };
        let cluster = |name: &str, mode: &str, id: &str, is_marked: bool| -> Cluster {
            let annotations = is_marked.then(|| json!({annotation::AGENT: ""}));
            let metadata = json!({"name": name, "annotations": annotations});
            typed(json!({"metadata": metadata, "spec": {"syncMode": mode, "id": id}}))
        };
        let fleet = [cluster("west", "Push", "west-id", false)];
        for (mode, id, is_marked, heard, outcome) in [
            ("Pull", "", true, None, Ok(None)),
            ("Pull", "", true, Some("a"), Ok(Some("a"))),
            ("Pull", "", true, Some("west-id"), Err(Impostor::Twin("west".into()))),
            ("Pull", "a", true, None, Ok(Some("a"))),
            ("Pull", "a", true, Some("b"), Err(Impostor::OtherCluster("b".into()))),
            ("Pull", "a", false, None, Ok(None)),
            ("Pull", "a", false, Some("a"), Ok(Some("a"))),
            ("Push", "a", false, Some("a"), Ok(None)),
        ] {
            let mut east = cluster("east", mode, id, is_marked);
            let note = heard.map(|id| AgentNote { id: id.into(), ..AgentNote::default() });
            let admitted = admit_agent(&mut east, note.as_ref(), settings, &fleet);
            let served = AgentSettings::of(&east).map(|_| east.spec.id.as_str());
            assert_eq!(admitted.map(|()| served), outcome, "{mode} {id:?} {is_marked} {heard:?}");
        }
    }
}
