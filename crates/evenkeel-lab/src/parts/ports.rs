//! A lab's loopback ports: one aligned block, below the range that the system hands to clients.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::parts::component::Cluster;

const FIRST: u16 = 20_000;
const BLOCKS: u16 = 300;
const BLOCK_SIZE: u16 = 32;

/// The block's first port. Nothing serves there: it is bound while the lab starts, so that labs
/// starting at the same time pass over each other's blocks. Afterwards etcd's port marks the block.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ports(u16);

impl Ports {
    /// A block that is wholly free, with the claim on it.
    pub(crate) fn choose() -> Result<(Self, TcpListener)> {
        // A random start makes it unlikely that a new lab takes the block of one that is down.
        let start = RandomState::new().hash_one(()) as u16 % BLOCKS;
        let blocks = (start..BLOCKS).chain(0..start).map(|n| Self(FIRST + n * BLOCK_SIZE));
        blocks
            .filter_map(|ports| Some((ports, ports.claim()?)))
            .find(|(ports, _)| (1..BLOCK_SIZE).all(|offset| is_free(ports.at(offset))))
            .ok_or(Error::NoPorts)
    }

    pub(crate) fn claim(self) -> Option<TcpListener> {
        TcpListener::bind(self.at(0)).ok()
    }

    pub(crate) fn etcd(self) -> SocketAddr {
        self.at(1)
    }

    pub(crate) fn etcd_peers(self) -> SocketAddr {
        self.at(2)
    }

    pub(crate) fn webhooks(self) -> SocketAddr {
        self.at(3)
    }

    pub(crate) fn health(self) -> SocketAddr {
        self.at(4)
    }

    pub(crate) fn metrics(self) -> SocketAddr {
        self.at(5)
    }

    pub(crate) fn api_server(self, cluster: Cluster) -> SocketAddr {
        match cluster {
            Cluster::Hub => self.at(6),
            Cluster::Member(number) => self.at(6 + u16::from(number)),
        }
    }

    /// Where the simulated kubelet serves logs.
    pub(crate) fn kubelet(self) -> SocketAddr {
        self.at(27)
    }

    /// The health endpoint of a member's agent. The block has no port for each, so each has an address.
    pub(crate) fn agent(self, member: u8) -> SocketAddr {
        (Ipv4Addr::new(127, 0, 2, member), self.at(28).port()).into()
    }

    fn at(self, offset: u16) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.0.saturating_add(offset)).into()
    }
}

pub(crate) fn is_free(address: SocketAddr) -> bool {
    TcpListener::bind(address).is_ok()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn labs_that_start_together_get_separate_blocks() {
        // Enough that random choices alone would collide.
        let chosen: Vec<_> = (0..80).map(|_| Ports::choose().unwrap()).collect();
        let blocks: BTreeSet<_> = chosen.iter().map(|(ports, _)| ports.0).collect();
        assert_eq!(blocks.len(), chosen.len());
    }

    #[test]
    fn the_last_member_fits_in_the_block() {
        let last = Ports(FIRST).api_server(Cluster::Member(crate::MAX_MEMBERS));
        assert!(last.port() < Ports(FIRST).kubelet().port());
        assert!(Ports(FIRST).agent(1).port() < FIRST + BLOCK_SIZE);
    }
}
