//! Who watches the demo: the terminal, and with `--ui` a browser too.

use std::io::{self, IsTerminal};
use std::time::Duration;

use evenkeel_lab::{HUB, Lab};
use evenkeel_ops::reading::HubReader;
use evenkeel_ui::{Options, Server, Start};
use tokio::time::{sleep, timeout};

use super::scene::{self, NAMESPACE};
use crate::commands::ui::Serving;
use crate::terminal::output::{note, print};

const BROWSER_WITHIN: Duration = Duration::from_secs(30);
/// A page has no history to scroll back to, so each step's end stays in view this long.
const PAUSE: Duration = Duration::from_secs(3);

pub(super) struct Audience(Option<Server>);

impl Audience {
    pub(super) async fn gather(lab: &Lab, page: Option<&Serving>) -> anyhow::Result<Self> {
        let Some(serving) = page else { return Ok(Self(None)) };
        let options = Options {
            port: serving.port(),
            namespace: NAMESPACE.into(),
            access: vec!["--kubeconfig".into(), lab.kubeconfig().to_string_lossy().into()],
            lock: Some("the demo is playing".into()),
        };
        let server = Server::start(HubReader::new(lab.connect(HUB).await?).await?, options).await?;
        server.narrate("The demo is about to begin.");
        serving.announce(&server, Start::Workload(&scene::workload()))?;
        note(format!("The demo begins when that page is open, or in {BROWSER_WITHIN:?}."));
        let _or_without = timeout(BROWSER_WITHIN, server.visited()).await;
        Ok(Self(Some(server)))
    }

    pub(super) async fn step(&self, caption: &str) -> anyhow::Result<()> {
        self.show(caption).await;
        print(format!("\n{caption}")).map(drop)
    }

    /// On the page alone.
    pub(super) async fn show(&self, caption: &str) {
        if let Some(server) = &self.0 {
            sleep(PAUSE).await;
            server.narrate(caption);
        }
    }

    /// Leaves the page to whoever is at the terminal. Returns whether anyone is.
    pub(super) async fn hand_over(&self) -> bool {
        let Some(server) = &self.0 else { return false };
        if !io::stdin().is_terminal() {
            sleep(PAUSE).await;
            return false;
        }
        server.unlock();
        note("\nThe page and its fleet are yours to try, until Ctrl-C.");
        true
    }
}
