//! The keys of labels, annotations, finalizers and taints.

pub mod label {
    pub const POLICY_ID: &str = "propagationpolicy.karmada.io/permanent-id";
    pub const CLUSTER_POLICY_ID: &str = "clusterpropagationpolicy.karmada.io/permanent-id";
    pub const BINDING_ID: &str = "resourcebinding.karmada.io/permanent-id";
    pub const CLUSTER_BINDING_ID: &str = "clusterresourcebinding.karmada.io/permanent-id";
    pub const WORK_ID: &str = "work.karmada.io/permanent-id";
    /// `true` on every member object that the hub owns.
    pub const MANAGED: &str = "karmada.io/managed";
    /// `true` on objects that the control plane makes for itself.
    pub const SYSTEM: &str = "karmada.io/system";
    pub const DEPENDED_BY_PREFIX: &str = "resourcebinding.karmada.io/depended-by-";
    pub const RETAIN_REPLICAS: &str = "resourcetemplate.karmada.io/retain-replicas";
    pub const DELETION_PROTECTED: &str = "resourcetemplate.karmada.io/deletion-protected";
    pub const SKIP_AUTO_PROPAGATION: &str = "namespace.karmada.io/skip-auto-propagation";
    /// On a Secret in the system namespace: the number of the revision that it holds.
    pub const REVISION: &str = "evenkeel.io/revision";
    /// On a Secret in an execution namespace: it carries an errand for the member's agent.
    pub const ERRAND: &str = "evenkeel.io/errand";
    /// On an agent's event: the hub is to repeat it about its `related` object.
    pub const RELAY: &str = "evenkeel.io/relay";
    /// On a Work: the FederatedResourceQuota whose static assignment it carries.
    pub const QUOTA_NAME: &str = "federatedresourcequota.karmada.io/name";
    pub const QUOTA_NAMESPACE: &str = "federatedresourcequota.karmada.io/namespace";
    /// On a ClusterProfile: who publishes it.
    pub const CLUSTER_MANAGER: &str = "x-k8s.io/cluster-manager";
}

pub mod annotation {
    pub const POLICY_NAME: &str = "propagationpolicy.karmada.io/name";
    pub const POLICY_NAMESPACE: &str = "propagationpolicy.karmada.io/namespace";
    pub const CLUSTER_POLICY_NAME: &str = "clusterpropagationpolicy.karmada.io/name";
    pub const APPLIED_PLACEMENT: &str = "policy.karmada.io/applied-placement";
    pub const APPLIED_OVERRIDES: &str = "policy.karmada.io/applied-overrides";
    pub const APPLIED_CLUSTER_OVERRIDES: &str = "policy.karmada.io/applied-cluster-overrides";
    pub const BINDING_NAME: &str = "resourcebinding.karmada.io/name";
    pub const BINDING_NAMESPACE: &str = "resourcebinding.karmada.io/namespace";
    pub const DEPENDENCIES: &str = "resourcebinding.karmada.io/dependencies";
    pub const CLUSTER_BINDING_NAME: &str = "clusterresourcebinding.karmada.io/name";
    pub const WORK_NAME: &str = "work.karmada.io/name";
    pub const WORK_NAMESPACE: &str = "work.karmada.io/namespace";
    pub const CONFLICT_RESOLUTION: &str = "work.karmada.io/conflict-resolution";
    pub const TEMPLATE_UID: &str = "resourcetemplate.karmada.io/uid";
    pub const TEMPLATE_GENERATION: &str = "resourcetemplate.karmada.io/generation";
    pub const MANAGED_LABELS: &str = "resourcetemplate.karmada.io/managed-labels";
    pub const MANAGED_ANNOTATIONS: &str = "resourcetemplate.karmada.io/managed-annotations";

    pub const MOVE: &str = "evenkeel.io/move";
    pub const SCHEDULING: &str = "evenkeel.io/scheduling";
    pub const TEMPLATE_DIGEST: &str = "evenkeel.io/template-digest";
    /// On a template: its digest when a lazy policy claimed it. It is propagated once that changes.
    pub const AWAITS_EDIT: &str = "evenkeel.io/awaits-edit";
    /// On a Work: the size that the pass chose for its copy, before overrides.
    pub const REPLICAS: &str = "evenkeel.io/replicas";
    /// On a Work: an override or a script has given its manifest another size than `REPLICAS`.
    pub const SIZE_OVERRIDDEN: &str = "evenkeel.io/size-overridden";
    /// On a Work for Karmada's agent: a script or a webhook judges the copy's health.
    pub const CUSTOM_HEALTH: &str = "evenkeel.io/custom-health";
    /// On a manifest: an order to resize a retained copy, carried out once.
    pub const RESIZE: &str = "evenkeel.io/resize";
    /// On a template: its retain-replicas label is the marker's, not the user's.
    pub const RETAINED_FOR_AUTOSCALER: &str = "evenkeel.io/retained-for-autoscaler";
    /// On a Cluster: Evenkeel's own agent serves it, with these settings.
    pub const AGENT: &str = "evenkeel.io/agent";
    /// On an agent's Lease: how its member stands.
    pub const AGENT_NOTE: &str = "evenkeel.io/agent-note";
    /// On the Lease of Karmada's agent: `join` is stopping that, and ours may follow it.
    pub const RETIRED: &str = "evenkeel.io/retired";
    /// On a Work for Evenkeel's agent: what its binding says, which the agent may not read.
    pub const BRIEFING: &str = "evenkeel.io/briefing";
    /// On one Work and one binding, for a moment: a new leader is waiting to see its own write.
    pub const CATCHING_UP: &str = "evenkeel.io/catching-up";
    /// On the leader's Lease: the version of its program.
    pub const VERSION: &str = "evenkeel.io/version";
    /// On a Work: Karmada's agent applies it.
    pub const PULLED: &str = "evenkeel.io/pulled";
    /// On a Pull member's Work that was edited while its agent was down or suspended.
    pub const UNDELIVERED: &str = "evenkeel.io/undelivered";
    /// On a copy: the names of the fields that the hub has set in it.
    pub const MANAGED_FIELDS: &str = "evenkeel.io/managed-fields";
    /// On a Service's Work: the node ports that the hub's API server allocated, which are not sent.
    pub const DRAWN_PORTS: &str = "evenkeel.io/drawn-ports";
    /// On a ServiceAccount's copy: the Secrets that the hub named in it, unlike the member's own.
    pub const SENT_SECRETS: &str = "evenkeel.io/sent-secrets";
    pub const UNHEALTHY_SINCE: &str = "evenkeel.io/unhealthy-since";
    /// On a Job's manifest: its part of the completions, before overrides.
    pub const COMPLETIONS: &str = "evenkeel.io/completions";
    /// On a binding: the last reports of the finished copies that have been removed.
    pub const FINISHED: &str = "evenkeel.io/finished";
    pub const MAX_SURGE: &str = "evenkeel.io/max-surge";
    pub const MAX_UNAVAILABLE: &str = "evenkeel.io/max-unavailable";
    pub const MOVE_STRATEGY: &str = "evenkeel.io/move-strategy";
    pub const RELEASE_DELAY: &str = "evenkeel.io/release-delay";
    pub const MOVABLE: &str = "evenkeel.io/movable";
    pub const DIVISIBLE: &str = "evenkeel.io/divisible";
    /// On a FederatedHPA: which metrics to sum over the members, and of which to take the highest.
    pub const METRIC_AGGREGATION: &str = "evenkeel.io/metric-aggregation";
    /// On a binding: the replicas that its workload ran before its kind could be divided, and keeps.
    pub const CARRYOVER: &str = "evenkeel.io/carryover";
    /// On a manifest: the paths of its kind's `scale` subresource, if it is counted by those.
    pub const SCALE: &str = "evenkeel.io/scale";
    /// On a binding: which customizations, webhooks or subresource answer for its object.
    pub const RULES: &str = "evenkeel.io/rules";
    /// On a binding: what about its workload decides how it may move.
    pub const TRAITS: &str = "evenkeel.io/traits";
    /// On a binding: what its pods need of a node or a quota, beyond what its spec says.
    pub const PODS: &str = "evenkeel.io/pods";
    /// On a binding: what its namespace's quotas have admitted of its workload, and what waits.
    pub const QUOTA: &str = "evenkeel.io/quota";
    /// On a ClusterProfile: the keys of the labels that it has from its Cluster.
    pub const COPIED_LABELS: &str = "evenkeel.io/copied-labels";
    /// On a binding: its pods' labels, for the Services and budgets that select them.
    pub const POD_LABELS: &str = "evenkeel.io/pod-labels";
    /// On a Work: why its copy is to go. Without it, deleting a binding's Work costs no copy.
    pub const REMOVAL: &str = "evenkeel.io/removal";
    /// On a Work: the copies that it had under other names, and has yet to remove.
    pub const FORMER_COPIES: &str = "evenkeel.io/former-copies";
    /// On a Work: what owned the pods of its custom resource when that was deleted.
    pub const POD_OWNERS: &str = "evenkeel.io/pod-owners";
    /// On a member's namespace or CRD: the hub made it, left it, and may take it back.
    pub const HANDED_OVER: &str = "evenkeel.io/handed-over";
    /// On a Cluster: its copies are removed when it leaves, and not handed over.
    pub const REMOVE_COPIES: &str = "evenkeel.io/remove-copies";
    /// On the leader's Lease: what its flags keep from being propagated.
    pub const EXCLUSIONS: &str = "evenkeel.io/exclusions";
    /// On a Work: the Secret beside it that holds its content.
    pub const CONTENT: &str = "evenkeel.io/content";
    pub const IMMUTABLE: &str = "evenkeel.io/immutable";
    pub const PAUSED: &str = "evenkeel.io/paused";
    pub const ABORTED: &str = "evenkeel.io/aborted";
    /// On a rebalancer: the run of the RebalancePolicy that created it.
    pub const RUN: &str = "evenkeel.io/run";

    /// On a workload or its policy: the name of its RolloutPolicy.
    pub const ROLLOUT: &str = "evenkeel.io/rollout";
    /// On a binding: its workload's revisions, and which cluster has which.
    pub const RELEASE: &str = "evenkeel.io/release";
    /// On a binding: the stages that may open, each as `REVISION/STAGE`.
    pub const APPROVED: &str = "evenkeel.io/approved";
    /// On a binding: a failed revision that is to be tried again.
    pub const RETRIED: &str = "evenkeel.io/retried";
    /// On a binding: a revision that need not wait for the budget.
    pub const IGNORE_BUDGET: &str = "evenkeel.io/ignore-budget";
    /// On a Work: the number of the revision that it was made from.
    pub const REVISION: &str = "evenkeel.io/revision";
    /// On a Work: it has gone back to that revision from a later one.
    pub const RESTORED: &str = "evenkeel.io/restored";
    /// In a pod template: the revision in which its configuration last changed.
    pub const CONFIG_REVISION: &str = "evenkeel.io/config-revision";
    /// On a workload, and from there on its binding: the objects that are to have its weights.
    pub const TRAFFIC: &str = "evenkeel.io/traffic";
    /// Beside that: how those objects name a cluster's backend.
    pub const TRAFFIC_BACKEND: &str = "evenkeel.io/traffic-backend";
}

pub mod finalizer {
    pub const POLICY: &str = "karmada.io/propagation-policy-controller";
    pub const CLUSTER_POLICY: &str = "karmada.io/cluster-propagation-policy-controller";
    pub const BINDING: &str = "karmada.io/binding-controller";
    pub const CLUSTER_BINDING: &str = "karmada.io/cluster-resource-binding-controller";
    pub const DEPENDENCIES: &str = "karmada.io/binding-dependencies-distributor";
    pub const WORK: &str = "karmada.io/execution-controller";
    /// On a Pull member's Work that is going: its pods may outlast the agent's own finalizer.
    pub const PODS_ENDING: &str = "evenkeel.io/pods-ending";
    pub const CLUSTER: &str = "karmada.io/cluster-controller";
}

pub mod taint {
    /// The cluster's Ready condition is False.
    pub const NOT_READY: &str = "cluster.karmada.io/not-ready";
    /// The cluster's Ready condition is Unknown.
    pub const UNREACHABLE: &str = "cluster.karmada.io/unreachable";
    /// The cluster has not been Ready for `--failover-after`.
    pub const FAILED: &str = "evenkeel.io/failed";
    /// The cluster is cordoned.
    pub const UNSCHEDULABLE: &str = "cluster.karmada.io/unschedulable";
    /// Everything that has somewhere else to go leaves the cluster, by safe moves.
    pub const DRAINING: &str = "evenkeel.io/draining";
}
