//! The APIs that a member serves.

use evenkeel_api::{ApiEnablement, ClusterStatus, condition};
use jiff::Timestamp;

const COMPLETE: &str = "CompleteAPIEnablements";

/// A member's version and APIs, in the order in which a status lists them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiList {
    version: String,
    served: Vec<ApiEnablement>,
    complete: bool,
}

impl ApiList {
    /// `complete` says that every group which the member names could be read.
    pub fn new(version: String, mut served: Vec<ApiEnablement>, complete: bool) -> Self {
        served.sort_by(|a, b| a.group_version.cmp(&b.group_version));
        for group in &mut served {
            group.resources.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Self { version, complete: complete && !served.is_empty(), served }
    }

    /// Whether an API that is not listed is known not to be served.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    pub fn record(&self, status: &mut ClusterStatus, now: Timestamp) {
        let (reason, message) = match (self.complete, self.served.len()) {
            (true, _) => ("Complete", "collected complete APIEnablements from the cluster".into()),
            (false, 0) => ("Empty", "collected empty APIEnablements from the cluster".into()),
            (false, count) => (
                "Partial",
                format!("might collect partial APIEnablements({count}) from the cluster"),
            ),
        };
        condition::set(&mut status.conditions, COMPLETE, self.complete, reason, &message, now);
        status.kubernetes_version.clone_from(&self.version);
        status.api_enablements.clone_from(&self.served);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn recorded(served: &Value, complete: bool) -> Value {
        let mut status = ClusterStatus::default();
        ApiList::new("v1.34.3".into(), from_value(served.clone()).unwrap(), complete)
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
