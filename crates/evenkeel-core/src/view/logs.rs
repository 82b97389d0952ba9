//! Which of a pod's containers are asked for their logs, and why one has none.

use serde_json::Value;

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

#[derive(Clone)]
pub enum Containers {
    /// The one that the pod names, or else its first.
    Default,
    Named(String),
    All,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ContainerLog<'a> {
    pub container: &'a str,
    pub restarts: i64,
    pub is_running: bool,
    /// Why there is nothing to read, as the rest of a sentence about the container.
    pub lack: Option<String>,
}

impl Containers {
    /// With `previous`, of the run before the present one.
    pub fn logs<'a>(&'a self, pod: &'a Value, previous: bool) -> Vec<ContainerLog<'a>> {
        let name = |container: &'a Value| container["name"].as_str();
        let all = listed(&pod["spec"], ["initContainers", "containers"]).filter_map(name);
        let all = Vec::from_iter(all);
        let chosen = match self {
            Self::All => all.clone(),
            Self::Named(one) => vec![one.as_str()],
            Self::Default => {
                let named = pod.pointer("/metadata/annotations");
                let named = named.and_then(|it| it[DEFAULT_CONTAINER].as_str());
                Vec::from_iter(named.or_else(|| name(pod.pointer("/spec/containers/0")?)))
            }
        };
        let log = |container| {
            let status = listed(&pod["status"], ["initContainerStatuses", "containerStatuses"])
                .find(|it| name(it) == Some(container))
                .unwrap_or(&Value::Null);
            let lack = match all.contains(&container) {
                true => lack(status, previous),
                false => Some("is no container of that pod".into()),
            };
            ContainerLog {
                container,
                restarts: status["restartCount"].as_i64().unwrap_or(0),
                is_running: status.pointer("/state/running").is_some(),
                lack,
            }
        };
        chosen.into_iter().map(log).collect()
    }
}

fn listed<'a>(part: &'a Value, lists: [&'a str; 2]) -> impl Iterator<Item = &'a Value> {
    lists.into_iter().filter_map(|list| part[list].as_array()).flatten()
}

fn lack(status: &Value, previous: bool) -> Option<String> {
    let has = |path| status.pointer(path).is_some();
    // Between two runs, the kubelet serves the last one's log.
    if has("/lastState/terminated") {
        None
    } else if previous {
        Some("has had no earlier run".into())
    } else if has("/state/running") || has("/state/terminated") {
        None
    } else {
        let reason = status.pointer("/state/waiting/reason").and_then(Value::as_str);
        Some(format!("has not started: {}", reason.unwrap_or("Pending")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_chosen_container_has_a_log_or_a_reason() {
        let pod = json!({
            "metadata": {"annotations": {DEFAULT_CONTAINER: "app"}},
            "spec": {
                "initContainers": [{"name": "setup"}],
                "containers": [{"name": "mesh"}, {"name": "app"}],
            },
            "status": {
                "initContainerStatuses": [{"name": "setup", "state": {"terminated": {}}}],
                "containerStatuses": [
                    {"name": "mesh", "state": {"waiting": {"reason": "ErrImagePull"}}},
                    {"name": "app", "state": {"waiting": {}}, "lastState": {"terminated": {}}},
                ],
            },
        });
        let named = |name: &str| Containers::Named(name.into());
        let cases = [
            (Containers::Default, false, "app"),
            (Containers::Default, true, "app"),
            (Containers::All, false, "setup, mesh has not started: ErrImagePull, app"),
            (named("setup"), true, "setup has had no earlier run"),
            (named("db"), false, "db is no container of that pod"),
        ];
        for (containers, previous, expected) in cases {
            let told = containers.logs(&pod, previous).into_iter().map(|it| {
                format!("{} {}", it.container, it.lack.unwrap_or_default()).trim().to_owned()
            });
            assert_eq!(Vec::from_iter(told).join(", "), expected);
        }
    }
}
