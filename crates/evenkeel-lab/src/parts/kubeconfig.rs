//! Writes the lab's kubeconfig files and makes clients from them.

use std::path::Path;
use std::{fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

use crate::error::{Cause, Error, Result, cannot};
use crate::parts::component::Cluster;
use crate::parts::folder::{Folder, write_private};
use crate::parts::ports::Ports;

/// Writes a kubeconfig with a context for each cluster. The first is the current one.
pub(crate) fn write(path: &Path, folder: &Folder, ports: Ports, of: &[Cluster]) -> Result<()> {
    let (mut clusters, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
    for &cluster in of {
        let name = cluster.to_string();
        let embedded = |file: &str| {
            let path = folder.pki(&name).join(file);
            fs::read(&path).map(|pem| BASE64_STANDARD.encode(pem)).map_err(cannot("read", &path))
        };
        clusters.push(json!({"name": name, "cluster": {
            "server": format!("https://{}", ports.api_server(cluster)),
            "certificate-authority-data": embedded("ca.crt")?,
        }}));
        users.push(json!({"name": name, "user": {
            "client-certificate-data": embedded("client.crt")?,
            "client-key-data": embedded("client.key")?,
        }}));
        contexts.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": of.first().map(Cluster::to_string),
        "clusters": clusters,
        "users": users,
        "contexts": contexts,
    });
    let yaml = serde_saphyr::to_string(&config).map_err(io::Error::other);
    write_private(path, &yaml.map_err(cannot("write", path))?)
}

pub(crate) async fn client(folder: &Folder, cluster: &str) -> Result<evenkeel_runtime::Client> {
    let connect = async {
        let file = Kubeconfig::read_from(folder.own_kubeconfig())?;
        let options = KubeConfigOptions { context: Some(cluster.to_owned()), ..Default::default() };
        let config = kube::Config::from_custom_kubeconfig(file, &options).await?;
        Ok::<_, Cause>(evenkeel_runtime::Client::new(config)?)
    };
    connect.await.map_err(|source| Error::Client { cluster: cluster.to_owned(), source })
}
