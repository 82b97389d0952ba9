//! Writing a Work's status, and the events that go with a change of it.

use std::time::Duration;

use evenkeel_api::{Kind, Work, WorkStatus, condition};
use evenkeel_core::interpret::rules;
use evenkeel_core::report::progress;
use evenkeel_core::work::holding::Delivery;
use evenkeel_core::work::member::{self, DISPATCHING};
use evenkeel_core::work::owner;
use evenkeel_runtime::{Error, Next, ObjectKey, Severity};
use jiff::Timestamp;

use crate::EventLevel;
use crate::hub::{Delay, Hub, RERUN_SCRIPT_AFTER, Subject};

/// While a copy is still coming up, its reports share one write this often.
const COALESCE_FOR: Duration = Duration::from_millis(500);

/// A status that is not final waits a moment for the next one.
pub(super) async fn store(
    hub: &Hub,
    work: &Work,
    mut status: WorkStatus,
    is_final: bool,
) -> Result<Next, Error> {
    progress::report_work(&mut status, Timestamp::now());
    let delay = (Delay::WorkStatus, ObjectKey::of(&work.metadata));
    if status != work.status
        && !is_final
        && let Some(left) = hub.delays.wait(&delay, COALESCE_FOR)
    {
        return Ok(Next::After(left));
    }
    let written = hub.works.update_status(&work.metadata, (&work.status, &status)).await?;
    let reported = Work { metadata: work.metadata.clone(), status, ..Work::default() };
    hub.delays.clear(&delay);
    if written.is_some() {
        announce(hub, &work.status, &reported);
    }
    // The script may only have been short of time.
    let failure = rules::failure(&reported.status.conditions);
    Ok(failure.map_or(Next::OnChange, |_| Next::After(RERUN_SCRIPT_AFTER)))
}

fn announce(hub: &Hub, before: &WorkStatus, work: &Work) {
    let about = || Subject::new(Kind::Work, &work.metadata);
    let tells_all = hub.options.events == EventLevel::All;
    let was = condition::find(&before.conditions, DISPATCHING).map_or("True", |it| &it.status);
    if let Some(now) = condition::find(&work.status.conditions, DISPATCHING) {
        if now.status != was {
            hub.tell(about(), Severity::Normal, "WorkDispatching", now.message.clone());
        } else if tells_all {
            hub.note(about(), "WorkDispatching", now.message.clone());
        }
    }
    // A Work that the hub renders remembers its earlier copies, and removes them.
    let is_rendered =
        work.metadata.owner_references.is_some() || owner::binding_of(&work.metadata).is_some();
    for old in member::abandoned(before, &work.status).into_iter().filter(|_| !is_rendered) {
        let object = ObjectKey::new(&old.namespace, &old.name);
        let message =
            format!("{} {object} is left behind: the Work now names another object.", old.kind);
        hub.tell(about(), Severity::Warning, "LeftBehind", message);
    }
    match Delivery::of(work) {
        Delivery::Refused(message) => hub.tell(about(), Severity::Warning, "SyncFailed", message),
        Delivery::Applied if tells_all && rules::failure(&work.status.conditions).is_none() => {
            hub.note(about(), "SyncSucceed", "The member has accepted every manifest.".into());
            for report in &work.status.manifest_statuses {
                let object = format!("{} {}", report.identifier.kind, report.identifier.name);
                hub.note(about(), "ReflectStatusSucceed", format!("{object} has reported."));
                let health = report.health.unwrap_or_default();
                hub.note(about(), "InterpretHealthSucceed", format!("{object} is {health:?}."));
            }
        }
        Delivery::Applied | Delivery::Pending => {}
    }
}
