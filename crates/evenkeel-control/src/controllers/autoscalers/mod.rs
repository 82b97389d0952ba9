//! FederatedHPAs and CronFederatedHPAs. Each writes its target's count on the hub, and the pass does
//! the rest.

mod by_clock;
mod by_load;
mod target;

use std::sync::Arc;

use evenkeel_api::ObjectKey;
use evenkeel_runtime::{Queue, RetryLimits, Tenant};

pub(super) use self::by_clock::CronAutoscalers;
pub(super) use self::by_load::Autoscalers;

const WORKERS: usize = 8;
/// A run that waits for a silent member stops counting as a worker, but still counts here.
const MOST_FOR_A_NAMESPACE: usize = 64;

fn queue(name: &'static str, retries: RetryLimits) -> Arc<Queue<ObjectKey>> {
    Queue::shared(name, retries, MOST_FOR_A_NAMESPACE, |key: &ObjectKey| Tenant::of(&key.namespace))
}
