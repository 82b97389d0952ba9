//! Finding the revision that each Work has next, now that its size is known.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_api::keys::annotation;
use evenkeel_api::{ReleaseStatus, RolloutPolicy, Work};

use super::workload::{Revisions, Routed, Workload};
use super::{Context, Step, Write, configuration, looking, revising, step, withholding};
use crate::binding::record::MoveRecord;
use crate::binding::suspension;
use crate::event::EventReason;
use crate::interpret::kinds::{self, Rolling};
use crate::interpret::rules::Operation;
use crate::object::{manifest, meta};
use crate::render::{Payload, overrides};
use crate::report::status;
use crate::rollout::{
    self, Access, Catalogue, Number, Orders, Phase, ReleaseRecord, Site, Situation, Verdict,
    budget, plain, staged,
};
use crate::traffic::Request;
use crate::work::holding::Holding;

/// No watch tells when a member's pods have caught up with its report.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// One step, and the record that must be stored before it is taken.
struct Decision {
    verdict: Verdict,
    record: Option<ReleaseRecord>,
}

pub(super) fn release(cx: &mut Context, mut routed: Routed) -> Step<Routed> {
    if let Some(verdict) = withholding::verdict(cx, &routed) {
        cx.memory.release_watched = None;
        routed.release = verdict;
        return Step::Done(routed);
    }
    let template = &routed.workload.template;
    if rollout::CONFIGURATION.contains(&template.kind()) {
        routed.release = configuration::hold(cx, &routed);
        return Step::Done(routed);
    }
    let Some(rolling) = revising::rolling(template) else {
        routed.release = refuse_policy(cx, &routed);
        return Step::Done(routed);
    };
    if routed.is_frozen || routed.workload.policy.is_none() {
        cx.memory.release_watched = None;
        routed.release = Verdict::as_shown(&routed.workload.binding.status);
        return Step::Done(routed);
    }
    // The stored binding has asked for these kinds, and their listing brings on another pass.
    let is_configured = || {
        ReleaseRecord::of(&routed.workload.binding).is_some_and(|it| !it.configuration.is_empty())
    };
    let is_unstored = routed.workload.revisions.as_ref().is_some_and(|it| it.unstored.is_some());
    if is_unstored
        && is_configured()
        && !rollout::CONFIGURATION.iter().all(|kind| cx.facts.is_listed(kind))
    {
        cx.wake_in(LOOK_AGAIN_AFTER);
        return Step::rest();
    }
    let decision = decide(cx, &routed, rolling, &routed.workload.holdings, &BTreeSet::new());
    if !decision.verdict.needs_look {
        return commit(cx, routed, decision);
    }
    let mut looks = looking::looks(cx.facts, &routed.workload, cx.now.wall);
    looks.retain(|(cluster, _)| !cx.facts.member(cluster).is_out_of_service());
    step::ask(looks).then(cx, move |cx, answers| {
        let (mut holdings, mut silent) = (routed.workload.holdings.clone(), BTreeSet::new());
        looking::confirm(cx.facts, &routed.workload, answers, &mut holdings, &mut silent);
        cx.wake_in(LOOK_AGAIN_AFTER);
        let decision = decide(cx, &routed, rolling, &holdings, &silent);
        commit(cx, routed, decision)
    })
}

/// `silent` are the clusters that have just failed to answer.
fn decide(
    cx: &Context,
    routed: &Routed,
    rolling: Rolling,
    holdings: &[Holding],
    silent: &BTreeSet<String>,
) -> Decision {
    let Workload { template, binding, revisions, .. } = &routed.workload;
    let drained = Request::of(binding).map(|_| cx.memory.weights.drained(cx.now.steady));
    let situation = Situation {
        rolling,
        spec: manifest::at(&template.object, &["spec"]),
        orders: Orders::on(binding),
        shown: &binding.status,
        drained: drained.as_ref(),
        watched_since: cx.memory.release_watched.unwrap_or(cx.now.wall),
        now: cx.now.wall,
    };
    let sites = || sites(cx, routed, rolling, holdings, silent);
    match (revisions, ReleaseRecord::of(binding)) {
        (Some(revisions), Some(mut record)) => {
            let verdict =
                by_stages(cx, &routed.workload, (&mut record, revisions), sites(), &situation);
            Decision { verdict, record: Some(record) }
        }
        _ => {
            let stamped = stamped(cx, &routed.workload);
            let mut verdict = if budget::is_default_for(binding) {
                by_budget(cx, &routed.workload, sites, &stamped, &situation)
            } else {
                Verdict::default()
            };
            verdict.payloads.extend(stamped);
            Decision { verdict, record: None }
        }
    }
}

/// The payloads of the copies that still have a stamp from a RolloutPolicy. Losing the policy must
/// restart no pod.
fn stamped(cx: &Context, workload: &Workload) -> BTreeMap<String, Payload> {
    let is_stamped = |(work, _): &(&Work, &Holding)| Catalogue::is_stamped(work);
    let payload = |(work, held): (&Work, &Holding)| {
        let (overrides, cluster) =
            (cx.facts.overrides(&[&workload.template]), cx.facts.member(&held.cluster).cluster?);
        let latest = overrides.renderer(&workload.template).payload(&cluster, held.sent).ok()?;
        Some((held.cluster.clone(), Catalogue::keep_stamp(&Payload::of_work(work)?, &latest)?))
    };
    workload.copies().filter(is_stamped).filter_map(payload).collect()
}

/// The clusters that have a copy after this step, or are due one.
fn sites(
    cx: &Context,
    routed: &Routed,
    rolling: Rolling,
    holdings: &[Holding],
    silent: &BTreeSet<String>,
) -> Vec<Site> {
    let Workload { binding, works, .. } = &routed.workload;
    let moving = MoveRecord::of(binding);
    let site = |name: &String| {
        let member = cx.facts.member(name);
        let access = if member.is_out_of_service() || member.is_leaving {
            Access::Down
        } else if member.is_unreachable() || silent.contains(name) {
            Access::Unreachable
        } else if suspension::holds_dispatch(&binding.spec, name) {
            Access::Suspended
        } else {
            Access::Open
        };
        let copy =
            works.iter().zip(holdings).find(|(_, held)| held.cluster == *name && !held.leaving);
        let workload = (rolling, binding, moving.as_ref());
        let mut site =
            Site::new((name, member.cluster, access), copy, routed.route.sizes.get(name), workload);
        site.trouble = site.trouble.or_else(|| status::trouble_in(&binding.status, name));
        site
    };
    let placed = binding.spec.clusters.iter().map(|target| &target.name);
    BTreeSet::from_iter(placed.chain(routed.route.sizes.keys())).into_iter().map(site).collect()
}

fn by_budget(
    cx: &Context,
    workload: &Workload,
    sites: impl FnOnce() -> Vec<Site>,
    stamped: &BTreeMap<String, Payload>,
    situation: &Situation,
) -> Verdict {
    let Workload { template, works, .. } = workload;
    let all = cx.facts.overrides(&[&workload.template]);
    let selecting: Vec<_> = all
        .readable
        .iter()
        .map(AsRef::as_ref)
        .filter(|it| overrides::selects(it, &template.subject()))
        .collect();
    let revision = plain::revision(situation.spec, selecting.iter().copied());
    // With no override and no script, every copy's pods are the template's, and nothing is rendered.
    let mut sent = works.iter().flat_map(|work| &work.spec.workload.manifests);
    let is_sent = selecting.is_empty()
        && template.rules().source(Operation::ReviseReplica).is_none()
        && sent.all(|it| !Rolling::restarts(&it["spec"], situation.spec));
    if let Some(verdict) = plain::at_rest(&revision, situation.shown).filter(|_| is_sent) {
        return verdict;
    }
    let (sites, renderer) = (sites(), all.renderer(template));
    let latest = |site: &Site| match (stamped.get(&site.name), &site.cluster) {
        (Some(stamped), _) => Ok(stamped.clone()),
        (None, Some(cluster)) => {
            renderer.payload(cluster, site.replicas).map_err(|error| error.to_string())
        }
        (None, None) => Err("its Cluster cannot be read".into()),
    };
    let latest = sites.iter().map(|site| (site.name.clone(), latest(site))).collect();
    plain::step(&revision, sites, &latest, situation)
}

fn by_stages(
    cx: &Context,
    workload: &Workload,
    (record, Revisions { catalogue, unstored }): (&mut ReleaseRecord, &Revisions),
    sites: Vec<Site>,
    situation: &Situation,
) -> Verdict {
    if record.latest().is_none() {
        return without_revisions(&record.policy, sites, unstored.as_deref().unwrap_or_default());
    }
    let policy = unstored.clone().map_or_else(|| revising::policy(cx.facts, &record.policy), Err);
    let is_at_rest = record.in_use().len() == 1;
    let fleet =
        if is_at_rest { Vec::new() } else { cx.facts.clusters() }.into_iter().map(|cluster| {
            let is_down = cx.facts.member(meta::name(&cluster.metadata)).is_out_of_service();
            (cluster, is_down)
        });
    let sent = workload
        .copies()
        .filter_map(|(work, held)| Some((held.cluster.clone(), Number::on(work)?)));
    let sent: BTreeMap<_, _> = sent.collect();
    // A Work may still be of a revision that the record has done with.
    let mut stored = cx.facts.revisions_of(cx.key);
    stored.retain(|it| {
        it.number().is_some_and(|it| {
            catalogue.revision(it).is_none() && sent.values().any(|sent| *sent == it)
        })
    });
    let former: BTreeMap<_, _> =
        stored.iter().filter_map(|it| it.number().zip(it.open())).collect();
    let awaited_configuration = |site: &Site, [from, to]: [Number; 2], is_good: bool| {
        let from = catalogue.revision(from).or(former.get(&from));
        configuration::awaited(cx, site.cluster.as_ref()?, from, catalogue.revision(to)?, is_good)
    };
    let inputs = staged::Inputs {
        policy: policy.as_deref().map(|it: &RolloutPolicy| &it.spec).map_err(String::as_str),
        has_unstored_edit: unstored.is_some(),
        catalogue,
        fleet: &Vec::from_iter(fleet),
        sent: &sent,
        awaited_configuration: &awaited_configuration,
    };
    staged::step(record, sites, &inputs, situation)
}

/// Until a first revision is stored, every copy keeps its spec. A first copy gets the template's.
fn without_revisions(policy: &str, sites: Vec<Site>, why: &str) -> Verdict {
    let payloads: BTreeMap<_, _> =
        sites.into_iter().filter_map(|site| Some((site.name, site.sent?))).collect();
    Verdict {
        behind: payloads.keys().map(|name| (name.clone(), why.into())).collect(),
        payloads,
        condition: Some((Phase::Held, format!("Edits are held: {why}."))),
        status: Some(ReleaseStatus { policy: policy.into(), ..ReleaseStatus::default() }),
        ..Verdict::default()
    }
}

/// An object that runs pods and asks for a RolloutPolicy itself must not get its edits everywhere at
/// once just because its kind cannot follow one.
fn refuse_policy(cx: &Context, Routed { workload, .. }: &Routed) -> Verdict {
    let template = &workload.template;
    let is_asked = meta::annotation(&template.meta, annotation::ROLLOUT)
        .is_some_and(|it| !it.trim().is_empty());
    if !is_asked || kinds::of(&template.object).pod(&template.object).is_none() {
        return Verdict::default();
    }
    let why = format!(
        "a RolloutPolicy serves Deployments, StatefulSets and DaemonSets, and not a {}; remove {}",
        template.identity().kind,
        annotation::ROLLOUT
    );
    let overrides = cx.facts.overrides(&[&workload.template]);
    let renderer = overrides.renderer(template);
    let pod = |payload: Payload| {
        let object = serde_json::json!({"spec": payload.fields});
        template.rules().built_in().pod(&object).cloned()
    };
    let is_edited = |(work, held): &(&Work, &Holding)| {
        let latest = cx
            .facts
            .member(&held.cluster)
            .cluster
            .and_then(|it| renderer.payload(&it, held.sent).ok());
        latest.and_then(pod) != Payload::of_work(work).and_then(pod)
    };
    let blocked: BTreeMap<_, _> = workload
        .copies()
        .filter(is_edited)
        .map(|(_, held)| (held.cluster.clone(), why.clone()))
        .collect();
    Verdict {
        condition: Some((Phase::Held, format!("Edits of its pods are held: {why}."))),
        blocked,
        ..Verdict::default()
    }
}

/// Stores the record. Nothing that follows from it is sent before that.
fn commit(
    cx: &mut Context,
    mut routed: Routed,
    Decision { verdict, record }: Decision,
) -> Step<Routed> {
    let is_watched = verdict.status.as_ref().is_some_and(|it| it.progress.is_some());
    cx.memory.release_watched =
        is_watched.then(|| cx.memory.release_watched.unwrap_or(cx.now.wall));
    verdict.wake_at.inspect(|due| cx.wake_at(*due));
    let write = record.as_ref().and_then(|record| {
        let mut next = routed.workload.binding.clone();
        record.store(&mut next);
        Write::binding(Some(&routed.workload.binding), &next)
    });
    step::write(cx, write).then(cx, move |cx, written| {
        routed.workload.binding = written.binding_or(routed.workload.binding);
        for warning in &verdict.warnings {
            routed.workload.tell_both(cx, EventReason::ReleaseOverBudget, warning);
        }
        routed.release = verdict;
        // One that cannot be deleted now holds nothing up. The next pass tries again.
        step::try_all(revising::surplus(cx, record.as_ref())).map(|_| routed)
    })
}
