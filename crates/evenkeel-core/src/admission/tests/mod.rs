use evenkeel_api::Kind::{self, *};
use evenkeel_api::keys::{annotation, finalizer, label};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{AdmissionSettings, Denial, PerRequest, apply_defaults, validate, validate_deletion};

mod autoscalers;
mod defaults;
mod deletions;
mod failover;
mod quotas;
mod references;
mod refusals;
mod updates;
mod warnings;

const NOW: &str = "2030-01-02T03:04:05Z";

fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// The least valid object of a kind, with `spec` merged into its spec.
fn object(kind: Kind, spec: Value) -> Value {
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let least = match kind {
        PropagationPolicy | ClusterPropagationPolicy => json!({"resourceSelectors": [web]}),
        WorkloadRebalancer => json!({"workloads": [web]}),
        Cluster => json!({"syncMode": "Push"}),
        _ => json!({}),
    };
    let namespace = kind.is_namespaced().then_some("shop");
    merged(
        json!({"metadata": {"name": "web"}, "spec": merged(least, spec)}),
        json!({"metadata": {"namespace": namespace}}),
    )
}

fn annotated(object: Value, annotations: Value) -> Value {
    merged(object, json!({"metadata": {"annotations": annotations}}))
}

fn defaulted(kind: Kind, mut object: Value, old: Option<&Value>) -> Value {
    apply_defaults(kind, &mut object, old, PerRequest { now: NOW.parse().unwrap(), id: "fresh" });
    object
}

/// Both hooks in the API server's order, giving the paths that are warned about.
fn admit(kind: Kind, object: Value, old: Option<&Value>) -> Result<Vec<String>, Denial> {
    let warnings =
        validate(kind, &defaulted(kind, object, old), old, AdmissionSettings::default())?;
    Ok(warnings.into_iter().map(|warning| warning.path).collect())
}

#[test]
fn only_the_exact_label_protects_from_deletion() {
    let labelled = |value| json!({"metadata": {"labels": {label::DELETION_PROTECTED: value}}});
    assert_eq!(validate_deletion(&labelled("Always")), Err(Denial::DeletionProtected));
    assert_eq!(validate_deletion(&labelled("always")), Ok(()));
    assert_eq!(validate_deletion(&Value::Null), Ok(()));
}

/// JSON of any shape under the keys that the defaults look at.
fn misshapen() -> impl Strategy<Value = Value> {
    let keys = "labels annotations finalizers namespace resourceSelectors placement failover \
                spreadConstraints application taints zone zones resourceModels ranges grade \
                workload manifests metadata metrics behavior scaleUp policies";
    let key = prop::sample::select(keys.split_whitespace().collect::<Vec<_>>());
    let leaves = vec![json!(null), json!(0), json!(-1.5), json!(""), json!("é"), json!(true)];
    prop::sample::select(leaves).prop_recursive(4, 64, 8, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key.clone(), inner), 0..8).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// The API server may run a mutating hook twice, and runs it before checking the schema.
    #[test]
    fn defaults_take_any_shape_and_can_be_repeated(metadata in misshapen(), spec in misshapen()) {
        for kind in Kind::ALL {
            let once = defaulted(kind, json!({"metadata": metadata, "spec": spec}), None);
            prop_assert_eq!(&defaulted(kind, once.clone(), None), &once);
        }
    }
}
