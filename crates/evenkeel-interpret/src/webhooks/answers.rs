//! Webhooks' answers and failures, by the digest of the question, within a limit of bytes.

use std::collections::HashMap;
use std::time::Duration;

use evenkeel_core::interpret::rules::{Fault, RERUN_AFTER, Reply};
use tokio::time::Instant;

/// After this, an answer is asked for again when it is next used: its webhook may have been upgraded.
const FRESH_FOR: Duration = Duration::from_secs(300);
const FIRST_RETRY_AFTER: Duration = Duration::from_millis(500);
/// What an entry takes besides its text, with a map's spare room.
const OVERHEAD_BYTES: usize = 256;

pub(super) type Digest = [u8; 32];
pub(super) type Outcome = Result<Reply, Fault>;

#[derive(Clone)]
pub(super) struct Known {
    pub(super) outcome: Outcome,
    /// When to ask again.
    pub(super) due: Instant,
    failures: u32,
}

/// Once the recent ones fill half of the room, the others are dropped. One that is used is recent.
pub(super) struct Answers {
    recent: HashMap<Digest, Known>,
    earlier: HashMap<Digest, Known>,
    recent_bytes: usize,
    most_bytes: usize,
}

impl Known {
    /// What is known after a call. An answer outlasts its webhook's outage, since the question is
    /// still the same.
    pub(super) fn after(before: Option<&Self>, outcome: Outcome) -> Self {
        let failures =
            if outcome.is_ok() { 0 } else { before.map_or(0, |it| it.failures).saturating_add(1) };
        let pause = match failures.checked_sub(1) {
            None => FRESH_FOR,
            Some(earlier) => {
                FIRST_RETRY_AFTER.saturating_mul(2u32.saturating_pow(earlier)).min(RERUN_AFTER)
            }
        };
        let outcome = match (before.map(|it| &it.outcome), outcome) {
            (Some(Ok(answer)), Err(Fault::Unanswered(_))) => Ok(answer.clone()),
            (_, outcome) => outcome,
        };
        Self { outcome, due: Instant::now() + pause, failures }
    }

    fn bytes(&self) -> usize {
        OVERHEAD_BYTES
            + match &self.outcome {
                Ok(reply) => reply.size(),
                Err(Fault::Unanswered(why) | Fault::Failed(why)) => why.len(),
                Err(Fault::Pending) => 0,
            }
    }
}

impl Answers {
    pub(super) fn new(most_bytes: usize) -> Self {
        Self { recent: HashMap::new(), earlier: HashMap::new(), recent_bytes: 0, most_bytes }
    }

    pub(super) fn get(&mut self, digest: &Digest) -> Option<Known> {
        if let Some(known) = self.earlier.remove(digest) {
            self.put(*digest, known);
        }
        self.recent.get(digest).cloned()
    }

    pub(super) fn put(&mut self, digest: Digest, known: Known) {
        self.earlier.remove(&digest);
        self.recent_bytes -= self.recent.remove(&digest).map_or(0, |it| it.bytes());
        if self.recent_bytes + known.bytes() > self.most_bytes / 2 {
            self.earlier = std::mem::take(&mut self.recent);
            self.recent_bytes = 0;
        }
        self.recent_bytes += known.bytes();
        self.recent.insert(digest, known);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_used_stays_and_the_rest_makes_room() {
        let mut answers = Answers::new(20 * OVERHEAD_BYTES);
        let known = || Known::after(None, Err(Fault::Failed(String::new())));
        for number in 0..=u8::MAX {
            answers.put([number; 32], known());
            assert!(answers.get(&[0; 32]).is_some());
            assert!(answers.recent.len() + answers.earlier.len() <= 20);
        }
        assert!(answers.get(&[1; 32]).is_none() && answers.get(&[250; 32]).is_some());
    }
}
