//! What is sent to a webhook and what comes back: both are a ResourceInterpreterContext.

use std::sync::Arc;

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::hook::group_and_version;
use super::{Fault, Hook, Operation};
use crate::object::manifest::{self, Identity};

pub(crate) const CONTEXT_VERSION: &str = "v1alpha1";
/// The values that a patch may copy are not in it, so a short one could fill any memory.
const MOST_PATCHED_BYTES: usize = 4 << 20;

/// What has webhooks' answers. It never waits for one: it sends the call, and says `Pending`.
pub trait Caller: Send + Sync {
    fn answer(&self, hook: &Hook, call: Call) -> Result<Reply, Fault>;
}

/// One question to one webhook.
pub struct Call {
    pub operation: Operation,
    /// Equal questions to the same version of a webhook have equal digests.
    pub digest: [u8; 32],
    /// The `request` as JSON, without its `uid`.
    request: String,
    /// A webhook that takes every operation may be older than this one, and refuse it.
    may_be_declined: bool,
}

/// The part of a successful response that answers the operation, as JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply(Arc<str>);

impl Call {
    /// `arguments` are those that the operation's script would get.
    pub fn new(hook: &Hook, operation: Operation, arguments: &[&Value]) -> Self {
        let argument = |index: usize| arguments.get(index).copied().unwrap_or(&Value::Null);
        let object = Identity::of(argument(0));
        let (group, version) = group_and_version(object.api_version);
        let mut request = json!({
            "kind": {"group": group, "version": version, "kind": object.kind},
            "name": object.name,
            "namespace": object.namespace,
            "operation": operation.name(),
            "object": argument(0),
            "replicas": 0,
        });
        let second = match operation {
            Operation::Retain => Some("observedObject"),
            Operation::ReviseReplica => Some("replicas"),
            Operation::AggregateStatus => Some("aggregatedStatus"),
            _ => None,
        };
        if let Some(field) = second.filter(|_| !argument(1).is_null()) {
            manifest::set(&mut request, &[field], argument(1).clone());
        }
        let request = request.to_string();
        Self {
            operation,
            digest: Sha256::new_with_prefix(&hook.version).chain_update(&request).finalize().into(),
            request,
            may_be_declined: operation == Operation::InterpretComponent
                && !hook.names(operation, object),
        }
    }

    pub fn size(&self) -> usize {
        self.request.len()
    }

    pub fn body(&self, uid: &str) -> String {
        let fields = self.request.strip_prefix('{').unwrap_or_default();
        format!(
            r#"{{"apiVersion":"config.karmada.io/{CONTEXT_VERSION}","kind":"ResourceInterpreterContext","request":{{"uid":{},{fields}}}"#,
            json!(uid)
        )
    }

    /// No error names the `uid`, since each change of a message is a write.
    pub fn receive(&self, uid: &str, body: &[u8]) -> Result<Reply, Fault> {
        let context: Value = serde_json::from_slice(body).unwrap_or_default();
        let response = context.get("response").filter(|it| it.is_object()).ok_or_else(|| {
            Fault::Unanswered(
                "what it sent is no ResourceInterpreterContext with a response".into(),
            )
        })?;
        let answer = if response["successful"] != true {
            let why = manifest::at(response, &["status", "message"]).as_str();
            let why = why.and_then(|it| it.lines().next()).unwrap_or("it gave no reason");
            self.may_be_declined.then(|| json!([null, null])).ok_or_else(|| why.to_owned())
        } else if response["uid"] != uid {
            return Err(Fault::Unanswered("its response has the uid of another request".into()));
        } else {
            self.answer_in(response)
        };
        answer.map(|it| Reply(it.to_string().into())).map_err(Fault::Failed)
    }

    fn answer_in(&self, response: &Value) -> Result<Value, String> {
        let given = |field: &str| response.get(field).filter(|it| !it.is_null());
        let required = |field| given(field).ok_or_else(|| format!("its response has no {field}"));
        let first = match self.operation {
            Operation::InterpretReplica => {
                return Ok(json!([required("replicas")?, given("replicaRequirements")]));
            }
            Operation::InterpretComponent => json!(given("components")),
            Operation::InterpretDependency => given("dependencies").cloned().unwrap_or(json!([])),
            Operation::InterpretStatus => required("rawStatus")?.clone(),
            Operation::InterpretHealth => required("healthy")?.clone(),
            Operation::Retain | Operation::ReviseReplica | Operation::AggregateStatus => {
                match given("patch").filter(|it| *it != "") {
                    None => json!([]),
                    Some(_) if response["patchType"] != "JSONPatch" => {
                        return Err("its patchType is not JSONPatch".into());
                    }
                    Some(patch) => decoded(patch).ok_or("its patch is no JSON patch in base64")?,
                }
            }
        };
        Ok(json!([first, null]))
    }
}

impl Reply {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// What a script would have returned.
    pub(super) fn values(
        &self,
        operation: Operation,
        arguments: &[&Value],
    ) -> Result<[Value; 2], String> {
        let [first, second]: [Value; 2] =
            serde_json::from_str(&self.0).map_err(|_| "its answer is nested too deeply")?;
        let is_patch = operation.rewrites_object() || operation == Operation::AggregateStatus;
        match arguments.first().filter(|_| is_patch) {
            Some(object) => Ok([patched(object, first)?, second]),
            None => Ok([first, second]),
        }
    }
}

fn decoded(patch: &Value) -> Option<Value> {
    let steps: Option<json_patch::Patch> =
        serde_json::from_slice(&ByteString::deserialize(patch).ok()?.0).ok()?;
    Some(json!(steps.unwrap_or_default()))
}

fn patched(object: &Value, patch: Value) -> Result<Value, String> {
    let steps = json_patch::Patch::deserialize(patch).map_err(|error| error.to_string())?;
    let mut object = object.clone();
    for step in steps.0 {
        let path = step.path().to_string();
        let takes_from_object = matches!(
            step,
            json_patch::PatchOperation::Copy(_) | json_patch::PatchOperation::Move(_)
        );
        json_patch::patch_unsafe(&mut object, &[step])
            .map_err(|error| format!("its patch does not apply at {path}: {}", error.kind))?;
        let is_too_deep = (takes_from_object || path.matches('/').count() > manifest::MOST_LEVELS)
            && manifest::is_too_deep(&object);
        if is_too_deep || takes_from_object && manifest::size(&object) > MOST_PATCHED_BYTES {
            return Err("its patch makes the object too large".into());
        }
    }
    // Go's types add such fields as `creationTimestamp: null`, which no server stores.
    manifest::drop_nulls(&mut object);
    Ok(object)
}
