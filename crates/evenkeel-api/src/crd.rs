//! The CustomResourceDefinitions, generated from the types.

use serde_json::{Value, json};

use crate::schema::structural;
use crate::{
    Binding, Cluster, CronFederatedHpa, Customization, DIRECT_VERSION, FederatedHpa,
    FederatedQuota, InterpreterWebhooks, Kind, OverridePolicy, Policy, RebalancePolicy, Remedy,
    RolloutPolicy, TaintPolicy, Work, WorkloadRebalancer,
};

/// The definition of each of [`Kind::ALL`], as JSON ready to apply.
pub fn all() -> Vec<Value> {
    Kind::ALL.into_iter().map(definition).collect()
}

/// The name of a kind's definition.
pub fn name(kind: Kind) -> String {
    format!("{}.{}", kind.plural(), kind.group())
}

/// The definition of one kind.
pub fn definition(kind: Kind) -> Value {
    let mut schema = schema(kind);
    // kstatus takes an object with no status for a finished one.
    if schema.pointer("/properties/status/properties/observedGeneration").is_some()
        && let Some(Value::Object(status)) = schema.pointer_mut("/properties/status")
    {
        status.insert("default".into(), json!({"observedGeneration": 0}));
    }
    let subresources = schema.pointer("/properties/status").map(|_| json!({"status": {}}));
    let categories = (!matches!(
        kind,
        Kind::Cluster
            | Kind::ClusterTaintPolicy
            | Kind::WorkloadRebalancer
            | Kind::RebalancePolicy
            | Kind::RolloutPolicy
    ))
    .then_some(["karmada-io"]);
    let version = |name: &str| {
        without_empty(json!({
            "name": name,
            "served": true,
            "storage": name == kind.version(),
            "schema": {"openAPIV3Schema": schema},
            "subresources": subresources,
            "additionalPrinterColumns": columns(kind),
        }))
    };
    let names =
        [kind.version()].into_iter().chain((kind == Kind::Cluster).then_some(DIRECT_VERSION));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name(kind)},
        "spec": {
            "group": kind.group(),
            "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
            "names": without_empty(json!({
                "kind": kind.name(),
                "listKind": format!("{kind}List"),
                "plural": kind.plural(),
                "singular": kind.singular(),
                "shortNames": kind.short_names(),
                "categories": categories,
            })),
            "versions": Vec::from_iter(names.map(version)),
        },
    })
}

/// The API server drops empty fields, and would count sending them again as a change.
fn without_empty(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    }
    object
}

fn schema(kind: Kind) -> Value {
    match kind {
        Kind::Cluster => structural::<Cluster>(),
        Kind::PropagationPolicy | Kind::ClusterPropagationPolicy => structural::<Policy>(),
        Kind::OverridePolicy | Kind::ClusterOverridePolicy => structural::<OverridePolicy>(),
        Kind::ClusterTaintPolicy => structural::<TaintPolicy>(),
        Kind::ResourceBinding | Kind::ClusterResourceBinding => structural::<Binding>(),
        Kind::Work => structural::<Work>(),
        Kind::WorkloadRebalancer => structural::<WorkloadRebalancer>(),
        Kind::RebalancePolicy => structural::<RebalancePolicy>(),
        Kind::RolloutPolicy => structural::<RolloutPolicy>(),
        Kind::ResourceInterpreterCustomization => structural::<Customization>(),
        Kind::ResourceInterpreterWebhookConfiguration => structural::<InterpreterWebhooks>(),
        Kind::FederatedResourceQuota => structural::<FederatedQuota>(),
        Kind::Remedy => structural::<Remedy>(),
        Kind::FederatedHpa => structural::<FederatedHpa>(),
        Kind::CronFederatedHpa => structural::<CronFederatedHpa>(),
    }
}

fn columns(kind: Kind) -> Vec<Value> {
    let text = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let wide = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path, "priority": 1});
    let condition = |name: &str, type_: &str| {
        text(name, &format!(r#".status.conditions[?(@.type=="{type_}")].status"#))
    };
    let number =
        |name: &str, path: &str| json!({"name": name, "type": "integer", "jsonPath": path});
    let age = |name: &str| json!({"name": name, "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    match kind {
        Kind::Cluster => vec![
            text("Version", ".status.kubernetesVersion"),
            text("Mode", ".spec.syncMode"),
            condition("Ready", "Ready"),
            age("Age"),
            wide("Zones", ".spec.zones"),
            wide("Region", ".spec.region"),
            wide("Provider", ".spec.provider"),
            wide("API-Endpoint", ".spec.apiEndpoint"),
            wide("Proxy-URL", ".spec.proxyURL"),
        ],
        Kind::PropagationPolicy | Kind::ClusterPropagationPolicy => {
            vec![
                text("CONFLICT-RESOLUTION", ".spec.conflictResolution"),
                text("PRIORITY", ".spec.priority"),
                age("AGE"),
            ]
        }
        Kind::OverridePolicy | Kind::ClusterOverridePolicy | Kind::ClusterTaintPolicy => Vec::new(),
        Kind::ResourceBinding | Kind::ClusterResourceBinding => vec![
            condition("SCHEDULED", "Scheduled"),
            condition("FULLYAPPLIED", "FullyApplied"),
            condition("MOVING", "Moving"),
            age("AGE"),
            wide("REVISION", ".status.release.revision"),
            wide("RELEASE", r#".status.conditions[?(@.type=="RollingOut")].reason"#),
        ],
        Kind::Work => {
            vec![
                text("WORKLOAD-KIND", ".spec.workload.manifests[*].kind"),
                condition("APPLIED", "Applied"),
                age("AGE"),
            ]
        }
        Kind::ResourceInterpreterWebhookConfiguration => Vec::new(),
        Kind::ResourceInterpreterCustomization => vec![
            text("TARGET-API-VERSION", ".spec.target.apiVersion"),
            text("TARGET-KIND", ".spec.target.kind"),
            age("AGE"),
        ],
        Kind::RebalancePolicy => vec![
            text("STATE", r#".status.conditions[?(@.type=="Active")].reason"#),
            json!({"name": "LAST-RUN", "type": "date", "jsonPath": ".status.lastRun.startTime"}),
            text("MESSAGE", r#".status.conditions[?(@.type=="Active")].message"#),
            age("AGE"),
            wide("TRIGGER", ".status.lastRun.trigger"),
            wide("FOUND", ".status.lastRun.message"),
        ],
        Kind::FederatedResourceQuota => vec![
            text("OVERALL", ".status.overall"),
            text("OVERALL_USED", ".status.overallUsed"),
            condition("ENFORCED", "Enforced"),
            age("AGE"),
        ],
        Kind::Remedy => vec![text("ACTIONS", ".spec.actions"), age("AGE")],
        Kind::FederatedHpa => vec![
            text("REFERENCE-KIND", ".spec.scaleTargetRef.kind"),
            text("REFERENCE-NAME", ".spec.scaleTargetRef.name"),
            number("MINPODS", ".spec.minReplicas"),
            number("MAXPODS", ".spec.maxReplicas"),
            number("REPLICAS", ".status.currentReplicas"),
            age("AGE"),
            wide("ACTIVE", r#".status.conditions[?(@.type=="ScalingActive")].reason"#),
            wide("METRICS", r#".status.conditions[?(@.type=="MetricsComplete")].reason"#),
        ],
        Kind::CronFederatedHpa => vec![
            text("REFERENCE-KIND", ".spec.scaleTargetRef.kind"),
            text("REFERENCE-NAME", ".spec.scaleTargetRef.name"),
            age("AGE"),
        ],
        Kind::RolloutPolicy => vec![text("ON-FAILURE", ".spec.onFailure"), age("AGE")],
        Kind::WorkloadRebalancer => vec![
            condition("COMPLETE", "Complete"),
            condition("FAILED", "Failed"),
            text("MESSAGE", r#".status.conditions[?(@.type=="Complete")].message"#),
            age("AGE"),
        ],
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
    use serde::Deserialize;

    use super::*;

    fn assert_structural(schema: &Value, path: &str) {
        let untyped = ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"];
        assert!(
            schema["type"].is_string() || untyped.iter().any(|key| schema[key] == true),
            "{path} has no type"
        );
        for keyword in ["$ref", "oneOf", "allOf", "const"] {
            assert!(schema.get(keyword).is_none(), "{path} uses {keyword}");
        }
        let properties = schema["properties"].as_object().into_iter().flatten();
        let elements = schema
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| *key == "items" || *key == "additionalProperties");
        for (name, child) in properties.chain(elements) {
            assert_structural(child, &format!("{path}.{name}"));
        }
    }

    #[test]
    fn every_definition_is_well_formed_and_structural() {
        for crd in all() {
            let name = CustomResourceDefinition::deserialize(&crd).unwrap().metadata.name.unwrap();
            assert_structural(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &name);
        }
    }

    #[test]
    fn only_kinds_with_a_status_have_the_subresource() {
        let has_status = |kind: &Kind| {
            definition(*kind).pointer("/spec/versions/0/subresources/status").is_some()
        };
        let names: Vec<_> = Kind::ALL.into_iter().filter(has_status).map(Kind::plural).collect();
        assert_eq!(
            names,
            [
                "clusters",
                "resourcebindings",
                "clusterresourcebindings",
                "works",
                "workloadrebalancers",
                "rebalancepolicies",
                "federatedresourcequotas",
                "federatedhpas",
                "cronfederatedhpas",
            ]
        );
    }
}
