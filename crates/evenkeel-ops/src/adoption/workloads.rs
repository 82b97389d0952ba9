//! What adoption would change for the workloads that a quota or a FederatedHPA governs.

use evenkeel_api::{Binding, Cluster, FederatedHpa, FederatedQuota, Kind, ObjectKey, SyncMode};
use evenkeel_core::object::meta;
use evenkeel_core::quota;
use evenkeel_runtime::RawObject;

use super::Finding;

/// The objects that tell something only together.
#[derive(Default)]
pub(super) struct Workloads {
    bindings: Vec<Binding>,
    quotas: Vec<FederatedQuota>,
    autoscalers: Vec<FederatedHpa>,
    clusters: Vec<Cluster>,
}

impl Workloads {
    pub(super) fn take_in(&mut self, kind: Kind, object: &RawObject) {
        match kind {
            Kind::ResourceBinding => self.bindings.extend(object.decode::<Binding>()),
            Kind::FederatedResourceQuota => self.quotas.extend(object.decode::<FederatedQuota>()),
            Kind::FederatedHpa => self.autoscalers.extend(object.decode::<FederatedHpa>()),
            Kind::Cluster => self.clusters.extend(object.decode::<Cluster>()),
            _ => {}
        }
    }

    pub(super) fn gaps(&self) -> impl Iterator<Item = Finding> {
        let overdrawn = self.quotas.iter().filter_map(|it| self.overdrawn(it));
        overdrawn.chain(self.autoscalers.iter().filter_map(|it| self.unmeasured(it)))
    }

    fn overdrawn(&self, quota: &FederatedQuota) -> Option<Finding> {
        let excess = quota::excess(quota, &self.bindings).join(", ");
        let detail = format!(
            "its namespace is over spec.overall ({excess}), so what shrinks could not grow back; \
             raise that, or pass --force and run with --feature-gates=FederatedQuotaEnforcement=false"
        );
        let subject =
            format!("{} {}", Kind::FederatedResourceQuota, ObjectKey::of(&quota.metadata));
        (!excess.is_empty()).then(|| Finding::gap(subject, detail))
    }

    fn unmeasured(&self, autoscaler: &FederatedHpa) -> Option<Finding> {
        let (key, target) =
            (ObjectKey::of(&autoscaler.metadata), &autoscaler.spec.scale_target_ref);
        let bound = ObjectKey::new(&key.namespace, &target.name).binding(&target.kind);
        let binding = self.bindings.iter().find(|it| ObjectKey::of(&it.metadata) == bound)?;
        let pulling = self.clusters.iter().filter(|it| it.spec.sync_mode == SyncMode::Pull);
        let names = pulling.map(|it| meta::name(&it.metadata));
        let silent = Vec::from_iter(names.filter(|name| binding.spec.is_placed_on(name)));
        let effect = match silent.len() {
            0 => return None,
            all if all == binding.spec.clusters.len() => "scales neither up nor down",
            _ => "does not scale down",
        };
        let detail = format!(
            "gets no metrics from Karmada's agent in {}, and {effect} until `evenkeel join --pull` \
             replaces that; pass --force, and replace it right after",
            silent.join(", ")
        );
        Some(Finding::gap(format!("{} {key}", Kind::FederatedHpa), detail))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Of a hub where `web` has two replicas in each of `clusters`.
    fn gaps(clusters: &[&str], most_pods: i32) -> Vec<String> {
        let named = |name: &str, spec: Value| json!({"metadata": {"namespace": "shop", "name": name}, "spec": spec});
        let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let shares =
            Value::from_iter(clusters.iter().map(|name| json!({"name": name, "replicas": 2})));
        let binding =
            named("web-deployment", json!({"resource": web, "replicas": 2, "clusters": shares}));
        let cluster = |name, mode| from_value(named(name, json!({"syncMode": mode}))).unwrap();
        let hub = Workloads {
            bindings: vec![from_value(binding).unwrap()],
            quotas: vec![
                from_value(named("team", json!({"overall": {"pods": most_pods}}))).unwrap(),
            ],
            autoscalers: vec![
                from_value(named("web", json!({"scaleTargetRef": web, "maxReplicas": 9}))).unwrap(),
            ],
            clusters: vec![cluster("east", "Push"), cluster("edge", "Pull")],
        };
        hub.gaps().map(|it| format!("{}: {}", it.subject, it.detail)).collect()
    }

    #[test]
    fn a_namespace_over_its_quota_and_an_autoscaler_without_metrics_are_gaps() {
        assert!(gaps(&["east"], 2).is_empty());
        for (found, words) in [
            (gaps(&["east"], 1), "shop/team: its namespace is over spec.overall (pods 2 of 1)"),
            (gaps(&["east", "edge"], 4), "agent in edge, and does not scale down"),
            (gaps(&["edge"], 4), "scales neither up nor down"),
        ] {
            assert!(found.len() == 1 && found[0].contains(words), "{found:?}");
        }
    }
}
