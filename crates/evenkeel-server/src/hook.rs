//! The questions that the hub asks the webhook.

use evenkeel_api::Kind;
use evenkeel_core::admission::{Bookkeeping, Confinement};

/// One question that the hub can ask. `init` registers exactly those that the server answers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Hook {
    Mutate(Kind),
    Validate(Kind),
    ProtectDeletion,
    KeepBookkeeping(Bookkeeping),
    /// Refuses the control plane's creation or deletion of a Secret that is neither a Work's
    /// content nor a revision. The hub sends it no other request.
    ConfineSecrets,
    Confine(Confinement),
    /// Lets the holder of a join token have an agent's token, once.
    RedeemInvitation,
}

impl Hook {
    pub(crate) fn mutating() -> impl Iterator<Item = Self> {
        let has_defaults = |kind: &Kind| {
            !matches!(
                kind,
                Kind::ClusterOverridePolicy
                    | Kind::ClusterTaintPolicy
                    | Kind::WorkloadRebalancer
                    | Kind::RebalancePolicy
                    | Kind::RolloutPolicy
                    | Kind::CronFederatedHpa
                    | Kind::FederatedResourceQuota
                    | Kind::Remedy
                    | Kind::ResourceInterpreterCustomization
                    | Kind::ResourceInterpreterWebhookConfiguration
            )
        };
        Kind::ALL.into_iter().filter(has_defaults).map(Self::Mutate)
    }

    pub(crate) fn validating() -> impl Iterator<Item = Self> {
        let has_rules = |kind: &Kind| *kind != Kind::Work;
        (Kind::ALL.into_iter().filter(has_rules).map(Self::Validate))
            .chain([Self::ProtectDeletion, Self::ConfineSecrets, Self::RedeemInvitation])
            .chain(Confinement::ALL.map(Self::Confine))
            .chain(Bookkeeping::ALL.map(Self::KeepBookkeeping))
    }

    /// The word that the hook's name and path are made from.
    pub(crate) fn subject(self) -> String {
        match self {
            Self::Mutate(kind) | Self::Validate(kind) => kind.singular(),
            Self::ProtectDeletion => "resourcedeletionprotection".into(),
            Self::KeepBookkeeping(Bookkeeping::Definition) => "definitions".into(),
            Self::KeepBookkeeping(Bookkeeping::ExecutionNamespace) => "executionnamespaces".into(),
            Self::KeepBookkeeping(Bookkeeping::PulledWork) => "pulledworks".into(),
            Self::ConfineSecrets => "secrets".into(),
            Self::Confine(what) => format!("confined{}", what.kind().plural()),
            Self::RedeemInvitation => "jointokens".into(),
        }
    }

    pub(crate) fn path(self) -> String {
        let verb = if matches!(self, Self::Mutate(_)) { "mutate" } else { "validate" };
        format!("/{verb}-{}", self.subject())
    }
}
