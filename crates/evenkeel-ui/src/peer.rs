//! Which of this machine's users a connection comes from.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;

/// Root counts as this user, as it can read the token anyway. Only Linux tells, and elsewhere any
/// connection passes.
pub(crate) fn is_own_user(peer: SocketAddr, own: SocketAddr) -> bool {
    let Ok(process) = fs::metadata("/proc/self") else { return true };
    let table = fs::read_to_string("/proc/net/tcp").unwrap_or_default();
    owner(&table, peer, own).is_some_and(|user| user == process.uid() || user == 0)
}

/// Of the socket from `from` to `to`.
fn owner(table: &str, from: SocketAddr, to: SocketAddr) -> Option<u32> {
    let listed = |address| match address {
        SocketAddr::V4(it) => {
            format!("{:08X}:{:04X}", u32::from_ne_bytes(it.ip().octets()), it.port())
        }
        SocketAddr::V6(_) => String::new(),
    };
    let (from, to) = (listed(from), listed(to));
    table.lines().find_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        // A socket that has been closed has no owner, and is listed as root's.
        [_, local, remote, ESTABLISHED, _, _, _, user, ..] if local == from && remote == to => {
            user.parse().ok()
        }
        _ => None,
    })
}

const ESTABLISHED: &str = "01";

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn the_owner_is_that_of_the_callers_open_end() {
        let table = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid
           0: 0100007F:0050 0100007F:1000 01 00000000:00000000 00:00000000 00000000  1000        0 1
           1: 0100007F:1000 0100007F:0050 01 00000000:00000000 00:00000000 00000000  1001        0 2
           2: 0100007F:1001 0100007F:0050 06 00000000:00000000 03:00000000 00000000     0        0 0";
        let at = |port| SocketAddr::from(([127, 0, 0, 1], port));
        assert_eq!(
            [4096, 4097, 4098].map(|port| owner(table, at(port), at(80))),
            [Some(1001), None, None]
        );
    }
}
