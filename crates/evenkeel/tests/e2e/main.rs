//! End-to-end tests on real Kubernetes API servers. They are one binary so that they share a lab.
#![cfg(test)]

mod harness;
#[path = "../shared/mod.rs"]
mod shared;

mod admission;
mod adoption;
mod autoscaling;
mod chart;
mod clusters;
mod commands;
mod commands_drain;
mod containers;
mod cost;
mod customizations;
mod demo;
mod dependencies;
mod examples;
mod failover;
mod faults;
mod fleet_autoscaling;
mod interpreters;
mod isolation;
mod kinds;
mod kubelet;
mod lab;
mod limits;
mod membership;
mod meter;
mod monitoring;
mod moves;
mod once;
mod promise;
mod propagation;
mod pull;
mod quotas;
mod reach;
mod rebalance_policies;
mod rebalancer;
mod releases;
mod remedies;
mod removal;
mod replicas;
mod rewind;
mod room;
mod scale;
mod secrets;
mod security;
mod snapshots;
mod staging;
mod statuses;
mod tenants;
mod third_party;
mod tutorial;
mod ui;
mod upgrade;
