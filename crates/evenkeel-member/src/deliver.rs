//! Carrying one Work to its member, and the report back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_api::{ObjectKey, Work};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_core::work::drift::Notices;
use evenkeel_core::work::holding::Delivery;
use evenkeel_core::work::member::{self, Acceptance, ManifestResult, Seen, Sighting};
use evenkeel_core::work::removal::{self, KeepReason};
use evenkeel_core::work::state::has_own_namespace;
use evenkeel_runtime::{Error, Next};
use jiff::Timestamp;

use crate::apply::{self, Attempted, autoscalers, stranded};
use crate::error::MemberError;
use crate::hub::Duty;
use crate::member::Member;
use crate::metrics::APPLIES;
use crate::remove::{self, Flow, renamed};
use crate::report::{self, Report};
use crate::{oversee, readiness};

/// No watch tells when a member deletes a namespace of its own, which the hub then makes again.
const LOOK_FOR_NAMESPACE_AFTER: Duration = Duration::from_secs(300);

pub(crate) async fn reconcile(member: Arc<Member>, key: ObjectKey) -> Result<Next, MemberError> {
    let Some(mut work) = member.hub.works().get(&key)? else {
        member.forget(&key);
        return Ok(Next::OnChange);
    };
    match member.hub.duty() {
        Duty::Standby => return warm_up(&member, &work).await.map(|()| Next::OnChange),
        Duty::Oversee => {
            if let Flow::Done(next) = oversee::attend(&member, &mut work).await? {
                return Ok(next);
            }
        }
        Duty::Serve => {}
    }
    let kept = match remove::attend(&member, &work).await? {
        Flow::Done(next) => return Ok(next),
        Flow::Stays(kept) => kept,
    };
    let view = member.view();
    if view.has_karmadas_agent() {
        return Ok(Next::OnChange);
    }
    if !view.is_reachable() {
        return Ok(report_outage(&member, work).await?);
    }
    if matches!(member.hub.duty(), Duty::Oversee) {
        return Ok(Next::OnChange);
    }
    let Work { metadata, spec, .. } = &mut work;
    for manifest in &mut spec.workload.manifests {
        member.hub.works().restore(metadata, manifest, &|event| member.hub.tell(event)).await?;
    }
    deliver(&member, work, kept).await
}

/// Applies a Work's manifests, and reports on them in one write.
async fn deliver(
    member: &Member,
    mut work: Work,
    mut kept: Option<KeepReason>,
) -> Result<Next, MemberError> {
    if let Flow::Done(next) = renamed::before_applying(member, &mut work).await? {
        return Ok(next);
    }
    let (client, mut outcomes, mut failure) = (member.connection()?, Vec::new(), None);
    let (mut notices, began) = (Notices::default(), Instant::now());
    for ordinal in 0..work.spec.workload.manifests.len() {
        outcomes.push(
            match apply::manifest(member, &client, (&work, ordinal), &mut notices).await {
                Attempted::Done(seen) => ManifestResult::right(seen),
                Attempted::Cleared => {
                    ManifestResult { object: Sighting::Unknown, verdict: Acceptance::Right }
                }
                Attempted::HeldBack(object) => {
                    ManifestResult { object, verdict: Acceptance::HeldBack }
                }
                Attempted::TooSoon(left) => return Ok(Next::After(left)),
                Attempted::Failed(_, error) if error.is_pending() => return Ok(Next::OnChange),
                Attempted::Failed(_, error) if error.is_passing() => {
                    if !error.is_race() {
                        APPLIES.observe(false, began.elapsed());
                    }
                    return Err(error);
                }
                Attempted::Failed(object, error) => {
                    let verdict = Acceptance::Refused(error.to_string());
                    failure.get_or_insert(error);
                    ManifestResult { object, verdict }
                }
            },
        );
    }
    let took = began.elapsed();
    if failure.is_none() && member.has_written_since(meta::name(&work.metadata), began) {
        APPLIES.observe(true, took);
    }
    let mut recount = Next::OnChange;
    for outcome in &mut outcomes {
        let Sighting::Found(Seen { object, .. }) = &mut outcome.object else { continue };
        let rules = member.surroundings().rules(object);
        recount = recount.or_sooner(readiness::count_pods(&client, object, &rules).await?);
        if rules.awaits_report(object) {
            return Ok(Next::OnChange);
        }
    }
    let now = Timestamp::now();
    let mut status =
        member::status(&work, &outcomes, |object| member.surroundings().rules(object), now);
    if failure.is_none() {
        kept = kept.or(renamed::after_applying(member, &mut work, &status).await?);
    }
    notices.report(&mut status, now);
    removal::report(&mut status, kept.as_ref(), now);
    let is_final = failure
        .as_ref()
        .map_or(report::is_up(&status) || notices.oversized.is_some(), |it| !it.may_end_soon());
    let is_needless =
        failure.is_some() && has_own_namespace(&Work { status: status.clone(), ..work.clone() });
    if failure.is_some() && !is_needless {
        APPLIES.observe(false, took);
    }
    let recheck = recount
        .or_sooner(remove::recheck(member, &work, kept.as_ref()))
        .or_sooner(autoscalers::recheck(&notices));
    let suspect = |outcome: ManifestResult| match outcome.object {
        Sighting::Found(seen) if outcome.verdict == Acceptance::Right => {
            stranded::Suspect::of(&work, seen.object)
        }
        _ => None,
    };
    let suspects: Vec<_> = outcomes.into_iter().filter_map(suspect).collect();
    let next = report::store(member, Report::new(work, status, is_final)).await?;
    if is_needless {
        return Ok(next.or_sooner(Next::After(LOOK_FOR_NAMESPACE_AFTER)));
    }
    for suspect in suspects {
        suspect.clear(member, &client).await?;
    }
    let next = next.or_sooner(recheck);
    // These failures are not retried. The watch says when a deletion has ended, and the others last
    // until a person acts.
    failure
        .filter(|it| {
            !matches!(
                it,
                MemberError::Terminating
                    | MemberError::MayHaveRun
                    | MemberError::RanUnderAnotherName
            )
        })
        .map_or(Ok(next), Err)
}

/// On a standby, starts the watches that the Work needs, so that the caches are filled at a
/// takeover.
async fn warm_up(member: &Member, work: &Work) -> Result<(), MemberError> {
    if let Some(client) = member.connection().ok().filter(|_| member.view().is_reachable()) {
        for manifest in &work.spec.workload.manifests {
            member.store(&client, Identity::of(manifest)).await?;
        }
    }
    Ok(())
}

/// Reports on a Work whose member does not answer. There is no retry, since all of a member's Works
/// are queued when it returns.
async fn report_outage(member: &Member, work: Work) -> Result<Next, Error> {
    let status = if work.spec.suspend_dispatching == Some(true) {
        member::suspension(&work, Timestamp::now())
    } else if member.view().is_down() && Delivery::of(&work) == Delivery::Pending {
        let verdict = || Acceptance::Refused(MemberError::NoConnection.to_string());
        let refused = |_| ManifestResult { object: Sighting::Unknown, verdict: verdict() };
        let outcomes: Vec<_> = work.spec.workload.manifests.iter().map(refused).collect();
        member::status(
            &work,
            &outcomes,
            |object| member.surroundings().rules(object),
            Timestamp::now(),
        )
    } else {
        return Ok(Next::OnChange);
    };
    report::store(member, Report::new(work, status, true)).await
}
