//! Whether a namespace's quotas have room for one workload's increase.

use std::cmp::Reverse;
use std::sync::Arc;

use evenkeel_api::{FederatedQuota, Quantity, Resources};

use super::{Usage, keys};
use crate::binding::conditions::QUOTA_EXCEEDED;
use crate::binding::history::Refusal;
use crate::object::meta;

/// A namespace's quotas, as one workload finds them.
pub(crate) struct Budget<'a> {
    quotas: &'a [Arc<FederatedQuota>],
    /// By the other workloads.
    used: Resources,
    /// Those that wait and have a higher priority, the highest first.
    ahead: Vec<Usage>,
}

/// An increase that a quota has no room for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Shortfall {
    /// About the first limit that it would pass.
    message: String,
    /// The whole increase.
    pub(crate) wanted: Resources,
}

impl<'a> Budget<'a> {
    pub(crate) fn new(
        quotas: &'a [Arc<FederatedQuota>],
        others: impl IntoIterator<Item = Usage>,
        priority: i32,
    ) -> Self {
        let (mut used, mut ahead) = (Resources::default(), Vec::new());
        for usage in others {
            used.add(&usage.used);
            ahead.extend((usage.priority > priority && !usage.wanted.is_empty()).then_some(usage));
        }
        ahead.sort_by_key(|it| Reverse(it.priority));
        Self { quotas, used, ahead }
    }

    /// What `to` has more of than `from`.
    pub(crate) fn increase(from: &Resources, to: &Resources) -> Resources {
        let differences = to.iter().map(|(name, amount)| (name, amount - from.get(name)));
        differences.filter(|(_, more)| *more > Quantity::ZERO).collect()
    }

    /// Judges `more` for a workload that has `own`. Only what grows is judged, so a namespace that
    /// is over a limit can shrink by steps.
    pub(crate) fn allow(&self, own: &Resources, more: &Resources) -> Result<(), Shortfall> {
        let (mut used, mut kept) = (self.used.clone(), Resources::default());
        used.add(own);
        // Nothing is kept for one that does not fit, or it could idle the whole quota for good.
        for Usage { wanted, .. } in &self.ahead {
            if self.shortfall(&used, &kept, wanted).is_none() {
                kept.add(wanted);
            }
        }
        self.shortfall(&used, &kept, more).map_or(Ok(()), Err)
    }

    fn shortfall(
        &self,
        used: &Resources,
        kept: &Resources,
        wanted: &Resources,
    ) -> Option<Shortfall> {
        self.quotas.iter().find_map(|quota| {
            quota.spec.overall.iter().find_map(|(key, limit)| {
                let name = keys::counted_as(key)?;
                let [used, kept, more] = [used, kept, wanted].map(|amounts| amounts.get(&name));
                if more.is_zero() || used + kept + more <= limit {
                    return None;
                }
                let mut message = format!(
                    "the FederatedResourceQuota {} has too little {key}: \
                     it needs {more} more, with {used} of {limit} in use",
                    meta::name(&quota.metadata)
                );
                if !kept.is_zero() {
                    message += &format!(" and {kept} kept for a higher priority");
                }
                Some(Shortfall { message, wanted: wanted.clone() })
            })
        })
    }
}

impl From<&Shortfall> for Refusal {
    fn from(shortfall: &Shortfall) -> Self {
        Self { reason: QUOTA_EXCEEDED.into(), message: shortfall.to_string() }
    }
}
