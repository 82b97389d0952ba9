//! `evenkeel ui`: what its server sends and refuses, and, in Chromium, what a person sees and does.

mod browser;
mod serving;

use crate::commands::words;
use crate::harness::{Fleet, eventually};
use crate::reach::grant;
use crate::shared::page::Serving;

impl Serving {
    /// A screen's address.
    fn at(&self, screen: &str) -> String {
        format!("{}/{screen}", self.address.rsplit_once('/').unwrap().0)
    }
}

fn serve(fleet: &Fleet, flags: &str) -> Serving {
    Serving::page(fleet.evenkeel_command(&words(&format!("ui --no-open {flags}")))).unwrap()
}

/// Makes a team the `role` of the test's namespace, there and in the members. Returns its flags.
fn team(fleet: &Fleet, role: &str) -> String {
    let group = format!("{}-team", fleet.namespace);
    grant(&fleet.hub, "ClusterRoleBinding", "evenkeel-proxy", &format!("Group/{group}"));
    for cluster in fleet.members.iter().chain([&fleet.hub]) {
        eventually("the namespace", || cluster.has(&format!("namespace/{}", fleet.namespace)));
        grant(cluster, "RoleBinding", role, &format!("Group/{group}"));
    }
    let flags = format!("--as ann --as-group {group} -n {}", fleet.namespace);
    eventually("the role", || fleet.evenkeel(&words(&format!("get {flags}"))).code == Some(0));
    flags
}

/// The address of an object's screen, after the token.
fn screen_of(fleet: &Fleet, kind: &str, name: &str) -> String {
    format!("workload?namespace={}&kind={kind}&name={name}", fleet.namespace)
}
