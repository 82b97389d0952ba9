//! KEDA. What a ScaledObject does to its target is in `crate::claim::marker`.

use super::paths::{self, each, text};
use super::stage::Stage;
use super::whole::{Life, Whole};
use crate::interpret::kinds::holds;

const KEDA: Whole = Whole::of("KEDA", Life::Setting);
const AUTHENTICATION: &str = "TriggerAuthentication";

pub(super) const SCALED_OBJECT: Whole = Whole {
    stage: |status| {
        if holds(status, "Paused") { Stage::Resting } else { Stage::of_readiness(status) }
    },
    other_needs: |object| {
        let all = each(object, "spec/triggers/*/authenticationRef").into_iter();
        all.filter(|it| ["", AUTHENTICATION].contains(&text(it, "kind")))
            .filter_map(|it| paths::named(object, "keda.sh/v1alpha1", AUTHENTICATION, &it["name"]))
            .collect()
    },
    // These change with every poll, and each change would cost a write on the hub.
    bulky: &["lastActiveTime", "health", "triggersActivity"],
    ..KEDA
};

pub(super) const TRIGGER_AUTHENTICATION: Whole = Whole {
    stage: |_| Stage::Running,
    references: &[
        ("v1", "Secret", &["spec/secretTargetRef/*/name"]),
        ("v1", "ConfigMap", &["spec/configMapTargetRef/*/name"]),
    ],
    ..KEDA
};
