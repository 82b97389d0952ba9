//! `evenkeel run`: the control plane and its webhook server.

mod autoscaling;
mod election;
mod evictions;
mod serving;

use std::time::Duration;

use evenkeel_api::{MoveStrategy, duration};
use evenkeel_control::{ControlPlane, Options, election};
use evenkeel_core::admission::AdmissionSettings;
use evenkeel_core::claim::exclusions::{ApiPattern, Exclusions, NamespacePattern};
use evenkeel_core::claim::gates::Gates;
use evenkeel_core::cluster::Thresholds;
use evenkeel_core::facts::{Controllers, EventLevel, Settings};
use evenkeel_core::report::status::DuplicatedStatus;
use evenkeel_member::probe::Probing;
use evenkeel_ops::install;
use evenkeel_runtime::{Client, Election, RetryLimits};
use evenkeel_server::proxy::route;
use evenkeel_server::{renewal, webhook};
use futures::future::OptionFuture;
use tokio::runtime::{Builder, Runtime};

use self::autoscaling::Autoscaling;
use self::election::Replicas;
use self::evictions::Evictions;
use self::serving::Serving;
use crate::access::HubAccess;
use crate::daemon;
use crate::logging::Logging;
use crate::switch::Switch;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Controllers to switch: namespace, workloadRebalancer, federatedHorizontalPodAutoscaler,
    /// cronFederatedHorizontalPodAutoscaler, hpaScaleTargetMarker, deploymentReplicasSyncer,
    /// federatedResourceQuotaSync, federatedResourceQuotaStatus, federatedResourceQuotaEnforcement
    /// and remedy. * is all of them; -NAME turns one off
    #[arg(long, value_name = "LIST", default_value = "*", allow_hyphen_values = true)]
    controllers: Controllers,
    /// NAME=BOOL pairs for PropagateDeps and FederatedQuotaEnforcement (both on by default),
    /// PropagationPolicyPreemption, Failover and StatefulFailoverInjection
    #[arg(long, value_name = "LIST", default_value = "", hide_default_value = true)]
    feature_gates: Gates,
    /// Safe keeps old replicas until new ones are ready; Immediate resizes every member at once
    #[arg(long, value_name = "STRATEGY", default_value = "Safe")]
    move_strategy: MoveStrategy,
    /// How long a new replica must stay available before an old one is released for it
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    release_delay: Duration,
    /// A move with no progress for this long is reported as stalled
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse_positive)]
    move_deadline: Duration,
    /// What a template shows of whole copies: LeastAdvanced, the counts of the member that is
    /// furthest behind, or Sum, as in Karmada, with which Helm and Flux wait for ever
    #[arg(long, value_name = "COUNTS", default_value = "LeastAdvanced")]
    duplicated_status: DuplicatedStatus,
    /// Refuse any change to the spec of a WorkloadRebalancer
    #[arg(long, switch_with_default = false)]
    immutable_rebalancers: bool,
    /// Namespaces that are never propagated, as regular expressions
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "kube-.*")]
    skipped_propagating_namespaces: Vec<NamespacePattern>,
    /// In a fleet of more members, a namespace goes only to those that get something in it
    #[arg(long, value_name = "MEMBERS", default_value_t = 50)]
    namespaces_everywhere_up_to: usize,
    /// APIs that are never propagated: GROUP, GROUP/VERSION or GROUP/VERSION/KIND,KIND, joined by ;
    #[arg(long, value_name = "LIST", value_delimiter = ';')]
    skipped_propagating_apis: Vec<ApiPattern>,
    /// Which events to write: changes, for warnings and changes of state, or all, which adds
    /// Karmada's event for each success
    #[arg(long, value_name = "LEVEL", default_value = "changes")]
    events: EventLevel,
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    replicas: Replicas,
    #[command(flatten)]
    health: Health,
    #[command(flatten)]
    evictions: Evictions,
    #[command(flatten)]
    autoscaling: Autoscaling,
    #[command(flatten)]
    retries: Retries,
    #[command(flatten)]
    hub: HubAccess,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Member health")]
struct Health {
    /// How often each member is probed
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse_positive)]
    cluster_status_update_frequency: Duration,
    /// How long a member must pass before it is Ready again
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    cluster_success_threshold: Duration,
    /// How long a member must fail before it is not Ready
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    cluster_failure_threshold: Duration,
    /// How long a Pull member's agent may be silent before its readiness is unknown
    #[arg(long, value_name = "DURATION", default_value = "40s", value_parser = duration::parse_positive)]
    cluster_monitor_grace_period: Duration,
}

/// As in Karmada, 0 means the default.
#[derive(clap::Args)]
#[command(next_help_heading = "Retries")]
struct Retries {
    /// The first delay of an item that has failed; it doubles with each failure
    #[arg(long, value_name = "DURATION", default_value = "5ms", value_parser = duration::parse)]
    rate_limiter_base_delay: Duration,
    /// The longest delay of an item that has failed
    #[arg(long, value_name = "DURATION", default_value = "1000s", value_parser = duration::parse)]
    rate_limiter_max_delay: Duration,
    /// Retries per second, for each kind in each namespace
    #[arg(long, value_name = "N", default_value_t = 10)]
    rate_limiter_qps: u32,
    /// Retries that a kind in a namespace may have at once
    #[arg(long, value_name = "N", default_value_t = 100)]
    rate_limiter_bucket_size: u32,
}

impl Retries {
    fn limits(&self) -> RetryLimits {
        fn or<T: Default + PartialEq>(value: T, default: T) -> T {
            if value == T::default() { default } else { value }
        }
        let default = RetryLimits::default();
        RetryLimits {
            base_delay: or(self.rate_limiter_base_delay, default.base_delay),
            max_delay: or(self.rate_limiter_max_delay, default.max_delay),
            per_second: or(self.rate_limiter_qps, default.per_second),
            burst: or(self.rate_limiter_bucket_size, default.burst),
        }
    }
}

impl Args {
    pub(crate) async fn run(mut self) -> anyhow::Result<()> {
        self.logging.start();
        evenkeel_runtime::allow_many_connections();
        self.feature_gates = self.evictions.check(self.feature_gates)?;
        let timing = self.replicas.timing()?;
        let client = self.hub.connect().await?;
        install::refuse_karmada(&client).await?;
        let webhooks = webhook::Server::bind(&client, self.serving.webhook(self.rules())).await?;
        if let Some(kind) = ControlPlane::missing_kind(&client).await? {
            tracing::warn!("waiting for this hub to serve {kind}; run `evenkeel init`");
        }
        let address = webhooks.address()?;
        let mut election =
            timing.map(|timing| election(&client, address, timing, &self.options().settings));
        // The controllers get a thread of their own, so that their backlog delays no admission
        // review and no renewal of the lease.
        let controllers = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let outcome = self.serve(&client, webhooks, election.as_mut(), &controllers).await;
        if let Some(election) = election {
            election.resign().await;
        }
        controllers.shutdown_background();
        outcome
    }

    /// Until a signal, a failure, or the loss of the lease.
    async fn serve(
        &self,
        hub: &Client,
        webhooks: webhook::Server,
        mut election: Option<&mut Election>,
        controllers: &Runtime,
    ) -> anyhow::Result<()> {
        let ending = daemon::ending()?;
        // Before the caches fill, which spares a lone replica a second listing.
        if let Some(election) = &mut election {
            election.stand().await?;
        }
        let plane = {
            let _on_their_thread = controllers.enter();
            let fence = election.as_deref().map(Election::fence);
            ControlPlane::new(hub.sibling().behind(fence), self.options())
        };
        let probes = self.serving.probes(hub.sibling(), plane.metrics(), plane.readiness());
        let folder = self.serving.cert_dir.clone();
        let duties = |hub: Client| async {
            tokio::join!(renewal::run(hub.clone()), route::tend(hub, folder));
        };
        let deposed = OptionFuture::from(election.map(Election::run));
        tokio::select! {
            ended = controllers.spawn(plane.run(duties)) => Ok(ended?),
            // Spawned, so that the port stays bound until the process ends. The port is part of
            // this replica's identity, so a successor that could bind it would take the lease at
            // once.
            served = tokio::spawn(webhooks.serve()) => Ok(served??),
            served = probes => served,
            Some(deposed) = deposed => Err(deposed.into()),
            () = ending => Ok(()),
        }
    }

    fn rules(&self) -> AdmissionSettings {
        AdmissionSettings {
            immutable_rebalancers: self.immutable_rebalancers,
            gates: self.feature_gates,
            evicts_by_taints: self.evictions.by_taints(),
            allows_no_execute_taint_policies: self.evictions.allow_no_execute_taint_policy,
        }
    }

    fn options(&self) -> Options {
        let settings = Settings {
            controllers: self.controllers,
            duplicated_status: self.duplicated_status,
            events: self.events,
            eviction: self.evictions.settings(self.feature_gates),
            between_evictions: self.evictions.between(),
            descheduling_interval: self.evictions.descheduling_interval,
            unschedulable_threshold: self.evictions.unschedulable_threshold,
            exclusions: Exclusions {
                namespaces: self.skipped_propagating_namespaces.clone(),
                apis: self.skipped_propagating_apis.clone(),
            },
            gates: self.feature_gates,
            move_deadline: self.move_deadline,
            move_strategy: self.move_strategy,
            namespaces_everywhere_up_to: self.namespaces_everywhere_up_to,
            release_delay: self.release_delay,
            survey_interval: self.health.cluster_status_update_frequency,
        };
        let probing = Probing {
            interval: self.health.cluster_status_update_frequency,
            thresholds: Thresholds {
                success: self.health.cluster_success_threshold,
                failure: self.health.cluster_failure_threshold,
            },
        };
        Options {
            settings,
            probing,
            agent_grace_period: self.health.cluster_monitor_grace_period,
            failover_after: self.evictions.failover_after(),
            retries: self.retries.limits(),
            scaling: self.autoscaling.settings(),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Run {
        #[command(flatten)]
        args: Args,
    }

    fn limits(flags: &str) -> RetryLimits {
        Run::parse_from(["run"].into_iter().chain(flags.split_whitespace())).args.options().retries
    }

    #[test]
    fn the_rate_limiter_flags_have_karmadas_defaults() {
        let (base_delay, max_delay) = (Duration::from_millis(5), Duration::from_secs(1000));
        let default = RetryLimits { base_delay, max_delay, per_second: 10, burst: 100 };
        assert_eq!(limits(""), default);
        assert_eq!(limits("--rate-limiter-qps=0 --rate-limiter-base-delay=0"), default);

        let flags = "--rate-limiter-base-delay=1s --rate-limiter-max-delay=1m \
                     --rate-limiter-qps=2 --rate-limiter-bucket-size=3";
        let (base_delay, max_delay) = (Duration::from_secs(1), Duration::from_secs(60));
        assert_eq!(limits(flags), RetryLimits { base_delay, max_delay, per_second: 2, burst: 3 });
    }
}
