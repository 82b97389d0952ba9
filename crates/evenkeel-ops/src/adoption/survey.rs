//! What a Karmada hub uses that Evenkeel lacks, or does otherwise.

use std::collections::BTreeSet;

use evenkeel_api::{Cluster, Customization, FederatedQuota, Kind, SyncMode, crd};
use evenkeel_core::admission::{self, AdmissionSettings};
use evenkeel_core::object::meta;
use evenkeel_core::quota::keys;
use evenkeel_interpret::SharedSandbox;
use evenkeel_runtime::{Client, RawObject, Remote, ServedKind};
use evenkeel_server::proxy::route;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use super::workloads::Workloads;
use super::{Error, text};

/// Karmada acts on no other kind of their group, such as ClusterProfile.
const SERVICE_KINDS: [&str; 2] =
    ["serviceexports.multicluster.x-k8s.io", "serviceimports.multicluster.x-k8s.io"];
const ROUTINE_FIELD: &str = "spec.impersonatorSecretRef";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// Something that works now would stop.
    Gap,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub weight: Weight,
    pub subject: String,
    pub detail: String,
}

impl Finding {
    pub(super) fn gap(subject: String, detail: impl ToString) -> Self {
        Self { weight: Weight::Gap, subject, detail: detail.to_string() }
    }

    pub(super) fn note(subject: String, detail: impl ToString) -> Self {
        Self { weight: Weight::Note, subject, detail: detail.to_string() }
    }
}

pub(super) async fn survey(hub: &Client) -> Result<Vec<Finding>, Error> {
    let mut findings = BTreeSet::from_iter(absent_kinds(hub).await?);
    findings.extend(absent_servers(hub).await?);

    let scripted = Kind::ResourceInterpreterCustomization;
    let scripts = list(hub, scripted).await?;
    let customizations: Vec<_> = scripts.iter().filter_map(|it| it.decode().ok()).collect();
    findings.extend(scripts.iter().flat_map(|object| judge(scripted, object, &customizations)));
    let mut workloads = Workloads::default();
    for kind in Kind::ALL.into_iter().filter(|kind| ![Kind::Work, scripted].contains(kind)) {
        for object in list(hub, kind).await? {
            findings.extend(judge(kind, &object, &customizations));
            workloads.take_in(kind, &object);
        }
    }
    findings.extend(workloads.gaps());
    Ok(findings.into_iter().collect())
}

/// An older Karmada may lack one of our kinds.
async fn list(hub: &Client, kind: Kind) -> Result<Vec<RawObject>, Error> {
    match Remote::public(hub, kind).list("").await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        listed => Ok(listed?),
    }
}

async fn absent_kinds(hub: &Client) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::new();
    for definition in Remote::cluster_scoped::<CustomResourceDefinition>(hub).list("").await? {
        let name = definition.key().name;
        let is_theirs = name.ends_with(".karmada.io") || SERVICE_KINDS.contains(&name.as_str());
        if !is_theirs || Kind::ALL.iter().any(|kind| name == crd::name(*kind)) {
            continue;
        }
        let CustomResourceDefinition { spec, .. } = definition.decode()?;
        let Some(version) = spec.versions.iter().find(|version| version.served) else { continue };
        let (api_version, names) = (format!("{}/{}", spec.group, version.name), &spec.names);
        let kind = ServedKind::new(&api_version, &names.kind, &names.plural, false);
        for object in Remote::new(hub.clone(), kind).list("").await? {
            let subject = format!("{} {}", names.kind, object.key());
            findings.push(Finding::gap(subject, "nothing will act on this kind"));
        }
    }
    Ok(findings)
}

async fn absent_servers(hub: &Client) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::new();
    for served in route::api_services(hub).list("").await? {
        let object: Value = served.decode()?;
        let service = text(&object, "/spec/service/name");
        if service.starts_with("karmada") && served.key() != route::key() {
            let detail = format!("needs {service}: keep that running, or delete the APIService");
            findings.push(Finding::note(format!("APIService {}", served.key()), detail));
        }
    }
    Ok(findings)
}

/// A quota stops nothing that runs, and one that admission would refuse today still does what it did.
fn enforcement(quota: &FederatedQuota) -> String {
    let enforced = "spec.overall is enforced by default: what runs stays, and cannot grow past it";
    match Vec::from_iter(keys::limiting_nothing(&quota.spec)).join(", ") {
        idle if idle.is_empty() => enforced.into(),
        idle => {
            format!("{enforced}; nothing limits {idle}, and the next edit must assign or drop that")
        }
    }
}

/// What admission would say of an object if it were new, and what else is known to differ.
fn judge(kind: Kind, object: &RawObject, customizations: &[Customization]) -> Vec<Finding> {
    let subject = || format!("{kind} {}", object.key());
    let Ok(whole) = object.decode::<Value>() else {
        return vec![Finding::gap(subject(), "is nested too deeply")];
    };
    if kind == Kind::FederatedResourceQuota
        && let Ok(quota) = object.decode()
    {
        return vec![Finding::note(subject(), enforcement(&quota))];
    }
    let verdict = match kind {
        Kind::ResourceInterpreterCustomization => {
            admission::validate_customization(&whole, None, customizations, &SharedSandbox)
        }
        _ => {
            let rules = AdmissionSettings {
                allows_no_execute_taint_policies: true,
                ..AdmissionSettings::default()
            };
            admission::validate(kind, &whole, None, rules)
        }
    };
    let mut findings = match verdict {
        Ok(mut warnings) => {
            warnings.retain(|warning| warning.path != ROUTINE_FIELD);
            warnings.iter().map(|warning| Finding::note(subject(), warning)).collect()
        }
        Err(refusal) => vec![Finding::gap(subject(), refusal)],
    };
    if let Some(cluster) = object.decode::<Cluster>().ok().filter(|_| kind == Kind::Cluster) {
        if meta::is_terminating(&cluster.metadata) {
            findings.push(Finding::gap(subject(), "is being removed: let Karmada finish that"));
        } else if cluster.spec.sync_mode == SyncMode::Pull {
            let detail = "keeps Karmada's agent, whose certificate requests you must now approve, until `evenkeel join --pull` replaces it";
            findings.push(Finding::note(subject(), detail));
        }
    }
    findings
}
