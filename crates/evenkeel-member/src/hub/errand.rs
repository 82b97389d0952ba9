//! What the hub asks of an agent besides its Works.
//!
//! An errand is a Secret in the member's execution namespace, which lasts until it has been run. So it
//! needs no server but the hub's own, and whatever an answer quotes is guarded as a Secret is.

use evenkeel_api::keys::label;
use evenkeel_api::{ObjectKey, names};
use evenkeel_core::pass::{Answer, Question};
use evenkeel_runtime::{RawObject, WatchFilter};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use lz4_flex::block::{compress_prepend_size, decompress_size_prepended, uncompressed_size};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const ERRAND: &str = "errand";
const ANSWER: &str = "answer";
/// A Secret takes 1 MiB.
const MOST_PACKED_BYTES: usize = 1_000_000;
const MOST_BYTES: usize = 16 << 20;

/// The subresource of its Cluster at which an agent calls back. A hub lets a request with this name
/// last for as long as it likes.
pub const CALL_BACK_AT: &str = "attach";
/// What a call back is upgraded to: HTTP, with the agent as its server.
pub const TUNNEL_PROTOCOL: &str = "evenkeel-tunnel";

#[derive(Serialize, Deserialize)]
pub enum Errand {
    Ask(Question),
    /// To open a connection over which a replica of the control plane can reach the member.
    CallBack,
}

impl Errand {
    /// A new errand's key.
    pub fn key(cluster: &str) -> ObjectKey {
        let name = format!("errand-{}", uuid::Uuid::new_v4().simple());
        ObjectKey::new(&names::execution_namespace(cluster), &name)
    }

    /// `None` if it is too large.
    pub fn to_secret(&self, key: &ObjectKey) -> Option<Value> {
        let labels = json!({label::ERRAND: "true", label::SYSTEM: "true"});
        let metadata = json!({"name": key.name.as_str(), "labels": labels});
        Some(json!({"metadata": metadata, "data": {ERRAND: pack(self)?}}))
    }

    /// `None` once it has been answered.
    pub fn of(secret: &RawObject) -> Option<Self> {
        unpack(secret, ERRAND)
    }
}

/// The errands of one member, or of all.
pub fn filter(cluster: Option<&str>) -> WatchFilter {
    let labels = Some(format!("{}=true", label::ERRAND));
    WatchFilter { namespace: cluster.map(names::execution_namespace), labels, fields: None }
}

/// The patch that answers an errand.
pub fn answering(answer: &Answer) -> Value {
    let too_large =
        || pack(&Answer::Failed("its answer is too large to be sent to the hub".into()));
    json!({"data": {ERRAND: null, ANSWER: pack(answer).or_else(too_large)}})
}

pub fn answer_in(secret: &RawObject) -> Option<Answer> {
    unpack(secret, ANSWER)
}

/// A list of pods shrinks to a tenth.
fn pack(value: &impl Serialize) -> Option<ByteString> {
    let json = serde_json::to_vec(value).ok().filter(|json| json.len() <= MOST_BYTES)?;
    Some(ByteString(compress_prepend_size(&json))).filter(|it| it.0.len() <= MOST_PACKED_BYTES)
}

fn unpack<T: DeserializeOwned>(secret: &RawObject, key: &str) -> Option<T> {
    let ByteString(packed) = secret.decode::<Secret>().ok()?.data?.remove(key)?;
    uncompressed_size(&packed).ok().filter(|(size, _)| *size <= MOST_BYTES)?;
    serde_json::from_slice(&decompress_size_prepended(&packed).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(secret: &Value) -> RawObject {
        RawObject::parse(&secret.to_string()).unwrap()
    }

    #[test]
    fn an_answer_takes_its_errands_place_and_one_past_the_limits_says_so() {
        let mut secret = Errand::CallBack.to_secret(&Errand::key("east")).unwrap();
        assert!(Errand::of(&stored(&secret)).is_some() && answer_in(&stored(&secret)).is_none());

        json_patch::merge(&mut secret, &answering(&Answer::Cause(Some("x".repeat(MOST_BYTES)))));
        assert!(Errand::of(&stored(&secret)).is_none());
        assert!(
            matches!(answer_in(&stored(&secret)), Some(Answer::Failed(why)) if why.contains("too large"))
        );

        let boast = json!({"data": {ANSWER: ByteString(vec![0xff; 8])}});
        json_patch::merge(&mut secret, &boast);
        assert!(answer_in(&stored(&secret)).is_none());
    }
}
