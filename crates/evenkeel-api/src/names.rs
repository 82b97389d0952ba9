//! Names derived from other names. They equal Karmada's, so that either can run the same hub.

/// Holds the control plane's own objects, such as leases.
pub const SYSTEM_NAMESPACE: &str = "karmada-system";
/// Of the Secrets in the system namespace that hold workloads' revisions.
pub const REVISION_PREFIX: &str = "revision-";
/// Holds the credentials of member clusters.
pub const CLUSTER_NAMESPACE: &str = "karmada-cluster";
pub const EXECUTION_NAMESPACE_PREFIX: &str = "karmada-es-";

pub const AGENT_PREFIX: &str = "evenkeel-agent-";
pub const INVITATION_PREFIX: &str = "evenkeel-join-";
/// The ClusterRole that lets operators read Works, while none can hold a Secret's content.
pub const WORK_READER_ROLE: &str = "evenkeel-operator-works";
/// The same for viewers, and overrides.
pub const OVERRIDE_READER_ROLE: &str = "evenkeel-view-overrides";
pub const AGGREGATE_TO_VIEW: &str = "rbac.authorization.k8s.io/aggregate-to-view";
/// The label by which a ClusterRole becomes part of the operator's.
pub const AGGREGATE_TO_OPERATOR: &str = "evenkeel.io/aggregate-to-operator";
/// The Lease of the control plane that leads, in the system namespace.
pub const LEADER_LEASE: &str = "evenkeel";
/// Renewed by a control plane that runs without an election, so that commands can tell that it runs.
pub const UNELECTED_LEASE: &str = "evenkeel-unelected";

const LONGEST_NAME: usize = 253;
const LONGEST_KIND: usize = 63;
/// With a hash and the longest kind after it, this still makes a name.
const LONGEST_STEM: usize = 160;

/// The 32-bit FNV-1a hash.
pub fn fnv1a32(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// The name of a template's binding.
pub fn binding(kind: &str, name: &str) -> String {
    derived(name, &kind.to_lowercase())
}

/// How a template's name may be spelled in its binding's, whatever its kind.
pub fn spellings(name: &str) -> impl Iterator<Item = String> {
    let plain = clean(name);
    let always_fits = plain.len() + 1 + LONGEST_KIND <= LONGEST_NAME && is_subdomain(&plain);
    [Some(plain), (!always_fits).then(|| escape(name))].into_iter().flatten()
}

/// The name of a template's Work in every cluster. `namespace` is empty for cluster scope.
pub fn work(kind: &str, namespace: &str, name: &str) -> String {
    let separator = if namespace.is_empty() { "" } else { "-" };
    let key = format!("{namespace}{separator}{}-{kind}", clean(name)).to_lowercase();
    derived(name, &suffix(&key))
}

/// The label by which a dependency's binding names the binding of one of its parents.
pub fn depended_by(namespace: &str, parent: &str) -> String {
    format!(
        "{}{}",
        crate::keys::label::DEPENDED_BY_PREFIX,
        suffix(&format!("{namespace}/{parent}"))
    )
}

/// The hub namespace that holds a cluster's Works.
pub fn execution_namespace(cluster: &str) -> String {
    format!("{EXECUTION_NAMESPACE_PREFIX}{cluster}")
}

/// The service account of a cluster's agent, on the hub and in the member, and its Deployment.
pub fn agent(cluster: &str) -> String {
    format!("{AGENT_PREFIX}{cluster}")
}

/// The hub's service account whose token is a cluster's join token, and the member's Secret with it.
pub fn invitation(cluster: &str) -> String {
    format!("{INVITATION_PREFIX}{cluster}")
}

/// The user name of a service account in the cluster namespace.
pub fn cluster_account(name: &str) -> String {
    format!("system:serviceaccount:{CLUSTER_NAMESPACE}:{name}")
}

/// The path on the hub below which a member's API is served.
pub fn proxy_path(cluster: &str) -> String {
    format!("/apis/{}/clusters/{cluster}/proxy", crate::Kind::Cluster.api_version())
}

/// The cluster whose Works a namespace holds, if it is an execution namespace.
pub fn cluster_of(execution_namespace: &str) -> Option<&str> {
    execution_namespace.strip_prefix(EXECUTION_NAMESPACE_PREFIX).filter(|name| !name.is_empty())
}

/// Karmada's name wherever that is legal, and an escaped one where it is not.
fn derived(name: &str, ending: &str) -> String {
    let plain = format!("{}-{ending}", clean(name));
    if is_subdomain(&plain) { plain } else { format!("{}-{ending}", escape(name)) }
}

/// RBAC names may hold colons and capitals; the names of custom resources may not.
fn clean(name: &str) -> String {
    name.replace(':', ".").to_lowercase()
}

/// The letters and digits that fit, and a hash that stands for the rest.
fn escape(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem: String = words.map(|word| word.to_ascii_lowercase() + "-").collect();
    stem.truncate(LONGEST_STEM);
    stem + &suffix(name)
}

fn is_subdomain(name: &str) -> bool {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !(label.is_empty() || label.starts_with('-') || label.ends_with('-'))
    };
    name.len() <= LONGEST_NAME && name.split('.').all(is_label)
}

/// The hash in decimal, each digit respelled as in Kubernetes' generated names.
fn suffix(key: &str) -> String {
    let respell = |digit: u8| "456789bcdf".chars().nth(usize::from(digit - b'0'));
    fnv1a32(key).to_string().bytes().filter_map(respell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_equal_karmadas() {
        assert_eq!(binding("Role", "system:Reader"), "system.reader-role");
        assert_eq!(work("Deployment", "default", "nginx"), "nginx-687f7fb96f");
        assert!(depended_by("default", "nginx-deployment").ends_with("/depended-by-5bdc5c4dcf"));
        assert_eq!(work("Pod", "", "pod"), "pod-6c46fd8b9d");
        assert_eq!(work("Role", "ops", "A:b"), work("role", "ops", "a.b"));
    }

    #[test]
    fn every_legal_name_gives_legal_names_of_its_own() {
        let long = ["a".repeat(252) + "b", "a".repeat(252) + "c", "a".repeat(200), "é".repeat(400)];
        let odd = ["a b", "a_b", "a::b", ":a", "a:", "a-", "a:-b", "user@example.com", "?", "*"];
        let mut seen = std::collections::BTreeSet::new();
        for name in long.iter().map(String::as_str).chain(odd) {
            for kind in ["Role", &"K".repeat(LONGEST_KIND)] {
                let bound = binding(kind, name);
                let ending = kind.to_lowercase();
                assert!(spellings(name).any(|stem| format!("{stem}-{ending}") == bound), "{name}");
                for derived in [bound, work(kind, "shop", name)] {
                    assert!(is_subdomain(&derived), "{derived}");
                    assert!(seen.insert(derived), "{name}");
                }
            }
        }
    }

    #[test]
    fn only_execution_namespaces_name_a_cluster() {
        assert_eq!(cluster_of(&execution_namespace("east")), Some("east"));
        assert_eq!(cluster_of(EXECUTION_NAMESPACE_PREFIX), None);
        assert_eq!(cluster_of(SYSTEM_NAMESPACE), None);
    }
}
