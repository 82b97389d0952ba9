//! Keeping a workload's revisions under a RolloutPolicy: storing each edit as a new one, taking up an
//! order to roll back, and deleting those that are no longer kept.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Health, Lookup, RolloutPolicy};

use super::workload::{Drafted, Revisions, Workload};
use super::{Context, Step, Write, attachments, step, withholding};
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
    if rolling(&workload.template).is_none() {
        return Step::Done(drafted);
    }
    if workload.policy.is_none() {
        if withholds_configuration(cx, workload) {
            ReleaseRecord::clear(&mut workload.binding);
        }
        return Step::Done(drafted);
    }
    let Some(name) = asked_for(workload).map(String::from) else {
        ReleaseRecord::clear(&mut workload.binding);
        carry_out_orders(cx, workload, None);
        attachments::keep_needs(cx, workload, drafted.stored.as_ref());
        return Step::Done(drafted);
    };
    let record =
        ReleaseRecord { policy: name, ..ReleaseRecord::of(&workload.binding).unwrap_or_default() };
    let stored = cx.facts.revisions_of(cx.key);
    let is_whole =
        record.in_use().iter().all(|it| stored.iter().any(|stored| stored.number() == Some(*it)));
    let enrolled = if withholding::holds_spec(workload) {
        Step::Done(Noted::lacking(record, withholding::WHY.into()))
    } else if is_whole && record.latest().is_some() {
        Step::Done(Noted::whole(record))
    } else {
        enrol(cx, workload, record)
    };
    enrolled.then(cx, |cx, enrolled| {
        let noted = match enrolled.unstored {
            None => note_edit(cx, &drafted.workload, enrolled.record),
            Some(_) => Step::Done(enrolled),
        };
        noted.then(cx, |cx, noted| {
            conclude(cx, &mut drafted.workload, noted);
            attachments::keep_needs(cx, &mut drafted.workload, drafted.stored.as_ref());
            Step::Done(drafted)
        })
    })
}

/// A workload that no policy selects has no more releases, so an edit of its configuration would wait
/// for ever. Until there is one it keeps its history, in case the policy is only being replaced.
fn withholds_configuration(cx: &Context, workload: &Workload) -> bool {
    let Some(record) = ReleaseRecord::of(&workload.binding) else { return false };
    let (stored, latest) = (cx.facts.revisions_of(cx.key), record.latest().map(|it| it.revision));
    let Some(latest) = stored.iter().find(|it| it.number() == latest).and_then(|it| it.open())
    else {
        return false;
    };
    let now = capture(cx.facts, &workload.template, BTreeMap::new(), &|| None);
    now.is_ok_and(|it| !it.reconfigured(&latest).is_empty())
}

/// A record, as far as it could be brought up to date.
struct Noted {
    record: ReleaseRecord,
    /// Why it lacks the template as it is now.
    unstored: Option<String>,
}

impl Noted {
    fn whole(record: ReleaseRecord) -> Self {
        Self { record, unstored: None }
    }

    fn lacking(record: ReleaseRecord, why: String) -> Self {
        Self { record, unstored: Some(why) }
    }
}

/// Begins a record with what the clusters run now, which is taken for good.
fn enrol(cx: &mut Context, workload: &Workload, earlier: ReleaseRecord) -> Step<Noted> {
    let works = &workload.works;
    let config_revision =
        works.iter().find_map(|work| Catalogue::stamp_of(&Payload::of_work(work)?));
    let used =
        works.iter().filter_map(Number::on).chain(earlier.latest().map(|it| it.revision)).max();
    let record = ReleaseRecord { policy: earlier.policy, ..ReleaseRecord::default() };
    let found = found(cx, workload, config_revision);
    let revision = match capture(cx.facts, &workload.template, found, &|| None) {
        Ok(revision) => revision,
        Err(why) => return Step::Done(Noted::lacking(record, why)),
    };
    let (at, change) = (crate::whole_seconds(cx.now.wall), revision.change(None));
    store(cx, &revision, used).map(move |stored| match stored {
        Ok(good) => {
            let first =
                Entry { revision: good, at, change, outcome: Outcome::Complete, config_revision };
            Noted::whole(ReleaseRecord { history: vec![first], good, ..record })
        }
        Err(why) => Noted::lacking(record, why),
    })
}

/// What the clusters run, unless that is the template. It is not if the edit that asked for the policy
/// changed more, if a release was under way, or if the revisions have been lost.
fn found(cx: &Context, workload: &Workload, stamp: Option<Number>) -> BTreeMap<String, Payload> {
    let overrides = cx.facts.overrides(&[&workload.template]);
    let renderer = overrides.renderer(&workload.template);
    let (mut found, mut is_any_earlier) = (BTreeMap::new(), false);
    for (work, held) in workload.copies().filter(|(_, held)| !held.leaving) {
        let Some(sent) = Payload::of_work(work) else { continue };
        let latest = cx
            .facts
            .member(&held.cluster)
            .cluster
            .and_then(|it| renderer.payload(&it, held.sent).ok());
        let is_earlier = latest.is_some_and(|mut latest| {
            Catalogue::stamp(&mut latest, stamp);
            sent.restarts_for(&latest)
        });
        is_any_earlier |= is_earlier;
        // A copy that is stuck on the template's own spec shows nothing to be good.
        if is_earlier || held.health == Health::Healthy {
            found.insert(held.cluster.clone(), sent);
        }
    }
    if is_any_earlier { found } else { BTreeMap::new() }
}

/// Begins a release if the template, its overrides or its configuration differ from the latest revision.
fn note_edit(cx: &mut Context, workload: &Workload, mut record: ReleaseRecord) -> Step<Noted> {
    let stored = cx.facts.revisions_of(cx.key);
    let find = |number| stored.iter().find(|it| it.number() == Some(number));
    let open = |number| find(number)?.open();
    let latest = record.latest().map_or(record.good, |it| it.revision);
    let edited = match capture(cx.facts, &workload.template, BTreeMap::new(), &|| open(latest)) {
        Ok(edited) => edited,
        Err(why) => return Step::Done(Noted::lacking(record, why)),
    };
    let digest = edited.digest();
    let is_same_as = |number| find(number).is_some_and(|it| it.digest() == digest);
    if is_same_as(latest) {
        return Step::Done(Noted::whole(record));
    }
    let restarts = match policy(cx.facts, &record.policy) {
        Ok(policy) => policy.spec.restart_on_config_change,
        Err(why) => return Step::Done(Noted::lacking(record, why)),
    };
    let (good, before) = (open(record.good), open(latest));
    let has_configuration_of =
        |it: &Option<Revision>| it.as_ref().is_some_and(|it| edited.reconfigured(it).is_empty());
    // The revision whose stamp it keeps, because its pods need no restart for their configuration.
    let stamped_like = match (has_configuration_of(&good), has_configuration_of(&before)) {
        (true, _) => Some(record.good),
        (false, true) => Some(latest),
        (false, false) => (!restarts).then_some(record.good),
    };
    // An edit that goes back to the good revision has nothing to prove.
    let is_proven = is_same_as(record.good);
    // An edit brings along all that has not become good yet, and an approver must see that.
    let change = edited.change(if is_proven { before.as_ref() } else { good.as_ref() });
    let undone = record.attempt.undone.and_then(open).zip(good);
    let keeps_undone =
        !is_proven && undone.is_some_and(|(undone, good)| edited.keeps_all_of(&undone, &good));
    let holders: Vec<_> = workload.holdings.iter().map(|held| held.cluster.clone()).collect();
    let at = crate::whole_seconds(cx.now.wall);
    store(cx, &edited, Some(latest)).map(move |stored| {
        let revision = match stored {
            Ok(revision) => revision,
            Err(why) => return Noted::lacking(record, why),
        };
        let config_revision =
            stamped_like.map_or(Some(revision), |it| record.entry(it)?.config_revision);
        record.begin(
            Entry { revision, at, change, outcome: Outcome::RollingOut, config_revision },
            keeps_undone,
        );
        if is_proven {
            record.complete(holders.iter().map(String::as_str));
        }
        Noted::whole(record)
    })
}

/// The template with its overrides and its configuration, as they are now. What has been deleted of
/// that is taken from the `latest` revision.
fn capture(
    facts: &dyn Facts,
    template: &Template,
    found: BTreeMap<String, Payload>,
    latest: &dyn Fn() -> Option<Revision>,
) -> Result<Revision, String> {
    let mut revision = Revision::new(template, found);
    let is_clear = |object: &Template| facts.overrides(&[object]).unreadable_for(object).is_none();
    let (mut configuration, latest) = (Vec::new(), LazyCell::new(latest));
    for (name, (kind, key)) in rollout::configuration_of(revision.needs()) {
        match (facts.has_template(&kind, &key), facts.template(&kind, &key)) {
            (Lookup::Absent, _) => {
                if let Some(last) = latest.as_ref().and_then(|it| it.object(&name)) {
                    configuration.push(last);
                    revision.deleted.insert(name);
                }
            }
            (Lookup::Found(()), Some(object)) if is_clear(&object) => configuration.push(object),
            _ => return Err(format!("{} {} or its overrides cannot be read", kind.kind, key.name)),
        }
    }
    let overrides = facts.overrides(&Vec::from_iter([template].into_iter().chain(&configuration)));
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

fn conclude(cx: &mut Context, workload: &mut Workload, Noted { mut record, mut unstored }: Noted) {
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
