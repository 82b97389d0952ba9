//! How questions to one member wait for each other.
//!
//! A member may pass its probes and hang on everything else. So only a few questions are put to it
//! at once, and when one goes unanswered, those that are waiting fail with it.

use evenkeel_core::pass::Answer;
use tokio::sync::{Notify, Semaphore};

use super::{SILENCE, Silence};

const AT_ONCE: usize = 16;

pub(crate) struct QuestionLine {
    turns: Semaphore,
    fell_silent: Notify,
}

impl Default for QuestionLine {
    fn default() -> Self {
        Self { turns: Semaphore::new(AT_ONCE), fell_silent: Notify::new() }
    }
}

impl QuestionLine {
    pub(crate) async fn ask<F>(&self, question: impl FnOnce() -> F) -> Answer
    where
        F: Future<Output = Result<Answer, Silence>>,
    {
        let _turn = tokio::select! {
            biased;
            () = self.fell_silent.notified() => return Answer::Failed(SILENCE.into()),
            turn = self.turns.acquire() => turn,
        };
        question().await.unwrap_or_else(|Silence| {
            self.fell_silent.notify_waiters();
            Answer::Failed(SILENCE.into())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_member_that_hangs_is_put_only_a_few_of_a_hundred_questions() {
        for (is_silent, expected) in [(true, AT_ONCE), (false, 100)] {
            let (line, asked) = (QuestionLine::default(), Cell::new(0));
            let question = async || {
                asked.update(|count| count + 1);
                tokio::task::yield_now().await;
                if is_silent { Err(Silence) } else { Ok(Answer::Accepted) }
            };
            let answers = join_all((0..100).map(|_| line.ask(question))).await;
            assert_eq!(asked.get(), expected);
            assert!(answers.iter().all(|it| matches!(it, Answer::Failed(_)) == is_silent));
        }
    }
}
