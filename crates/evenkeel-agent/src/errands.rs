//! Running the hub's errands: answering its questions, and calling it back.

use std::sync::Arc;

use evenkeel_api::ObjectKey;
use evenkeel_member::hub::errand::{self, Errand};
use evenkeel_member::{Executor, Urgency};
use evenkeel_runtime::{Remote, WatchEvent, describe, watch};
use k8s_openapi::api::core::v1::Secret;

use crate::tunnel;
use crate::view::View;

/// Until it is dropped. Each errand has a task of its own, and the hub limits how many it sends.
pub(crate) async fn run(view: Arc<View>, executor: Arc<Executor>) {
    let secrets = Remote::namespaced::<Secret>(&view.hub);
    let observe = |event| {
        if let WatchEvent::Listed(secret) | WatchEvent::Changed(secret) = event
            && let Some(errand) = Errand::of(&secret)
            && view.settings().is_some()
        {
            tokio::spawn(carry_out(view.clone(), executor.clone(), secret.key(), errand));
        }
    };
    watch(secrets, errand::filter(Some(&view.name)), observe).await;
}

async fn carry_out(view: Arc<View>, executor: Arc<Executor>, key: ObjectKey, errand: Errand) {
    let outcome = match errand {
        Errand::Ask(question) => {
            let answer = errand::answering(&executor.ask(&question, Urgency::AtOnce).await);
            let told =
                Remote::namespaced::<Secret>(&view.hub).patch_if_present(&key, &answer).await;
            told.map_err(|error| describe(&error))
        }
        Errand::CallBack => tunnel::call_back(&view, &key.name).await,
    };
    if let Err(why) = outcome {
        tracing::warn!("cannot run {key}: {why}");
    }
}
