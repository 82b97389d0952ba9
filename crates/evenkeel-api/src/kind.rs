//! The kinds that Evenkeel defines.

use std::fmt;

use kube_core::ApiResource;

/// A second version of Cluster, with the same records. The proxy takes the first one over, and
/// Evenkeel must not need its own server to read a Cluster.
pub const DIRECT_VERSION: &str = "direct";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Cluster,
    PropagationPolicy,
    ClusterPropagationPolicy,
    OverridePolicy,
    ClusterOverridePolicy,
    ClusterTaintPolicy,
    ResourceBinding,
    ClusterResourceBinding,
    Work,
    WorkloadRebalancer,
    RebalancePolicy,
    RolloutPolicy,
    ResourceInterpreterCustomization,
    ResourceInterpreterWebhookConfiguration,
    FederatedResourceQuota,
    Remedy,
    FederatedHpa,
    CronFederatedHpa,
}

impl Kind {
    pub const ALL: [Self; 18] = [
        Self::Cluster,
        Self::PropagationPolicy,
        Self::ClusterPropagationPolicy,
        Self::OverridePolicy,
        Self::ClusterOverridePolicy,
        Self::ClusterTaintPolicy,
        Self::ResourceBinding,
        Self::ClusterResourceBinding,
        Self::Work,
        Self::WorkloadRebalancer,
        Self::RebalancePolicy,
        Self::RolloutPolicy,
        Self::ResourceInterpreterCustomization,
        Self::ResourceInterpreterWebhookConfiguration,
        Self::FederatedResourceQuota,
        Self::Remedy,
        Self::FederatedHpa,
        Self::CronFederatedHpa,
    ];

    /// The kind of a [`Policy`](crate::Policy) with or without a namespace.
    pub fn policy(namespaced: bool) -> Self {
        if namespaced { Self::PropagationPolicy } else { Self::ClusterPropagationPolicy }
    }

    /// The kind of an [`OverridePolicy`](crate::OverridePolicy) with or without a namespace.
    pub fn override_policy(namespaced: bool) -> Self {
        if namespaced { Self::OverridePolicy } else { Self::ClusterOverridePolicy }
    }

    /// The kind of a [`Binding`](crate::Binding) with or without a namespace.
    pub fn binding(namespaced: bool) -> Self {
        if namespaced { Self::ResourceBinding } else { Self::ClusterResourceBinding }
    }

    /// The value of an object's `kind` field.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cluster => "Cluster",
            Self::PropagationPolicy => "PropagationPolicy",
            Self::ClusterPropagationPolicy => "ClusterPropagationPolicy",
            Self::OverridePolicy => "OverridePolicy",
            Self::ClusterOverridePolicy => "ClusterOverridePolicy",
            Self::ClusterTaintPolicy => "ClusterTaintPolicy",
            Self::ResourceBinding => "ResourceBinding",
            Self::ClusterResourceBinding => "ClusterResourceBinding",
            Self::Work => "Work",
            Self::WorkloadRebalancer => "WorkloadRebalancer",
            Self::RebalancePolicy => "RebalancePolicy",
            Self::RolloutPolicy => "RolloutPolicy",
            Self::ResourceInterpreterCustomization => "ResourceInterpreterCustomization",
            Self::ResourceInterpreterWebhookConfiguration => {
                "ResourceInterpreterWebhookConfiguration"
            }
            Self::FederatedResourceQuota => "FederatedResourceQuota",
            Self::Remedy => "Remedy",
            Self::FederatedHpa => "FederatedHPA",
            Self::CronFederatedHpa => "CronFederatedHPA",
        }
    }

    pub fn singular(self) -> String {
        self.name().to_lowercase()
    }

    pub fn plural(self) -> String {
        let singular = self.singular();
        singular
            .strip_suffix('y')
            .map_or_else(|| format!("{singular}s"), |stem| format!("{stem}ies"))
    }

    pub fn short_names(self) -> &'static [&'static str] {
        match self {
            Self::Cluster | Self::ClusterTaintPolicy => &[],
            Self::PropagationPolicy => &["pp"],
            Self::ClusterPropagationPolicy => &["cpp"],
            Self::OverridePolicy => &["op"],
            Self::ClusterOverridePolicy => &["cop"],
            Self::ResourceBinding => &["rb"],
            Self::ClusterResourceBinding => &["crb"],
            Self::Work => &["wk"],
            Self::FederatedHpa => &["fhpa"],
            Self::CronFederatedHpa => &["cronfhpa"],
            Self::WorkloadRebalancer => &["wr"],
            Self::RebalancePolicy | Self::RolloutPolicy => &[],
            Self::ResourceInterpreterCustomization => &["ric"],
            Self::ResourceInterpreterWebhookConfiguration => &[],
            Self::FederatedResourceQuota | Self::Remedy => &[],
        }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Cluster => "cluster.karmada.io",
            Self::PropagationPolicy
            | Self::ClusterPropagationPolicy
            | Self::OverridePolicy
            | Self::ClusterOverridePolicy
            | Self::ClusterTaintPolicy
            | Self::FederatedResourceQuota => "policy.karmada.io",
            Self::ResourceBinding | Self::ClusterResourceBinding | Self::Work => "work.karmada.io",
            Self::WorkloadRebalancer => "apps.karmada.io",
            Self::RebalancePolicy | Self::RolloutPolicy => "evenkeel.io",
            Self::ResourceInterpreterCustomization
            | Self::ResourceInterpreterWebhookConfiguration => "config.karmada.io",
            Self::Remedy => "remedy.karmada.io",
            Self::FederatedHpa | Self::CronFederatedHpa => "autoscaling.karmada.io",
        }
    }

    /// The version that users write.
    pub fn version(self) -> &'static str {
        match self {
            Self::ResourceBinding | Self::ClusterResourceBinding => "v1alpha2",
            _ => "v1alpha1",
        }
    }

    /// The value of an object's `apiVersion` field.
    pub fn api_version(self) -> String {
        format!("{}/{}", self.group(), self.version())
    }

    /// The `apiVersion` under which the hub's own API server is sure to answer for the kind.
    pub fn direct_api_version(self) -> String {
        match self {
            Self::Cluster => format!("{}/{DIRECT_VERSION}", self.group()),
            _ => self.api_version(),
        }
    }

    pub fn is_namespaced(self) -> bool {
        matches!(
            self,
            Self::PropagationPolicy
                | Self::OverridePolicy
                | Self::ResourceBinding
                | Self::Work
                | Self::FederatedHpa
                | Self::CronFederatedHpa
                | Self::FederatedResourceQuota
        )
    }

    pub fn api_resource(self) -> ApiResource {
        ApiResource {
            group: self.group().into(),
            version: self.version().into(),
            api_version: self.api_version(),
            kind: self.name().into(),
            plural: self.plural(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
