//! An interpreter webhook for Gadgets.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_runtime::Task;
use serde_json::{Value, json};

use crate::harness::block_on;
use crate::shared::tls;

#[derive(Clone, Copy)]
pub(super) enum Trouble {
    Hangs,
    Refuses,
    Floods,
}

pub(super) struct Server {
    pub(super) port: u16,
    pub(super) ca_bundle: String,
    state: Arc<State>,
    _serving: Task,
}

#[derive(Default)]
struct State {
    calls: AtomicUsize,
    /// By operation.
    troubles: Mutex<BTreeMap<&'static str, Trouble>>,
}

impl Server {
    /// Listens on loopback, with a certificate for `name`.
    pub(super) fn start(name: &str) -> Self {
        let keys = tempfile::tempdir().unwrap();
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        std::fs::write(keys.path().join("server.crt"), made.cert.pem()).unwrap();
        std::fs::write(keys.path().join("server.key"), made.signing_key.serialize_pem()).unwrap();
        let state = Arc::<State>::default();
        let shared = state.clone();
        let serve = async move |Json(context): Json<Value>| {
            Json(json!({"response": shared.respond(&context["request"]).await}))
        };
        let routes = Router::new().route("/gadgets", axum::routing::post(serve));
        let (address, serving) = block_on(tls::serve(tls::PROTOCOLS, keys.path(), routes)).unwrap();
        let ca_bundle = BASE64_STANDARD.encode(made.cert.pem());
        Self { port: address.port(), ca_bundle, state, _serving: serving }
    }

    pub(super) fn calls(&self) -> usize {
        self.state.calls.load(Ordering::Relaxed)
    }

    /// Every other operation is answered.
    pub(super) fn suffer(&self, troubles: &[(&'static str, Trouble)]) {
        *self.state.troubles.lock().unwrap() = troubles.iter().copied().collect();
    }
}

impl State {
    async fn respond(&self, request: &Value) -> Value {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let operation = request["operation"].as_str().unwrap();
        let trouble = self.troubles.lock().unwrap().get(operation).copied();
        let mut response = match trouble {
            Some(Trouble::Hangs) => std::future::pending().await,
            Some(Trouble::Refuses) => None,
            Some(Trouble::Floods) => Some(json!({"padding": "x".repeat(3 << 20)})),
            None => answer(operation, request),
        }
        .unwrap_or(json!({"status": {"code": 400, "message": "not today"}}));
        response["successful"] = json!(response["status"].is_null());
        response["uid"] = request["uid"].clone();
        response
    }
}

/// Like a webhook that is older than InterpretComponent, it refuses that.
fn answer(operation: &str, request: &Value) -> Option<Value> {
    let gadget = &request["object"];
    let edited = |[part, field]: [&str; 2], value: &Value| {
        let mut edited = gadget.clone();
        edited[part][field] = value.clone();
        let patch = BASE64_STANDARD.encode(json_patch::diff(gadget, &edited).to_string());
        json!({"patchType": "JSONPatch", "patch": patch})
    };
    Some(match operation {
        "InterpretReplica" => json!({"replicas": gadget["spec"]["size"]}),
        "ReviseReplica" => edited(["spec", "size"], &request["replicas"]),
        "Retain" => edited(["spec", "address"], &request["observedObject"]["spec"]["address"]),
        "InterpretHealth" => json!({"healthy": gadget["status"]["up"] == gadget["spec"]["size"]}),
        "InterpretStatus" => {
            json!({"rawStatus": {"up": gadget["status"]["up"].as_u64().unwrap_or(0)}})
        }
        "AggregateStatus" => {
            let members = request["aggregatedStatus"].as_array().into_iter().flatten();
            let up: u64 = members.filter_map(|it| it["status"]["up"].as_u64()).sum();
            edited(["status", "up"], &json!(up))
        }
        "InterpretDependency" => json!({"dependencies": [
            {"apiVersion": "v1", "kind": "ConfigMap", "namespace": request["namespace"], "name": "settings"},
        ]}),
        _ => return None,
    })
}
