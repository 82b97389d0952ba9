//! ServiceAccount. Members add secrets of their own to it.

use serde_json::Value;

use super::{KindRules, items};
use crate::manifest::{self, Identity, at};

pub(super) struct ServiceAccount;

impl KindRules for ServiceAccount {
    fn prune(&self, manifest: &mut Value) {
        let prefix = format!("{}-token-", Identity::of(manifest).name);
        let is_token =
            |it: &Value| it["name"].as_str().is_some_and(|name| name.starts_with(&prefix));
        let kept = items(at(manifest, &["secrets"])).filter(|it| !is_token(it)).cloned().collect();
        set_list(manifest, "secrets", kept);
    }

    fn retain(&self, desired: &mut Value, existing: &Value) {
        for list in ["secrets", "imagePullSecrets"] {
            let ours = || items(at(desired, &[list]));
            let theirs = items(&existing[list])
                .filter(|it| ours().all(|our| our.get("name") != it.get("name")));
            let all = ours().chain(theirs).cloned().collect();
            set_list(desired, list, all);
        }
    }
}

/// Servers leave out an empty list.
fn set_list(account: &mut Value, list: &str, entries: Vec<Value>) {
    if entries.is_empty() {
        manifest::remove(account, &[list]);
    } else {
        manifest::set(account, &[list], entries.into());
    }
}
