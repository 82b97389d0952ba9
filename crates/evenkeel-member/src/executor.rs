//! One member's queue and workers. Each member has its own, so a sick one holds up no other.

use std::sync::Arc;

use evenkeel_api::ObjectKey;
use evenkeel_core::pass::{Answer, Inquiry, Question};
use evenkeel_runtime::{Crew, RetryLimits, Task, Turnstile};

use crate::deliver;
use crate::error::MemberError;
use crate::hub::Upstream;
use crate::member::{Member, WORKERS};
use crate::questions::{self, QuestionLines, Silence};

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
    /// Apart from the others, so that a slow metrics adapter holds up no move.
    load_questions: QuestionLines,
    _workers: Task,
}

impl Executor {
    /// All executors of a process share one `turnstile`.
    pub fn start(
        name: &str,
        hub: Arc<dyn Upstream>,
        retries: RetryLimits,
        turnstile: Arc<Turnstile>,
    ) -> Self {
        let member = Arc::new(Member::new(name, hub, retries));
        let (served, crew) = (member.clone(), Crew { turnstile, ..WORKERS.into() });
        let workers = async move {
            served.queue.run(crew, |work| deliver::reconcile(served.clone(), work)).await
        };
        Self {
            member,
            questions: QuestionLines::default(),
            load_questions: QuestionLines::default(),
            _workers: Task::spawn(workers),
        }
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
        self.in_line(question, urgency, questions::answer(&self.member, question)).await
    }

    /// The same through the member's agent, whose answer is what `relaying` gives.
    pub async fn ask_agent(
        &self,
        question: &Question,
        urgency: Urgency,
        relaying: impl Future<Output = Answer>,
    ) -> Answer {
        let asking = async {
            if self.member.view().is_unreachable() {
                return Ok(Answer::Failed(MemberError::NoConnection.to_string()));
            }
            match relaying.await {
                Answer::Silent => Err(Silence),
                answer => Ok(answer),
            }
        };
        self.in_line(question, urgency, asking).await
    }

    async fn in_line(
        &self,
        question: &Question,
        urgency: Urgency,
        asking: impl Future<Output = Result<Answer, Silence>>,
    ) -> Answer {
        let asking = Box::pin(asking);
        let is_load = matches!(question.inquiry, Inquiry::Load(_));
        let lines = if is_load { &self.load_questions } else { &self.questions };
        let answer = match urgency {
            Urgency::InTurn => lines.ask(question, asking).await,
            Urgency::AtOnce => asking.await,
        };
        answer.unwrap_or(Answer::Silent)
    }
}
