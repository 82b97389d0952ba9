//! ServiceAccount. Members add secrets of their own to it.

use evenkeel_api::keys::annotation;
use serde_json::Value;

use super::{KindRules, items};
use crate::object::manifest::{self, Identity, Section, at};

const LISTS: [&str; 2] = ["secrets", "imagePullSecrets"];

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
        let sent = Section::Annotations.get(existing, annotation::SENT_SECRETS).unwrap_or_default();
        for list in LISTS {
            let ours = || items(at(desired, &[list]));
            let theirs = items(&existing[list])
                .filter(|it| ours().all(|our| our.get("name") != it.get("name")))
                .filter(|it| sent.split(',').all(|ours| Some(ours) != entry(list, it).as_deref()));
            let all = ours().chain(theirs).cloned().collect();
            set_list(desired, list, all);
        }
    }
}

/// Notes the hub's entries on a copy, so that one which the hub drops is not taken for the member's.
pub(crate) fn note_entries(manifest: &mut Value) {
    let Identity { api_version: "v1", kind: "ServiceAccount", .. } = Identity::of(manifest) else {
        return;
    };
    let of_list = |list| items(&manifest[list]).filter_map(move |it| entry(list, it));
    let sent: Vec<_> = LISTS.into_iter().flat_map(of_list).collect();
    if !sent.is_empty() {
        Section::Annotations.set(manifest, annotation::SENT_SECRETS, &sent.join(","));
    }
}

fn entry(list: &str, reference: &Value) -> Option<String> {
    Some(format!("{list}/{}", reference["name"].as_str()?))
}

/// Servers leave out an empty list.
fn set_list(account: &mut Value, list: &str, entries: Vec<Value>) {
    if entries.is_empty() {
        manifest::remove(account, &[list]);
    } else {
        manifest::set(account, &[list], entries.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_entry_that_the_hub_drops_goes_and_the_members_own_stays() {
        let [ours, theirs] = ["ours", "theirs"].map(|name| json!({"name": name}));
        let mut desired = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {}});
        let mut copy = desired.clone();
        copy["imagePullSecrets"] = json!([ours]);
        note_entries(&mut copy);
        copy["imagePullSecrets"] = json!([ours, theirs]);
        ServiceAccount.retain(&mut desired, &copy);
        assert_eq!(desired["imagePullSecrets"], json!([theirs]));
    }
}
