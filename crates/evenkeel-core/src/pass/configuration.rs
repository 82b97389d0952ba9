//! ConfigMaps and Secrets that a workload's revisions cover. Each enters a cluster with its workload's
//! turn there, and one that several share goes with the first of them by name.

use std::collections::BTreeMap;

use evenkeel_api::{Binding, Cluster, ObjectKey, Work, names};

use super::Context;
use super::workload::Routed;
use crate::facts::{BindingTag, Facts};
use crate::interpret::kinds;
use crate::interpret::template::Template;
use crate::object::{manifest, meta};
use crate::render::Payload;
use crate::render::content::{self, Content};
use crate::rollout::staged::AwaitedConfiguration;
use crate::rollout::{self, Number, ReleaseRecord, Revision, Verdict};
use crate::work::holding::Delivery;

/// A workload whose revisions cover an object.
struct Owner {
    binding: ObjectKey,
    record: Box<ReleaseRecord>,
}

/// In the order of their names.
fn owners(facts: &dyn Facts, object: &ObjectKey) -> Vec<Owner> {
    let tagged = facts.bindings_tagged(&BindingTag::Configures(object.clone())).into_iter();
    tagged
        .filter_map(|(binding, summary)| Some(Owner { binding, record: summary.release.clone()? }))
        .collect()
}

/// The first that is in the cluster. Where none is yet, the first of all, which may move there.
fn governor<'a>(facts: &dyn Facts, owners: &'a [Owner], cluster: &str) -> Option<&'a Owner> {
    let is_there = |owner: &&Owner| {
        let works = facts.work_summaries_of(&owner.binding);
        works.iter().any(|(work, _)| names::cluster_of(&work.namespace) == Some(cluster))
    };
    owners.iter().find(|owner| owners.len() == 1 || is_there(owner)).or(owners.first())
}

impl Owner {
    fn open(&self, facts: &dyn Facts, number: Number) -> Option<Revision> {
        facts.revisions_of(&self.binding).iter().find(|it| it.number() == Some(number))?.open()
    }
}

/// Whether a workload's revisions cover the object of this pass.
pub(super) fn is_covered(cx: &Context) -> bool {
    !owners(cx.facts, cx.key).is_empty()
}

/// Gives each cluster the content of the revision that its workload has been given there.
pub(super) fn hold(cx: &Context, Routed { workload, route, .. }: &Routed) -> Verdict {
    let (owners, mut verdict) = (owners(cx.facts, cx.key), Verdict::default());
    if owners.is_empty() {
        return verdict;
    }
    let overrides = cx.facts.overrides(&cx.key.namespace);
    let (renderer, mut opened) = (overrides.renderer(&workload.template), BTreeMap::new());
    let holders = workload.holdings.iter().map(|held| &held.cluster);
    for name in route.sizes.keys().chain(holders.filter(|name| !route.sizes.contains_key(*name))) {
        let Some((owner, cluster)) =
            governor(cx.facts, &owners, name).zip(cx.facts.member(name).cluster)
        else {
            continue;
        };
        let why = format!("it comes with the release of the binding {}", owner.binding.name);
        let number = owner.record.revision_in(name);
        let revision =
            opened.entry((&owner.binding, number)).or_insert_with(|| owner.open(cx.facts, number));
        let content = match revision {
            Some(revision) => revision.content(&cx.key.name, &cluster),
            None => workload.work_in(name).map(|_| Err(why.clone())),
        };
        match content {
            // No pod there has been started with any other content.
            None => {}
            Some(Err(why)) => drop(verdict.blocked.insert(name.clone(), why)),
            Some(Ok(payload))
                if renderer.payload(&cluster, 1).is_ok_and(|it| it.fields == payload.fields) => {}
            Some(Ok(payload)) => {
                verdict.payloads.insert(name.clone(), payload);
                verdict.behind.insert(name.clone(), why);
            }
        }
    }
    verdict
}

/// What a workload's Work must wait for before it goes `from` one revision `to` another. Its pods
/// would otherwise start with the old content. `is_good` says that `to` is the last good revision.
pub(super) fn awaited(
    cx: &Context,
    cluster: &Cluster,
    from: Option<&Revision>,
    to: &Revision,
    is_good: bool,
) -> Option<AwaitedConfiguration> {
    let name = meta::name(&cluster.metadata);
    to.configuration().find_map(|binding| {
        let content = |revision: &Revision| revision.content(binding, cluster)?.ok();
        let wanted = content(to)
            .filter(|it| from.and_then(content).is_none_or(|old| old.fields != it.fields))?;
        let key = ObjectKey::new(&cx.key.namespace, binding);
        let works = cx.facts.works_of(&key).ok()?;
        let work = works
            .iter()
            .find(|it| names::cluster_of(meta::namespace(&it.metadata)) == Some(name))?;
        let title = manifest::title(work.spec.workload.manifests.first()?);
        let owners = owners(cx.facts, &key);
        let other = governor(cx.facts, &owners, name).filter(|owner| owner.binding != *cx.key);
        let why = match (Delivery::of(work), has_content(cx.facts, work, &wanted), other) {
            (Delivery::Applied, true, _) => return None,
            // A way back must not hang on what may never come.
            (Delivery::Refused(_), ..) | (_, false, Some(_)) if is_good => return None,
            (Delivery::Refused(why), true, _) => format!("{title} is refused: {why}"),
            (_, false, Some(owner)) => {
                format!("{title} comes with the release of the binding {}", owner.binding.name)
            }
            _ => format!("{title} has yet to arrive"),
        };
        Some(AwaitedConfiguration { why, is_anothers: other.is_some() })
    })
}

fn has_content(facts: &dyn Facts, work: &Work, wanted: &Payload) -> bool {
    let Some(sent) = work.spec.workload.manifests.first() else { return false };
    let Some(secret) = content::secret_of(sent) else {
        return Payload::fields_of(sent) == wanted.fields;
    };
    let mut whole = sent.clone();
    wanted.put_into(&mut whole, &mut Default::default());
    let secret = facts.content_secret(&ObjectKey::new(meta::namespace(&work.metadata), secret));
    Content::of(&whole).zip(secret).is_some_and(|(content, secret)| content.is_held_by(&secret))
}

/// The object of this pass as a revision in use has it, if the workload's template no longer names it.
/// Helm and Kustomize delete such an object at once, while clusters still run the pods that need it.
/// One that the template does name was deleted on purpose, and goes.
pub(super) fn withdrawn(cx: &Context, binding: Option<&Binding>) -> Option<Template> {
    let owners = owners(cx.facts, cx.key);
    let names_it = |workload: &Template| {
        let needs = kinds::of(&workload.object).dependencies(&workload.object);
        rollout::configuration_of(needs).contains_key(cx.key.name.as_str())
    };
    let workloads: Vec<_> =
        owners.iter().flat_map(|owner| cx.facts.templates_named_by(&owner.binding)).collect();
    if workloads.is_empty() || workloads.iter().any(names_it) {
        return None;
    }
    let mut in_use = owners
        .iter()
        .flat_map(|owner| owner.record.in_use().into_iter().map(move |it| (owner, it)));
    let mut object = in_use
        .find_map(|(owner, number)| owner.open(cx.facts, number)?.object(&cx.key.name))?
        .object;
    if let Some(binding) = binding {
        manifest::set(&mut object, &["metadata", "uid"], binding.spec.resource.uid.clone().into());
    }
    Template::new(object).ok()
}
