//! How long a failed item waits.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Tenant;

/// A retry waits for the larger of its own exponential delay and a token bucket that its tenant shares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryLimits {
    pub base_delay: Duration,
    pub max_delay: Duration,
    pub per_second: u32,
    pub burst: u32,
}

impl Default for RetryLimits {
    fn default() -> Self {
        Self {
            base_delay: Duration::from_millis(5),
            max_delay: Duration::from_secs(1000),
            per_second: 10,
            burst: 100,
        }
    }
}

pub(crate) struct Backoff {
    limits: RetryLimits,
    buckets: HashMap<Tenant, TokenBucket>,
}

impl Backoff {
    pub(crate) fn new(limits: RetryLimits) -> Self {
        Self { limits, buckets: HashMap::new() }
    }

    pub(crate) fn delay(&mut self, tenant: Tenant, earlier_failures: u32) -> Duration {
        let doubled =
            (0..earlier_failures.min(128)).fold(self.limits.base_delay, |d, _| d.saturating_mul(2));
        if self.buckets.len() == self.buckets.capacity() {
            self.buckets.retain(|_, bucket| bucket.full_at > Instant::now());
        }
        let full = || TokenBucket::new(self.limits.per_second, self.limits.burst);
        doubled
            .min(self.limits.max_delay)
            .max(self.buckets.entry(tenant).or_insert_with(full).take())
    }
}

pub(crate) struct TokenBucket {
    refill: Duration,
    capacity: Duration,
    /// When every token taken so far will have been replaced.
    full_at: Instant,
}

impl TokenBucket {
    pub(crate) fn new(per_second: u32, burst: u32) -> Self {
        let refill = Duration::from_secs(1) / per_second.max(1);
        Self { refill, capacity: refill.saturating_mul(burst), full_at: Instant::now() }
    }

    /// Takes the next token, and returns how long until it may be used.
    pub(crate) fn take(&mut self) -> Duration {
        let now = Instant::now();
        self.full_at = self.full_at.max(now) + self.refill;
        (self.full_at - now).saturating_sub(self.capacity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_items_delay_doubles_from_5_ms_to_1000_s() {
        let mut backoff = Backoff::new(RetryLimits::default());
        let delays = [0, 1, 2, 17, 18, u32::MAX]
            .map(|failures| backoff.delay(Tenant::default(), failures).as_millis());
        assert_eq!(delays, [5, 10, 20, 655_360, 1_000_000, 1_000_000]);
    }

    #[tokio::test(start_paused = true)]
    async fn past_a_burst_of_100_retries_come_at_10_a_second() {
        let mut backoff = Backoff::new(RetryLimits::default());
        let delays: Vec<_> =
            (0..103).map(|_| backoff.delay(Tenant::default(), 0).as_millis()).collect();
        assert_eq!(delays[..100], [5; 100]);
        assert_eq!(delays[100..], [100, 200, 300]);
        assert_eq!(
            backoff.delay(Tenant::default(), 10).as_millis(),
            5120,
            "the larger of the two applies"
        );
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(backoff.delay(Tenant::default(), 0).as_millis(), 5, "the bucket refills");
    }
}
