//! A member's own admission webhook.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_runtime::Task;
use serde_json::{Value, json};

use super::{Fleet, block_on, eventually};
use crate::shared::tls;

pub(crate) struct Webhook {
    _server: Task,
}

impl Webhook {
    /// Has `mutate` see the `operation`s on a `resource` in the test's namespace, once this returns.
    /// It gets the request, and may change the object or take its time.
    pub(crate) fn start(
        fleet: &Fleet,
        member: usize,
        (resource, operations): (&str, &[&str]),
        mutate: impl Fn(&Value, &mut Value) + Clone + Send + Sync + 'static,
    ) -> Self {
        let (member, is_called) = (fleet.member(member), Arc::new(AtomicBool::new(false)));
        let called = is_called.clone();
        let review = async move |Json(mut review): Json<Value>| {
            let request = review["request"].take();
            review["response"] = json!({"uid": request["uid"], "allowed": true});
            if request["name"] == "canary" {
                called.store(true, Ordering::Relaxed);
                return Json(review);
            }
            let mut object = request["object"].clone();
            tokio::task::block_in_place(|| mutate(&request, &mut object));
            let patch = json_patch::diff(&request["object"], &object);
            if !patch.is_empty() {
                review["response"]["patchType"] = json!("JSONPatch");
                review["response"]["patch"] = json!(BASE64_STANDARD.encode(patch.to_string()));
            }
            Json(review)
        };
        let keys = fleet.lab.pki(&member.name);
        let routes = Router::new().fallback(review);
        let (address, server) = block_on(tls::serve(tls::PROTOCOLS, &keys, routes)).unwrap();
        let authority = BASE64_STANDARD.encode(std::fs::read(keys.join("ca.crt")).unwrap());
        let rule = |resource, operations: &[&str]| json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": operations});
        let name = format!("webhook-{}", address.port());
        member.apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{
                "name": "member.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
                "clientConfig": {"url": format!("https://{address}"), "caBundle": authority},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": fleet.namespace}},
                "rules": [rule(resource, operations), rule("limitranges", &["CREATE", "UPDATE"])],
            }],
        }));
        eventually("the webhook to be in force", || {
            let _until_the_namespace_is_there =
                member.try_apply("{apiVersion: v1, kind: LimitRange, metadata: {name: canary}}");
            is_called.load(Ordering::Relaxed)
        });
        Self { _server: server }
    }
}
