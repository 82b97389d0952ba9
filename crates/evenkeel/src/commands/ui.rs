//! `evenkeel ui`: the web page, on loopback.

use evenkeel_ui::{Options, Server, Start};

use crate::access::HubAccess;
use crate::daemon::ending;
use crate::terminal::output::{note, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    serving: Serving,
    /// Disable every action
    #[arg(long)]
    read_only: bool,
    /// The namespace to start in, and the one to show if you may not see them all [default: the context's]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    #[command(flatten)]
    hub: HubAccess,
}

#[derive(clap::Args)]
pub(crate) struct Serving {
    /// The page's port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the page's address, and open no browser
    #[arg(long)]
    no_open: bool,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (hub, access) = self.hub.reader_with_flags().await?;
        let named = self.namespace.filter(|name| !name.is_empty());
        let options = Options {
            port: self.serving.port(),
            namespace: named
                .clone()
                .unwrap_or_else(|| hub.client.config().default_namespace.clone()),
            access,
            lock: self.read_only.then(|| "the page was started with --read-only".into()),
        };
        let (server, ending) = (Server::start(hub, options).await?, ending()?);
        self.serving.announce(&server, Start::Fleet(&named.unwrap_or_default()))?;
        note("Whoever has this address acts as you. Ctrl-C ends the page.");
        ending.await;
        Ok(())
    }
}

impl Serving {
    pub(super) fn port(&self) -> u16 {
        self.port.unwrap_or(0)
    }

    pub(super) fn announce(&self, server: &Server, start: Start) -> anyhow::Result<()> {
        print(server.address(start))?;
        if !self.no_open
            && let Err(error) = open::that_detached(server.invitation(start))
        {
            note(format!("No browser could be opened ({error}); open the address yourself."));
        }
        Ok(())
    }
}
