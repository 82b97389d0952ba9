//! Writing a Work's status, and the events that go with a change of it.

use std::time::Duration;

use evenkeel_api::{Health, ObjectKey, Work, WorkSpec, WorkStatus};
use evenkeel_core::interpret::rules;
use evenkeel_core::report::{progress, work_events};
use evenkeel_core::work::member::is_minor_news;
use evenkeel_runtime::{Error, Next};
use jiff::Timestamp;

use crate::member::{Delay, Member};

/// While a copy is still coming up, its reports share one write this often.
const COALESCE_FOR: Duration = Duration::from_millis(500);
/// Or this often, if they only show its pods on their way.
const MINOR_NEWS_WAITS: Duration = Duration::from_secs(5);

/// A Work's next status. It holds no manifest, as its write may wait long for the hub.
pub(crate) struct Report {
    stored: Work,
    status: WorkStatus,
    may_wait: Duration,
}

impl Report {
    /// A status that is not final waits a moment for the next one.
    pub(crate) fn new(work: Work, mut status: WorkStatus, is_final: bool) -> Self {
        progress::report_work(&mut status, Timestamp::now());
        let may_wait = match is_final || status == work.status {
            true => Duration::ZERO,
            false if is_minor_news(&work, &status) => MINOR_NEWS_WAITS,
            false => COALESCE_FOR,
        };
        Self { stored: Work { spec: WorkSpec::default(), ..work }, status, may_wait }
    }
}

pub(crate) async fn store(member: &Member, report: Report) -> Result<Next, Error> {
    let Report { stored: work, status, may_wait } = report;
    let delay = (Delay::WorkStatus, ObjectKey::of(&work.metadata));
    if let Some(left) = member.delays.wait(&delay, may_wait) {
        return Ok(Next::After(left));
    }
    let is_news = member.hub.works().store_status(&work, &status).await?;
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
