//! Deployments as teams write them: of 4 to 8 KB, and no two alike. The name decides all the rest.

use evenkeel_api::names::fnv1a32;
use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::manifests::NAMESPACE;

const LEAST_BYTES: usize = 4000;
const MOST_BYTES: usize = 8000;
/// No variable is longer, so the last one cannot take a Deployment past its size.
const LONGEST_VARIABLE: usize = 200;
const WORDS: [&str; 32] = [
    "account", "audit", "backoff", "billing", "broker", "bucket", "cache", "cart", "catalog",
    "client", "cursor", "export", "feature", "gateway", "index", "invoice", "ledger", "limit",
    "mailer", "order", "partner", "payment", "pool", "queue", "report", "search", "session",
    "shard", "stream", "tenant", "timeout", "upload",
];

/// Its pods have the label `app=NAME`.
pub(crate) fn deployment(name: &str, replicas: i64, startup_seconds: u32) -> Value {
    let mut writer = Writer(Rng::with_seed(fnv1a32(name).into()));
    let (team, version) = (writer.words(2, "-"), writer.version());
    let labels = json!({
        "app": name, "team": team,
        "app.kubernetes.io/version": version, "app.kubernetes.io/part-of": writer.words(1, ""),
    });
    let notes = json!({
        "example.com/commit": writer.hex(40),
        "example.com/runbook": format!("https://wiki.example.com/{team}/{}", writer.words(3, "-")),
    });
    let app = writer.container("app", &version);
    let mut deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels, "annotations": notes},
        "spec": evenkeel_lab::kubelet::deployment_spec(name, replicas, startup_seconds, app.clone()),
    });
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}});
    let pod = json!({
        "metadata": {"labels": labels, "annotations": {"checksum/config": writer.hex(64)}},
        "spec": {
            "containers": [app, writer.container("proxy", &version)],
            "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": format!("{}Mi", writer.0.u32(8..999))}}],
            "securityContext": {"runAsNonRoot": true, "runAsUser": writer.0.u32(1000..65000)},
            "affinity": {"podAntiAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": apart}],
            }},
        },
    });
    json_patch::merge(&mut deployment, &json!({"spec": {"template": pod}}));

    let (wanted, mut size) =
        (writer.0.usize(LEAST_BYTES..MOST_BYTES - LONGEST_VARIABLE), deployment.to_string().len());
    let variables = deployment.pointer_mut("/spec/template/spec/containers/0/env");
    if let Some(Value::Array(variables)) = variables {
        while size < wanted {
            let variable = writer.variable(variables.len());
            size += variable.to_string().len() + 1;
            variables.push(variable);
        }
    }
    deployment
}

/// One container and nothing else, in under 1 KB.
pub(crate) fn small_deployment(name: &str, replicas: i64, startup_seconds: u32) -> Value {
    let mut writer = Writer(Rng::with_seed(fnv1a32(name).into()));
    let image = format!("registry.invalid/{}:{}", writer.words(2, "/"), writer.version());
    let requests = json!({"cpu": "10m", "memory": "16Mi"});
    let container = json!({"name": "app", "image": image, "resources": {"requests": requests}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": evenkeel_lab::kubelet::deployment_spec(name, replicas, startup_seconds, container),
    })
}

/// [`deployment`] or [`small_deployment`].
pub(crate) type Maker = fn(&str, i64, u32) -> Value;

struct Writer(Rng);

impl Writer {
    fn container(&mut self, name: &str, version: &str) -> Value {
        let port = self.0.u16(1024..);
        let mut container = Map::new();
        for probe in ["livenessProbe", "readinessProbe"] {
            let get = json!({"path": format!("/{}", self.words(2, "/")), "port": port});
            container
                .insert(probe.into(), json!({"httpGet": get, "periodSeconds": self.0.u32(2..30)}));
        }
        let arguments = (0..4).map(|_| format!("--{}={}", self.words(2, "-"), self.value()));
        let rest = json!({
            "args": Vec::from_iter(arguments),
            "name": name,
            "image": format!("registry.invalid/{}:{version}@sha256:{}", self.words(2, "/"), self.hex(64)),
            "ports": [{"name": name, "containerPort": port}],
            "env": [{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "resources": {
                "requests": {"cpu": "5m", "memory": "8Mi"},
                "limits": {"memory": format!("{}Mi", self.0.u32(64..999))},
            },
            "volumeMounts": [{"name": "scratch", "mountPath": format!("/var/{}", self.words(2, "/"))}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        });
        let mut container = Value::Object(container);
        json_patch::merge(&mut container, &rest);
        container
    }

    fn variable(&mut self, number: usize) -> Value {
        let name = format!("{}_{number}", self.words(3, "_").to_uppercase());
        json!({"name": name, "value": self.value()})
    }

    fn value(&mut self) -> String {
        match self.0.u8(..4) {
            0 => self.0.u32(..100_000).to_string(),
            1 => self.hex(32),
            2 => self.words(3, ","),
            _ => format!("https://{}.example.com/{}", self.words(2, "-"), self.hex(12)),
        }
    }

    fn version(&mut self) -> String {
        format!("{}.{}.{}", self.0.u8(..9), self.0.u8(..60), self.0.u8(..20))
    }

    fn words(&mut self, count: usize, between: &str) -> String {
        Vec::from_iter((0..count).filter_map(|_| self.0.choice(WORDS))).join(between)
    }

    fn hex(&mut self, length: usize) -> String {
        (0..length).map(|_| self.0.digit(16)).collect()
    }
}
