//! Keeping a workload's revisions under a RolloutPolicy: storing each edit as a new one, taking up an
//! order to roll back, and deleting those that are no longer kept.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Lookup, RolloutPolicy};

use super::workload::{Drafted, Revisions, Workload};
use super::{Context, Step, Write, step};
use crate::binding::dependencies::{self, Parent};
use crate::claim::gates::Gate;
use crate::event::EventReason;
use crate::facts::Facts;
use crate::interpret::kinds::{self, Rolling};
use crate::interpret::template::Template;
use crate::object::meta;
use crate::render::Payload;
use crate::rollout::{self, Catalogue, Entry, Number, Orders, Outcome, ReleaseRecord, Revision};

const TRY_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// The name of the RolloutPolicy that the template asks for, or else its policy does.
pub(super) fn asked_for(workload: &Workload) -> Option<&str> {
    let by_policy = || meta::annotation(&workload.policy.as_ref()?.metadata, annotation::ROLLOUT);
    let name = meta::annotation(&workload.template.meta, annotation::ROLLOUT).or_else(by_policy);
    name.map(str::trim).filter(|name| !name.is_empty())
}

/// An error says why it cannot be followed.
pub(super) fn policy(facts: &dyn Facts, name: &str) -> Result<Arc<RolloutPolicy>, String> {
    match facts.rollout_policy(name) {
        Lookup::Found(policy) => Ok(policy),
        Lookup::Absent => Err(format!("the RolloutPolicy {name} does not exist")),
        Lookup::Unknown => Err(format!("the RolloutPolicy {name} cannot be decoded")),
    }
}

pub(super) fn rolling(template: &Template) -> Option<Rolling> {
    Rolling::named(template.identity().api_version, template.identity().kind)
}

pub(super) fn revise(cx: &mut Context, mut drafted: Drafted) -> Step<Drafted> {
    let workload = &mut drafted.workload;
    if workload.policy.is_none() || rolling(&workload.template).is_none() {
        return Step::Done(drafted);
    }
    let Some(name) = asked_for(workload).map(String::from) else {
        ReleaseRecord::clear(&mut workload.binding);
        carry_out_orders(cx, workload, None);
        keep_needs(cx, workload, drafted.stored.as_ref());
        return Step::Done(drafted);
    };
    let record =
        ReleaseRecord { policy: name, ..ReleaseRecord::of(&workload.binding).unwrap_or_default() };
    let stored = cx.facts.revisions_of(cx.key);
    let is_whole =
        record.in_use().iter().all(|it| stored.iter().any(|stored| stored.number() == Some(*it)));
    let enrolled = if is_whole && record.latest().is_some() {
        Step::Done(Ok(record))
    } else {
        enrol(cx, workload, record)
    };
    enrolled.then(cx, |cx, enrolled| {
        let noted = enrolled.map(|record| note_edit(cx, &drafted.workload, record));
        noted.unwrap_or_else(|unstored| Step::Done(Err(unstored))).then(cx, |cx, noted| {
            let (record, unstored) =
                noted.map_or_else(|it| (*it.record, Some(it.why)), |record| (record, None));
            conclude(cx, &mut drafted.workload, record, unstored);
            keep_needs(cx, &mut drafted.workload, drafted.stored.as_ref());
            Step::Done(drafted)
        })
    })
}

/// A record that lacks the template as it is now.
struct Unstored {
    record: Box<ReleaseRecord>,
    why: String,
}

type Noted = Result<ReleaseRecord, Unstored>;

fn unstored(record: ReleaseRecord, why: String) -> Noted {
    Err(Unstored { record: record.into(), why })
}

/// Begins a record with what the clusters run now, which is taken for good. That is not the template
/// if the edit that asked for the policy changed more, or if the revisions have been lost.
fn enrol(cx: &mut Context, workload: &Workload, earlier: ReleaseRecord) -> Step<Noted> {
    let Workload { template, works, .. } = workload;
    let overrides = cx.facts.overrides(&cx.key.namespace);
    let renderer = overrides.renderer(template);
    let running = workload.copies().filter(|(_, held)| !held.leaving);
    let running: Vec<_> =
        running.filter_map(|(work, held)| Some((held, Payload::of_work(work)?))).collect();
    let config_revision = running.iter().find_map(|(_, payload)| Catalogue::stamp_of(payload));
    let is_latest = running.iter().all(|(held, payload)| {
        let latest =
            cx.facts.member(&held.cluster).cluster.map(|it| renderer.payload(&it, held.sent));
        latest.and_then(Result::ok).is_none_or(|mut latest| {
            Catalogue::stamp(&mut latest, config_revision);
            !payload.restarts_for(&latest)
        })
    });
    let found =
        running.into_iter().filter(|_| !is_latest).map(|(held, it)| (held.cluster.clone(), it));
    let used =
        works.iter().filter_map(Number::on).chain(earlier.latest().map(|it| it.revision)).max();
    let record = ReleaseRecord { policy: earlier.policy, ..ReleaseRecord::default() };
    let revision = match capture(cx.facts, template, found.collect()) {
        Ok(revision) => revision,
        Err(why) => return Step::Done(unstored(record, why)),
    };
    let (at, change) = (crate::whole_seconds(cx.now.wall), revision.change(None));
    store(cx, &revision, used).map(move |stored| match stored {
        Ok(good) => {
            let first =
                Entry { revision: good, at, change, outcome: Outcome::Complete, config_revision };
            Ok(ReleaseRecord { history: vec![first], good, ..record })
        }
        Err(why) => unstored(record, why),
    })
}

/// Begins a release if the template, its overrides or its configuration differ from the latest revision.
fn note_edit(cx: &mut Context, workload: &Workload, mut record: ReleaseRecord) -> Step<Noted> {
    let edited = match capture(cx.facts, &workload.template, BTreeMap::new()) {
        Ok(edited) => edited,
        Err(why) => return Step::Done(unstored(record, why)),
    };
    let (stored, digest) = (cx.facts.revisions_of(cx.key), edited.digest());
    let find = |number| stored.iter().find(|it| it.number() == Some(number));
    let latest = record.latest().map_or(record.good, |it| it.revision);
    if find(latest).is_some_and(|it| it.digest() == digest) {
        return Step::Done(Ok(record));
    }
    let restarts = match policy(cx.facts, &record.policy) {
        Ok(policy) => policy.spec.restart_on_config_change,
        Err(why) => return Step::Done(unstored(record, why)),
    };
    let [good, before] = [record.good, latest].map(|number| Some((number, find(number)?.open()?)));
    let change = edited.change(before.as_ref().map(|(_, it)| it));
    // Pods that already run with this configuration need no restart for it.
    let alike =
        [good, before].into_iter().flatten().find(|(_, it)| edited.reconfigured(it).is_empty());
    let stamped_like = alike.map(|(number, _)| number).or((!restarts).then_some(record.good));
    let is_proven = find(record.good).is_some_and(|it| it.digest() == digest);
    let holders: Vec<_> = workload.holdings.iter().map(|held| held.cluster.clone()).collect();
    let at = crate::whole_seconds(cx.now.wall);
    store(cx, &edited, Some(latest)).map(move |stored| {
        let revision = match stored {
            Ok(revision) => revision,
            Err(why) => return unstored(record, why),
        };
        let config_revision =
            stamped_like.map_or(Some(revision), |it| record.entry(it)?.config_revision);
        record.begin(Entry { revision, at, change, outcome: Outcome::RollingOut, config_revision });
        // An edit that goes back to the good revision has nothing to prove.
        if is_proven {
            record.complete(holders.iter().map(String::as_str));
        }
        Ok(record)
    })
}

/// The template with its overrides and its configuration, as they are now.
fn capture(
    facts: &dyn Facts,
    template: &Template,
    found: BTreeMap<String, Payload>,
) -> Result<Revision, String> {
    let (revision, overrides) =
        (Revision::new(template, found), facts.overrides(template.identity().namespace));
    let mut configuration = Vec::new();
    for (kind, key) in rollout::configuration_of(revision.needs()).into_values() {
        match (facts.has_template(&kind, &key), facts.template(&kind, &key)) {
            (Lookup::Absent, _) => {}
            (Lookup::Found(()), Some(object)) if overrides.unreadable_for(&object).is_none() => {
                configuration.push(object)
            }
            _ => {
                return Err(format!(
                    "{} {} or its overrides cannot be read yet",
                    kind.kind, key.name
                ));
            }
        }
    }
    Ok(revision.with(template, &configuration, &overrides.readable))
}

/// Yields its number, which is above `used`, or why it is not stored.
fn store(
    cx: &mut Context,
    revision: &Revision,
    used: Option<Number>,
) -> Step<Result<Number, String>> {
    let (stored, digest) = (cx.facts.revisions_of(cx.key), revision.digest());
    // It may have been stored just before a crash.
    let twin = stored.iter().filter(|it| it.digest() == digest).filter_map(|it| it.number()).max();
    if let Some(number) = twin.filter(|it| Some(*it) > used) {
        return Step::Done(Ok(number));
    }
    let number =
        stored.iter().filter_map(|it| it.number()).chain(used).max().unwrap_or_default().next();
    match revision.to_secret(number) {
        Err(error) => Step::Done(Err(error.to_string())),
        Ok(secret) => step::attempt(Some(Write::Revision(secret))).then(cx, move |cx, reply| {
            if reply.is_err() {
                cx.wake_in(TRY_AGAIN_AFTER);
            }
            Step::Done(
                reply
                    .map(|_| number)
                    .map_err(|error| format!("its revision cannot be stored: {error}")),
            )
        }),
    }
}

fn conclude(
    cx: &mut Context,
    workload: &mut Workload,
    mut record: ReleaseRecord,
    mut unstored: Option<String>,
) {
    carry_out_orders(cx, workload, Some(&mut record));
    let stored = cx.facts.revisions_of(cx.key);
    let open = |number| stored.iter().find(|it| it.number() == Some(number))?.open();
    let catalogue = Catalogue::of(&workload.template, &record, open).unwrap_or_else(|| {
        // The next pass begins a new record, from what the clusters run.
        record.history.clear();
        unstored = Some("a stored revision cannot be read".into());
        Catalogue::default()
    });
    let own = kinds::of(&workload.template.object).dependencies(&workload.template.object);
    let needs = catalogue.revisions().flat_map(Revision::needs).chain(own);
    record.configuration = rollout::configuration_of(needs.collect()).into_keys().collect();
    record.store(&mut workload.binding);
    workload.revisions = Some(Revisions { catalogue, unstored });
}

fn carry_out_orders(cx: &mut Context, workload: &mut Workload, record: Option<&mut ReleaseRecord>) {
    let holders = workload.holdings.iter().map(|held| held.cluster.as_str());
    if let Err(error) = Orders::carry_out(&mut workload.binding, record, holders) {
        workload.tell_both(
            cx,
            EventReason::ReleaseOrderIgnored,
            &format!("An order is ignored: {error}."),
        );
    }
}

/// An earlier revision's dependencies go on following the workload while any cluster may run it.
fn keep_needs(cx: &Context, workload: &mut Workload, stored: Option<&Binding>) {
    let Workload { binding, works, revisions, .. } = workload;
    if !binding.spec.propagate_deps || !cx.facts.settings().gates.has(Gate::PropagateDeps) {
        return;
    }
    let needs_of = |binding: &Binding| Parent::of(binding).map(|it| it.needs).unwrap_or_default();
    let (declared, mut earlier) = (needs_of(binding), stored.map(needs_of).unwrap_or_default());
    let manifests = || works.iter().flat_map(|work| &work.spec.workload.manifests);
    earlier.retain(|it| {
        !declared.contains(it)
            && manifests().any(|sent| kinds::of(sent).dependencies(sent).contains(it))
    });
    earlier
        .extend(revisions.iter().flat_map(|it| it.catalogue.revisions()).flat_map(Revision::needs));
    if earlier.iter().any(|it| !declared.contains(it)) {
        // With too many, the template's own list stands.
        let _too_many = dependencies::declare(binding, [declared, earlier].concat());
    }
}

/// The writes that delete the revisions which a stored binding does not list.
pub(super) fn surplus(cx: &Context, record: Option<&ReleaseRecord>) -> Vec<Write> {
    let mut stored = cx.facts.revisions_of(cx.key);
    stored.retain(|it| {
        it.number().zip(record).and_then(|(number, record)| record.entry(number)).is_none()
    });
    stored.iter().map(|it| Write::DeleteRevision(it.metadata.clone().into())).collect()
}

/// Revisions are in another namespace than their workload, so no garbage collector deletes them.
pub(super) fn forget_if_workload_is_gone(cx: &mut Context) -> Step<()> {
    let Some((kind, key)) = cx.facts.revisions_of(cx.key).first().and_then(|it| it.workload())
    else {
        return Step::Done(());
    };
    step::read_metadata(kind, key).then(cx, |cx, workload| {
        let writes = if workload.is_none() { surplus(cx, None) } else { Vec::new() };
        step::write_all(cx, writes)
    })
}
