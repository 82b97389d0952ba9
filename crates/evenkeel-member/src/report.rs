//! Writing a Work's status, and the events that go with a change of it.

use std::time::Duration;

use evenkeel_api::{Health, ObjectKey, Work, WorkStatus};
use evenkeel_core::interpret::rules;
use evenkeel_core::report::{progress, work_events};
use evenkeel_runtime::{Error, Next};
use jiff::Timestamp;

use crate::member::{Delay, Member};

/// While a copy is still coming up, its reports share one write this often.
const COALESCE_FOR: Duration = Duration::from_millis(500);

/// A status that is not final waits a moment for the next one.
pub(crate) async fn store(
    member: &Member,
    work: &Work,
    mut status: WorkStatus,
    is_final: bool,
) -> Result<Next, Error> {
    progress::report_work(&mut status, Timestamp::now());
    let delay = (Delay::WorkStatus, ObjectKey::of(&work.metadata));
    if status != work.status
        && !is_final
        && let Some(left) = member.delays.wait(&delay, COALESCE_FOR)
    {
        return Ok(Next::After(left));
    }
    let is_news = member.hub.works().store_status(work, &status).await?;
    let reported = Work { metadata: work.metadata.clone(), status, ..Work::default() };
    member.delays.clear(&delay);
    if is_news {
        work_events::of_status(&work.status, &reported)
            .into_iter()
            .for_each(|event| member.hub.tell(event));
    }
    // The script may only have been short of time.
    let failure = rules::failure(&reported.status.conditions);
    Ok(failure.map_or(Next::OnChange, |_| Next::After(rules::RERUN_AFTER)))
}

pub(crate) fn is_up(status: &WorkStatus) -> bool {
    status.manifest_statuses.iter().all(|it| it.health == Some(Health::Healthy))
}
