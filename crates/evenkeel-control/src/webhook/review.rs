//! From an AdmissionReview to a decision of [`admission`], and back.

use evenkeel_api::{Customization, Kind};
use evenkeel_core::admission::{self, Fresh, Refusal, Rules};
use evenkeel_runtime::{Client, Error};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Hook;
use crate::hub::Aside;
use crate::setup;

#[derive(Deserialize)]
pub(super) struct Review {
    request: Request,
}

/// The objects stay unparsed here, so that one that cannot be read still gets a proper refusal.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
}

pub(super) async fn answer(
    hub: &Client,
    hook: Hook,
    Review { request }: Review,
    rules: Rules,
) -> Value {
    let mut response = json!({"uid": request.uid, "allowed": true});
    let verdict = decide(hub, hook, &request, rules).await.unwrap_or_else(|refusal| {
        let (code, reason) = match refusal {
            Refusal::Unreadable(_) => (400, "BadRequest"),
            Refusal::Unchecked(_) => (500, "InternalError"),
            _ => (403, "Forbidden"),
        };
        let status = json!({"code": code, "reason": reason, "message": refusal.to_string()});
        json!({"allowed": false, "status": status})
    });
    json_patch::merge(&mut response, &verdict);
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// The fields to add to a response that allows the request.
async fn decide(
    hub: &Client,
    hook: Hook,
    request: &Request,
    rules: Rules,
) -> Result<Value, Refusal> {
    let object = parse(request.object.as_deref())?.unwrap_or_default();
    let old = parse(request.old_object.as_deref())?;
    match hook {
        Hook::Mutate(kind) => Ok(defaults(kind, &object, old.as_ref())),
        Hook::Validate(kind) => {
            let warnings = if kind == Kind::ResourceInterpreterCustomization {
                let stored = customizations(hub)
                    .await
                    .map_err(|error| Refusal::Unchecked(error.to_string()))?;
                admission::validate_customization(&object, old.as_ref(), &stored, &Aside)?
            } else {
                admission::validate(kind, &object, old.as_ref(), rules)?
            };
            Ok(json!({"warnings": warnings.iter().map(ToString::to_string).collect::<Vec<_>>()}))
        }
        Hook::ProtectDeletion => {
            admission::validate_deletion(&old.unwrap_or_default()).map(|()| json!({}))
        }
    }
}

/// Read past every cache, since one `kubectl apply` may bring two that conflict.
async fn customizations(hub: &Client) -> Result<Vec<Customization>, Error> {
    let stored = setup::ours(hub, Kind::ResourceInterpreterCustomization);
    stored.list("").await?.iter().map(|raw| Ok(raw.decode()?)).collect()
}

fn defaults(kind: Kind, object: &Value, old: Option<&Value>) -> Value {
    let id = uuid::Uuid::new_v4().to_string();
    let mut filled = object.clone();
    admission::apply_defaults(
        kind,
        &mut filled,
        old,
        Fresh { now: jiff::Timestamp::now(), id: &id },
    );
    let patch = json!(json_patch::diff(object, &filled)).to_string();
    json!({"patchType": "JSONPatch", "patch": ByteString(patch.into_bytes())})
}

fn parse(object: Option<&RawValue>) -> Result<Option<Value>, Refusal> {
    let parsed = object.map(|object| serde_json::from_str(object.get())).transpose();
    parsed.map_err(|error| Refusal::Unreadable(error.to_string()))
}
