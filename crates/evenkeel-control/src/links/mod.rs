//! The hub's contact with each member: a connection and a monitor for a Push member, and the
//! heartbeats of a Pull member's agent.

mod agents;
mod push;

use std::sync::Arc;

use evenkeel_core::facts::Contact;
use evenkeel_runtime::Client;

use self::agents::Agents;
pub(crate) use self::push::PushLink;
use self::push::PushLinks;
use crate::Options;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LinkChange {
    /// The member has another connection now, or it has begun or ceased to answer.
    Contact,
    /// Something that its Cluster's status may have to say: a probe, a heartbeat, or its Secret.
    News,
}

/// Takes the cluster's name. It is called with no lock held, and must not block.
type Listener = Arc<dyn Fn(&str, LinkChange) + Send + Sync>;

pub(crate) struct Links {
    pub(crate) push: PushLinks,
    pub(crate) agents: Agents,
}

impl Links {
    pub(crate) fn new(
        hub: &Client,
        options: &Options,
        listener: impl Fn(&str, LinkChange) + Send + Sync + 'static,
    ) -> Self {
        let listener: Listener = Arc::new(listener);
        Self {
            push: PushLinks::new(hub, options.probing, listener.clone()),
            agents: Agents::watch(hub, options.agent_grace_period, listener),
        }
    }

    pub(crate) fn contact(&self, name: &str) -> Contact {
        let pushed = self.push.get(name).map(|link| link.contact());
        pushed.or_else(|| self.agents.contact(name)).unwrap_or(Contact::NONE)
    }
}
