//! Who may read every member next. Each such read is held in memory, so few run at once.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const AT_ONCE: usize = 4;
const AT_ONCE_BY_ONE: usize = 2;
const LONGEST_WAIT: Duration = Duration::from_secs(20);

pub(super) struct Turns {
    all: Semaphore,
    by_user: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Turns {
    pub(super) fn new() -> Self {
        Self { all: Semaphore::new(AT_ONCE), by_user: Mutex::default() }
    }

    /// The turn lasts until this is dropped. `None` if none came in time.
    pub(super) async fn take(&self, user: &str) -> Option<impl Sized + use<'_>> {
        let own = self.of(user);
        let waiting =
            async { Some((own.acquire_owned().await.ok()?, self.all.acquire().await.ok()?)) };
        timeout(LONGEST_WAIT, waiting).await.ok()?
    }

    fn of(&self, user: &str) -> Arc<Semaphore> {
        let mut by_user = self.by_user.lock();
        by_user.retain(|_, it| it.strong_count() > 0);
        let own = by_user.get(user).and_then(Weak::upgrade);
        let own = own.unwrap_or_else(|| Semaphore::new(AT_ONCE_BY_ONE).into());
        by_user.insert(user.into(), Arc::downgrade(&own));
        own
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_user_leaves_turns_to_the_others_and_nobody_waits_for_ever() {
        let (turns, mut held) = (Turns::new(), Vec::new());
        for user in ["a", "a", "a", "b", "c", "d"] {
            held.push(turns.take(user).await);
        }
        let got = Vec::from_iter(held.iter().map(Option::is_some));
        assert_eq!(got, [true, true, false, true, true, false]);
        held.remove(0);
        assert!(turns.take("d").await.is_some());
    }
}
