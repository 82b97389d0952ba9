//! The two kinds of simulated member that a story can have.

use evenkeel_api::Work;
use serde_json::Value;

use crate::testing::rolling::{self, RollingMember};
use crate::testing::simulated::{SimulatedKind, SimulatedMember};
use crate::work::census::Census;

pub(super) trait Member: Sized {
    fn named(name: &'static str) -> Self;
    fn work(&mut self) -> &mut Option<Work>;
    /// One second of its controllers, each a step behind the one before. A pod a second becomes ready.
    fn steps(is_broken: bool) -> Vec<fn(&mut Self)>;
    fn serving(&self) -> i32;
    fn running(&self) -> i32;
    fn object(&self) -> Option<Value>;
    fn census(&self) -> Option<Census>;
    fn has_bad_image(&self) -> bool {
        false
    }
}

impl Member for SimulatedMember {
    fn named(name: &'static str) -> Self {
        Self::new(name, SimulatedKind::Deployment, false)
    }

    fn work(&mut self) -> &mut Option<Work> {
        &mut self.work
    }

    fn steps(is_broken: bool) -> Vec<fn(&mut Self)> {
        vec![
            Self::deliver_report,
            Self::end_pods,
            if is_broken { |_| {} } else { Self::start_pod },
            Self::begin_replica_set_sync,
            Self::finish_replica_set_sync,
            Self::sync,
            Self::apply,
            Self::take_report,
        ]
    }

    fn serving(&self) -> i32 {
        self.serving()
    }

    fn running(&self) -> i32 {
        self.running()
    }

    fn object(&self) -> Option<Value> {
        self.object()
    }

    fn census(&self) -> Option<Census> {
        self.census()
    }
}

impl Member for RollingMember {
    fn named(_: &'static str) -> Self {
        Self::default()
    }

    fn work(&mut self) -> &mut Option<Work> {
        &mut self.work
    }

    fn steps(is_broken: bool) -> Vec<fn(&mut Self)> {
        let start_pod = if is_broken { |_: &mut _| {} } else { Self::start_pod };
        vec![Self::deliver_report, start_pod, Self::sync, Self::apply, Self::take_report]
    }

    fn serving(&self) -> i32 {
        self.count(|pod| pod.is_ready)
    }

    fn running(&self) -> i32 {
        self.count(|_| true)
    }

    fn object(&self) -> Option<Value> {
        self.object()
    }

    fn census(&self) -> Option<Census> {
        None
    }

    fn has_bad_image(&self) -> bool {
        self.pods.iter().any(|pod| rolling::image(&pod.template).starts_with("bad"))
    }
}
