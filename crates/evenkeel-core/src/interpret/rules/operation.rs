//! The rules that a script or a webhook can replace.

use evenkeel_api::{Script, Scripts};

/// The variants are named as Karmada's messages name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Retain,
    InterpretReplica,
    InterpretComponent,
    ReviseReplica,
    InterpretStatus,
    AggregateStatus,
    InterpretHealth,
    InterpretDependency,
}

impl Operation {
    pub const ALL: [Self; 8] = [
        Self::Retain,
        Self::InterpretReplica,
        Self::InterpretComponent,
        Self::ReviseReplica,
        Self::InterpretStatus,
        Self::AggregateStatus,
        Self::InterpretHealth,
        Self::InterpretDependency,
    ];

    /// As a webhook's rules and requests spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Retain => "Retain",
            Self::InterpretReplica => "InterpretReplica",
            Self::InterpretComponent => "InterpretComponent",
            Self::ReviseReplica => "ReviseReplica",
            Self::InterpretStatus => "InterpretStatus",
            Self::AggregateStatus => "AggregateStatus",
            Self::InterpretHealth => "InterpretHealth",
            Self::InterpretDependency => "InterpretDependency",
        }
    }

    /// The function that its script must define.
    pub fn function(self) -> &'static str {
        match self {
            Self::Retain => "Retain",
            Self::InterpretReplica => "GetReplicas",
            Self::InterpretComponent => "GetComponents",
            Self::ReviseReplica => "ReviseReplica",
            Self::InterpretStatus => "ReflectStatus",
            Self::AggregateStatus => "AggregateStatus",
            Self::InterpretHealth => "InterpretHealth",
            Self::InterpretDependency => "GetDependencies",
        }
    }

    /// An empty script counts as none.
    pub fn script(self, scripts: &Scripts) -> Option<&str> {
        let script = match self {
            Self::Retain => &scripts.retention,
            Self::InterpretReplica => &scripts.replica_resource,
            Self::InterpretComponent => &scripts.component_resource,
            Self::ReviseReplica => &scripts.replica_revision,
            Self::InterpretStatus => &scripts.status_reflection,
            Self::AggregateStatus => &scripts.status_aggregation,
            Self::InterpretHealth => &scripts.health_interpretation,
            Self::InterpretDependency => &scripts.dependency_interpretation,
        };
        script.as_ref().map(|script| script.lua_script.as_str()).filter(|text| !text.is_empty())
    }

    /// Stands in for a customization that cannot be decoded. It may have replaced any rule, so every
    /// rule fails, and a failure leaves the copies as they are.
    pub fn all_failing() -> Scripts {
        let failing = || Some(Script { lua_script: "error('it cannot be decoded', 0)".into() });
        Scripts {
            retention: failing(),
            replica_resource: failing(),
            component_resource: failing(),
            replica_revision: failing(),
            status_reflection: failing(),
            status_aggregation: failing(),
            health_interpretation: failing(),
            dependency_interpretation: failing(),
        }
    }

    /// Whether it says what an object asks of a cluster.
    pub fn gives_demand(self) -> bool {
        matches!(self, Self::InterpretReplica | Self::InterpretComponent)
    }

    /// Whether its answer is written to a member, where `{}` and `[]` must stay what they were.
    pub fn rewrites_object(self) -> bool {
        matches!(self, Self::Retain | Self::ReviseReplica)
    }
}
