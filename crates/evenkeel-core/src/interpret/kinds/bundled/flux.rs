//! Flux. A source is not taken for a dependency: it is shared, and has a policy of its own.

use serde_json::Value;

use super::paths::{self, each, text};
use super::stage::Stage;
use super::whole::{Life, Whole};
use crate::interpret::kinds::Dependency;

const FLUX: Whole = Whole {
    observes: true,
    is_excused: was_ready_when_suspended,
    bulky: &["inventory"],
    ..Whole::of("Flux", Life::Setting)
};

pub(super) const SOURCE: Whole = Whole {
    references: &[
        (
            "v1",
            "Secret",
            &[
                "spec/secretRef/name",
                "spec/certSecretRef/name",
                "spec/proxySecretRef/name",
                "spec/verify/secretRef/name",
                "spec/sts/secretRef/name",
                "spec/sts/certSecretRef/name",
            ],
        ),
        ("v1", "ServiceAccount", &["spec/serviceAccountName"]),
    ],
    ..FLUX
};

pub(super) const HELM_REPOSITORY: Whole = Whole {
    // One of the type `oci` only holds an address, and gets no status.
    is_excused: |it| text(it, "spec/type") == "oci" || was_ready_when_suspended(it),
    ..SOURCE
};

pub(super) const KUSTOMIZATION: Whole = Whole {
    references: &[
        ("v1", "Secret", &["spec/decryption/secretRef/name", "spec/kubeConfig/secretRef/name"]),
        ("v1", "ConfigMap", &["spec/kubeConfig/configMapRef/name"]),
        (
            "v1",
            "ServiceAccount",
            &["spec/serviceAccountName", "spec/decryption/serviceAccountName"],
        ),
    ],
    other_needs: |it| values(it, "spec/postBuild/substituteFrom/*"),
    ..FLUX
};

pub(super) const HELM_RELEASE: Whole = Whole {
    references: &[
        (
            "v1",
            "Secret",
            &["spec/chart/spec/verify/secretRef/name", "spec/kubeConfig/secretRef/name"],
        ),
        ("v1", "ConfigMap", &["spec/kubeConfig/configMapRef/name"]),
        ("v1", "ServiceAccount", &["spec/serviceAccountName"]),
    ],
    other_needs: |it| values(it, "spec/valuesFrom/*"),
    counters: &["failures", "installFailures", "upgradeFailures"],
    ..FLUX
};

/// Its controller will not look at it again, not even to observe that edit.
fn was_ready_when_suspended(object: &Value) -> bool {
    paths::one(object, "spec/suspend") == true
        && Stage::of_readiness(&object["status"]) == Stage::Running
}

/// Each of these references gives its own kind.
fn values(object: &Value, path: &str) -> Vec<Dependency> {
    let named = |reference: &Value| {
        let kind = Some(text(reference, "kind")).filter(|it| ["ConfigMap", "Secret"].contains(it));
        paths::named(object, "v1", kind?, &reference["name"])
    };
    each(object, path).into_iter().filter_map(named).collect()
}
