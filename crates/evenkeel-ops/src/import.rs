//! Reading a namespace in the members, and storing on the hub what takes it over.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use evenkeel_api::{Cluster, Kind, ObjectKey, Policy, WorkloadReference};
use evenkeel_core::import::{Import, Survey};
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::manifest::{self, Identity};
use evenkeel_core::object::{meta, secrecy};
use evenkeel_core::work::difference::Found;
use evenkeel_runtime::{Error, Remote, ServedKind};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use serde::Serialize;
use serde_json::{Value, json};

use crate::reading::kinds::Kinds;
use crate::reading::members::{Member, ask_all};
use crate::reading::{HubReader, if_allowed, leader, refusal};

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
    let mut proposal = Proposal { import, namespace, unread, survey, kinds };
    let stand_in = proposal.namespace.as_ref().map(|_| "default");
    let refused = proposal.try_out(hub, stand_in.unwrap_or(request.namespace)).await?;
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

    /// Gives the hub's own defaults and admission their say, by dry runs in `namespace`. Returns the
    /// objects that cannot be imported after all, with the reason.
    async fn try_out(
        &self,
        hub: &HubReader,
        namespace: &str,
    ) -> anyhow::Result<Vec<(WorkloadReference, String)>> {
        let (rules, own) = (hub.rules().await?, self.survey.namespace.as_str());
        let moved = |mut object: Value, to: &str| {
            json_patch::merge(&mut object, &json!({"metadata": {"namespace": to}}));
            object
        };
        let mut refused = Vec::new();
        for entry in &self.import.entries {
            let tried = self
                .remote(hub, &entry.template)?
                .create_dry(namespace, moved(entry.template.clone(), namespace))
                .await;
            let checked = match tried {
                // That says nothing of the object's own namespace.
                Err(_) if namespace != own => Ok(()),
                // Someone who may only read the hub can still print the manifests.
                Err(Error::Refused { code: 403, message, .. })
                    if message.contains("cannot create resource") =>
                {
                    Ok(())
                }
                Err(error @ Error::Refused { code: 400..429, .. }) => Err(format!(
                    "the hub refuses it: {}",
                    error.reworded(secrecy::hide([&entry.template]))
                )),
                Err(error) => {
                    return Err(refusal(error.reworded(secrecy::hide([&entry.template]))));
                }
                Ok(raw) => {
                    let object = moved(raw.decode()?, own);
                    let template = Template::with_rules(rules(&object), object)?;
                    entry.check(&self.survey, template.written_by(raw.managed_fields()))
                }
            };
            refused.extend(checked.err().map(|why| (entry.workload.clone(), why)));
        }
        Ok(refused)
    }

    /// Nothing reaches a member before its template is stored, and those come last. So an import that
    /// is cut short can be run again.
    pub async fn store(&self, hub: &HubReader) -> anyhow::Result<()> {
        let (Import { entries, policies, .. }, namespace) =
            (&self.import, self.survey.namespace.as_str());
        if let Some(missing) = &self.namespace {
            Remote::cluster_scoped::<Namespace>(&hub.client)
                .create("", missing.clone())
                .await
                .context("cannot create the namespace")?;
            if let Some((WorkloadReference { kind, name, .. }, why)) =
                self.try_out(hub, namespace).await?.first()
            {
                bail!(
                    "nothing is imported, for the sake of {kind} {name}: {why}. Run this again for a plan without it"
                );
            }
        }

        for policy in entries.iter().flat_map(|it| &it.overrides) {
            let (remote, key) = (hub.remote(Kind::OverridePolicy), ObjectKey::of(&policy.metadata));
            // One of this name is left from an attempt that stored no template for it.
            remote.remove(&key).await?;
            remote
                .create(namespace, json!(policy))
                .await
                .map_err(refusal)
                .with_context(|| format!("cannot create the override policy {key}"))?;
        }
        let mut stored = Vec::<Policy>::new();
        for policy in policies {
            let created = hub
                .remote(Kind::PropagationPolicy)
                .create(namespace, json!(policy))
                .await
                .map_err(refusal);
            stored.push(
                created
                    .with_context(|| {
                        format!("cannot create the policy {}", meta::name(&policy.metadata))
                    })?
                    .decode()?,
            );
        }
        for entry in entries {
            let created = self
                .remote(hub, &entry.template)?
                .create(namespace, Import::claimed(entry, &stored))
                .await;
            let created = created.map_err(|error| error.reworded(secrecy::hide([&entry.template])));
            created.with_context(|| {
                format!(
                    "cannot create {}; run this again for the rest",
                    manifest::title(&entry.template)
                )
            })?;
        }
        Ok(())
    }

    fn remote(&self, hub: &HubReader, template: &Value) -> anyhow::Result<Remote> {
        let Identity { api_version, kind, .. } = Identity::of(template);
        let served = self
            .kinds
            .exactly(api_version, kind)
            .with_context(|| format!("the hub does not serve {kind}"))?;
        Ok(Remote::new(hub.client.clone(), served.clone()))
    }
}
