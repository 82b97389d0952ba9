//! The web page: the commands' views, live, on loopback and under the caller's own credentials.
//!
//! The server renders each screen whole from what it has in memory. The one script asks for the
//! screen again a few times a second, and puts in what has changed.
#![doc(hidden)]

mod action;
mod address;
mod guard;
mod live;
mod page;
mod peer;
mod routes;
mod screens;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use evenkeel_api::WorkloadReference;
use evenkeel_ops::reading::HubReader;
use evenkeel_runtime::Task;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::time::timeout;

use self::address::Address;
use self::guard::Guard;
use self::live::Live;
use self::page::Page;
use self::routes::Site;

/// A small fleet is listed by then. A large one fills the first screen as it comes.
const LISTED_WITHIN: Duration = Duration::from_millis(400);

pub struct Options {
    /// Any free one, if it is 0.
    pub port: u16,
    /// What a caller sees who may not see every namespace.
    pub namespace: String,
    /// The flags that chose the hub and the user, for the commands that the page shows.
    pub access: Vec<String>,
    /// Why no action is offered.
    pub lock: Option<String>,
}

/// The screen that a browser opens on.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// Narrowed to a namespace, unless that is empty.
    Fleet(&'a str),
    Workload(&'a WorkloadReference),
}

/// It serves until it is dropped.
pub struct Server {
    site: Arc<Site>,
    _serving: Task,
}

impl Server {
    pub async fn start(
        hub: HubReader,
        Options { port, namespace, access, lock }: Options,
    ) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot serve on port {port}"))?;
        let listening = listener.local_addr()?;
        let live = Live::start(hub, &namespace).await?;
        let _or_it_fills_in = timeout(LISTED_WITHIN, live.mirror.catch_up(None)).await;
        let page = Page {
            live,
            access,
            lock: Mutex::new(lock),
            caption: Mutex::default(),
            news: Mutex::default(),
        };
        let site = Arc::new(Site { page, guard: Guard::new(), listening, visited: Notify::new() });
        let router =
            routes::router(site.clone()).into_make_service_with_connect_info::<SocketAddr>();
        let serving = Task::spawn(async {
            let _it_retries_for_ever = axum::serve(listener, router).await;
        });
        Ok(Self { site, _serving: serving })
    }

    /// Whoever has it acts as the caller.
    pub fn address(&self, start: Start) -> String {
        self.behind(&self.site.guard.token, start)
    }

    /// An address that works once, for a browser's command line.
    pub fn invitation(&self, start: Start) -> String {
        self.behind(&self.site.guard.issue_ticket(), start)
    }

    /// Waits for a request that has the token.
    pub async fn visited(&self) {
        self.site.visited.notified().await;
    }

    /// Shows a line above every screen.
    pub fn narrate(&self, caption: &str) {
        *self.site.page.caption.lock() = Some(caption.into());
    }

    pub fn unlock(&self) {
        *self.site.page.lock.lock() = None;
    }

    fn behind(&self, secret: &str, start: Start) -> String {
        let screen = match start {
            Start::Fleet(namespace) => {
                Address { namespace: namespace.into(), ..Address::default() }
            }
            Start::Workload(workload) => Address::workload(workload),
        };
        format!(
            "http://{}/{secret}{}",
            self.site.listening,
            screen.to_string().trim_start_matches('.')
        )
    }
}
