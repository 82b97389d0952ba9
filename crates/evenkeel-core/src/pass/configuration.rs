//! ConfigMaps and Secrets that a workload's revisions cover. Each enters a cluster with its workload's
//! turn there, and one that several share goes with the first of them by name.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_api::{Binding, Cluster, KindName, ObjectKey, Work, names};

use super::Context;
use super::workload::Routed;
use crate::facts::{BindingSummary, BindingTag, Facts};
use crate::interpret::kinds;
use crate::interpret::template::Template;
use crate::object::{manifest, meta};
use crate::render::Payload;
use crate::render::content::{self, Content};
use crate::rollout::staged::AwaitedConfiguration;
use crate::rollout::{self, COMES_WITH_RELEASE, Number, ReleaseRecord, Revision, Verdict};
use crate::work::holding::Delivery;

/// A workload whose revisions cover an object.
struct Owner {
    binding: ObjectKey,
    record: Box<ReleaseRecord>,
    /// Each revision is unpacked once, and only if it is needed.
    opened: BTreeMap<Number, OnceCell<Option<Revision>>>,
}

/// In the order of their names.
fn owners(facts: &dyn Facts, object: &ObjectKey) -> Vec<Owner> {
    let owner = |(binding, summary): (ObjectKey, Arc<BindingSummary>)| {
        let record = summary.release.clone()?;
        let opened = record.in_use().into_iter().map(|number| (number, OnceCell::new())).collect();
        Some(Owner { binding, record, opened })
    };
    facts
        .bindings_tagged(&BindingTag::Configures(object.clone()))
        .into_iter()
        .filter_map(owner)
        .collect()
}

/// The owners that have a say over the object in a cluster, with the revisions that they have there.
/// Those that are in the cluster come first. Any other may move there.
fn governors<'a>(
    facts: &'a dyn Facts,
    owners: &'a [Owner],
    object: &'a ObjectKey,
    cluster: &'a str,
) -> impl Iterator<Item = (&'a Owner, Option<&'a Revision>)> {
    let is_there = |owner: &&Owner| {
        let is_its =
            |(work, _): &(ObjectKey, _)| names::cluster_of(&work.namespace) == Some(cluster);
        owners.len() == 1 || facts.work_summaries_of(&owner.binding).iter().any(is_its)
    };
    let (present, absent): (Vec<_>, Vec<_>) = owners.iter().partition(is_there);
    let enrolled =
        present.into_iter().chain(absent).filter(|owner| owner.record.latest().is_some());
    let given =
        enrolled.map(move |owner| (owner, owner.open(facts, owner.record.revision_in(cluster))));
    given.filter(|(_, revision)| {
        revision.is_none_or(|it| it.configuration().any(|name| name == object.name))
    })
}

impl Owner {
    fn open(&self, facts: &dyn Facts, number: Number) -> Option<&Revision> {
        let open = || {
            facts.revisions_of(&self.binding).iter().find(|it| it.number() == Some(number))?.open()
        };
        self.opened.get(&number)?.get_or_init(open).as_ref()
    }

    /// All that are kept, the oldest first.
    fn history(&self, facts: &dyn Facts) -> Vec<Revision> {
        let mut stored = facts.revisions_of(&self.binding);
        stored.sort_by_key(|it| it.number());
        stored.iter().filter_map(|it| it.open()).collect()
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
    let overrides = cx.facts.overrides(&[&workload.template]);
    let renderer = overrides.renderer(&workload.template);

    let holders = workload.holdings.iter().map(|held| &held.cluster);
    for name in route.sizes.keys().chain(holders.filter(|name| !route.sizes.contains_key(*name))) {
        let governor = governors(cx.facts, &owners, cx.key, name).next();
        let Some(((owner, revision), cluster)) = governor.zip(cx.facts.member(name).cluster) else {
            continue;
        };
        let why = format!("{COMES_WITH_RELEASE} {}", owner.binding.name);
        let content = match revision {
            Some(revision) if revision.has_forerunner_of(&cx.key.name, &workload.template) => None,
            Some(revision) => revision.content(&cx.key.name, &cluster),
            None => workload.work_in(name).map(|_| Err(why.clone())),
        };
        match content {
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
        if cx.facts.templates_named_by(&key).iter().any(|live| to.has_forerunner_of(binding, live))
        {
            return None;
        }
        let works = cx.facts.works_of(&key).ok()?;
        let work = works
            .iter()
            .find(|it| names::cluster_of(meta::namespace(&it.metadata)) == Some(name))?;
        let title = manifest::title(work.spec.workload.manifests.first()?);
        let owners = owners(cx.facts, &key);
        let governor = governors(cx.facts, &owners, &key, name).next().map(|(owner, _)| owner);
        let other = governor.filter(|owner| owner.binding != *cx.key);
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

/// The object of this pass as it last was, if a revision in use names it and the template no longer does.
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
        .flat_map(|owner| owner.opened.keys().filter_map(|it| owner.open(cx.facts, *it)));
    let has_it = |revision: &Revision| revision.configuration().any(|name| name == cx.key.name);
    in_use.find(|it| has_it(it))?;
    let newest = owners.iter().flat_map(|owner| owner.history(cx.facts)).rfind(has_it)?;
    let last = newest.object(&cx.key.name)?;
    // Argo CD prunes before it applies. But a Secret that went while it was named may have leaked.
    if newest.deleted.contains(cx.key.name.as_str()) && last.kind() == KindName::SECRET {
        return None;
    }
    let mut object = last.object;
    if let Some(binding) = binding {
        manifest::set(&mut object, &["metadata", "uid"], binding.spec.resource.uid.clone().into());
    }
    Template::new(object).ok()
}
