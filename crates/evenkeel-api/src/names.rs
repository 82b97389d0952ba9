//! Names derived from other names. They equal Karmada's, so that either can run the same hub.

/// Holds the control plane's own objects, such as leases.
pub const SYSTEM_NAMESPACE: &str = "karmada-system";
/// Holds the credentials of member clusters.
pub const CLUSTER_NAMESPACE: &str = "karmada-cluster";
pub const EXECUTION_NAMESPACE_PREFIX: &str = "karmada-es-";

/// The 32-bit FNV-1a hash.
pub fn fnv1a32(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// The name of a template's binding.
pub fn binding(kind: &str, name: &str) -> String {
    format!("{}-{}", clean(name), kind.to_lowercase())
}

/// The name of a template's Work in every cluster. `namespace` is empty for cluster scope.
pub fn work(kind: &str, namespace: &str, name: &str) -> String {
    let name = clean(name);
    let separator = if namespace.is_empty() { "" } else { "-" };
    let key = format!("{namespace}{separator}{name}-{kind}").to_lowercase();
    format!("{name}-{}", suffix(&key))
}

/// The hub namespace that holds a cluster's Works.
pub fn execution_namespace(cluster: &str) -> String {
    format!("{EXECUTION_NAMESPACE_PREFIX}{cluster}")
}

/// The cluster whose Works a namespace holds, if it is an execution namespace.
pub fn cluster_of(execution_namespace: &str) -> Option<&str> {
    execution_namespace.strip_prefix(EXECUTION_NAMESPACE_PREFIX).filter(|name| !name.is_empty())
}

/// RBAC names may hold colons and capitals; the names of custom resources may not.
pub fn clean(name: &str) -> String {
    name.replace(':', ".").to_lowercase()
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
        assert_eq!(work("Pod", "", "pod"), "pod-6c46fd8b9d");
        assert_eq!(work("Role", "ops", "A:b"), work("role", "ops", "a.b"));
    }

    #[test]
    fn only_execution_namespaces_name_a_cluster() {
        assert_eq!(cluster_of(&execution_namespace("east")), Some("east"));
        assert_eq!(cluster_of(EXECUTION_NAMESPACE_PREFIX), None);
        assert_eq!(cluster_of(SYSTEM_NAMESPACE), None);
    }
}
