//! How questions to one member wait for each other.
//!
//! A member may pass its probes and hang on everything else, or on one tenant's objects alone. So a
//! question waits first in its tenant's line, and then in the member's. When one runs out of time
//! and no other in a line has been answered meanwhile, those that wait in that line fail with it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use evenkeel_core::object::manifest::Identity;
use evenkeel_core::pass::{Answer, Inquiry, Question};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::Silence;

const TENANT_AT_ONCE: usize = 16;
const MEMBER_AT_ONCE: usize = 64;

pub(crate) struct QuestionLines {
    member: Line,
    tenants: Mutex<HashMap<Tenant, Weak<Line>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Tenant {
    kind: String,
    namespace: String,
    /// A rehearsal passes the member's webhooks, so it may hang where a read does not.
    is_rehearsal: bool,
}

impl Default for QuestionLines {
    fn default() -> Self {
        Self { member: Line::new(MEMBER_AT_ONCE), tenants: Mutex::default() }
    }
}

impl QuestionLines {
    /// `asking` is not begun before its turn.
    pub(crate) async fn ask(
        &self,
        question: &Question,
        asking: impl Future<Output = Result<Answer, Silence>>,
    ) -> Result<Answer, Silence> {
        self.line_for(question).ask(self.member.ask(asking)).await
    }

    fn line_for(&self, question: &Question) -> Arc<Line> {
        let Identity { kind, namespace, .. } = Identity::of(&question.manifest);
        let is_rehearsal = question.inquiry == Inquiry::Rehearsal;
        let tenant = Tenant { kind: kind.into(), namespace: namespace.into(), is_rehearsal };
        let mut tenants = self.tenants.lock();
        tenants.get(&tenant).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::new(Line::new(TENANT_AT_ONCE));
            tenants.retain(|_, line| line.strong_count() > 0);
            tenants.insert(tenant, Arc::downgrade(&line));
            line
        })
    }
}

struct Line {
    turns: Semaphore,
    answers: AtomicU64,
    fell_silent: Notify,
}

impl Line {
    fn new(at_once: usize) -> Self {
        Self { turns: Semaphore::new(at_once), answers: 0.into(), fell_silent: Notify::new() }
    }

    async fn ask(
        &self,
        asking: impl Future<Output = Result<Answer, Silence>>,
    ) -> Result<Answer, Silence> {
        let _turn = tokio::select! {
            biased;
            () = self.fell_silent.notified() => return Err(Silence),
            turn = self.turns.acquire() => turn,
        };
        let before = self.answers.load(Ordering::Relaxed);
        let answer = asking.await;
        if answer.is_ok() {
            self.answers.fetch_add(1, Ordering::Relaxed);
        } else if self.answers.load(Ordering::Relaxed) == before {
            self.fell_silent.notify_waiters();
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::Duration;

    use futures::future::join_all;
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_tenant_or_a_member_that_answers_nothing_is_spared_the_rest_of_its_questions() {
        // Of 200 questions, the first so many hang.
        for (per_tenant, hanging, expected_asked, expected_answers) in [
            (200, 0, 200, 200),
            (200, 1, 200, 199),
            (200, 200, TENANT_AT_ONCE, 0),
            (100, 100, TENANT_AT_ONCE + 100, 100),
            (1, 200, MEMBER_AT_ONCE, 0),
        ] {
            let (lines, asked) = (QuestionLines::default(), Cell::new(0));
            let ask = async |number: usize| {
                let metadata = json!({"namespace": (number / per_tenant).to_string()});
                let manifest = json!({"kind": "Deployment", "metadata": metadata});
                let question =
                    Question { cluster: "east".into(), manifest, inquiry: Inquiry::Pods };
                let asking = async {
                    asked.update(|count| count + 1);
                    let hangs = number < hanging;
                    tokio::time::sleep(Duration::from_secs(if hangs { 3 } else { 1 })).await;
                    if hangs { Err(Silence) } else { Ok(Answer::Accepted) }
                };
                lines.ask(&question, asking).await
            };
            let answered = join_all((0..200).map(ask)).await.iter().flatten().count();
            assert_eq!((asked.get(), answered), (expected_asked, expected_answers));
        }
    }
}
