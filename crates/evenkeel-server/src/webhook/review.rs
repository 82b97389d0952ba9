//! From an AdmissionReview to a decision of [`admission`], and back.

use evenkeel_api::Kind;
use evenkeel_core::admission::{self, AdmissionSettings, Denial, PerRequest, References};
use evenkeel_runtime::Error;
use k8s_openapi::ByteString;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Hook, Lookups};
use evenkeel_interpret::SharedSandbox;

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
    #[serde(default)]
    user_info: UserInfo,
    #[serde(default)]
    dry_run: bool,
}

pub(super) async fn answer(
    hub: &Lookups,
    hook: Hook,
    Review { request }: Review,
    rules: AdmissionSettings,
) -> Value {
    let mut response = json!({"uid": request.uid, "allowed": true});
    let verdict = decide(hub, hook, &request, rules).await.unwrap_or_else(|refusal| {
        let (code, reason) = match refusal {
            Denial::Unreadable(_) => (400, "BadRequest"),
            Denial::Unchecked(_) => (500, "InternalError"),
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
    hub: &Lookups,
    hook: Hook,
    request: &Request,
    rules: AdmissionSettings,
) -> Result<Value, Denial> {
    let object = parse(request.object.as_deref())?.unwrap_or_default();
    let old = parse(request.old_object.as_deref())?;
    let unchecked = |error: Error| Denial::Unchecked(error.to_string());
    match hook {
        Hook::Mutate(kind) => Ok(defaults(kind, &object, old.as_ref())),
        Hook::Validate(kind) => {
            let mut warnings = if kind == Kind::ResourceInterpreterCustomization {
                let stored = hub.customizations().await.map_err(unchecked)?;
                admission::validate_customization(&object, old.as_ref(), &stored, &SharedSandbox)?
            } else {
                admission::validate(kind, &object, old.as_ref(), rules)?
            };
            warnings.extend(hub.warnings(&References::of(kind, &object, old.as_ref())).await);
            Ok(json!({"warnings": warnings.iter().map(ToString::to_string).collect::<Vec<_>>()}))
        }
        Hook::ProtectDeletion => {
            admission::validate_deletion(&old.unwrap_or_default()).map(|()| json!({}))
        }
        Hook::KeepBookkeeping(what) => {
            let clusters = if what.depends_on_clusters() {
                hub.clusters().await.map_err(unchecked)?
            } else {
                Vec::new()
            };
            what.validate_deletion(&old.unwrap_or_default(), &clusters).map(|()| json!({}))
        }
        Hook::ConfineSecrets => Err(Denial::NotItsSecret),
        Hook::Confine(what) => what.validate(&object, &old.unwrap_or_default()).map(|()| json!({})),
        Hook::RedeemInvitation => {
            let is_first =
                !request.dry_run && hub.spend(&request.user_info).await.map_err(unchecked)?;
            if is_first { Ok(json!({})) } else { Err(Denial::InvitationSpent) }
        }
    }
}

fn defaults(kind: Kind, object: &Value, old: Option<&Value>) -> Value {
    let id = uuid::Uuid::new_v4().to_string();
    let mut filled = object.clone();
    admission::apply_defaults(
        kind,
        &mut filled,
        old,
        PerRequest { now: jiff::Timestamp::now(), id: &id },
    );
    let patch = json!(json_patch::diff(object, &filled)).to_string();
    json!({"patchType": "JSONPatch", "patch": ByteString(patch.into_bytes())})
}

fn parse(object: Option<&RawValue>) -> Result<Option<Value>, Denial> {
    let parsed = object.map(|object| serde_json::from_str(object.get())).transpose();
    parsed.map_err(|error| Denial::Unreadable(error.to_string()))
}
