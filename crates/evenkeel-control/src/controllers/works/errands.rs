//! Putting questions to agents, and waiting for their answers.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use evenkeel_api::ObjectKey;
use evenkeel_core::pass::{Answer, Question};
use evenkeel_member::hub::errand::{self, Errand};
use evenkeel_member::time_allowed;
use evenkeel_runtime::{Client, Error, Next, Queue, Remote, RetryLimits, Task, WatchEvent, watch};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

/// For the question's way to the agent, and the answer's way back.
const TRAVEL: Duration = Duration::from_secs(3);
const SWEEPERS: usize = 4;

type Waiting = Arc<Mutex<HashMap<ObjectKey, oneshot::Sender<Answer>>>>;

pub(super) struct Errands {
    secrets: Remote,
    waiting: Waiting,
    /// The errands that are to be deleted.
    spent: Arc<Queue<ObjectKey>>,
    /// Begun with the first question, so that a hub without agents has no such watch.
    listening: OnceLock<Task>,
}

impl Errands {
    pub(super) fn new(hub: &Client, retries: RetryLimits) -> Self {
        Self {
            secrets: Remote::namespaced::<Secret>(hub),
            waiting: Arc::default(),
            spent: Queue::new("errand", retries),
            listening: OnceLock::new(),
        }
    }

    pub(super) async fn ask(&self, question: &Question) -> Answer {
        self.listening.get_or_init(|| self.listen());
        let key = Errand::key(&question.cluster);
        let Some(secret) = Errand::Ask(question.clone()).to_secret(&key) else {
            return Answer::Failed("it is too large to ask the member's agent about".into());
        };
        let (sender, answer) = oneshot::channel();
        self.waiting.lock().insert(key.clone(), sender);
        let asking = async {
            match self.secrets.create(&key.namespace, secret).await {
                Ok(_) => answer.await.unwrap_or(Answer::Silent),
                Err(error) => Answer::Failed(format!("its agent cannot be asked: {error}")),
            }
        };
        let answer = timeout(time_allowed(&question.inquiry) + TRAVEL, asking).await;
        self.waiting.lock().remove(&key);
        self.spent.add(key);
        answer.unwrap_or(Answer::Silent)
    }

    fn listen(&self) -> Task {
        let (waiting, spent, secrets) =
            (self.waiting.clone(), self.spent.clone(), self.secrets.clone());
        Task::spawn(async move {
            let observe = |event| {
                let is_listed = matches!(event, WatchEvent::Listed(_));
                let (WatchEvent::Listed(secret) | WatchEvent::Changed(secret)) = event else {
                    return;
                };
                let key = secret.key();
                if !waiting.lock().contains_key(&key) {
                    // One that a process has left behind. A new one may be another replica's.
                    if is_listed && evenkeel_api::names::cluster_of(&key.namespace).is_some() {
                        spent.add_within(key, Duration::from_secs(60));
                    }
                } else if let Some(answer) = errand::answer_in(&secret)
                    && let Some(asker) = waiting.lock().remove(&key)
                {
                    let _unless_it_has_given_up = asker.send(answer);
                }
            };
            let sweep = |key| {
                let secrets = secrets.clone();
                async move { secrets.remove(&key).await.map(|()| Next::OnChange) as Result<_, Error> }
            };
            tokio::join!(
                watch(secrets.clone(), errand::filter(None), observe),
                spent.run(SWEEPERS, sweep)
            );
        })
    }
}
