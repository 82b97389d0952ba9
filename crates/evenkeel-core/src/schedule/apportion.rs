//! Proportional division by the Sainte-Laguë (Webster) rule.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use evenkeel_api::names::fnv1a32;

/// Which name wins an exact tie. It varies by template, so remainders do not pile up in one place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TieBreak {
    SmallerName,
    LargerName,
}

impl TieBreak {
    pub(crate) fn for_template(uid: &str) -> Self {
        if !uid.is_empty() && fnv1a32(uid) % 2 == 1 { Self::LargerName } else { Self::SmallerName }
    }
}

/// Divides `amount` among named weights, and returns the shares in the same order.
///
/// The result is that of handing out one replica at a time to the greatest
/// `weight / (2 × received + 1)`. A party without a positive weight gets nothing.
pub(crate) fn apportion(amount: i64, parties: &[(&str, i64)], tie_break: TieBreak) -> Vec<i64> {
    let total: i128 = parties.iter().map(|&(_, weight)| i128::from(weight.max(0))).sum();
    if total == 0 {
        return vec![0; parties.len()];
    }
    // The rule rounds each party's part of some total that is within half the number of parties
    // of `amount`. So each is sure of its part of `certain`, rounded down, and at most two
    // replicas per party remain to be handed out singly.
    let certain = i128::from((amount - parties.len() as i64).max(0));
    let mut shares: Vec<i64> = (parties.iter())
        .map(|&(_, weight)| (i128::from(weight.max(0)) * certain / total) as i64)
        .collect();

    let mut bids: BinaryHeap<Bid> = (parties.iter().zip(&mut shares))
        .filter(|((_, weight), _)| *weight > 0)
        .map(|(&(name, weight), received)| Bid::new(name, weight, received, tie_break))
        .collect();
    let handed_out: i64 = bids.iter().map(|bid| *bid.received).sum();
    for _ in handed_out..amount {
        if let Some(mut strongest) = bids.peek_mut() {
            strongest.grant();
        }
    }
    shares
}

/// A party's bid for the next replica. The strongest is the greatest.
struct Bid<'a> {
    name: &'a str,
    weight: i64,
    received: &'a mut i64,
    quotient: f64,
    tie_break: TieBreak,
}

impl<'a> Bid<'a> {
    fn new(name: &'a str, weight: i64, received: &'a mut i64, tie_break: TieBreak) -> Self {
        Self { name, weight, quotient: quotient(weight, *received), received, tie_break }
    }

    fn grant(&mut self) {
        *self.received += 1;
        self.quotient = quotient(self.weight, *self.received);
    }
}

/// In floating point, because Karmada's ties are those of the rounded quotients.
fn quotient(weight: i64, received: i64) -> f64 {
    weight as f64 / (2 * received + 1) as f64
}

impl Ord for Bid<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.quotient.total_cmp(&other.quotient))
            .then_with(|| (*other.received).cmp(self.received))
            .then_with(|| match self.tie_break {
                TieBreak::SmallerName => other.name.cmp(self.name),
                TieBreak::LargerName => self.name.cmp(other.name),
            })
    }
}

impl PartialOrd for Bid<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Bid<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Bid<'_> {}
