//! Lets the backlogs of many queues in one item at a time.
//!
//! A thousand members' queues would otherwise start thousands of runs at once, and every answer
//! from a server, even to a probe, would wait on the thread behind all of them.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::Client;

/// Some items need no write, such as a repair in a member, so no line may shut them out.
const SHUT_AT_MOST: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Turnstile {
    turn: Mutex<()>,
    server: Option<Client>,
}

impl Turnstile {
    /// It also stays shut while too many writes wait for `server`, each with its decoded objects.
    pub fn before(server: Client) -> Self {
        Self { turn: Mutex::default(), server: Some(server) }
    }

    pub(super) async fn pass(&self) {
        let _turn = self.turn.lock().await;
        if let Some(server) = &self.server {
            let _or_go_on = timeout(SHUT_AT_MOST, server.await_short_line()).await;
        }
        // What is runnable goes first, and so does what the network has brought.
        yield_now().await;
    }
}
