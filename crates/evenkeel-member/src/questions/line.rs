//! How questions to one member wait for each other.
//!
//! A member may pass its probes and hang on everything else. So only a few questions are put to it
//! at once. When one runs out of time and the member has answered no other meanwhile, those that are
//! waiting fail with it.

use std::sync::atomic::{AtomicU64, Ordering};

use evenkeel_core::pass::Answer;
use tokio::sync::{Notify, Semaphore};

use super::Silence;

const AT_ONCE: usize = 16;

pub(crate) struct QuestionLine {
    turns: Semaphore,
    answers: AtomicU64,
    fell_silent: Notify,
}

impl Default for QuestionLine {
    fn default() -> Self {
        Self {
            turns: Semaphore::new(AT_ONCE),
            answers: AtomicU64::new(0),
            fell_silent: Notify::new(),
        }
    }
}

impl QuestionLine {
    /// The question is not begun before its turn.
    pub(crate) async fn ask(
        &self,
        question: impl Future<Output = Result<Answer, Silence>>,
    ) -> Answer {
        let _turn = tokio::select! {
            biased;
            () = self.fell_silent.notified() => return Answer::Silent,
            turn = self.turns.acquire() => turn,
        };
        let before = self.answers.load(Ordering::Relaxed);
        let answer = question.await;
        if answer.is_ok() {
            self.answers.fetch_add(1, Ordering::Relaxed);
        } else if self.answers.load(Ordering::Relaxed) == before {
            self.fell_silent.notify_waiters();
        }
        answer.unwrap_or(Answer::Silent)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::Duration;

    use futures::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_member_that_answers_nothing_is_spared_the_rest_of_a_hundred_questions() {
        for (hanging, expected_asked, expected_answers) in
            [(100, AT_ONCE, 0), (1, 100, 99), (0, 100, 100)]
        {
            let (line, asked) = (QuestionLine::default(), Cell::new(0));
            let question = async |number| {
                asked.update(|count| count + 1);
                tokio::time::sleep(Duration::from_secs(if number < hanging { 3 } else { 1 })).await;
                if number < hanging { Err(Silence) } else { Ok(Answer::Accepted) }
            };
            let answers = join_all((0..100).map(|number| line.ask(question(number)))).await;
            let answered = answers.iter().filter(|it| matches!(it, Answer::Accepted)).count();
            assert_eq!((asked.get(), answered), (expected_asked, expected_answers));
        }
    }
}
