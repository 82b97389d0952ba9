//! The APIs that a member serves.

use evenkeel_api::{ApiEnablement, ClusterStatus, condition};
use jiff::Timestamp;

const COMPLETE: &str = "CompleteAPIEnablements";

/// One listing of a member's version and APIs. The default is one that failed altogether.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiList {
    version: String,
    served: Vec<ApiEnablement>,
    /// The groups that the member names, and that could not be read.
    unread: Vec<String>,
}

impl ApiList {
    pub fn new(version: String, mut served: Vec<ApiEnablement>, unread: Vec<String>) -> Self {
        for group in &mut served {
            group.resources.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Self { version, served, unread }
    }

    /// Whether an API that is not listed is known not to be served.
    pub fn is_complete(&self) -> bool {
        self.unread.is_empty() && !self.served.is_empty()
    }

    /// What could not be read keeps its last known value.
    pub fn record(&self, status: &mut ClusterStatus, now: Timestamp) {
        let complete = self.is_complete();
        let (reason, message) = match (complete, self.served.len()) {
            (true, _) => ("Complete", "collected complete APIEnablements from the cluster".into()),
            (false, 0) => ("Empty", "collected empty APIEnablements from the cluster".into()),
            (false, count) => (
                "Partial",
                format!("might collect partial APIEnablements({count}) from the cluster"),
            ),
        };
        condition::set(&mut status.conditions, COMPLETE, complete, reason, &message, now);
        if self.served.is_empty() {
            return;
        }
        status.kubernetes_version.clone_from(&self.version);
        let groups = &mut status.api_enablements;
        groups.retain(|known| self.unread.contains(&known.group_version));
        groups.extend_from_slice(&self.served);
        groups.sort_by(|a, b| a.group_version.cmp(&b.group_version));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn recorded(served: &Value, complete: bool) -> Value {
        let mut status = ClusterStatus::default();
        let unread = Vec::from_iter((!complete).then(|| "down/v1".into()));
        ApiList::new("v1.34.3".into(), from_value(served.clone()).unwrap(), unread)
            .record(&mut status, Timestamp::UNIX_EPOCH);
        json!(status)
    }

    #[test]
    fn groups_and_resources_are_sorted() {
        let [pods, nodes] =
            [json!({"name": "pods", "kind": "Pod"}), json!({"name": "nodes", "kind": "Node"})];
        let served = json!([{"groupVersion": "v1", "resources": [pods, nodes]}, {"groupVersion": "apps/v1"}]);
        let status = recorded(&served, true);
        assert_eq!(
            status["apiEnablements"],
            json!([{"groupVersion": "apps/v1"}, {"groupVersion": "v1", "resources": [nodes, pods]}])
        );
        assert_eq!(status["kubernetesVersion"], "v1.34.3");
    }

    #[test]
    fn a_group_is_forgotten_only_when_the_member_no_longer_names_it() {
        let groups = |names: &[&str]| -> Vec<ApiEnablement> {
            let group =
                |name: &&str| ApiEnablement { group_version: (*name).into(), resources: vec![] };
            names.iter().map(group).collect()
        };
        let mut status = ClusterStatus {
            api_enablements: groups(&["down/v1", "gone/v1"]),
            ..Default::default()
        };
        let partial = ApiList::new("v1.34.3".into(), groups(&["v1"]), vec!["down/v1".into()]);
        for listing in [&partial, &partial, &ApiList::default()] {
            listing.record(&mut status, Timestamp::UNIX_EPOCH);
            assert_eq!(status.api_enablements, groups(&["down/v1", "v1"]));
            assert_eq!(status.kubernetes_version, "v1.34.3");
            assert!(!condition::is_true(&status.conditions, COMPLETE));
        }
    }

    #[test]
    fn only_a_whole_list_is_called_complete() {
        let (some, none) = (json!([{"groupVersion": "v1"}]), json!([]));
        for (served, complete, expected) in [
            (&some, true, ["True", "Complete"]),
            (&some, false, ["False", "Partial"]),
            (&none, false, ["False", "Empty"]),
            (&none, true, ["False", "Empty"]),
        ] {
            let condition = &recorded(served, complete)["conditions"][0];
            assert_eq!([&condition["status"], &condition["reason"]], expected);
        }
    }
}
