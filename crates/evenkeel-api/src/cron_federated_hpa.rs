//! CronFederatedHPA: counts, or an autoscaler's bounds, that are set on a schedule.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::NamespacedReference;
use crate::schema::is_default;

/// Sets a workload's count, or a FederatedHPA's bounds, at given times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronFederatedHpa {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// What to set, and when.
    pub spec: CronFederatedHpaSpec,
    /// Each rule's next time and past runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: CronFederatedHpaStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronFederatedHpaSpec {
    /// A FederatedHPA, or a workload whose kind has the scale subresource.
    pub scale_target_ref: NamespacedReference,
    /// Of two that are due at the same time, the later in the list wins.
    pub rules: Vec<CronRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronRule {
    /// Unique among the rules. A rule that is renamed loses its history.
    #[schemars(length(min = 1, max = 32))]
    pub name: String,
    /// When it runs, in the five fields of cron, such as "0 8 * * 1-5".
    pub schedule: String,
    /// The schedule's time zone, such as Europe/Oslo. Defaults to UTC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: String,
    /// The count to give a workload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_replicas: Option<i32>,
    /// The minReplicas to give a FederatedHPA.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_min_replicas: Option<i32>,
    /// The maxReplicas to give a FederatedHPA.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target_max_replicas: Option<i32>,
    /// While true, the rule's times pass with no run, and none is made up for.
    #[serde(default)]
    pub suspend: bool,
    /// How many successful runs the status keeps.
    #[serde(default = "default_history_limit")]
    #[schemars(range(min = 1, max = 32))]
    pub successful_history_limit: i32,
    /// How many failed runs the status keeps.
    #[serde(default = "default_history_limit")]
    #[schemars(range(min = 0, max = 32))]
    pub failed_history_limit: i32,
}

fn default_history_limit() -> i32 {
    3
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronFederatedHpaStatus {
    /// One for each rule.
    #[serde(default, skip_serializing_if = "is_default")]
    pub execution_histories: Vec<ExecutionHistory>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExecutionHistory {
    /// The rule's name.
    pub rule_name: String,
    /// When it is next due. Absent while it is suspended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_execution_time: Option<Time>,
    /// The latest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub successful_executions: Vec<SuccessfulExecution>,
    /// The latest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_executions: Vec<FailedExecution>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuccessfulExecution {
    /// When the run was due.
    pub schedule_time: Time,
    /// When it was made.
    pub execution_time: Time,
    /// The count that it set. Like the bounds, it is absent if a later run was due as well.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied_replicas: Option<i32>,
    /// The minReplicas that it set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied_min_replicas: Option<i32>,
    /// The maxReplicas that it set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied_max_replicas: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedExecution {
    /// When the run was due.
    pub schedule_time: Time,
    /// When it was tried.
    pub execution_time: Time,
    /// Why it failed.
    pub message: String,
}
