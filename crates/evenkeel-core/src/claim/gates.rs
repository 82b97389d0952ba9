//! Karmada's feature gates, as far as they switch something here.

use std::collections::BTreeMap;
use std::str::FromStr;

/// One feature gate, by Karmada's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    Failover,
    FederatedQuotaEnforcement,
    PropagateDeps,
    PropagationPolicyPreemption,
    StatefulFailoverInjection,
}

const ALL_ALPHA: &str = "AllAlpha";
const ALL_BETA: &str = "AllBeta";

impl Gate {
    const ALL: [Self; 5] = [
        Self::Failover,
        Self::FederatedQuotaEnforcement,
        Self::PropagateDeps,
        Self::PropagationPolicyPreemption,
        Self::StatefulFailoverInjection,
    ];

    fn name(self) -> String {
        format!("{self:?}")
    }

    /// The switch for every gate of the same maturity.
    fn family(self) -> &'static str {
        match self {
            Self::Failover | Self::PropagateDeps => ALL_BETA,
            Self::FederatedQuotaEnforcement
            | Self::PropagationPolicyPreemption
            | Self::StatefulFailoverInjection => ALL_ALPHA,
        }
    }
}

/// The feature gates that are on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gates(u8);

impl Default for Gates {
    fn default() -> Self {
        Self(0).with(Gate::PropagateDeps, true).with(Gate::FederatedQuotaEnforcement, true)
    }
}

impl Gates {
    pub fn has(self, gate: Gate) -> bool {
        self.0 & 1 << gate as u8 != 0
    }

    #[must_use]
    pub fn with(self, gate: Gate, on: bool) -> Self {
        let bit = 1 << gate as u8;
        Self(if on { self.0 | bit } else { self.0 & !bit })
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidGates {
    #[error("{0:?} is not NAME=true or NAME=false")]
    Malformed(String),
    #[error("there is no gate {0:?}; these exist: {names}", names = Gate::ALL.map(Gate::name).join(", "))]
    Unknown(String),
}

impl FromStr for Gates {
    type Err = InvalidGates;

    fn from_str(list: &str) -> Result<Self, InvalidGates> {
        let mut asked = BTreeMap::new();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let switch = item.split_once('=').and_then(|(name, value)| {
                Some((name.trim(), value.trim().to_ascii_lowercase().parse::<bool>().ok()?))
            });
            let (name, on) = switch.ok_or_else(|| InvalidGates::Malformed(item.into()))?;
            if !Gate::ALL.iter().any(|gate| name == gate.name() || name == gate.family()) {
                return Err(InvalidGates::Unknown(name.into()));
            }
            asked.insert(name, on);
        }
        Ok(Gate::ALL.into_iter().fold(Self::default(), |gates, gate| {
            let on = asked.get(gate.name().as_str()).or(asked.get(gate.family()));
            on.map_or(gates, |on| gates.with(gate, *on))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(list: &str) -> Result<Vec<Gate>, InvalidGates> {
        let gates: Gates = list.parse()?;
        Ok(Gate::ALL.into_iter().filter(|gate| gates.has(*gate)).collect())
    }

    #[test]
    fn a_named_gate_wins_over_its_family_and_its_default() {
        assert_eq!(on(""), Ok(vec![Gate::FederatedQuotaEnforcement, Gate::PropagateDeps]));
        assert_eq!(
            on("PropagateDeps=false, AllBeta=True, AllAlpha=false"),
            Ok(vec![Gate::Failover])
        );
        assert_eq!(on("AllAlpha=true,AllBeta=true"), Ok(Gate::ALL.into()));
        assert_eq!(on("Failover"), Err(InvalidGates::Malformed("Failover".into())));
        assert_eq!(on("Other=true"), Err(InvalidGates::Unknown("Other".into())));
    }
}
