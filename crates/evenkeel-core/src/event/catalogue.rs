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

/// What it means when the same event is told again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recurrence {
    /// It is told when it happens, and has now happened so many times.
    Happened(u32),
    /// It is told at every look, for as long as it holds.
    Lasts,
}

macro_rules! recurrence {
    () => {
        Recurrence::Happened(1)
    };
    (lasts) => {
        Recurrence::Lasts
    };
}

macro_rules! catalogue {
    ($($reason:ident: $importance:ident $($lasts:ident)?,)*) => {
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

            pub fn recurrence(self) -> Recurrence {
                match self {
                    $(Self::$reason => recurrence!($($lasts)?),)*
                }
            }
        }
    };
}

catalogue! {
    ApplyPolicyFailed: Warning lasts,
    ApplyPolicySucceed: Success lasts,
    PreemptPolicySucceed: Change,
    NestedTooDeeply: Warning lasts,
    TooLarge: Warning lasts,
    Unreadable: Warning lasts,
    DeletionHeld: Warning,
    ScriptFailed: Warning lasts,
    GetReplicasSucceed: Success lasts,
    GetDependenciesFailed: Warning lasts,
    GetDependenciesSucceed: Success lasts,
    DependencyPolicyConflict: Warning lasts,
    SyncScheduleResultToDependenciesSucceed: Success lasts,
    ScheduleBindingFailed: Warning,
    ScheduleBindingSucceed: Success lasts,
    NotDivisible: Warning,
    Pinned: Warning lasts,
    PriorityClassMissing: Warning lasts,
    ReplicasRetained: Warning,
    MoveStarted: Change,
    MoveStalled: Warning,
    InvalidMoveOption: Warning lasts,
    ReleaseStarted: Change,
    ReleaseAwaitsApproval: Change,
    ReleaseComplete: Change,
    ReleaseFailed: Warning,
    ReleaseRolledBack: Warning,
    ReleaseHeld: Warning,
    ReleaseOverBudget: Warning lasts,
    ReleaseOrderIgnored: Warning lasts,
    TrafficNotSteered: Warning,
    EvictionStarted: Warning,
    EvictWorkloadFromClusterFailed: Warning lasts,
    EvictWorkloadFromClusterSucceed: Change,
    ApplyOverridePolicyFailed: Warning lasts,
    ApplyOverridePolicySucceed: Success lasts,
    SyncWorkSucceed: Success lasts,
    AggregateStatusSucceed: Success lasts,
    CollectOverallStatusSucceed: Success lasts,
    PodsCannotStart: Warning,
    Contested: Warning,
    WorkDispatching: Change,
    SyncFailed: Warning,
    SyncSucceed: Success lasts,
    ReflectStatusSucceed: Success lasts,
    InterpretHealthSucceed: Success lasts,
    ContentMissing: Warning lasts,
    Orphaned: Warning lasts,
    RemovalHeld: Warning,
    HandedOver: Change,
    LeftBehind: Warning,
    ClusterReady: Change,
    ClusterNotReady: Warning,
    ClusterNotReachable: Warning,
    StatusCollectionFailed: Warning,
    AgentRefused: Warning lasts,
    FailoverSuspended: Warning lasts,
    TaintClusterFailed: Warning lasts,
    TaintClusterSucceed: Change,
    CreateExecutionSpaceFailed: Warning lasts,
    CreateExecutionSpaceSucceed: Change,
    RemoveExecutionSpaceFailed: Warning lasts,
    RemoveExecutionSpaceSucceed: Change,
    RebalanceStarted: Change,
    RebalanceFinished: Change,
    RebalanceFailed: Warning,
    NothingToMove: Change,
    SuccessfulRescale: Change,
    FailedRescale: Warning lasts,
    FailedGetScale: Warning lasts,
    FailedComputeMetricsReplicas: Warning lasts,
    ReplicasOverwritten: Warning,
    ScaleFailed: Warning lasts,
    StartRuleFailed: Warning lasts,
}
