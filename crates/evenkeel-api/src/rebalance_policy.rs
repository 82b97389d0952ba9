//! RebalancePolicy: a standing order to create WorkloadRebalancers.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{CheckedCondition, is_default};
use crate::{Pacing, ResourceSelector};

/// Rebalances workloads when a member recovers or joins, or on a schedule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalancePolicy {
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// What to rebalance, when, and how fast.
    pub spec: RebalancePolicySpec,
    /// What it last did, and what it waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: RebalancePolicyStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalancePolicySpec {
    /// The workloads, as a ClusterPropagationPolicy selects them.
    #[schemars(length(min = 1))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// What starts a run. At least one must be set.
    pub triggers: RebalanceTriggers,
    /// How long a member must have been Ready before it starts a run or is given replicas by one.
    #[serde(default = "default_of::<600>")]
    #[schemars(range(min = 0))]
    pub stabilization_window_seconds: i32,
    /// A workload stays as it is unless at least this share of its replicas would move.
    #[serde(default = "default_of::<10>")]
    #[schemars(range(min = 0, max = 100))]
    pub threshold_percent: i32,
    /// The least time from the end of a run that created a rebalancer to the start of the next run.
    #[serde(default = "default_of::<1800>")]
    #[schemars(range(min = 0))]
    pub cooldown_seconds: i32,
    /// Limits on how much moves at once, copied to each rebalancer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pacing: Pacing,
    /// Creates no rebalancer while true. Triggers are kept for later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

fn default_of<const VALUE: i32>() -> i32 {
    VALUE
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalanceTriggers {
    /// Run when a member that was not Ready has been Ready for the stabilization window.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_recovered: bool,
    /// Run when a new member has been Ready for the stabilization window.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_joined: bool,
    /// Run at these times, in the five fields of cron, such as "0 3 * * *".
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 1000))]
    pub schedule: String,
    /// The schedule's time zone, such as Europe/Oslo. Defaults to UTC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalancePolicyStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// Active, which is true during a run and otherwise says what the policy waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<CheckedCondition>")]
    pub conditions: Vec<Condition>,
    /// The run under way, or else the last one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_run: Option<RebalanceRun>,
    /// When the last run that created a rebalancer ended. The cooldown counts from here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_rebalance_time: Option<Time>,
    /// When the schedule is next due.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next_schedule_time: Option<Time>,
    /// How many rebalancers the policy has created. Their names end in this number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rebalancer_count: i64,
    /// The members whose joining or last recovery has been dealt with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_clusters: Vec<ObservedCluster>,
}

/// One look at the selected workloads, and the rebalancers that followed from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalanceRun {
    /// What started it.
    pub trigger: String,
    /// What it found, or why it moved nothing.
    pub message: String,
    /// When it began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub start_time: Option<Time>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish_time: Option<Time>,
    /// Its latest WorkloadRebalancer. Absent if there was nothing to move.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rebalancer: String,
    /// The workloads that its finished rebalancers have moved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub successful: i64,
    /// The workloads that its finished rebalancers have failed to move.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObservedCluster {
    /// The Cluster's name.
    pub name: String,
    /// The Cluster's UID, which tells it from a later one of the same name.
    pub uid: String,
    /// When it became Ready. Absent if it has not been Ready since the policy was created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_since: Option<Time>,
}
