//! Lists of resource amounts, such as a pod's requests or a cluster's capacity.

use std::collections::BTreeMap;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Quantity;

/// Amounts by resource name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(transparent)]
pub struct Resources(
    // Sorted by name. Each workload has several, and a map takes 640 bytes however little it holds.
    #[schemars(with = "BTreeMap<String, Quantity>")] Vec<(CompactString, Quantity)>,
);

impl Resources {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.iter().any(|(listed, _)| listed == name)
    }

    /// Zero for a resource that is not listed.
    pub fn get(&self, name: &str) -> Quantity {
        // The lists are short, and unequal names mostly differ in length, so this beats a search.
        self.iter().find(|(listed, _)| *listed == name).map_or(Quantity::ZERO, |(_, amount)| amount)
    }

    pub fn insert(&mut self, name: impl AsRef<str>, amount: Quantity) {
        self.update(name.as_ref(), |_| amount);
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> + Clone {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours + theirs);
    }

    /// Amounts may become negative.
    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| ours - theirs);
    }

    /// Raises each amount to at least that in `other`.
    pub fn max(&mut self, other: &Self) {
        self.combine(other, |ours, theirs| if theirs > ours { theirs } else { ours });
    }

    #[must_use]
    pub fn scaled(&self, count: i64) -> Self {
        Self(self.0.iter().map(|(name, amount)| (name.clone(), amount.scaled(count))).collect())
    }

    pub fn remove_zeros(&mut self) {
        self.0.retain(|(_, amount)| !amount.is_zero());
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(Quantity, Quantity) -> Quantity) {
        other.iter().for_each(|(name, theirs)| self.update(name, |ours| operation(ours, theirs)));
    }

    fn update(&mut self, name: &str, change: impl FnOnce(Quantity) -> Quantity) {
        let position = self.0.partition_point(|(listed, _)| listed.as_str() < name);
        match self.0.get_mut(position).filter(|(listed, _)| listed == name) {
            Some((_, amount)) => *amount = change(*amount),
            None => {
                self.0.reserve_exact(1);
                self.0.insert(position, (name.into(), change(Quantity::ZERO)));
            }
        }
    }
}

/// Of a name that comes twice, the later amount counts.
impl<Name: AsRef<str>> FromIterator<(Name, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Name, Quantity)>>(amounts: I) -> Self {
        let amounts = amounts.into_iter();
        let mut all = Self(Vec::with_capacity(amounts.size_hint().0));
        amounts.for_each(|(name, amount)| all.insert(name, amount));
        all
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(|sorted| Self(Vec::from_iter(sorted)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn resources(value: Value) -> Resources {
        from_value(value).unwrap()
    }

    #[test]
    fn arithmetic_covers_the_resources_of_both_sides() {
        let mut total = resources(json!({"cpu": "500m", "pods": 1})).scaled(3);
        total.add(&resources(json!({"cpu": 1, "memory": "1Gi"})));
        assert_eq!(json!(total), json!({"cpu": "2500m", "memory": "1Gi", "pods": "3"}));

        total.max(&resources(json!({"cpu": 2, "memory": "2Gi"})));
        total.subtract(&resources(json!({"pods": 3, "gpu": 1})));
        total.remove_zeros();
        assert_eq!(json!(total), json!({"cpu": "2500m", "gpu": "-1", "memory": "2Gi"}));
    }
}
