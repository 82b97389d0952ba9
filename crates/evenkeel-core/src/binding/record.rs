//! The one thing that a move stores: the binding's `evenkeel.io/move` annotation.

use std::collections::BTreeSet;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, MoveOptions, TargetCluster};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::binding::resize::ResizeOrder;
use crate::object::meta;

/// A move under way: copies are on their way to the binding's placement, and old replicas are
/// released only as the receivers bring new ones up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveRecord {
    /// The placement when the move began.
    pub from: Vec<TargetCluster>,
    /// Every cluster whose share has been raised since. The move waits for their replicas.
    pub receivers: BTreeSet<String>,
    pub since: Timestamp,
    /// Absent when the cause was not a rebalancer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Mover>,
    /// Every copy has its final size, and the move only waits for old pods to end. That may take an
    /// hour, so the move stops setting sizes, and autoscalers have their counts back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_released: bool,
}

/// The rebalancer that asked for a move. Its budgets are kept here, to outlast it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mover {
    pub name: String,
    pub uid: String,
    #[serde(flatten)]
    pub options: MoveOptions,
}

impl MoveRecord {
    pub fn of(binding: &Binding) -> Option<Self> {
        let text = meta::annotation(&binding.metadata, annotation::MOVE)?;
        // A record that has been mangled still means a move: wait for every cluster.
        let cautious = || Self {
            receivers: binding.spec.clusters.iter().map(|target| target.name.clone()).collect(),
            ..Self::default()
        };
        Some(serde_json::from_str(text).unwrap_or_else(|_| cautious()))
    }

    /// The record of a move that still sets its copies' sizes.
    pub(crate) fn resizing(binding: &Binding) -> Option<Self> {
        Self::of(binding).filter(|record| !record.is_released)
    }

    pub fn release(self, binding: &mut Binding) {
        Self { is_released: true, ..self }.store(binding);
    }

    pub(crate) fn store(&self, binding: &mut Binding) {
        meta::set_json_annotation(&mut binding.metadata, annotation::MOVE, self);
    }

    pub fn clear(binding: &mut Binding) {
        meta::set_annotation(&mut binding.metadata, annotation::MOVE, None);
    }

    /// An order to give a retained copy `size` replicas. A member carries each order out once.
    pub(crate) fn resize_order(&self, size: i32) -> ResizeOrder {
        ResizeOrder::new(size, self.since)
    }
}
