//! Asking members why replicas do not come up. Only a copy that is stuck costs these reads.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_api::ObjectKey;
use jiff::SignedDuration;

use super::workload::{Diagnosed, Routed, Workload};
use super::{Answer, Context, Inquiry, Question, Step, step};
use crate::binding::record::MoveRecord;
use crate::report::status::{self, StartFailure};
use crate::work::holding::Delivery;

/// A move that has made no progress for this long has its members asked why.
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(4);
const MOST_AILING_ASKED: usize = 3;

pub(super) fn diagnose(cx: &mut Context, mut routed: Routed) -> Step<Diagnosed> {
    for (cluster, obstacle) in &routed.obstacles {
        routed.route.blame(cluster, obstacle);
    }
    let unexplained = unexplained_waits(cx, &routed);
    let ailing = ailing_and_due(cx, &routed.workload);
    let asked: BTreeSet<_> = unexplained.iter().chain(ailing.iter().flatten()).collect();
    let questions = asked.into_iter().filter_map(|cluster| {
        Some((
            cluster.clone(),
            Question::about(routed.workload.work_in(cluster)?, Inquiry::WhyNotUp),
        ))
    });
    step::ask(questions.collect()).map(move |answers| {
        let cause_in = |cluster: &String| match answers.iter().find(|(asked, _)| asked == cluster) {
            Some((_, Answer::Cause(cause))) => cause.clone(),
            _ => None,
        };
        for wait in routed.route.waits.iter_mut().filter(|wait| unexplained.contains(&wait.cluster))
        {
            wait.cause = cause_in(&wait.cluster);
        }
        let failure = |cluster| Some(StartFailure { cause: cause_in(&cluster)?, cluster });
        Diagnosed {
            routed,
            failures: ailing.map(|clusters| clusters.into_iter().filter_map(failure).collect()),
        }
    })
}

/// The clusters that a stuck move waits for with no known cause.
fn unexplained_waits(cx: &mut Context, Routed { workload, route, .. }: &Routed) -> Vec<String> {
    let is_stuck = workload.binding.status.move_progress.as_ref().is_some_and(|progress| {
        progress.remaining <= route.remaining
            && cx.now.wall.duration_since(progress.last_progress_time.0) >= STUCK_AFTER
    });
    if !is_stuck || MoveRecord::of(&workload.binding).is_none() {
        return Vec::new();
    }
    let mut unexplained = Vec::new();
    for wait in &route.waits {
        let Some(work) = workload.work_in(&wait.cluster) else { continue };
        if let Delivery::Refused(_) = Delivery::of(work) {
            // Its own retries may be many minutes apart by now.
            cx.out.hurried.push(ObjectKey::of(&work.metadata));
        } else if wait.cause.is_none() {
            unexplained.push(wait.cluster.clone());
        }
    }
    unexplained
}

/// The clusters whose copies stay unhealthy. `None` between two looks.
fn ailing_and_due(cx: &mut Context, workload: &Workload) -> Option<Vec<String>> {
    let Workload { template, binding, holdings, .. } = workload;
    let (ailing, well): (Vec<_>, Vec<_>) = holdings.iter().partition(|held| {
        status::is_ailing(template, binding, held)
            && !cx.facts.member(&held.cluster).is_out_of_service()
    });
    if ailing.is_empty() {
        cx.memory.diagnosis.stop();
        cx.memory.diagnosis_turn = None;
        return Some(Vec::new());
    }
    let every = status::next_look(template, binding, cx.now.wall);
    if !status::blames_any(&binding.status, well.iter().map(|held| held.cluster.as_str()))
        && let Some(left) = cx.memory.diagnosis.left(every, cx.now).or_else(|| until_its_turn(cx))
    {
        cx.wake_in(left);
        return None;
    }
    cx.memory.diagnosis.restart(cx.now);
    cx.memory.diagnosis_turn = None;
    cx.wake_in(every);
    Some(ailing.iter().take(MOST_AILING_ASKED).map(|held| held.cluster.clone()).collect())
}

fn until_its_turn(cx: &mut Context) -> Option<Duration> {
    let take = || cx.shared.diagnosis_turns.lock().take(&cx.key.namespace, cx.now.steady);
    let turn = *cx.memory.diagnosis_turn.get_or_insert_with(take);
    turn.checked_duration_since(cx.now.steady).filter(|left| !left.is_zero())
}
