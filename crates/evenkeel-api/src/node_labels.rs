//! The labels of a class of nodes.

use std::collections::BTreeMap;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Values by label key.
#[derive(Clone, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(transparent)]
pub struct NodeLabels(
    // Sorted by key. A decision reads those of every class of every cluster, and with a map it
    // spends most of its time waiting for memory.
    #[schemars(with = "BTreeMap<String, String>")] Vec<(CompactString, CompactString)>,
);

impl NodeLabels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(listed, _)| *listed == key).map(|(_, value)| value)
    }

    /// In order of key.
    fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn insert(&mut self, key: &str, value: &str) {
        self.0.retain(|(listed, _)| listed != key);
        let position = self.0.partition_point(|(listed, _)| listed.as_str() < key);
        self.0.insert(position, (key.into(), value.into()));
    }
}

impl From<BTreeMap<String, String>> for NodeLabels {
    fn from(sorted: BTreeMap<String, String>) -> Self {
        Self(sorted.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl Serialize for NodeLabels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for NodeLabels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::from)
    }
}
