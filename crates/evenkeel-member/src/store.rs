//! The cache of one kind's copies in a member.

use evenkeel_api::keys::annotation;
use evenkeel_api::{ObjectKey, ObjectMeta};
use evenkeel_core::object::manifest::Identity;
use evenkeel_core::object::meta;
use evenkeel_runtime::{Cached, Error, Packed, Packer, RawObject, Store};
use serde_json::Value;

pub(crate) struct MemberObject {
    pub(crate) packed: Packed<Value>,
    pub(crate) work: Option<ObjectKey>,
}

impl Cached for MemberObject {
    type Tag = ();

    fn reduce(object: &RawObject) -> Result<Self, serde_json::Error> {
        static PACKER: Packer = Packer::new();
        let metadata: ObjectMeta = object.metadata()?;
        let text = |key| meta::annotation(&metadata, key);
        let work = text(annotation::WORK_NAMESPACE).zip(text(annotation::WORK_NAME));
        Ok(Self {
            packed: PACKER.pack_twin(object, work.map_or("", |(_, name)| name)),
            work: work.map(|(namespace, name)| ObjectKey::new(namespace, name)),
        })
    }
}

pub(crate) fn key(store: &Store<MemberObject>, manifest: &Value) -> ObjectKey {
    let object = Identity::of(manifest);
    store.remote().kind().key(object.namespace, object.name)
}

pub(crate) async fn read(
    store: &Store<MemberObject>,
    manifest: &Value,
) -> Result<Option<Value>, Error> {
    Ok(store.remote().get(&key(store, manifest)).await?.map(|raw| raw.decode()).transpose()?)
}

pub(crate) fn managed_fields_of(object: &RawObject) -> Result<Value, Error> {
    Ok(object.managed_fields().map(serde_json::from_str).transpose()?.unwrap_or_default())
}
