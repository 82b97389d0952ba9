//! A Kubernetes cluster whose control plane is one container, and whose pods are others.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::Kubeconfig;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::docker::{Network, TOOLS, docker, mount};
use super::node::{Node, Running};
use crate::harness::{Cluster, block_on, eventually};

/// The node sends no heartbeats, so nothing may taint it for that. It speaks WebSocket, and no SPDY.
const CONTROL_PLANE: &str = "
cd /keys
etcd --data-dir=/tmp/etcd 2>/dev/null &
kube-apiserver --etcd-servers=http://127.0.0.1:2379 --authorization-mode=RBAC --token-auth-file=tokens.csv \
  --tls-cert-file=tls.crt --tls-private-key-file=tls.key --service-cluster-ip-range=10.96.0.0/16 \
  --service-account-issuer=test --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key \
  --disable-admission-plugins=TaintNodesByCondition --feature-gates=TranslateStreamCloseWebsocketRequests=false &
own='--kubeconfig=kubeconfig --server=https://127.0.0.1:6443'
until kubectl $own get --raw=/readyz >/dev/null 2>&1; do sleep 1; done
own='--kubeconfig=kubeconfig --master=https://127.0.0.1:6443 --secure-port=0 --leader-elect=false'
kube-scheduler $own &
kube-controller-manager $own --controllers=*,-nodelifecycle --root-ca-file=ca.crt --service-account-private-key-file=tls.key
";

pub(super) struct Kubernetes {
    pub(super) api: Cluster,
    pub(super) kubeconfig: PathBuf,
    pub(super) address: Ipv4Addr,
    pub(super) container: String,
    _node: Running,
}

impl Kubernetes {
    pub(super) fn start(network: &Arc<Network>, name: &str) -> Self {
        let (address, token) = (network.fixed_address(), uuid::Uuid::new_v4());
        let [authority, certificate, key] = keys(&address.to_string());
        let server = json!({
            "server": format!("https://{address}:6443"),
            "certificate-authority-data": BASE64_STANDARD.encode(&authority.1),
        });
        let kubeconfig = json!({
            "current-context": name,
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": {"token": token.to_string()}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        });
        let tokens = ("tokens.csv", format!("{token},admin,admin,system:masters\n"));
        let kubeconfig = ("kubeconfig", kubeconfig.to_string());
        let folder = network.folder([authority, certificate, key, tokens, kubeconfig]);
        let (ip, keys) = (format!("--ip={address}"), mount(&folder, "/keys"));
        let container = network.start(name, &[&ip, &keys, TOOLS, "sh", "-c", CONTROL_PLANE]);

        let kubeconfig = folder.join("kubeconfig");
        let client = connect(&kubeconfig);
        let api = Cluster::through(client.clone(), name, "default");
        eventually("the controllers to start", || {
            api.try_get("serviceaccount/default").is_ok_and(|account| !account.is_null())
        });
        let _node = Node::start(network.clone(), client, address);
        Self { api, kubeconfig, address, container, _node }
    }

    /// Asks from inside its container, which works while that is off the network.
    pub(super) fn kubectl_inside(&self, args: &[&str]) -> String {
        let own = ["--kubeconfig=/keys/kubeconfig", "--server=https://127.0.0.1:6443"];
        docker(&[&["exec", &self.container, "kubectl"], &own[..], args].concat()).success()
    }
}

pub(super) fn connect(kubeconfig: &Path) -> kube::Client {
    block_on(async {
        let file = Kubeconfig::read_from(kubeconfig).unwrap();
        let config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await;
        evenkeel_runtime::Client::new(config.unwrap()).unwrap().kube()
    })
}

/// The files of a certificate for a server and its clients, with its authority first.
pub(super) fn keys(host: &str) -> [(&'static str, String); 3] {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([host.into(), "127.0.0.1".into()]).unwrap();
    let leaf = leaf.signed_by(&key, &authority).unwrap();
    [("ca.crt", authority.pem()), ("tls.crt", leaf.pem()), ("tls.key", key.serialize_pem())]
}
