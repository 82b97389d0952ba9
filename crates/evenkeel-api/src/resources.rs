//! Lists of resource amounts, such as a pod's requests or a cluster's capacity.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Quantity;

/// Amounts by resource name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Resources(BTreeMap<String, Quantity>);

impl Resources {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Zero for a resource that is not listed.
    pub fn get(&self, name: &str) -> Quantity {
        // The lists are short, and unequal names mostly differ in length, so this beats a search.
        self.iter().find(|(listed, _)| *listed == name).map_or(Quantity::ZERO, |(_, amount)| amount)
    }

    pub fn insert(&mut self, name: impl Into<String>, amount: Quantity) {
        self.0.insert(name.into(), amount);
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
        self.iter().map(|(name, amount)| (name, amount.scaled(count))).collect()
    }

    pub fn remove_zeros(&mut self) {
        self.0.retain(|_, amount| !amount.is_zero());
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(Quantity, Quantity) -> Quantity) {
        for (name, theirs) in other.iter() {
            match self.0.get_mut(name) {
                Some(ours) => *ours = operation(*ours, theirs),
                None => self.insert(name, operation(Quantity::ZERO, theirs)),
            }
        }
    }
}

impl<Name: Into<String>> FromIterator<(Name, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Name, Quantity)>>(amounts: I) -> Self {
        Self(amounts.into_iter().map(|(name, amount)| (name.into(), amount)).collect())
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
