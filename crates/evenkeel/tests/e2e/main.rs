//! End-to-end tests on real Kubernetes API servers. They are one binary so that they share a lab.
#![cfg(test)]

mod harness;

mod admission;
mod autoscaling;
mod clusters;
mod commands;
mod commands_drain;
mod cost;
mod customizations;
mod demo;
mod dependencies;
mod examples;
mod failover;
mod kinds;
mod kubelet;
mod lab;
mod membership;
mod meter;
mod moves;
mod propagation;
mod rebalance_policies;
mod rebalancer;
mod snapshots;
mod staging;
