//! A lab whose control plane reaches every server through a proxy.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use evenkeel_lab::{CONTROL_PLANE, HUB};
use serde_json::json;

use crate::harness::{Fault, Fleet, Plan, Proxy, Replica, eventually};

const FLAGS: [&str; 6] = [
    "--failover",
    "--failover-after=1s",
    "--resource-eviction-rate=100",
    "--cluster-status-update-frequency=500ms",
    "--cluster-failure-threshold=0",
    "--cluster-success-threshold=0",
];
/// Longer than any status is held back.
const QUIET: Duration = Duration::from_millis(1500);

pub(super) struct Rig {
    pub(super) replica: Arc<Mutex<Replica>>,
    /// For the calls to the servers that are not cut off.
    pub(super) plan: Plan,
    traffic: Arc<Mutex<Traffic>>,
    _proxies: Vec<Proxy>,
    pub(super) fleet: Fleet,
}

struct Traffic {
    cut_off: BTreeSet<String>,
    steps: usize,
    last_step: Instant,
}

impl Rig {
    pub(super) fn new(members: u8) -> Self {
        let (fleet, plan) = (Fleet::private(members, &[]), Plan::calm());
        let traffic = Traffic { cut_off: BTreeSet::new(), steps: 0, last_step: Instant::now() };
        let traffic = Arc::new(Mutex::new(traffic));
        let (seen, inner) = (traffic.clone(), plan.clone());
        let outer = Plan::new(move |call| {
            let mut seen = seen.lock().unwrap();
            if seen.cut_off.contains(&call.server) {
                return Fault::Refuse(503);
            }
            if call.is_step() {
                (seen.steps, seen.last_step) = (seen.steps + 1, Instant::now());
            }
            inner.decide(call)
        });
        let mut proxies = Vec::new();
        for member in fleet.lab.members() {
            let proxy = Proxy::start(&fleet.lab, &member, &outer);
            let endpoint = json!({"spec": {"apiEndpoint": format!("https://{}", proxy.address)}});
            fleet.hub.patch(&format!("cluster/{member}"), endpoint);
            proxies.push(proxy);
        }
        let hub = Proxy::start(&fleet.lab, HUB, &outer);
        fleet.stop(CONTROL_PLANE);
        let replica = Replica::start(&fleet, 1, &hub.kubeconfig, &FLAGS);
        replica.await_leading(true);
        proxies.push(hub);
        Self { replica: Arc::new(Mutex::new(replica)), plan, traffic, _proxies: proxies, fleet }
    }

    pub(super) fn replica(&self) -> MutexGuard<'_, Replica> {
        self.replica.lock().unwrap()
    }

    /// The member's pods run on, but the control plane gets only errors from it.
    pub(super) fn cut_off(&self, member: &str) {
        self.traffic.lock().unwrap().cut_off.insert(member.into());
    }

    pub(super) fn reconnect(&self) {
        self.traffic.lock().unwrap().cut_off.clear();
    }

    pub(super) fn steps(&self) -> usize {
        self.traffic.lock().unwrap().steps
    }

    /// Waits until the control plane leads, and has stopped writing.
    #[track_caller]
    pub(super) fn settle(&self) {
        eventually("the writes to stop", || {
            self.replica().await_leading(true);
            self.traffic.lock().unwrap().last_step.elapsed() > QUIET
        });
    }
}

impl Drop for Rig {
    /// A plan may hold the replica, which must end before its lab does.
    fn drop(&mut self) {
        self.plan.clear();
    }
}
