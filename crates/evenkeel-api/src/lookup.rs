//! Naming an object or a kind, and the answer when one is looked for.

use std::fmt;

use compact_str::CompactString;
use serde::Deserialize;

use crate::{ObjectMeta, ObjectReference, names};

/// Where an object lives within its kind. The namespace is empty for cluster scope.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub namespace: CompactString,
    pub name: CompactString,
}

impl ObjectKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn cluster_scoped(name: &str) -> Self {
        Self::new("", name)
    }

    /// The key that the binding of the `kind` with this key has, or would have.
    #[must_use]
    pub fn binding(&self, kind: &str) -> Self {
        Self::new(&self.namespace, &names::binding(kind, &self.name))
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        Self::new(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        )
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}", self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// A kind, in one version of its API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindName {
    pub api_version: CompactString,
    pub kind: CompactString,
}

impl KindName {
    pub const AUTOSCALER: Self = Self::known("autoscaling/v2", "HorizontalPodAutoscaler");
    pub const CONFIG_MAP: Self = Self::known("v1", "ConfigMap");
    pub const PRIORITY_CLASS: Self = Self::known("scheduling.k8s.io/v1", "PriorityClass");
    pub const DNS_ENDPOINT: Self = Self::known("externaldns.k8s.io/v1alpha1", "DNSEndpoint");
    pub const HTTP_ROUTE: Self = Self::known("gateway.networking.k8s.io/v1", "HTTPRoute");
    pub const DISRUPTION_BUDGET: Self = Self::known("policy/v1", "PodDisruptionBudget");
    pub const NAMESPACE: Self = Self::known("v1", "Namespace");
    pub const SECRET: Self = Self::known("v1", "Secret");
    pub const SERVICE: Self = Self::known("v1", "Service");

    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    pub fn of(object: &ObjectReference) -> Self {
        Self::new(&object.api_version, &object.kind)
    }

    const fn known(api_version: &'static str, kind: &'static str) -> Self {
        Self {
            api_version: CompactString::const_new(api_version),
            kind: CompactString::const_new(kind),
        }
    }
}

impl fmt::Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

/// An object of any kind, read for its metadata alone.
#[derive(Deserialize)]
pub struct MetadataOnly {
    pub metadata: ObjectMeta,
}

/// The answer to "is it there?". Nothing may be deleted or shrunk on `Unknown`.
#[derive(Debug, PartialEq)]
pub enum Lookup<T> {
    Found(T),
    Absent,
    /// The cache has not synced yet, or the object cannot be decoded.
    Unknown,
}

impl<T> Lookup<T> {
    pub fn found(self) -> Option<T> {
        match self {
            Self::Found(value) => Some(value),
            Self::Absent | Self::Unknown => None,
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Lookup<U> {
        match self {
            Self::Found(value) => Lookup::Found(change(value)),
            Self::Absent => Lookup::Absent,
            Self::Unknown => Lookup::Unknown,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }
}
