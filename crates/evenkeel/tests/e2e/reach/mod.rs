//! Working with the members from the hub: the proxy, the commands that use it, and agents.

mod agents;
mod debugging;
mod import;
pub(crate) mod proxy;
mod teams;

use serde_json::{Value, json};

use crate::commands::words;
use crate::harness::{Cluster, Fleet, Output};

/// Runs `evenkeel` in the test's namespace.
fn evenkeel(fleet: &Fleet, line: &str) -> Output {
    fleet.evenkeel(&words(&format!("-n {} {line}", fleet.namespace)))
}

fn kubectl(fleet: &Fleet, line: &str) -> Output {
    fleet.kubectl(&words(line))
}

/// `binding` is RoleBinding or ClusterRoleBinding, and `subject` is `User/NAME` or `Group/NAME`.
pub(crate) fn grant(cluster: &Cluster, binding: &str, role: &str, subject: &str) {
    let (kind, name) = subject.split_once('/').unwrap();
    cluster.apply(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": binding,
        "metadata": {"name": format!("{name}-{role}")},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": kind, "name": name}],
    }));
}

/// The stdout of a command that may not succeed yet, as while new rights take effect.
fn outcome(output: Output) -> Result<String, String> {
    if output.code == Some(0) { Ok(output.stdout) } else { Err(output.stderr) }
}

/// The UIDs of each member's pods.
fn pods(fleet: &Fleet) -> Vec<Vec<Value>> {
    let uids = |member: &Cluster| {
        member.list("pods", "").iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
    };
    fleet.members.iter().map(uids).collect()
}
