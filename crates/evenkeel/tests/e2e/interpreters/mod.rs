//! Custom kinds whose rules come from their CRDs or from webhooks. The tests play their controllers.

mod inline_status;
mod scale;
mod server;
mod webhooks;

use serde_json::{Value, json};

use crate::harness::{Fleet, condition, eventually};
use crate::staging::{binding, policy_with};

/// A kind of the test's own, served everywhere. Each test has one of them, named `web`.
struct Gadgets {
    fleet: Fleet,
    group: String,
    /// Of that one.
    path: String,
}

impl Gadgets {
    fn new(subresources: Value) -> Self {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        Self::defined_by(&definition(schema, subresources).to_string())
    }

    /// The CRD is for the group `example.com`.
    fn defined_by(definition: &str) -> Self {
        let fleet = Fleet::shared();
        let group = format!("{}.example.com", fleet.namespace);
        let gadgets = Self { path: format!("gadgets.{group}/web"), fleet, group };
        let Fleet { hub, members, .. } = &gadgets.fleet;
        for cluster in members.iter().chain([hub]) {
            cluster.apply(definition.replace("example.com", &gadgets.group));
        }
        for member in members {
            eventually("the hub to learn of the member's kind", || {
                let cluster = hub.get(&format!("clusters/{}", member.name));
                cluster["status"]["apiEnablements"].to_string().contains(&gadgets.api_version())
            });
        }
        gadgets
    }

    fn api_version(&self) -> String {
        format!("{}/v1", self.group)
    }

    fn policy(&self, members: &[&str]) -> Value {
        let spec = json!({
            "resourceSelectors": [{"apiVersion": self.api_version(), "kind": "Gadget"}],
            "propagateDeps": true,
            "placement": {
                "clusterAffinity": {"clusterNames": members},
                "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"},
            },
        });
        policy_with("gadgets", spec)
    }

    fn divide_over(&self, members: &[&str]) {
        self.fleet.hub.apply(self.policy(members));
    }

    /// What kubectl prints on stderr for a policy that divides the kind.
    fn warnings(&self) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.policy(&["member1"]).to_string()).unwrap();
        let tried = self.fleet.kubectl(&[
            "create",
            "--dry-run=server",
            "-f",
            file.path().to_str().unwrap(),
        ]);
        tried.success();
        tried.stderr
    }

    fn apply(&self, spec: Value) {
        self.fleet.hub.apply(json!({
            "apiVersion": self.api_version(), "kind": "Gadget", "metadata": {"name": "web"}, "spec": spec,
        }));
    }

    fn template(&self) -> Value {
        self.fleet.hub.get(&self.path)
    }

    /// 0 where there is no copy.
    fn sizes(&self) -> Vec<u64> {
        let copies = self.fleet.members.iter().map(|member| member.get(&self.path));
        copies.map(|copy| copy["spec"]["size"].as_u64().unwrap_or(0)).collect()
    }

    fn report(&self, member: usize, status: Value) {
        self.fleet
            .member(member)
            .patch(&format!("{}/status", self.path), json!({"status": status}));
    }

    fn binding(&self) -> Value {
        binding(&self.fleet, "gadget/web")
    }

    fn health(&self) -> Value {
        json!(crate::harness::each(&self.binding()["status"]["aggregatedStatus"], "health"))
    }

    #[track_caller]
    fn await_condition(&self, kind: &str, words: &str) {
        eventually(&format!("{kind} to say {words:?}"), || {
            let seen = condition(&self.binding(), kind);
            let matches = seen["message"].as_str().is_some_and(|it| it.contains(words));
            if matches { Ok(()) } else { Err(seen) }
        });
    }

    /// What a command prints about it, with runs of spaces as one.
    fn printed_by(&self, command: &str) -> String {
        let printed =
            self.fleet.evenkeel(&[command, &self.path, "-n", &self.fleet.namespace]).success();
        Vec::from_iter(printed.split_whitespace()).join(" ")
    }
}

fn definition(schema: Value, subresources: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "gadgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Gadget", "plural": "gadgets"},
            "versions": [{"name": "v1", "served": true, "storage": true,
                          "schema": {"openAPIV3Schema": schema}, "subresources": subresources}],
        },
    })
}
