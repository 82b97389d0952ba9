//! Reading each copy and its pods from its member. A stored report could be out of date, so that is
//! done before replicas are released or put at risk, and before a move or a stage ends.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::Work;
use jiff::Timestamp;

use super::workload::Workload;
use super::{Answer, Inquiry, Question};
use crate::facts::Facts;
use crate::work::census::Census;
use crate::work::holding::Holding;

/// A question for each copy that the hub can look at.
pub(super) fn looks(
    facts: &dyn Facts,
    workload: &Workload,
    move_began: Timestamp,
) -> Vec<(String, Question)> {
    let look = |(work, held): (&Work, &Holding)| {
        let is_staying = !held.leaving && !held.is_spare;
        let census = Inquiry::Census { is_sized: held.is_sized, move_began };
        (
            held.cluster.clone(),
            Question::about(work, if is_staying { census } else { Inquiry::Object }),
        )
    };
    workload
        .copies()
        .filter(|(_, held)| !facts.member(&held.cluster).has_karmadas_agent())
        .map(look)
        .collect()
}

/// Replaces the reports in `holdings` with what the members have just answered. Returns whether to
/// look again soon, because something may change without causing a new report.
pub(super) fn confirm(
    facts: &dyn Facts,
    workload: &Workload,
    answers: Vec<(String, Answer)>,
    holdings: &mut [Holding],
    unreachable: &mut BTreeSet<String>,
) -> bool {
    let mut answers = BTreeMap::from_iter(answers);
    let mut is_unsettled = false;
    for held in holdings {
        let has_answered = match answers.remove(&held.cluster) {
            Some(Answer::Look(look)) => {
                held.observe(look.object.as_ref(), workload.template.rules());
                held.census = look.census.unwrap_or_else(|why| {
                    held.misread = Some(format!("its pods cannot be read: {why}"));
                    Census::unknown()
                });
                true
            }
            Some(_) => false,
            // Only its agent can look into a Pull member, so the agent's report must do.
            None => facts.member(&held.cluster).is_reachable(),
        };
        is_unsettled |= !has_answered || held.is_unsettled();
        if has_answered {
            unreachable.remove(&held.cluster);
        } else {
            unreachable.insert(held.cluster.clone());
        }
    }
    is_unsettled
}
