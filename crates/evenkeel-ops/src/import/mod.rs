//! Reading a namespace in the members, and proposing what would take it over.

mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{bail, ensure};
use evenkeel_api::{Cluster, Kind, ObjectKey, WorkloadReference};
use evenkeel_core::import::{Import, Survey};

use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::object::meta;
use evenkeel_core::work::difference::Found;
use evenkeel_runtime::{Remote, ServedKind};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use serde::Serialize;
use serde_json::{Value, json};

use self::store::Trial;
use crate::reading::kinds::Kinds;
use crate::reading::members::{Member, ask_all};
use crate::reading::{HubReader, if_allowed, leader};

/// What is to be imported.
pub struct Request<'a> {
    pub members: &'a [Member],
    pub namespace: &'a str,
    /// Each kind, with one object's name or with none for all. Empty for every kind.
    pub targets: &'a [(&'a str, Option<&'a str>)],
    pub labels: &'a str,
    /// Of the policy.
    pub name: &'a str,
    pub patience: Duration,
}

pub struct Proposal {
    pub import: Import,
    /// To be made on the hub, which lacks it.
    pub namespace: Option<Value>,
    /// The kinds that the caller may not list, with the member.
    pub unread: BTreeSet<(String, String)>,
    /// How many objects the hub would not try out, for want of a right or of the namespace.
    pub untried: usize,
    survey: Survey,
    kinds: Kinds,
}

/// What one member has.
#[derive(Default)]
struct Holdings {
    objects: Vec<(ServedKind, Found)>,
    autoscalers: Vec<Found>,
    namespace: Option<Found>,
    unread: Vec<String>,
}

/// Changes nothing. Every member must answer: one that does not may have the same objects.
pub async fn propose(hub: &HubReader, request: &Request<'_>) -> anyhow::Result<Proposal> {
    let Request { members, namespace, .. } = *request;
    let exclusions = leader::exclusions(&hub.client).await.unwrap_or_default();
    ensure!(!exclusions.has_namespace(namespace), "the namespace {namespace} is never propagated");
    let kinds = Kinds::discover(&hub.client).await?;
    let is_sent =
        |kind: &ServedKind| !exclusions.has_kind(&kind.resource.api_version, &kind.resource.kind);
    let answers = ask_all(members, request.patience, async |member| {
        read(member, request, &kinds, is_sent).await
    })
    .await;
    if let Some((member, why)) = answers.missing.first() {
        bail!("cannot read {member}: {why}. To import without it, name the others with --cluster");
    }

    let mut survey = Survey {
        namespace: namespace.into(),
        name: request.name.into(),
        clusters: hub.list::<Cluster>(Kind::Cluster, "").await?.collect(),
        objects: BTreeMap::new(),
        autoscalers: Vec::new(),
        refused: BTreeMap::new(),
        policies: hub
            .list(Kind::PropagationPolicy, namespace)
            .await?
            .chain(hub.list(Kind::ClusterPropagationPolicy, "").await?)
            .collect(),
        overrides: hub
            .list(Kind::OverridePolicy, namespace)
            .await?
            .chain(hub.list(Kind::ClusterOverridePolicy, "").await?)
            .collect(),
    };
    let (mut unread, mut namespaces, mut found_kinds) = (BTreeSet::new(), Vec::new(), Vec::new());
    for (Member { name: member, .. }, holdings) in answers.given {
        for (kind, found) in holdings.objects {
            survey
                .objects
                .entry(Identity::of(&found.object).into())
                .or_default()
                .insert(member.clone(), found);
            if !found_kinds.contains(&kind) {
                found_kinds.push(kind);
            }
        }
        survey
            .autoscalers
            .extend(holdings.autoscalers.into_iter().map(|it| (member.clone(), it.object)));
        unread.extend(holdings.unread.into_iter().map(|kind| (kind, member.clone())));
        namespaces.extend(holdings.namespace);
    }
    for (kind, name) in request.targets.iter().filter_map(|(kind, name)| Some((kind, (*name)?))) {
        let kind_name = kinds.resolve(kind).map(|it| it.resource.kind).ok();
        let is_it = |it: &WorkloadReference| {
            it.name == name && kind_name.as_ref().is_none_or(|kind| *kind == it.kind)
        };
        ensure!(survey.objects.keys().any(is_it), "no member has {kind}/{name} in {namespace}");
    }
    for kind in &found_kinds {
        survey.refused.extend(refusals(hub, &kinds, kind, &survey).await?);
    }

    let on_hub = Remote::cluster_scoped::<Namespace>(&hub.client)
        .get(&ObjectKey::cluster_scoped(namespace))
        .await?;
    let namespace = on_hub.is_none().then(|| shared_namespace(namespace, &namespaces));
    let rules = hub.rules().await?;
    let import = Import::plan(&survey, &rules);
    let mut proposal = Proposal { import, namespace, unread, untried: 0, survey, kinds };
    let stand_in = proposal.namespace.as_ref().map(|_| "default");
    let Trial { refused, untried } =
        proposal.try_out(hub, stand_in.unwrap_or(request.namespace)).await?;
    proposal.untried = untried;
    if !refused.is_empty() {
        proposal.survey.refused.extend(refused);
        proposal.import = Import::plan(&proposal.survey, &rules);
    }
    Ok(proposal)
}

/// The members' objects of one kind that the hub cannot take, with the reason.
async fn refusals(
    hub: &HubReader,
    served: &Kinds,
    kind: &ServedKind,
    survey: &Survey,
) -> anyhow::Result<Vec<(WorkloadReference, String)>> {
    let own = survey
        .objects
        .keys()
        .filter(|it| it.kind == kind.resource.kind && it.api_version == kind.resource.api_version);
    if served.preferred(kind).is_none() {
        let why = "the hub does not serve its kind; apply its CRD there first";
        return Ok(own.map(|it| (it.clone(), why.into())).collect());
    }
    let stored = Remote::new(hub.client.clone(), kind.clone()).list(&survey.namespace).await?;
    let taken = own.filter(|it| stored.iter().any(|raw| raw.key().name == it.name));
    Ok(taken.map(|it| (it.clone(), "the hub has an object of that name".into())).collect())
}

async fn read(
    member: &Member,
    request: &Request<'_>,
    on_hub: &Kinds,
    is_sent: impl Fn(&ServedKind) -> bool,
) -> anyhow::Result<Holdings> {
    let (served, namespace) = (Kinds::discover(&member.client).await?, request.namespace);
    let mut wanted = Vec::from_iter(
        served
            .namespaced()
            .filter(|it| request.targets.is_empty() && is_sent(it))
            .map(|it| (it.clone(), None)),
    );
    for (text, name) in request.targets {
        let kind = served.resolve(text).or_else(|_| on_hub.resolve(text))?;
        ensure!(
            kind.namespaced && is_sent(&kind),
            "a {} cannot be imported: only what a namespace holds can",
            kind.resource.kind
        );
        wanted.push((kind, *name));
    }

    let read_kind = async |(own, name): &(ServedKind, Option<&str>)| {
        // In the hub's version, so that all members' copies can be compared.
        let kind = on_hub.preferred(own).unwrap_or(own).clone();
        let is_comparable = served.preferred(own).is_none()
            || served.exactly(&kind.resource.api_version, &kind.resource.kind).is_some();
        let listed = match name {
            _ if !is_comparable => member.list(own, namespace, "").await.and_then(|found| {
                ensure!(
                    found.is_empty(),
                    "it does not serve {} as the hub does, in {}",
                    kind.resource.kind,
                    kind.resource.api_version
                );
                Ok(found)
            }),
            Some(name) => member.get(&kind, namespace, name).await.map(Vec::from_iter),
            None => member.list(&kind, namespace, request.labels).await,
        };
        anyhow::Ok((
            kind,
            if request.targets.is_empty() { if_allowed(listed)? } else { Some(listed?) },
        ))
    };
    let mut holdings = Holdings::default();
    for some in wanted.chunks(8) {
        for (kind, listed) in try_join_all(some.iter().map(read_kind)).await? {
            holdings.unread.extend(listed.is_none().then(|| kind.resource.plural.clone()));
            holdings
                .objects
                .extend(listed.into_iter().flatten().map(|found| (kind.clone(), found)));
        }
    }
    let autoscalers = ServedKind::new(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
        true,
    );
    holdings.autoscalers = member.list(&autoscalers, namespace, "").await?;
    holdings.namespace =
        member.get(&ServedKind::new("v1", "Namespace", "namespaces", false), "", namespace).await?;
    Ok(holdings)
}

/// With the labels that it has in every member, such as its pod security level, for members that get
/// it from the hub later.
fn shared_namespace(name: &str, found: &[Found]) -> Value {
    let labels_of = |it: &Found| {
        it.object
            .pointer("/metadata/labels")
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default()
    };
    let mut labels = found.first().map(labels_of).unwrap_or_default();
    labels.retain(|key, value| {
        !key.contains("karmada.io/") && found.iter().all(|it| labels_of(it).get(key) == Some(value))
    });
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn typed(kind: Kind, object: &impl Serialize) -> Value {
    let mut object = json!(object);
    manifest::set_kind(&mut object, &kind.api_version(), kind.name());
    object
}

impl Proposal {
    /// In the order in which they are to be applied.
    pub fn manifests(&self) -> Vec<Value> {
        let Import { entries, policies, .. } = &self.import;
        let overrides =
            entries.iter().flat_map(|it| &it.overrides).map(|it| typed(Kind::OverridePolicy, it));
        let policies = policies.iter().map(|it| typed(Kind::PropagationPolicy, it));
        let templates = entries.iter().map(|it| it.template.clone());
        self.namespace
            .clone()
            .into_iter()
            .chain(overrides)
            .chain(policies)
            .chain(templates)
            .collect()
    }

    /// Fails if manifests that are applied one by one could fall to another policy.
    pub fn ensure_unrivalled(&self) -> anyhow::Result<()> {
        let Some((rival, workload)) = self.import.rival(&self.survey) else { return Ok(()) };
        bail!(
            "the policy {} would take {} {} if that reached the hub first. Import without -o, which rules that out",
            meta::name(&rival.metadata),
            workload.kind,
            workload.name
        )
    }
}
