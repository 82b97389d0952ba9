//! Runs a pod's one container under Docker, with its user, limits on rights, files, probes and
//! way of ending. As under a kubelet, a deleted pod stays Ready until it has ended.

use std::io::Read;
use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::docker::{TOOLS, docker, mount};
use super::node::{Node, items};
use crate::harness::block_on;
use crate::staging::text;

const RESTART_DELAY: Duration = Duration::from_secs(4);

struct Container {
    id: String,
    address: Option<Ipv4Addr>,
    /// `docker wait`, which prints the exit code.
    waiter: Child,
    failed_probes: u64,
    ready: bool,
    probed: Instant,
}

/// Returns when the pod has gone, or the node stops.
pub(super) fn run(node: &Node, pod: &Value) {
    let path = format!("{}/pods/{}", namespace(pod), text(&pod["metadata"]["name"]));
    let uid = &pod["metadata"]["uid"];
    let (mut running, mut finished) = (None::<Container>, false);
    let (mut status, mut reported) = (json!({"phase": "Pending"}), Value::Null);
    while node.tick() {
        let Some(stored) = node.get(&path) else { continue };
        let metadata = &stored["metadata"];
        let deleted = metadata["uid"] != *uid || !metadata["deletionTimestamp"].is_null();
        if running.is_none() && !finished && !deleted {
            running = Container::start(node, pod);
        }
        if let Some(container) = &mut running {
            if deleted {
                container.stop(pod);
            }
            let code = container.exit_code();
            container.ready = code.is_none() && container.probe(&pod["spec"]["containers"][0]);
            finished = code.is_some() && (deleted || pod["spec"]["restartPolicy"] == "Never");
            status = container.status(pod, code.filter(|_| finished));
            if code.is_some() {
                running = None;
            }
        }
        if status != reported {
            let mut patch = json!({"metadata": {"uid": uid}, "status": status});
            patch["status"]["conditions"] = json!([ready_condition(&status)]);
            if node.call("PATCH", &format!("{path}/status"), &patch).is_some() {
                reported = status.clone();
            }
        }
        if deleted {
            let at_once = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
            if node.call("DELETE", &path, &at_once).is_some() || metadata["uid"] != *uid {
                return;
            }
        } else if running.is_none() {
            sleep(RESTART_DELAY);
        }
    }
}

fn namespace(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}", text(&pod["metadata"]["namespace"]))
}

fn ready_condition(status: &Value) -> Value {
    let ready = if status["containerStatuses"][0]["ready"] == true { "True" } else { "False" };
    json!({"type": "Ready", "status": ready, "lastTransitionTime": Timestamp::now()})
}

impl Container {
    /// None until all that it mounts exists.
    fn start(node: &Node, pod: &Value) -> Option<Self> {
        let (name, spec) = (text(&pod["metadata"]["name"]), &pod["spec"]);
        let container = &spec["containers"][0];
        let mut args = confinement(&spec["securityContext"], &container["securityContext"]);
        for wanted in items(&container["volumeMounts"]) {
            let volume = items(&spec["volumes"]).iter().find(|it| it["name"] == wanted["name"])?;
            args.push(volume_flag(node, pod, volume, text(&wanted["mountPath"]))?);
        }
        args.extend([
            format!("--hostname={name}"),
            format!("--env=KUBERNETES_SERVICE_HOST={}", node.api_server),
            "--env=KUBERNETES_SERVICE_PORT=6443".into(),
        ]);
        for source in items(&container["envFrom"]) {
            let name = text(&source["configMapRef"]["name"]);
            let map = node.get(&format!("{}/configmaps/{name}", namespace(pod)))?;
            let variables = map["data"].as_object().into_iter().flatten();
            args.extend(variables.map(|(name, value)| format!("--env={name}={}", text(value))));
        }
        if let Some(service) = spec["subdomain"].as_str() {
            args.push(format!("--network-alias={service}.default.svc"));
            args.push(format!("--network-alias={name}.{service}.default.svc"));
        }
        args.push(text(&container["image"]).into());
        // The images whose pods give a command have no entrypoint.
        for word in items(&container["command"]).iter().chain(items(&container["args"])) {
            args.push(items(&container["env"]).iter().fold(text(word).into(), |word, variable| {
                let field = text(&variable["valueFrom"]["fieldRef"]["fieldPath"]).split('.');
                let value = text(field.fold(pod, |value, key| &value[key]));
                word.replace(&format!("$({})", text(&variable["name"])), value)
            }));
        }
        let id = node.network.start(name, &args);
        let waiter = Command::new("docker").args(["wait", &id]).stdout(Stdio::piped()).spawn();
        let (waiter, address) = (waiter.unwrap(), node.network.address(&id));
        Some(Self { id, address, waiter, failed_probes: 0, ready: false, probed: Instant::now() })
    }

    fn stop(&mut self, pod: &Value) {
        let hook = &pod["spec"]["containers"][0]["lifecycle"]["preStop"];
        sleep(Duration::from_secs(hook["sleep"]["seconds"].as_u64().unwrap_or(0)));
        if let Some(command) = hook["exec"]["command"].as_array() {
            let args = ["exec", &self.id].into_iter().chain(command.iter().map(text));
            let _whatever_it_says = docker(&Vec::from_iter(args));
        }
        let grace = pod["spec"]["terminationGracePeriodSeconds"].to_string();
        docker(&["stop", "-t", &grace, &self.id]).success();
        self.waiter.wait().unwrap();
    }

    fn exit_code(&mut self) -> Option<u8> {
        self.waiter.try_wait().unwrap()?;
        let mut code = String::new();
        self.waiter.stdout.take()?.read_to_string(&mut code).unwrap();
        Some(code.trim().parse().unwrap())
    }

    /// Whether it is ready. A failing liveness probe makes it unready too, and restarts nothing.
    fn probe(&mut self, container: &Value) -> bool {
        let probes = [&container["readinessProbe"], &container["livenessProbe"]];
        let period = Duration::from_secs(probes[0]["periodSeconds"].as_u64().unwrap_or(0));
        if self.ready && self.probed.elapsed() < period {
            return true;
        }
        self.probed = Instant::now();
        let passes = |probe: &&Value| {
            probe.is_null() || self.address.is_some_and(|at| answers(at, container, probe))
        };
        self.failed_probes = if probes.iter().all(passes) { 0 } else { self.failed_probes + 1 };
        let threshold = probes[0]["failureThreshold"].as_u64().unwrap_or(1);
        self.failed_probes == 0 || (self.ready && self.failed_probes < threshold)
    }

    fn status(&self, pod: &Value, last_code: Option<u8>) -> Value {
        let (phase, state) = match last_code {
            None => ("Running", json!({"running": {}})),
            Some(0) => ("Succeeded", json!({"terminated": {"exitCode": 0}})),
            Some(code) => ("Failed", json!({"terminated": {"exitCode": code}})),
        };
        let container = json!({
            "name": pod["spec"]["containers"][0]["name"],
            "containerID": self.id,
            "ready": self.ready,
            "state": state,
        });
        let addresses = Vec::from_iter(self.address.map(|ip| json!({"ip": ip})));
        json!({
            "phase": phase,
            "podIP": self.address,
            "podIPs": addresses,
            "containerStatuses": [container],
        })
    }
}

fn confinement(pod: &Value, container: &Value) -> Vec<String> {
    let capabilities = |verb: &'static str| {
        let names = items(&container["capabilities"][verb]).iter();
        names.map(move |name| format!("--cap-{verb}={}", text(name)))
    };
    let flags = [
        pod["runAsUser"].as_u64().map(|user| format!("--user={user}:{}", pod["runAsGroup"])),
        pod["fsGroup"].as_u64().map(|group| format!("--group-add={group}")),
        (container["readOnlyRootFilesystem"] == true).then(|| "--read-only".into()),
        (container["allowPrivilegeEscalation"] == false)
            .then(|| "--security-opt=no-new-privileges".into()),
    ];
    flags.into_iter().flatten().chain(capabilities("drop")).chain(capabilities("add")).collect()
}

fn volume_flag(node: &Node, pod: &Value, volume: &Value, at: &str) -> Option<String> {
    let (network, namespace, spec) = (&node.network, namespace(pod), &pod["spec"]);
    if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
        let flag = format!("--volume={}:{at}", network.volume(claim));
        let group = &spec["securityContext"]["fsGroup"];
        let share = format!("chgrp -R {group} {at} && chmod -R g+rwX {at}");
        let sharing = network.start("chgrp", &[&flag, TOOLS, "sh", "-c", &share]);
        assert_eq!(docker(&["wait", &sharing]).success(), "0\n");
        return Some(flag);
    }
    let folder = if let Some(name) = volume["secret"]["secretName"].as_str() {
        let secret = node.get(&format!("{namespace}/secrets/{name}"))?;
        let data = secret["data"].as_object()?;
        let all = Value::from_iter(data.keys().map(|key| json!({"key": key, "path": key})));
        let files = items(volume["secret"].get("items").unwrap_or(&all)).iter().map(|item| {
            let content = BASE64_STANDARD.decode(text(data.get(text(&item["key"]))?)).unwrap();
            Some((text(&item["path"]), content))
        });
        network.folder(files.collect::<Option<Vec<_>>>()?)
    } else {
        assert!(volume["projected"].is_object(), "no node here can mount {volume}");
        let account = format!("{namespace}/serviceaccounts/{}", text(&spec["serviceAccountName"]));
        let token = node.call("POST", &format!("{account}/token"), &json!({"spec": {}}))?;
        let roots = node.get(&format!("{namespace}/configmaps/kube-root-ca.crt"))?;
        network.folder([
            ("token", token["status"]["token"].as_str()?),
            ("ca.crt", roots["data"]["ca.crt"].as_str()?),
            ("namespace", text(&pod["metadata"]["namespace"])),
        ])
    };
    Some(mount(&folder, at))
}

fn answers(address: Ipv4Addr, container: &Value, probe: &Value) -> bool {
    let get = &probe["httpGet"];
    let named = items(&container["ports"]).iter().find(|port| port["name"] == get["port"]);
    let port = named.map_or(&get["port"], |port| &port["containerPort"]);
    let url = format!("{}://{address}:{port}", text(&get["scheme"]).to_lowercase());
    let mut config = kube::Config::new(url.parse().unwrap());
    // A kubelet checks no certificate either.
    (config.accept_invalid_certs, config.root_cert) = (true, Some(Vec::new()));
    let patience = Duration::from_secs(probe["timeoutSeconds"].as_u64().unwrap());
    block_on(async {
        let client = evenkeel_runtime::Client::new(config).unwrap();
        let answer = tokio::time::timeout(patience, client.get_bytes(text(&get["path"]))).await;
        answer.is_ok_and(|page| page.is_ok())
    })
}
