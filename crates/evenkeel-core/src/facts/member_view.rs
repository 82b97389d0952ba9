//! How one member stands: what its Cluster says, and what has been heard from it lately.

use std::sync::Arc;
use std::time::Instant;

use evenkeel_api::Cluster;

use crate::cluster::{self, Link};
use crate::work::removal;

/// What the probes have found. It changes with each probe, while the Cluster's Ready condition
/// changes only after a failure or a recovery has lasted for its threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contact {
    pub reachability: Reachability,
    /// Its latest probe found it not ready, or it is not probed at all.
    pub is_failing: bool,
    /// When the sums of pods and nodes in its Cluster's status were taken.
    pub surveyed_at: Option<Instant>,
    /// Never true under Karmada's agent, which does not say.
    pub has_cordoned_node: bool,
}

impl Contact {
    pub const NONE: Self = Self {
        reachability: Reachability::Unprobed,
        is_failing: true,
        surveyed_at: None,
        has_cordoned_node: false,
    };
}

/// Whether the latest probe was answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reachability {
    #[default]
    Unprobed,
    Reachable,
    Unreachable,
}

impl Reachability {
    pub fn of(is_answered: bool) -> Self {
        if is_answered { Self::Reachable } else { Self::Unreachable }
    }
}

#[derive(Clone)]
pub struct MemberView {
    /// The last version that could be decoded.
    pub cluster: Option<Arc<Cluster>>,
    /// The Cluster is being deleted, or is known to have been.
    pub is_leaving: bool,
    pub contact: Contact,
}

impl MemberView {
    /// The Cluster exists, but has never been decoded.
    pub fn is_unreadable(&self) -> bool {
        self.cluster.is_none() && !self.is_leaving
    }

    pub fn link(&self) -> Option<Link> {
        self.cluster.as_deref().map(Link::of)
    }

    /// Whether its Works are applied without the removal gate, and it can be asked nothing.
    pub fn has_karmadas_agent(&self) -> bool {
        self.link() == Some(Link::KarmadaAgent)
    }

    pub fn is_reachable(&self) -> bool {
        self.contact.reachability == Reachability::Reachable
    }

    /// Unlike `!is_reachable()`, false until the first probe.
    pub fn is_unreachable(&self) -> bool {
        self.contact.reachability == Reachability::Unreachable
    }

    /// Whether it has been unreachable for long enough to be no longer Ready.
    pub fn is_down(&self) -> bool {
        !self.is_ready() && (self.is_unreachable() || self.cluster.is_none())
    }

    /// Whether it is not Ready, and no probe has shown it to be back. Unlike [`Self::is_down`],
    /// this is also true before the first probe after a restart, and of a member that answers but
    /// says that it is not ready.
    pub fn is_out_of_service(&self) -> bool {
        !self.is_ready() && (self.contact.is_failing || !self.is_reachable())
    }

    pub fn is_draining(&self) -> bool {
        self.cluster.as_deref().is_some_and(cluster::is_draining)
    }

    pub fn is_traffic_controlled(&self) -> bool {
        self.cluster.as_deref().is_some_and(cluster::is_traffic_controlled)
    }

    /// Whether it is to lose its copies when it leaves the fleet.
    pub fn is_to_be_emptied(&self) -> bool {
        self.cluster.as_deref().is_some_and(removal::empties)
    }

    fn is_ready(&self) -> bool {
        self.cluster.as_deref().is_some_and(cluster::is_ready)
    }
}
