//! Kubeconfigs as users bring them.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Fleet, block_on, must};

impl Fleet {
    /// The address of one of the lab's API servers.
    pub(crate) fn server(&self, cluster: &str) -> String {
        must(block_on(self.lab.connect(cluster))).config().cluster_url.to_string()
    }

    /// Writes the test's file with which `user` reaches one of the lab's clusters. `settings` are
    /// merged into the cluster's.
    pub(crate) fn kubeconfig(&self, cluster: &str, settings: &Value, user: &Value) -> PathBuf {
        let authority = self.lab.pki(cluster).join("ca.crt");
        let mut server =
            json!({"server": self.server(cluster), "certificate-authority": authority});
        json_patch::merge(&mut server, settings);
        let content = json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": server}],
            "users": [{"name": "it", "user": user}],
        });
        self.write_file("kubeconfig", &content.to_string())
    }

    /// Writes a file of the test's own, in the lab's folder.
    pub(crate) fn write_file(&self, name: &str, content: &str) -> PathBuf {
        let file = self.lab.dir().join(format!("{}.{name}", self.namespace));
        std::fs::write(&file, content).unwrap();
        file
    }

    /// Makes a service account that may do anything, and returns a token of it.
    pub(crate) fn administrator(&self, cluster: &str, name: &str) -> String {
        let create = |args: &[&str]| {
            self.kubectl(&[&["--context", cluster, "create"], args].concat()).success()
        };
        let account = format!("--serviceaccount={}:{name}", self.namespace);
        create(&["serviceaccount", name]);
        create(&["clusterrolebinding", name, "--clusterrole=cluster-admin", &account]);
        create(&["token", name]).trim().to_owned()
    }
}
