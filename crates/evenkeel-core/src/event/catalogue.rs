//! Every reason that an event can have. `docs/reference/events.md` says what each means.

/// How much attention an event deserves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Importance {
    Warning,
    /// A change of state that was meant to happen.
    Change,
    /// A routine step has gone well. It is written only with `--events=all`.
    Success,
}

macro_rules! catalogue {
    ($($reason:ident: $importance:ident,)*) => {
        /// Each is spelled in an event as it is here.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum EventReason {
            $($reason,)*
        }

        impl EventReason {
            pub const ALL: &[Self] = &[$(Self::$reason,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$reason => stringify!($reason),)*
                }
            }

            pub fn importance(self) -> Importance {
                match self {
                    $(Self::$reason => Importance::$importance,)*
                }
            }
        }
    };
}

catalogue! {
    ApplyPolicyFailed: Warning,
    ApplyPolicySucceed: Success,
    PreemptPolicySucceed: Change,
    NestedTooDeeply: Warning,
    TooLarge: Warning,
    Unreadable: Warning,
    DeletionHeld: Warning,
    ScriptFailed: Warning,
    GetReplicasSucceed: Success,
    GetDependenciesFailed: Warning,
    GetDependenciesSucceed: Success,
    DependencyPolicyConflict: Warning,
    SyncScheduleResultToDependenciesSucceed: Success,
    ScheduleBindingFailed: Warning,
    ScheduleBindingSucceed: Success,
    NotDivisible: Warning,
    Pinned: Warning,
    PriorityClassMissing: Warning,
    ReplicasRetained: Warning,
    MoveStarted: Change,
    MoveStalled: Warning,
    InvalidMoveOption: Warning,
    ReleaseStarted: Change,
    ReleaseAwaitsApproval: Change,
    ReleaseComplete: Change,
    ReleaseFailed: Warning,
    ReleaseRolledBack: Warning,
    ReleaseHeld: Warning,
    ReleaseOverBudget: Warning,
    ReleaseOrderIgnored: Warning,
    TrafficNotSteered: Warning,
    EvictionStarted: Warning,
    EvictWorkloadFromClusterFailed: Warning,
    EvictWorkloadFromClusterSucceed: Change,
    ApplyOverridePolicyFailed: Warning,
    ApplyOverridePolicySucceed: Success,
    SyncWorkSucceed: Success,
    AggregateStatusSucceed: Success,
    CollectOverallStatusSucceed: Success,
    PodsCannotStart: Warning,
    Contested: Warning,
    WorkDispatching: Change,
    SyncFailed: Warning,
    SyncSucceed: Success,
    ReflectStatusSucceed: Success,
    InterpretHealthSucceed: Success,
    ContentMissing: Warning,
    Orphaned: Warning,
    RemovalHeld: Warning,
    HandedOver: Change,
    LeftBehind: Warning,
    ClusterReady: Change,
    ClusterNotReady: Warning,
    ClusterNotReachable: Warning,
    StatusCollectionFailed: Warning,
    AgentRefused: Warning,
    FailoverSuspended: Warning,
    TaintClusterFailed: Warning,
    TaintClusterSucceed: Change,
    CreateExecutionSpaceFailed: Warning,
    CreateExecutionSpaceSucceed: Change,
    RemoveExecutionSpaceFailed: Warning,
    RemoveExecutionSpaceSucceed: Change,
    RebalanceStarted: Change,
    RebalanceFinished: Change,
    RebalanceFailed: Warning,
    NothingToMove: Change,
    SuccessfulRescale: Change,
    FailedRescale: Warning,
    FailedGetScale: Warning,
    FailedComputeMetricsReplicas: Warning,
    ReplicasOverwritten: Warning,
    ScaleFailed: Warning,
    StartRuleFailed: Warning,
}
