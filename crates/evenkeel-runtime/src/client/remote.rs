//! Uncached reads and writes of one kind on one server.

use bytes::Bytes;
use evenkeel_api::{Kind, ObjectKey};
use http::Method;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope, Resource};
use kube::core::{ApiResource, GroupVersionKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::client::listing::{Detail, Selection};
use crate::client::reply::Patience;
use crate::{Client, Error, RawObject, WatchEvent, WatchFilter};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A kind and how a server serves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServedKind {
    pub resource: ApiResource,
    pub namespaced: bool,
}

impl ServedKind {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = GroupVersionKind::gvk(group, version, kind);
        Self { resource: ApiResource::from_gvk_with_plural(&kind, plural), namespaced }
    }

    /// The key that its CRD has, if it has one.
    pub fn definition(&self) -> ObjectKey {
        ObjectKey::cluster_scoped(&format!("{}.{}", self.resource.plural, self.resource.group))
    }

    /// An object's key. A kind that is not namespaced has no use for `namespace`.
    pub fn key(&self, namespace: &str, name: &str) -> ObjectKey {
        ObjectKey::new(if self.namespaced { namespace } else { "" }, name)
    }
}

/// Which part of an object a write is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
    Scale,
}

#[derive(Clone)]
pub struct Remote {
    client: Client,
    kind: ServedKind,
}

impl Remote {
    pub fn new(client: Client, kind: ServedKind) -> Self {
        Self { client, kind }
    }

    /// For a built-in kind that has namespaces.
    pub fn namespaced<K: Resource<Scope = NamespaceResourceScope>>(client: &Client) -> Self {
        Self::new(
            client.clone(),
            ServedKind::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT, true),
        )
    }

    /// For a built-in kind that has none.
    pub fn cluster_scoped<K: Resource<Scope = ClusterResourceScope>>(client: &Client) -> Self {
        Self::new(
            client.clone(),
            ServedKind::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT, false),
        )
    }

    /// For a kind that Evenkeel installs. No server of Evenkeel's has to answer.
    pub fn ours(client: &Client, kind: Kind) -> Self {
        let (api_version, plural) = (kind.direct_api_version(), kind.plural());
        Self::new(
            client.clone(),
            ServedKind::new(&api_version, kind.name(), &plural, kind.is_namespaced()),
        )
    }

    /// The same in the version that users write, which is the one that Karmada serves.
    pub fn public(client: &Client, kind: Kind) -> Self {
        let kind = ServedKind { resource: kind.api_resource(), namespaced: kind.is_namespaced() };
        Self::new(client.clone(), kind)
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn kind(&self) -> &ServedKind {
        &self.kind
    }

    pub async fn get(&self, key: &ObjectKey) -> Result<Option<RawObject>, Error> {
        match self.get_existing(key).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Gets an object and decodes it.
    pub async fn read<T: DeserializeOwned>(&self, key: &ObjectKey) -> Result<Option<T>, Error> {
        Ok(self.get(key).await?.map(|object| object.decode()).transpose()?)
    }

    /// The object's `scale` subresource.
    pub async fn scale(&self, key: &ObjectKey) -> Result<Scale, Error> {
        let path = self.object_path(key)? + "/scale";
        Ok(serde_json::from_slice(&self.send(Method::GET, &path, None).await?)?)
    }

    pub(crate) async fn get_existing(&self, key: &ObjectKey) -> Result<RawObject, Error> {
        Ok(serde_json::from_slice(&self.send(Method::GET, &self.object_path(key)?, None).await?)?)
    }

    /// Every object in a namespace, or in all of them if `namespace` is empty.
    pub async fn list(&self, namespace: &str) -> Result<Vec<RawObject>, Error> {
        self.list_matching(namespace, &WatchFilter::default()).await
    }

    /// Those of them that have the filter's labels and fields.
    pub async fn list_matching(
        &self,
        namespace: &str,
        filter: &WatchFilter,
    ) -> Result<Vec<RawObject>, Error> {
        let filter = &WatchFilter { namespace: Some(namespace.into()), ..filter.clone() };
        let mut objects = Vec::new();
        let collect = |event| match event {
            WatchEvent::Listed(object) => objects.push(object),
            _ => objects.clear(),
        };
        let selection = Selection { remote: self, filter, detail: Detail::Whole };
        selection.list(None, Patience::USUAL, collect).await?;
        Ok(objects)
    }

    /// Creates `object`, filling in its `apiVersion` and `kind`.
    pub async fn create(&self, namespace: &str, object: Value) -> Result<RawObject, Error> {
        self.write(Method::POST, self.collection_path(namespace)?, JSON, self.typed(object)).await
    }

    /// The same for a type that has no field for those two, which spares it a copy as a `Value`.
    pub(crate) async fn create_bare(
        &self,
        namespace: &str,
        object: &impl Serialize,
    ) -> Result<RawObject, Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Typed<'a, T> {
            api_version: &'a str,
            kind: &'a str,
            #[serde(flatten)]
            object: T,
        }
        let ApiResource { api_version, kind, .. } = &self.kind.resource;
        self.write(
            Method::POST,
            self.collection_path(namespace)?,
            JSON,
            Typed { api_version, kind, object },
        )
        .await
    }

    /// Has the server validate and admit `object`, and store nothing.
    pub async fn create_dry(&self, namespace: &str, object: Value) -> Result<RawObject, Error> {
        let path = format!(
            "{}?dryRun=All&fieldManager={}",
            self.collection_path(namespace)?,
            Client::FIELD_MANAGER
        );
        let body = serde_json::to_vec(&self.typed(object))?;
        Ok(serde_json::from_slice(&self.send(Method::POST, &path, Some((JSON, body))).await?)?)
    }

    /// A full update, guarded by the `resourceVersion` in `object`.
    pub async fn replace(&self, key: &ObjectKey, object: Value) -> Result<RawObject, Error> {
        self.write(Method::PUT, self.object_path(key)?, JSON, self.typed(object)).await
    }

    /// A merge patch, guarded if `patch` holds a `resourceVersion`.
    pub async fn patch(
        &self,
        key: &ObjectKey,
        part: Part,
        patch: &Value,
    ) -> Result<RawObject, Error> {
        let path = match part {
            Part::Main => self.object_path(key)?,
            Part::Status => self.object_path(key)? + "/status",
            Part::Scale => self.object_path(key)? + "/scale",
        };
        self.write(Method::PATCH, path, MERGE_PATCH, patch).await
    }

    /// Deletes the object if it is still at `version`, and returns it if finalizers keep it for now.
    pub async fn delete(&self, key: &ObjectKey, version: &str) -> Result<Option<RawObject>, Error> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"resourceVersion": version}});
        match self.write(Method::DELETE, self.object_path(key)?, JSON, &options).await {
            Ok(reply) => Ok(Finalizing::of(&reply).is_pending().then_some(reply)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Deletes the object with this UID, and says whether it was there to be deleted.
    pub async fn take(&self, key: &ObjectKey, uid: &str) -> Result<bool, Error> {
        let options = json!({"preconditions": {"uid": uid}});
        match self.write(Method::DELETE, self.object_path(key)?, JSON, &options).await {
            Err(error) if error.is_not_found() || error.is_conflict() => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    async fn write(
        &self,
        method: Method,
        path: String,
        media: &str,
        object: impl Serialize,
    ) -> Result<RawObject, Error> {
        let path = format!("{path}?fieldManager={}", Client::FIELD_MANAGER);
        let body = serde_json::to_vec(&object)?;
        // The answer may be long in coming.
        drop(object);
        let reply = self.send(method, &path, Some((media, body))).await?;
        Ok(serde_json::from_slice(&reply)?)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Bytes, Error> {
        self.client.confirm(&self.kind, self.client.send(method, path, body).await).await
    }

    fn typed(&self, mut object: Value) -> Value {
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".into(), self.kind.resource.api_version.as_str().into());
            fields.insert("kind".into(), self.kind.resource.kind.as_str().into());
        }
        object
    }

    pub fn collection_path(&self, namespace: &str) -> Result<String, Error> {
        let base = version_path(&self.kind.resource.api_version)?;
        let plural = segment(&self.kind.resource.plural)?;
        if self.kind.namespaced && !namespace.is_empty() {
            Ok(format!("{base}/namespaces/{}/{plural}", segment(namespace)?))
        } else {
            Ok(format!("{base}/{plural}"))
        }
    }

    pub(crate) fn object_path(&self, key: &ObjectKey) -> Result<String, Error> {
        Ok(format!("{}/{}", self.collection_path(&key.namespace)?, segment(&key.name)?))
    }
}

/// How far an object's deletion has come.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Finalizing {
    deletion_timestamp: Option<String>,
    finalizers: Vec<String>,
}

impl Finalizing {
    fn of(object: &RawObject) -> Self {
        #[derive(Deserialize)]
        struct Object {
            metadata: Finalizing,
        }
        object.decode::<Object>().map(|object| object.metadata).unwrap_or_default()
    }

    fn is_pending(&self) -> bool {
        self.deletion_timestamp.is_some() && !self.finalizers.is_empty()
    }
}

pub(crate) fn version_path(api_version: &str) -> Result<String, Error> {
    match api_version.split_once('/') {
        Some((group, version)) => Ok(format!("/apis/{}/{}", segment(group)?, segment(version)?)),
        None => Ok(format!("/api/{}", segment(api_version)?)),
    }
}

/// A name as one path segment, so that it can never address something else.
pub fn segment(name: &str) -> Result<String, Error> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(Error::InvalidName(name.to_owned()));
    }
    Ok(escaped(name))
}

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_within_their_path_segment() {
        assert_eq!(segment("system:Reader ?#").unwrap(), "system%3AReader%20%3F%23");
        for name in ["", ".", "..", "a/b", "a%2Fb"] {
            assert!(segment(name).is_err(), "{name:?} was accepted");
        }
        assert!(version_path("apps/v1/../..").is_err());
    }
}
