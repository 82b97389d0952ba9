//! Unified auth: which of a caller's groups the proxy tells a member of.
//!
//! A member believes what the hub says of a caller. So a group counts there only if the hub has
//! granted that group the member's proxy, and one that merely has the same name on both sides does not.

use k8s_openapi::api::rbac::v1::PolicyRule;

use evenkeel_api::Kind;

/// Every caller is in it, in the member too.
pub const AUTHENTICATED: &str = "system:authenticated";

/// The members whose proxy a ClusterRole grants.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ProxyGrant {
    is_for_all: bool,
    names: Vec<String>,
}

impl ProxyGrant {
    pub fn of(rules: &[PolicyRule]) -> Self {
        let has = |list: &Option<Vec<String>>, wanted: &[&str]| {
            list.iter().flatten().any(|it| it == "*" || wanted.contains(&it.as_str()))
        };
        let mut grant = Self::default();
        for rule in rules.iter().filter(|rule| {
            has(&rule.api_groups, &[Kind::Cluster.group()])
                && has(&rule.resources, &["clusters/proxy", "*/proxy"])
        }) {
            let names = rule.resource_names.as_deref().unwrap_or_default();
            grant.is_for_all |= names.is_empty();
            grant.names.extend_from_slice(names);
        }
        grant
    }

    pub fn covers(&self, cluster: &str) -> bool {
        self.is_for_all || self.names.iter().any(|name| name == cluster)
    }
}

/// A caller's groups, as one member is to hear of them.
#[derive(Debug, PartialEq, Eq)]
pub struct Groups {
    /// Never empty: a member would then give a service account the groups of its own accounts.
    pub told: Vec<String>,
    pub withheld: Vec<String>,
}

impl Groups {
    pub fn of(callers: &[String], is_granted: impl Fn(&str) -> bool) -> Self {
        let own = callers.iter().filter(|group| *group != AUTHENTICATED).cloned();
        let (mut told, withheld): (Vec<_>, Vec<_>) = own.partition(|group| is_granted(group));
        told.push(AUTHENTICATED.into());
        Self { told, withheld }
    }

    /// What to add to a member's refusal.
    pub fn advice(&self, cluster: &str) -> String {
        let rest = match &self.withheld[..] {
            [] => String::new(),
            withheld => format!(
                ", and was not told of the groups {}, to which the hub does not grant its clusters/proxy",
                withheld.join(", ")
            ),
        };
        format!("; {cluster} decides this by its own RBAC{rest}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::typed;

    #[test]
    fn a_rule_grants_the_proxy_of_the_members_that_it_names() {
        for (group, resource, names, covered) in [
            ("cluster.karmada.io", "clusters/proxy", vec![], [true, true]),
            ("cluster.karmada.io", "clusters/proxy", vec!["east"], [true, false]),
            ("*", "*", vec![], [true, true]),
            ("*", "*/proxy", vec!["west"], [false, true]),
            ("cluster.karmada.io", "clusters", vec![], [false, false]),
            ("", "*", vec![], [false, false]),
        ] {
            let rule = json!({"apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": ["get"]});
            let grant = ProxyGrant::of(&[typed(rule)]);
            assert_eq!(["east", "west"].map(|it| grant.covers(it)), covered, "{group} {resource}");
        }
    }

    #[test]
    fn only_granted_groups_are_told_and_a_refusal_names_the_others() {
        let groups = ["sre", AUTHENTICATED, "devs"].map(String::from);
        let groups = Groups::of(&groups, |group| group == "sre");
        assert_eq!(groups.told, ["sre", AUTHENTICATED]);
        assert!(groups.advice("east").contains("was not told of the groups devs, to which"));
        assert_eq!(Groups::of(&[], |_| true).told, [AUTHENTICATED]);
    }
}
