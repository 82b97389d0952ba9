//! All that a handover changes, as one Kubernetes List in a file. It holds the members' credentials.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use evenkeel_api::{Kind, crd};
use evenkeel_core::object::manifest;
use evenkeel_runtime::{Client, LANDMARK, RawObject, Remote, cluster_id};
use evenkeel_server::proxy::route;
use evenkeel_server::registration::configurations;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Error, clusters, installation, text};

#[derive(Deserialize)]
pub(super) struct Backup {
    #[serde(skip)]
    pub(super) path: PathBuf,
    items: Vec<Value>,
}

impl Backup {
    pub(super) async fn save(hub: &Client, folder: &Path) -> Result<Self, Error> {
        let mut items = Vec::new();
        let mut take = async |remote: Remote, is_wanted: &dyn Fn(&RawObject) -> bool| {
            let kind = &remote.kind().resource;
            for object in remote.list("").await?.into_iter().filter(is_wanted) {
                let mut object = object.decode()?;
                manifest::set_kind(&mut object, &kind.api_version, &kind.kind);
                items.push(object);
            }
            Ok::<_, Error>(())
        };
        take(Remote::cluster_scoped::<Namespace>(hub), &|it| it.key().name == LANDMARK).await?;
        let is_replaced =
            |it: &RawObject| Kind::ALL.iter().any(|kind| it.key().name == crd::name(*kind));
        take(Remote::cluster_scoped::<CustomResourceDefinition>(hub), &is_replaced).await?;
        take(route::api_services(hub), &|it| it.key() == route::key()).await?;
        for remote in configurations(hub) {
            take(remote, &installation::is_karmadas_webhook).await?;
        }
        take(Remote::public(hub, Kind::Cluster), &|_| true).await?;
        for remote in clusters::dependent_kinds(hub) {
            take(remote, &clusters::is_dependent).await?;
        }

        let name = jiff::Timestamp::now().strftime("evenkeel-backup-%Y%m%dT%H%M%S%.3fZ.json");
        let path = folder.join(name.to_string());
        let write = || {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            file.write_all(format!("{list:#}\n").as_bytes())?;
            file.sync_all().and_then(|()| path.canonicalize())
        };
        let path = write().map_err(|source| Error::Backup { path, source })?;
        Ok(Self { path, items })
    }

    pub(super) fn load(path: &Path) -> Result<Self, Error> {
        // A parser's message may quote the file.
        let parse = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes).map_err(|_| io::Error::other("it is not a JSON List"))
        };
        let read = fs::read(path).and_then(parse);
        let backup = read.map_err(|source| Error::Backup { path: path.into(), source })?;
        Ok(Self { path: path.into(), ..backup })
    }

    pub(super) fn of_kind(&self, remote: &Remote) -> impl Iterator<Item = &Value> {
        self.named(remote.kind().resource.kind.clone())
    }

    pub(super) fn named(&self, kind: String) -> impl Iterator<Item = &Value> {
        self.items.iter().filter(move |item| text(item, "/kind") == kind)
    }

    pub(super) async fn is_of(&self, hub: &Client) -> Result<bool, Error> {
        let (namespaces, id) = (Remote::cluster_scoped::<Namespace>(hub), cluster_id(hub).await?);
        Ok(self.of_kind(&namespaces).any(|it| Some(text(it, "/metadata/uid")) == id.as_deref()))
    }
}

/// A saved object, without what its server assigned.
pub(super) fn as_new(saved: &Value) -> Value {
    let mut object = saved.clone();
    let assigned = json!({"uid": null, "resourceVersion": null, "managedFields": null});
    json_patch::merge(&mut object, &json!({"metadata": assigned, "status": null}));
    object
}
