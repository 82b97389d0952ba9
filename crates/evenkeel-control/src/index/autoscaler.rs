//! A FederatedHPA, which can be found by its target.

use std::sync::Arc;

use evenkeel_api::{FederatedHpa, ObjectKey};
use evenkeel_runtime::{Cached, RawObject};

pub(crate) struct StoredAutoscaler(pub(crate) Arc<FederatedHpa>);

impl Cached for StoredAutoscaler {
    /// The namespace and name of its target.
    type Tag = ObjectKey;

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        object.decode().map(Self)
    }

    fn tags(&self, key: &ObjectKey) -> Vec<ObjectKey> {
        vec![ObjectKey::new(&key.namespace, &self.0.spec.scale_target_ref.name)]
    }
}
