//! Asking members before a workload is sent to them, or taken from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_api::{Binding, Cluster, ConflictResolution, Work};

use super::attachments::{self, NamedDependency};
use super::question::naming;
use super::workload::Workload;
use super::{Answer, Context, Inquiry, Question, Step, step};
use crate::binding::history::History;
use crate::binding::shape;
use crate::binding::traits::{self, Traits};
use crate::facts::Facts;
use crate::interpret::kinds::{self, CLAIM, Dependency, Run};
use crate::moves::{self, Size};
use crate::object::manifest::Identity;
use crate::object::meta;
use crate::schedule::PodNotes;
use crate::work::holding::{Delivery, Holding, staying};
use crate::work::{member, owner};
use crate::{render, schedule};

/// The clusters that a pinned workload, which is new to the hub, runs in or has left its data in.
/// An error names a member that passes its probes and has not answered, so may be one of them.
pub(super) fn homes(
    cx: &mut Context,
    workload: &Workload,
    clusters: &[Arc<Cluster>],
) -> Step<Result<BTreeSet<String>, String>> {
    let Workload { template, binding, .. } = workload;
    let is_new = || shape::is_ours(&binding.spec) && History::of(binding).at.is_none();
    if Traits::of(binding).pin().is_none() || !is_new() {
        return Step::Done(Ok(BTreeSet::new()));
    }
    let object = template.identity();
    let claim = traits::first_claim(&template.object);
    let claim =
        claim.as_deref().map(|name| Identity { api_version: "v1", kind: CLAIM, name, ..object });
    let clusters: Vec<_> = clusters.iter().map(AsRef::as_ref).collect();
    let mut questions = Vec::new();
    for cluster in schedule::allowed(&binding.spec, &clusters) {
        let name = meta::name(&cluster.metadata);
        questions
            .extend(claim.map(|claim| ((name.to_owned(), Sought::Claim), look_for(name, claim))));
        questions.push(((name.to_owned(), Sought::Workload), look_for(name, object)));
    }
    let work_name = owner::work_name(object);
    let overwrites = binding.spec.conflict_resolution == ConflictResolution::Overwrite;
    let mut homes = with_left_claims(cx, binding);
    step::ask(questions).map(move |answers| {
        // Each cluster's answer about the workload comes after the one about its claim, and
        // overrides it. So a cluster where a foreign object has the workload's name is no home.
        let mut is_home = BTreeMap::new();
        for ((cluster, sought), answer) in answers {
            if let Answer::Silent = answer {
                return Err(cluster);
            }
            if let Answer::Look(look) = answer
                && let Some(found) = &look.object
            {
                is_home.insert(
                    cluster,
                    sought == Sought::Claim || overwrites || member::belongs_to(found, &work_name),
                );
            }
        }
        homes.extend(
            is_home.into_iter().filter_map(|(cluster, is_home)| is_home.then_some(cluster)),
        );
        Ok(homes)
    })
}

#[derive(PartialEq)]
enum Sought {
    Claim,
    Workload,
}

fn look_for(cluster: &str, object: Identity) -> Question {
    Question { cluster: cluster.into(), manifest: naming(object), inquiry: Inquiry::Object }
}

/// The clusters where an earlier workload of this name has left a volume claim. The claim's own
/// binding may not have heard yet that that workload has gone.
fn with_left_claims(cx: &Context, binding: &Binding) -> BTreeSet<String> {
    let mut clusters = BTreeSet::new();
    for named in
        attachments::named(cx.facts, binding).into_iter().filter(|it| it.needed.kind == CLAIM)
    {
        let Some(Binding { spec, .. }) = cx.facts.binding(&named.binding).found() else { continue };
        let is_ours = spec.required_by.iter().any(|parent| parent.name == cx.key.name);
        let holders = named.copies.into_iter().map(|held| held.cluster);
        clusters.extend(holders.filter(|cluster| is_ours || !spec.is_wanted_on(cluster)));
    }
    clusters
}

/// How many replicas each member has no room for. Those that stay short of their share are asked
/// once in each interval.
pub(super) fn cramped(cx: &mut Context, workload: &Workload) -> Step<BTreeMap<String, i32>> {
    let is_short = |(_, held): &(&Work, &Holding)| {
        let is_ours_to_size = !held.retained && !held.is_spare && held.autoscaled.is_none();
        is_ours_to_size && held.current_counts().is_some_and(|counts| counts.available < held.sent)
    };
    let mut short: Vec<_> = workload.copies().filter(is_short).collect();
    let (settings, binding) = (cx.facts.settings(), &workload.binding);
    if !shape::follows_capacity(&binding.spec) {
        // Static weights wait for room, but not for a node that the member does not have.
        short.retain(|(_, held)| {
            let is_unsuited = |it: Arc<Cluster>| {
                schedule::is_unsuited(&binding.spec, &PodNotes::of(binding), &it)
            };
            shape::is_divided(&binding.spec)
                && cx.facts.member(&held.cluster).cluster.is_some_and(is_unsuited)
        });
    }
    if short.is_empty() {
        cx.memory.descheduling.stop();
        return Step::Done(BTreeMap::new());
    }
    if let Some(left) = cx.memory.descheduling.left(settings.descheduling_interval, cx.now) {
        cx.wake_in(left);
        return Step::Done(BTreeMap::new());
    }
    cx.memory.descheduling.restart(cx.now);
    cx.wake_in(settings.descheduling_interval);
    short.retain(|(_, held)| cx.facts.member(&held.cluster).is_reachable());
    let questions = short
        .iter()
        .map(|(work, held)| (held.cluster.clone(), Question::about(work, Inquiry::Pods)));
    let (threshold, now) = (settings.unschedulable_threshold, cx.now.wall);
    let unplaced = move |(cluster, answer)| {
        let Answer::Pods(pods) = answer else { return None };
        Some((cluster, moves::unschedulable(&pods, threshold, now))).filter(|(_, count)| *count > 0)
    };
    step::ask(questions.collect())
        .map(move |answers| answers.into_iter().filter_map(unplaced).collect())
}

/// The clusters where a Job is at work although its report does not say so. A report is a moment
/// old, and leaves out a pod that runs without being ready, or has only just succeeded.
pub(super) fn begun(cx: &Context, workload: &Workload) -> Step<BTreeSet<String>> {
    let may_have_begun = |(work, held): &(&Work, &Holding)| {
        !held.leaving
            && work.spec.workload.manifests.iter().any(kinds::runs_once)
            && held.run().is_none_or(|run| run == Run::NothingDone)
            && !cx.facts.member(&held.cluster).has_karmadas_agent()
    };
    let doubtful = workload.copies().filter(may_have_begun);
    let questions = doubtful
        .map(|(work, held)| (held.cluster.clone(), Question::about(work, Inquiry::HasBegun)));
    step::ask(questions.collect()).map(|answers| {
        // A member that does not answer counts as having begun, so that the Job is not run twice.
        let begun =
            answers.into_iter().filter(|(_, answer)| !matches!(answer, Answer::Begun(false)));
        begun.map(|(cluster, _)| cluster).collect()
    })
}

/// The receivers of a move that could not run their copy, each with the reason: a dependency is
/// missing there, or a dry run of the copy fails.
pub(super) fn barred(cx: &Context, workload: &Workload) -> Step<BTreeMap<String, String>> {
    let mut barred = lacking_dependencies(cx.facts, workload);
    let mut rehearsals = Vec::new();
    for name in moves::awaiting_their_turn(&workload.binding, &workload.holdings) {
        match rehearsal(cx, workload, name) {
            Ok(question) => rehearsals.extend(question.map(|it| (name.to_owned(), it))),
            Err(error) => drop(barred.insert(name.into(), error.to_string())),
        }
    }
    step::ask(rehearsals).map(move |answers| {
        for (cluster, answer) in answers {
            match answer {
                Answer::Failed(why) => barred.insert(cluster, why),
                Answer::Silent => barred.insert(cluster, "it does not answer".into()),
                _ => None,
            };
        }
        barred
    })
}

/// A dependency bars a cluster only if a cluster that runs the workload has accepted it. If every
/// member refuses it, because each has its own object of that name, a new one is no worse off.
fn lacking_dependencies(facts: &dyn Facts, workload: &Workload) -> BTreeMap<String, String> {
    let mut lacking = BTreeMap::new();
    for named in attachments::named(facts, &workload.binding) {
        let has_it = |cluster: &str| staying(&named.copies, cluster).is_some_and(|it| it.accepted);
        if !workload.holdings.iter().any(|held| has_it(&held.cluster)) {
            continue;
        }
        for cluster in workload.binding.spec.clusters.iter().map(|target| &target.name) {
            let trouble = match staying(&named.copies, cluster).map(|held| &held.delivery) {
                Some(Delivery::Refused(why)) => format!("is refused: {why}"),
                _ if has_it(cluster) => continue,
                _ => not_arrived(facts, &named, cluster),
            };
            let Dependency { kind, name, .. } = &named.needed;
            lacking.insert(cluster.clone(), format!("its {kind} {name} {trouble}"));
        }
    }
    lacking
}

/// The dependency's own binding knows if its Work cannot be rendered or written.
fn not_arrived(facts: &dyn Facts, dependency: &NamedDependency, cluster: &str) -> String {
    let binding = facts.binding(&dependency.binding).found();
    let mut reports = binding.iter().flat_map(|it| &it.status.aggregated_status);
    match reports.find(|it| it.cluster_name == cluster && !it.applied_message.is_empty()) {
        Some(report) => format!("cannot be sent: {}", report.applied_message),
        None => "has not arrived".into(),
    }
}

/// Renders the cluster's copy, so that the member can say whether it would accept it.
fn rehearsal(
    cx: &Context,
    workload: &Workload,
    name: &str,
) -> Result<Option<Question>, render::Error> {
    let member = cx.facts.member(name);
    let Some(cluster) = &member.cluster else { return Ok(None) };
    let mut work = render::blank(&workload.template, name, "0");
    let overrides = cx.facts.overrides(&[&workload.template]);
    let one = Size { replicas: 1, resize: None };
    overrides.renderer(&workload.template).bound(&mut work, &workload.binding, cluster, &one)?;
    Ok((!member.has_karmadas_agent()).then(|| Question::about(&work, Inquiry::Rehearsal)))
}
