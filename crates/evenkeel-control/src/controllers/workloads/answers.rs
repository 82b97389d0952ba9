//! Gathering the members' answers for one step, so that all of them are recent.

use std::time::Duration;

use evenkeel_core::pass::{Answer, Question};
use evenkeel_member::Urgency;
use futures::future::join_all;
use tokio::time::Instant;

/// One question may wait long for its turn. A receiver that was up before that wait may have
/// crashed since, so an answer that is older than this is asked for again.
const RECENT_FOR: Duration = Duration::from_secs(5);

pub(super) async fn gather<'a, Asking: Future<Output = Answer>>(
    questions: &'a [Question],
    ask: impl Fn(&'a Question, Urgency) -> Asking,
) -> Vec<Answer> {
    let ask = &ask;
    let first = questions.iter().map(|question| async move {
        (question, ask(question, Urgency::InTurn).await, Instant::now())
    });
    let recent = join_all(first).await.into_iter().map(|(question, answer, at)| async move {
        let stands = at.elapsed() <= RECENT_FOR || matches!(answer, Answer::Silent);
        if stands { answer } else { ask(question, Urgency::AtOnce).await }
    });
    join_all(recent).await
}

#[cfg(test)]
mod tests {
    use evenkeel_core::pass::Inquiry;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_that_has_waited_long_for_the_others_is_asked_for_again() {
        for (wait, expected) in [(1, ["0", "1"]), (90, ["90", "90"])] {
            let began = Instant::now();
            let ask = async |question: &Question, urgency| {
                if question.cluster == "crowded" && urgency == Urgency::InTurn {
                    tokio::time::sleep(Duration::from_secs(wait)).await;
                }
                Answer::Failed(began.elapsed().as_secs().to_string())
            };
            let questions = ["quick", "crowded"].map(|cluster| Question {
                cluster: cluster.into(),
                manifest: serde_json::Value::Null,
                inquiry: Inquiry::Object,
            });
            let answers = gather(&questions, ask).await;
            for (answer, second) in answers.into_iter().zip(expected) {
                assert!(matches!(answer, Answer::Failed(at) if at == second), "after {wait} s");
            }
        }
    }
}
