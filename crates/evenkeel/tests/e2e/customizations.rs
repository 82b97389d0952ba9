//! A custom kind that scripts interpret. The tests play its controller in the members.

use serde_json::{Value, json};

use crate::harness::{Fleet, block_on, condition, eventually, eventually_eq, stays};
use crate::staging::{binding, policy_with};

const REPLICAS: &str = r#"
function GetReplicas(widget)
  local trick = widget.spec.trick
  while trick == "loop" do end
  local text = "x"
  while trick == "allocate" do text = text .. text end
  if trick == "throw" then error("no such size", 0) end
  return widget.spec.size
end"#;
const REVISION: &str =
    "function ReviseReplica(widget, size) widget.spec.size = size return widget end";
/// Careless: it does not ask which spec the phase is about.
const HEALTH: &str = r#"
function InterpretHealth(widget) return widget.status ~= nil and widget.status.phase == "Up" end"#;
const RETENTION: &str = "function Retain(desired, observed) desired.spec.address = observed.spec.address return desired end";
const REFLECTION: &str =
    "function ReflectStatus(widget) return {ready = widget.status and widget.status.ready} end";
const AGGREGATION: &str = "
function AggregateStatus(widget, items)
  widget.status = {ready = 0}
  for _, item in ipairs(items or {}) do
    widget.status.ready = widget.status.ready + (item.status and item.status.ready or 0)
  end
  return widget
end";
const ITS_SERVICE: &str = r#"
function GetDependencies(widget)
  return {{apiVersion = "v1", kind = "Service", namespace = widget.metadata.namespace, name = widget.metadata.name}}
end"#;

/// A kind of the test's own, served everywhere and customized.
struct Widgets {
    fleet: Fleet,
    group: String,
}

impl Widgets {
    fn new(fleet: Fleet) -> Self {
        let group = format!("{}.example.com", fleet.namespace);
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("widgets.{group}")},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{"name": "v1", "served": true, "storage": true,
                              "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}],
            },
        });
        for cluster in fleet.members.iter().chain([&fleet.hub]) {
            cluster.apply(&definition);
        }
        let widgets = Self { fleet, group };
        widgets.customize("size", &[("replicaResource", REPLICAS), ("replicaRevision", REVISION)]);
        widgets.customize("health", &[("healthInterpretation", HEALTH)]);
        for member in &widgets.fleet.members {
            eventually("the hub to learn of the member's kind", || {
                let cluster = widgets.fleet.hub.get(&format!("clusters/{}", member.name));
                cluster["status"]["apiEnablements"].to_string().contains(&widgets.api_version())
            });
        }
        widgets
    }

    fn api_version(&self) -> String {
        format!("{}/v1", self.group)
    }

    fn customization(&self, name: &str, scripts: &[(&str, &str)]) -> Value {
        let scripts: Value =
            scripts.iter().map(|(at, lua)| (*at, json!({"luaScript": lua}))).collect();
        json!({
            "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
            "metadata": {"name": format!("{}-{name}", self.fleet.namespace)},
            "spec": {"target": {"apiVersion": self.api_version(), "kind": "Widget"}, "customizations": scripts},
        })
    }

    fn customize(&self, name: &str, scripts: &[(&str, &str)]) {
        self.fleet.hub.apply(self.customization(name, scripts));
    }

    fn divide_over(&self, members: &[&str]) {
        let spec = json!({
            "resourceSelectors": [{"apiVersion": self.api_version(), "kind": "Widget"}],
            "propagateDeps": true,
            "placement": {
                "clusterAffinity": {"clusterNames": members},
                "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"},
            },
        });
        self.fleet.hub.apply(policy_with("widgets", spec));
    }

    fn apply(&self, name: &str, spec: Value) {
        let metadata = json!({"name": name});
        self.fleet.hub.apply(
            json!({"apiVersion": self.api_version(), "kind": "Widget", "metadata": metadata, "spec": spec}),
        );
    }

    fn path(&self, name: &str) -> String {
        format!("widgets.{}/{name}", self.group)
    }

    /// 0 where there is no copy.
    fn sizes(&self, name: &str) -> Vec<u64> {
        let copies = self.fleet.members.iter().map(|member| member.get(&self.path(name)));
        copies.map(|copy| copy["spec"]["size"].as_u64().unwrap_or(0)).collect()
    }

    /// Reports the member's copy, as it now is, to be up.
    fn bring_up(&self, member: usize, name: &str) {
        let (member, path) = (self.fleet.member(member), self.path(name));
        let copy = member.get(&path);
        let (ready, generation) = (&copy["spec"]["size"], &copy["metadata"]["generation"]);
        let status = json!({"phase": "Up", "ready": ready, "observedGeneration": generation});
        member.patch(&format!("{path}/status"), json!({"status": status}));
    }

    fn binding(&self, name: &str) -> Value {
        binding(&self.fleet, &format!("widget/{name}"))
    }

    #[track_caller]
    fn await_condition(&self, name: &str, kind: &str, words: &str) {
        eventually(&format!("{kind} to say {words:?}"), || {
            let seen = condition(&self.binding(name), kind);
            seen["message"].as_str().is_some_and(|message| message.contains(words))
        });
    }

    #[track_caller]
    fn await_warning(&self, name: &str, words: &str) {
        eventually(&format!("an event that says {words:?}"), || {
            self.fleet.hub.list("events.", "").iter().any(|event| {
                (&event["reason"], &event["involvedObject"]["name"])
                    == (&json!("ScriptFailed"), &json!(name))
                    && event["message"].as_str().is_some_and(|message| message.contains(words))
            })
        });
    }
}

#[test]
fn a_custom_workload_is_divided_summed_and_keeps_what_its_member_assigns() {
    let widgets = Widgets::new(Fleet::shared());
    let (fleet, path) = (&widgets.fleet, widgets.path("web"));
    widgets.customize("retention", &[("retention", RETENTION)]);
    widgets.divide_over(&["member1", "member2"]);
    widgets.apply("web", json!({"size": 6, "scratch": {}, "args": [], "address": "hub"}));
    eventually_eq("sizes", [3, 3, 0], || widgets.sizes("web"));
    widgets.bring_up(1, "web");
    widgets.bring_up(2, "web");
    eventually("the report", || {
        widgets.binding("web")["status"]["aggregatedStatus"][1]["status"]["ready"] == 3
    });

    // A new customization reaches objects that are at rest.
    widgets.customize(
        "status",
        &[("statusReflection", REFLECTION), ("statusAggregation", AGGREGATION)],
    );
    eventually_eq("the sum", json!({"ready": 6}), || fleet.hub.get(&path)["status"].clone());
    eventually_eq("the report", json!({"ready": 3}), || {
        widgets.binding("web")["status"]["aggregatedStatus"][0]["status"].clone()
    });

    fleet.member(1).patch(&path, json!({"spec": {"address": "a"}}));
    fleet.hub.patch(&path, json!({"spec": {"size": 8}}));
    let spec = || fleet.member(1).get(&path)["spec"].clone();
    eventually_eq("the copy", json!({"size": 4, "scratch": {}, "args": [], "address": "a"}), spec);
    fleet.hub.delete(&format!("resourceinterpretercustomization/{}-retention", fleet.namespace));
    eventually_eq(
        "the copy",
        json!({"size": 4, "scratch": {}, "args": [], "address": "hub"}),
        spec,
    );
}

#[test]
fn a_move_waits_for_health_that_is_about_the_new_size() {
    let widgets = Widgets::new(Fleet::shared());
    let health = || widgets.binding("web")["status"]["aggregatedStatus"][1]["health"].clone();
    widgets.divide_over(&["member1", "member2"]);
    widgets.apply("web", json!({"size": 6}));
    eventually_eq("sizes", [3, 3, 0], || widgets.sizes("web"));
    widgets.bring_up(1, "web");
    widgets.bring_up(2, "web");
    eventually_eq("member2", "Healthy", health);

    // member2 goes on saying "Up" of its three replicas.
    widgets.divide_over(&["member2"]);
    eventually_eq("sizes", [3, 6, 0], || widgets.sizes("web"));
    eventually_eq("member2", "Unknown", health);
    stays("sizes", [3, 6, 0], 1, || widgets.sizes("web"));

    // Nor does a script that fails release anything.
    widgets.customize(
        "health",
        &[("healthInterpretation", "function InterpretHealth() error('lost', 0) end")],
    );
    widgets.await_condition("web", "Interpreted", "failed: lost");
    widgets.await_warning("web", "InterpretHealth of the customization");
    widgets.bring_up(2, "web");
    stays("sizes", [3, 6, 0], 1, || widgets.sizes("web"));

    widgets.customize("health", &[("healthInterpretation", HEALTH)]);
    eventually_eq("sizes", [0, 6, 0], || widgets.sizes("web"));
    eventually_eq("Interpreted", Value::Null, || condition(&widgets.binding("web"), "Interpreted"));
}

#[test]
fn a_healthy_copy_that_is_kept_small_releases_only_what_it_runs() {
    let widgets = Widgets::new(Fleet::shared());
    widgets.divide_over(&["member1"]);
    widgets.apply("web", json!({"size": 6}));
    eventually_eq("sizes", [6, 0, 0], || widgets.sizes("web"));
    widgets.bring_up(1, "web");
    widgets.fleet.hub.apply(json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "small"},
        "spec": {"overrideRules": [{
            "targetCluster": {"clusterNames": ["member2"]},
            "overriders": {"plaintext": [{"path": "/spec/size", "operator": "replace", "value": 2}]},
        }]},
    }));
    widgets.divide_over(&["member2"]);
    eventually_eq("sizes", [6, 2, 0], || widgets.sizes("web"));
    widgets.bring_up(2, "web");
    eventually_eq("sizes", [4, 2, 0], || widgets.sizes("web"));
    widgets.await_condition("web", "Moving", "holds it at 2");
    stays("sizes", [4, 2, 0], 1, || widgets.sizes("web"));
}

#[test]
fn a_script_that_fails_for_one_object_leaves_its_copies_and_stops_no_other() {
    let widgets = Widgets::new(Fleet::shared());
    widgets.divide_over(&["member1", "member2"]);
    let tricks =
        [("loop", "ran for more than"), ("allocate", "MiB of memory"), ("throw", "no such size")];
    for (trick, _) in tricks {
        widgets.apply(trick, json!({"size": 4}));
    }
    for (trick, words) in tricks {
        eventually_eq("sizes", [2, 2, 0], || widgets.sizes(trick));
        widgets.apply(trick, json!({"size": 2, "trick": trick}));
        widgets.await_condition(trick, "Interpreted", words);
        widgets.await_warning(trick, words);
    }
    widgets.apply("new", json!({"size": 2, "trick": "throw"}));
    widgets.await_condition("new", "Scheduled", "no such size");
    widgets.apply("sound", json!({"size": 2}));
    eventually_eq("sizes", [1, 1, 0], || widgets.sizes("sound"));
    assert_eq!(widgets.sizes("new"), [0, 0, 0]);
    for (trick, _) in tricks {
        assert_eq!(widgets.sizes(trick), [2, 2, 0]);
    }

    let count = ("replicaResource", "function GetReplicas(widget) return widget.spec.size end");
    widgets.customize("size", &[count, ("replicaRevision", "function ReviseReplica() end")]);
    widgets.await_condition("loop", "FullyApplied", "it returned nil");
    widgets.await_warning("loop", "ReviseReplica of the customization");
    assert_eq!(widgets.sizes("loop"), [2, 2, 0]);

    widgets.customize("size", &[count, ("replicaRevision", REVISION)]);
    for name in ["loop", "allocate", "throw", "new"] {
        eventually_eq("sizes", [1, 1, 0], || widgets.sizes(name));
    }

    let refusal =
        |scripts| widgets.fleet.hub.try_apply(widgets.customization("more", scripts)).unwrap_err();
    let rival = refusal(&[("healthInterpretation", HEALTH)]);
    assert!(
        rival.message.contains("conflicting with InterpreterOperation(InterpretHealth)"),
        "{rival:?}"
    );
    let broken = refusal(&[("retention", "function Retain(")]);
    assert!(broken.message.contains("(Retain) Lua script error: script:1:"), "{broken:?}");
}

#[test]
fn neither_a_failing_script_nor_a_restart_without_customizations_touches_a_member() {
    let widgets = Widgets::new(Fleet::private(2, &[]));
    let fleet = &widgets.fleet;
    widgets.customize("needs", &[("dependencyInterpretation", ITS_SERVICE)]);
    widgets.divide_over(&["member1", "member2"]);
    for name in (1..50).map(|number| format!("web{number}")).chain(["web".into()]) {
        let spec = json!({"ports": [{"port": 80}]});
        fleet.hub.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}));
        widgets.apply(&name, json!({"size": 6}));
    }
    let copies = || {
        let lists = fleet.members.iter().flat_map(|member| {
            ["widgets", "services"].map(|kind| member.list(kind, "karmada.io/managed"))
        });
        Vec::from_iter(lists.flatten().map(|copy| copy["metadata"]["resourceVersion"].clone()))
    };
    let before = eventually("every copy", || Some(copies()).filter(|all| all.len() == 200));
    for _ in 0..20 {
        fleet.kill("control-plane");
        fleet.start("control-plane");
    }
    stays("the copies", before.clone(), 1, copies);

    let failing = "function GetDependencies() error('lost', 0) end";
    widgets.customize("needs", &[("dependencyInterpretation", failing)]);
    widgets.await_condition("web", "Interpreted", "GetDependencies of the customization");
    stays("the copies", before.clone(), 1, copies);

    let serve = |served: bool| {
        let definition =
            "customresourcedefinition/resourceinterpretercustomizations.config.karmada.io";
        let patch = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": served}]);
        fleet.hub.patch(definition, patch);
    };
    fleet.kill("control-plane");
    serve(false);
    eventually("the kind to go", || {
        !fleet.hub.has("resourceinterpretercustomization/default-size")
    });
    std::thread::scope(|scope| {
        let lab = &fleet.lab;
        let starting = scope.spawn(|| block_on(lab.start("control-plane")).unwrap());
        eventually("the control plane to miss the kind", || {
            lab.log_tail("control-plane", 20)
                .to_lowercase()
                .contains("resourceinterpretercustomization")
        });
        stays("the copies", before.clone(), 2, copies);
        assert!(!starting.is_finished());
        serve(true);
    });
    widgets.apply("other", json!({"size": 2}));
    eventually_eq("sizes", [1, 1], || widgets.sizes("other"));
    stays("the earlier copies", before.len(), 1, || {
        copies().iter().filter(|version| before.contains(version)).count()
    });
}
