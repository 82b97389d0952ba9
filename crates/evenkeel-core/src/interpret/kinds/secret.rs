//! Secret. A service account's token is valid only in the cluster that issued it.

use serde_json::Value;

use super::KindRules;
use crate::object::manifest::{self, Section};

pub(super) struct Secret;

impl KindRules for Secret {
    fn prune(&self, manifest: &mut Value) {
        if is_token(manifest) {
            Section::Annotations.remove(manifest, "kubernetes.io/service-account.uid");
            manifest::remove(manifest, &["data"]);
        }
    }

    fn retain(&self, desired: &mut Value, existing: &Value) {
        if is_token(desired) {
            manifest::copy(existing, desired, &["data"]);
        }
    }
}

fn is_token(secret: &Value) -> bool {
    secret["type"] == "kubernetes.io/service-account-token"
}
