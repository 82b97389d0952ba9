//! The page's addresses. All that a screen shows follows from its address.
//!
//! They are relative, so no link has the token in it.

use std::fmt;

use evenkeel_api::{ObjectKey, WorkloadReference};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Screen {
    #[default]
    Fleet,
    Workload,
    Moves,
    Rebalancer,
    Clusters,
    Cluster,
    Plan,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Address {
    #[serde(skip)]
    pub(crate) screen: Screen,
    /// The action whose plan is shown.
    #[serde(rename = "do", skip_serializing_if = "String::is_empty")]
    pub(crate) action: String,
    #[serde(rename = "q", skip_serializing_if = "String::is_empty")]
    pub(crate) search: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) state: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) cluster: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) pod: String,
    /// The first is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) page: Option<usize>,
}

impl Screen {
    const ALL: [Self; 7] = [
        Self::Fleet,
        Self::Workload,
        Self::Moves,
        Self::Rebalancer,
        Self::Clusters,
        Self::Cluster,
        Self::Plan,
    ];

    pub(crate) fn at(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|screen| screen.path() == path)
    }

    fn path(self) -> &'static str {
        match self {
            Self::Fleet => "",
            Self::Workload => "workload",
            Self::Moves => "moves",
            Self::Rebalancer => "rebalancer",
            Self::Clusters => "clusters",
            Self::Cluster => "cluster",
            Self::Plan => "plan",
        }
    }
}

impl Address {
    pub(crate) fn of(screen: Screen) -> Self {
        Self { screen, ..Self::default() }
    }

    pub(crate) fn named(screen: Screen, name: &str) -> Self {
        Self { name: name.into(), ..Self::of(screen) }
    }

    pub(crate) fn workload(workload: &WorkloadReference) -> Self {
        let (kind, namespace) = (workload.kind.clone(), workload.namespace.clone());
        Self { kind, namespace, ..Self::named(Screen::Workload, &workload.name) }
    }

    /// The binding of the workload that it names.
    pub(crate) fn binding(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name).binding(&self.kind)
    }

    pub(crate) fn at_page(&self, number: usize) -> Self {
        Self { page: Some(number).filter(|number| *number > 1), ..self.clone() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = serde_urlencoded::to_string(self).map_err(|_| fmt::Error)?;
        write!(f, "./{}{}{query}", self.screen.path(), if query.is_empty() { "" } else { "?" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_an_address() {
        for name in ["web", "a&b=c#d", "system:view \"x\"", "é/../%41+"] {
            let address = Address::named(Screen::Cluster, name).at_page(2);
            let text = address.to_string();
            let (path, query) = text.strip_prefix("./").unwrap().split_once('?').unwrap();
            let screen = Screen::at(path).unwrap();
            assert_eq!(Address { screen, ..serde_urlencoded::from_str(query).unwrap() }, address);
        }
    }
}
