//! One member's queue and workers. Each member has its own, so a sick one holds up no other.

use std::sync::Arc;

use evenkeel_api::ObjectKey;
use evenkeel_core::pass::{Answer, Question};
use evenkeel_runtime::{RetryLimits, Task};

use crate::member::{Member, WORKERS};
use crate::questions::{self, QuestionLines};
use crate::{Upstream, deliver};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    InTurn,
    /// For a question that has had its turn, and is asked again.
    AtOnce,
}

/// Dropping it ends its workers and its watches.
pub struct Executor {
    member: Arc<Member>,
    questions: QuestionLines,
    _workers: Task,
}

impl Executor {
    pub fn start(name: &str, hub: Arc<dyn Upstream>, retries: RetryLimits) -> Self {
        let member = Arc::new(Member::new(name, hub, retries));
        let served = member.clone();
        let workers = async move {
            served.queue.run(WORKERS, |work| deliver::reconcile(served.clone(), work)).await
        };
        Self { member, questions: QuestionLines::default(), _workers: Task::spawn(workers) }
    }

    pub fn send(&self, work: ObjectKey) {
        self.member.queue.add(work);
    }

    /// For a Work that someone is waiting for.
    pub fn send_express(&self, work: ObjectKey) {
        self.member.queue.add_express(work);
    }

    /// Call this when the member's connection has changed, or it has gone silent or come back.
    pub fn reconnect(&self) {
        self.member.end_watches();
    }

    pub async fn ask(&self, question: &Question, urgency: Urgency) -> Answer {
        let asking = Box::pin(questions::answer(&self.member, question));
        let answer = match urgency {
            Urgency::InTurn => self.questions.ask(question, asking).await,
            Urgency::AtOnce => asking.await,
        };
        answer.unwrap_or(Answer::Silent)
    }
}
