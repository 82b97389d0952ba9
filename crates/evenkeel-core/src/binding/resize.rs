//! How a move changes the size of a copy whose count a member's autoscaler owns.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

/// An order to give a retained copy a size once, after which its autoscaler has the count again.
///
/// It is stored as `SIZE@TIME` in the manifest's `evenkeel.io/resize` annotation. The annotation
/// reaches the copy in the same write as the size, so an order that the copy has is carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResizeOrder {
    size: i32,
    /// When the move began, which tells its orders from another move's for the same size. It stays
    /// text because orders are compared by their spelling, and nothing reads it as a time.
    since: String,
}

impl ResizeOrder {
    /// The order for `size` replicas in the move that began at `since`.
    pub fn new(size: i32, since: Timestamp) -> Self {
        Self { size, since: since.to_string() }
    }

    /// The number of replicas that is ordered.
    pub fn size(&self) -> i32 {
        self.size
    }
}

/// The text is not a [`ResizeOrder`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an order to resize must have the form SIZE@TIME")]
pub struct MalformedOrder;

impl fmt::Display for ResizeOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.size, self.since)
    }
}

impl FromStr for ResizeOrder {
    type Err = MalformedOrder;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (size, since) = text.split_once('@').ok_or(MalformedOrder)?;
        Ok(Self { size: size.parse().map_err(|_| MalformedOrder)?, since: since.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_keeps_its_stored_spelling() {
        for (size, since, stored) in [
            (4, "2025-01-02T03:04:05Z", "4@2025-01-02T03:04:05Z"),
            (0, "2025-01-02T03:04:05.25Z", "0@2025-01-02T03:04:05.25Z"),
        ] {
            let order = ResizeOrder::new(size, since.parse().unwrap());
            assert_eq!(order.to_string(), stored);
            assert_eq!(stored.parse(), Ok(order));
        }
    }

    #[test]
    fn only_the_size_must_be_readable() {
        assert_eq!("4@then".parse().map(|order: ResizeOrder| order.size()), Ok(4));
        for text in ["", "4", "@then", "four@then", "4294967296@then"] {
            assert_eq!(text.parse::<ResizeOrder>(), Err(MalformedOrder), "{text}");
        }
    }
}
