//! What a pass asks of a member directly, when its reports will not do. None changes anything there.
//!
//! Questions and answers travel to and from agents as JSON, and an agent may be of another release.

use evenkeel_api::{Work, names};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::manifest::Identity;
use crate::object::meta;
use crate::render::content;
use crate::scale::{Load, LoadQuery};
use crate::work::census::Census;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub cluster: String,
    /// The object that the question is about. Some inquiries use only its kind and name.
    pub manifest: Value,
    pub inquiry: Inquiry,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Inquiry {
    /// The object, which may have no Work. The answer is [`Answer::Look`].
    Object,
    /// The copy and what its pods say. `is_sized` is true if the hub gives it a number of replicas.
    /// The answer is [`Answer::Look`].
    Census { is_sized: bool, move_began: Timestamp },
    /// Whether a pod of this Job or Pod runs, or has succeeded. The answer is [`Answer::Begun`].
    HasBegun,
    /// Whether the manifest would be accepted. The answer is [`Answer::Accepted`].
    Rehearsal,
    /// The pods that its selector names. The answer is [`Answer::Pods`].
    Pods,
    /// The member's own words for why it does not come up. The answer is [`Answer::Cause`].
    WhyNotUp,
    /// The metrics of its pods, for a FederatedHPA. The answer is [`Answer::Load`].
    Load(LoadQuery),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Look(Box<Look>),
    Begun(bool),
    Accepted,
    Pods(Vec<Pod>),
    Cause(Option<String>),
    Load(Load),
    /// Why the member is out of reach, or refuses the request.
    Failed(String),
    /// It has not answered in time, or is so silent just now that it was not asked.
    Silent,
}

#[derive(Serialize, Deserialize)]
pub struct Look {
    /// `None` if the member has no such object.
    pub object: Option<Value>,
    /// An error says why the member refuses to show the pods.
    pub census: Result<Census, String>,
}

impl Look {
    pub fn answer(mut object: Option<Value>, census: Result<Census, String>) -> Answer {
        object.iter_mut().for_each(content::lighten);
        Answer::Look(Box::new(Self { object, census }))
    }
}

/// A manifest that only says which object is meant.
pub(super) fn naming(Identity { api_version, kind, namespace, name }: Identity) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

impl Question {
    /// About the object of a Work.
    pub(super) fn about(work: &Work, inquiry: Inquiry) -> Self {
        let whole = work.spec.workload.manifests.first().unwrap_or(&Value::Null);
        let mut manifest = match inquiry {
            Inquiry::Object | Inquiry::Census { .. } | Inquiry::WhyNotUp => {
                naming(Identity::of(whole))
            }
            _ => whole.clone(),
        };
        content::lighten(&mut manifest);
        Self {
            cluster: names::cluster_of(meta::namespace(&work.metadata)).unwrap_or_default().into(),
            manifest,
            inquiry,
        }
    }
}
