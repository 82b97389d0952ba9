//! One cluster's API, as JSON.
//!
//! An object is named `KIND/NAME`. KIND is a kind or its plural in any letter case, with `.GROUP`
//! after it if two groups have it. A Cluster with its group is read through the proxy.
//! Namespaced objects are in the test's namespace.

use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evenkeel_lab::Lab;
use kube::api::{Api, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::discovery::{ApiCapabilities, ApiResource, Discovery, Scope};
use serde::Serialize;
use serde_json::{Value, json};

use super::wait::note_read;
use super::{block_on, eventually, must};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MANAGER: &str = "e2e";

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) name: String,
    namespace: String,
    client: kube::Client,
    kinds: Arc<Mutex<Vec<(ApiResource, ApiCapabilities)>>>,
    /// What the test wrote in its namespace or added to the cluster, as namespaces and objects.
    made: Arc<Mutex<Vec<(String, String)>>>,
}

/// A request that failed. The code is 0 if the server did not answer.
#[derive(Debug, PartialEq)]
pub(crate) struct Refusal {
    pub(crate) code: u16,
    pub(crate) message: String,
}

impl Cluster {
    pub(super) fn new(lab: &Lab, name: &str, namespace: &str) -> Self {
        Self::through(must(block_on(lab.client(name))), name, namespace)
    }

    /// A cluster that is no lab's.
    pub(crate) fn through(client: kube::Client, name: &str, namespace: &str) -> Self {
        Self {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            client,
            kinds: Arc::default(),
            made: Arc::default(),
        }
    }

    /// The same cluster, seen from another namespace.
    pub(crate) fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// Applies JSON or YAML documents on the server's side, and returns the last as stored.
    /// `$NAMESPACE` in them stands for the test's namespace.
    #[track_caller]
    pub(crate) fn apply(&self, manifests: impl Display) -> Value {
        self.try_apply(manifests).unwrap()
    }

    pub(crate) fn try_apply(&self, manifests: impl Display) -> Result<Value, Refusal> {
        let params = PatchParams::apply(MANAGER).force().validation_strict();
        self.write_each(manifests, |api, name, object| {
            send(api.patch(name, &params, &Patch::Apply(object)))
        })
    }

    /// Like `apply`, but by POST, so the object must be new.
    #[track_caller]
    pub(crate) fn create(&self, manifests: impl Display) -> Value {
        self.try_create(manifests).unwrap()
    }

    pub(crate) fn try_create(&self, manifests: impl Display) -> Result<Value, Refusal> {
        self.write_each(manifests, |api, _, object| {
            send(api.create(&PostParams::default(), object))
        })
    }

    /// The object, or null if there is none, so that a probe can index into either.
    #[track_caller]
    pub(crate) fn get(&self, object: &str) -> Value {
        self.try_get(object).unwrap()
    }

    pub(crate) fn try_get(&self, object: &str) -> Result<Value, Refusal> {
        let (api, name) = self.locate(object)?;
        let found = send(api.get_opt(name))?;
        note_read(format!("{object} in {}", self.name), &found);
        Ok(found)
    }

    #[track_caller]
    pub(crate) fn has(&self, object: &str) -> bool {
        !self.get(object).is_null()
    }

    /// The objects of a kind that match a label selector, which may be empty.
    #[track_caller]
    pub(crate) fn list(&self, kind: &str, selector: &str) -> Vec<Value> {
        let (api, _) = self.api(kind, None).unwrap();
        let list = send(api.list(&ListParams::default().labels(selector))).unwrap();
        note_read(format!("{kind} in {}", self.name), &list["items"]);
        list["items"].as_array().cloned().unwrap_or_default()
    }

    /// Sends an object as a merge patch, or an array as a JSON patch. `KIND/NAME/status` works too.
    #[track_caller]
    pub(crate) fn patch(&self, object: &str, patch: Value) -> Value {
        self.try_patch(object, patch).unwrap()
    }

    pub(crate) fn try_patch(&self, object: &str, patch: Value) -> Result<Value, Refusal> {
        let (api, name) = self.locate(object)?;
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        let params = params.validation_strict();
        let patch = match patch {
            Value::Array(_) => Patch::Json(serde_json::from_value(patch).unwrap()),
            _ => Patch::Merge(patch),
        };
        match name.split_once('/') {
            Some((name, part)) => send(api.patch_subresource(part, name, &params, &patch)),
            None => send(api.patch(name, &params, &patch)),
        }
    }

    /// Asks for deletion, and does not wait for it.
    #[track_caller]
    pub(crate) fn delete(&self, object: &str) {
        self.try_delete(object).unwrap();
    }

    pub(crate) fn try_delete(&self, object: &str) -> Result<(), Refusal> {
        let (api, name) = self.locate(object)?;
        send(async { api.delete(name, &DeleteParams::background()).await.map(drop) }).map(drop)
    }

    #[track_caller]
    pub(super) fn text(&self, path: &str) -> String {
        request(self.client.request_text(http::Request::get(path).body(Vec::new()).unwrap()))
            .unwrap()
    }

    /// Leaves the test's own namespace.
    pub(super) fn delete_what_was_made(&self) {
        let made = std::mem::take(&mut *self.made.lock().unwrap());
        let own = format!("Namespace./{}", self.namespace);
        for (namespace, object) in made.iter().rev().filter(|(_, object)| *object != own) {
            // The test may have deleted it already.
            let _ = self.within(namespace).try_delete(object);
        }
    }

    fn write_each(
        &self,
        manifests: impl Display,
        write: impl Fn(&Api<DynamicObject>, &str, &DynamicObject) -> Result<Value, Refusal>,
    ) -> Result<Value, Refusal> {
        let text = manifests.to_string().replace("$NAMESPACE", &self.namespace);
        let mut stored = Value::Null;
        for document in serde_saphyr::from_multiple::<Value>(&text).unwrap() {
            let object: DynamicObject = serde_json::from_value(document).unwrap();
            let types = object.types.as_ref().expect("a manifest needs apiVersion and kind");
            let group = types.api_version.split_once('/').map_or("", |(group, _)| group);
            let kind = format!("{}.{group}", types.kind);
            let namespace = object.metadata.namespace.as_ref().unwrap_or(&self.namespace);
            let (api, scope) = self.within(namespace).api(&kind, Some(&types.api_version))?;
            let is_inside = scope == Scope::Namespaced && *namespace == self.namespace;
            if is_inside {
                // A member gets it from the hub, a moment after the test begins.
                eventually("the namespace", || self.has(&format!("namespace/{namespace}")));
            }
            let name = object.metadata.name.as_deref().unwrap_or_default();
            let is_new = scope == Scope::Cluster && send(api.get_opt(name)) == Ok(Value::Null);
            stored = write(&api, name, &object)?;
            let name = stored["metadata"]["name"].as_str().unwrap_or(name);
            let entry = (namespace.clone(), format!("{kind}/{name}"));
            let mut made = self.made.lock().unwrap();
            if (is_new || is_inside) && !made.contains(&entry) {
                made.push(entry);
            }
        }
        Ok(stored)
    }

    fn locate<'a>(&self, object: &'a str) -> Result<(Api<DynamicObject>, &'a str), Refusal> {
        let (kind, name) = object.split_once('/').expect("an object is named KIND/NAME");
        Ok((self.api(kind, None)?.0, name))
    }

    fn api(
        &self,
        kind: &str,
        version: Option<&str>,
    ) -> Result<(Api<DynamicObject>, Scope), Refusal> {
        let (name, group) = kind.split_once('.').map_or((kind, None), |(n, g)| (n, Some(g)));
        let known = || {
            let kinds = self.kinds.lock().unwrap();
            let found = kinds.iter().find(|(served, _)| {
                [&served.kind, &served.plural].iter().any(|word| word.eq_ignore_ascii_case(name))
                    && group.is_none_or(|group| group == served.group)
                    && version.is_none_or(|version| version == served.api_version)
                    && (group.is_none() || served.version != "direct")
            });
            found.cloned()
        };
        if known().is_none() {
            self.discover()?;
        }
        // A new CRD takes a moment to be served.
        let (served, about) = known().unwrap_or_else(|| {
            let what = format!("{} to serve {kind}", self.name);
            eventually(&what, || self.discover().ok().and_then(|()| known()))
        });
        let api = match about.scope {
            Scope::Cluster => Api::all_with(self.client.clone(), &served),
            Scope::Namespaced => {
                Api::namespaced_with(self.client.clone(), &self.namespace, &served)
            }
        };
        Ok((api, about.scope))
    }

    fn discover(&self) -> Result<(), Refusal> {
        let discovery = request(Discovery::new(self.client.clone()).run_aggregated())?;
        let groups = discovery.groups_alphabetical();
        // Clusters by the version that needs no control plane, and any other kind by its best.
        let direct = groups.iter().flat_map(|group| group.versioned_resources("direct"));
        let best = groups.iter().flat_map(|group| group.resources_by_stability());
        let all = groups
            .iter()
            .flat_map(|group| group.versions().flat_map(|it| group.versioned_resources(it)));
        *self.kinds.lock().unwrap() = direct.chain(best).chain(all).collect();
        Ok(())
    }
}

fn send<T: Serialize>(call: impl Future<Output = kube::Result<T>>) -> Result<Value, Refusal> {
    request(call).map(|reply| json!(reply))
}

pub(super) fn request<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Refusal> {
    match block_on(async { tokio::time::timeout(REQUEST_TIMEOUT, call).await }) {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(kube::Error::Api(status))) => {
            Err(Refusal { code: status.code, message: status.message })
        }
        Ok(Err(error)) => Err(Refusal { code: 0, message: evenkeel_runtime::describe(&error) }),
        Err(_) => Err(Refusal { code: 0, message: format!("no answer in {REQUEST_TIMEOUT:?}") }),
    }
}
