//! A ResourceInterpreterWebhookConfiguration.

use std::collections::BTreeSet;

use evenkeel_api::{
    InterpreterRule, InterpreterWebhook, InterpreterWebhooks, ServiceReference, WebhookClientConfig,
};

use super::{FieldPath, Objections};
use crate::interpret::rules::{ANY, CONTEXT_VERSION, LONGEST_TIMEOUT_SECONDS, Operation};
use crate::object::syntax;

pub(super) fn check(configuration: &InterpreterWebhooks, findings: &mut Objections) {
    let mut names = BTreeSet::new();
    for (path, hook) in FieldPath::new("webhooks").items(&configuration.webhooks) {
        check_hook(&path, hook, findings);
        if !names.insert(&hook.name) {
            findings.duplicate(path.field("name"), &hook.name);
        }
    }
}

fn check_hook(path: &FieldPath, hook: &InterpreterWebhook, findings: &mut Objections) {
    findings.spelling(path.field("name"), &hook.name, syntax::domain_name);
    for (path, rule) in path.field("rules").items(&hook.rules) {
        check_rule(&path, rule, findings);
    }
    if let Some(seconds) =
        hook.timeout_seconds.filter(|it| !(1..=LONGEST_TIMEOUT_SECONDS).contains(it))
    {
        let detail = "the timeout value must be between 1 and 30 seconds";
        findings.invalid(path.field("timeoutSeconds"), seconds, detail);
    }
    check_client(&path.field("clientConfig"), &hook.client_config, findings);

    let (path, versions) =
        (path.field("interpreterContextVersions"), &hook.interpreter_context_versions);
    let mut seen = BTreeSet::new();
    for (path, version) in path.clone().items(versions) {
        if seen.insert(version.as_str()) {
            findings.spelling(path, version, syntax::version_name);
        } else {
            findings.duplicate(path, version);
        }
    }
    if !seen.contains(CONTEXT_VERSION) {
        findings.invalid(path, versions, &format!("must include {CONTEXT_VERSION}"));
    }
}

fn check_rule(path: &FieldPath, rule: &InterpreterRule, findings: &mut Objections) {
    let InterpreterRule { operations, api_groups, api_versions, kinds } = rule;
    for (field, list) in [
        ("operations", operations),
        ("apiGroups", api_groups),
        ("apiVersions", api_versions),
        ("kinds", kinds),
    ] {
        if list.is_empty() {
            findings.required(path.field(field), "must have an item");
        } else if list.len() > 1 && list.iter().any(|it| it == ANY) {
            findings.invalid(path.field(field), list, "'*' must be the only item");
        }
    }
    let known = Vec::from_iter([ANY].into_iter().chain(Operation::ALL.map(Operation::name)));
    for (path, operation) in path.field("operations").items(operations) {
        if !known.contains(&operation.as_str()) {
            findings.unsupported(path, operation, &known);
        }
    }
    let named = path.field("apiVersions").items(api_versions);
    for (path, _) in named.chain(path.field("kinds").items(kinds)).filter(|(_, it)| it.is_empty()) {
        findings.required(path, "must not be empty");
    }
    let has = |list: &[String], word| list.iter().any(|it| it == ANY || it == word);
    if kinds.iter().any(|it| it == ANY) && has(api_groups, "") && has(api_versions, "v1") {
        findings.warn(path.field("kinds"), "matches Secrets, whose content the webhook is sent");
    }
}

fn check_client(path: &FieldPath, config: &WebhookClientConfig, findings: &mut Objections) {
    match (&config.url, &config.service) {
        (Some(url), None) => {
            // The URL is not quoted, since it may hold a password.
            url_fault(url).into_iter().for_each(|it| findings.forbidden(path.field("url"), it));
        }
        (None, Some(service)) => check_service(&path.field("service"), service, findings),
        _ => findings.required(path.clone(), "exactly one of url or service is required"),
    }
}

fn url_fault(url: &str) -> Option<&'static str> {
    if url.starts_with("https://") {
        super::cluster::endpoint_fault(url)
    } else {
        Some("'https' is the only allowed URL scheme")
    }
}

fn check_service(path: &FieldPath, service: &ServiceReference, findings: &mut Objections) {
    findings.spelling(path.field("name"), &service.name, syntax::dns_label);
    findings.spelling(path.field("namespace"), &service.namespace, syntax::dns_label);
    if let Some(port) = service.port.filter(|it| !(1..=65535).contains(it)) {
        findings.invalid(path.field("port"), port, "must be between 1 and 65535, inclusive");
    }
    let Some(text) = service.path.as_deref().filter(|it| !["", "/"].contains(it)) else { return };
    let segments = text.strip_prefix('/').map(|it| it.strip_suffix('/').unwrap_or(it).split('/'));
    if !segments.is_some_and(|mut it| it.all(syntax::is_subdomain)) {
        let detail =
            "must start with a '/', and each segment must be a lowercase RFC 1123 subdomain";
        findings.invalid(path.field("path"), text, detail);
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_api::Kind;
    use serde_json::{Value, json};

    use crate::admission::{AdmissionSettings, validate};

    fn configuration(edit: &Value) -> Value {
        let mut hook = json!({
            "name": "widgets.example.com",
            "clientConfig": {"url": "https://hooks.example.com/widgets"},
            "rules": [rule(&json!({}))],
            "interpreterContextVersions": ["v1alpha1"],
        });
        json_patch::merge(&mut hook, edit);
        json!({"metadata": {"name": "widgets"}, "webhooks": [hook]})
    }

    fn rule(edit: &Value) -> Value {
        let mut rule = json!({"operations": ["*"], "apiGroups": [""], "apiVersions": ["v1"], "kinds": ["Pod"]});
        json_patch::merge(&mut rule, edit);
        rule
    }

    fn judge(object: &Value, old: Option<&Value>) -> Result<usize, String> {
        let kind = Kind::ResourceInterpreterWebhookConfiguration;
        let verdict = validate(kind, object, old, AdmissionSettings::default());
        verdict.map(|warnings| warnings.len()).map_err(|denial| denial.to_string())
    }

    #[test]
    fn each_fault_is_refused_at_its_field() {
        let url = |url: &str| json!({"clientConfig": {"url": url}});
        let service = |edit: Value| {
            let mut service = json!({"namespace": "hooks", "name": "widgets"});
            json_patch::merge(&mut service, &edit);
            json!({"clientConfig": {"url": null, "service": service}})
        };
        let rules = |edit| json!({"rules": [rule(&edit)]});
        for sound in [json!({}), service(json!({})), service(json!({"path": "/a/b.c/"}))] {
            assert_eq!(judge(&configuration(&sound), None), Ok(0), "{sound}");
        }
        assert_eq!(judge(&configuration(&rules(json!({"kinds": ["*"]}))), None), Ok(1));
        for (edit, field) in [
            (json!({"name": "widgets"}), "name"),
            (json!({"timeoutSeconds": 0}), "timeoutSeconds"),
            (json!({"timeoutSeconds": 31}), "timeoutSeconds"),
            (json!({"interpreterContextVersions": ["v2"]}), "interpreterContextVersions"),
            (
                json!({"interpreterContextVersions": ["v1alpha1", "2"]}),
                "interpreterContextVersions[1]",
            ),
            (json!({"clientConfig": {"url": null}}), "clientConfig"),
            (json!({"clientConfig": {"service": {"namespace": "a", "name": "b"}}}), "clientConfig"),
            (url("http://hooks.example.com"), "clientConfig.url"),
            (url("https://"), "clientConfig.url"),
            (url("https://me:hunter2@hooks.example.com"), "clientConfig.url"),
            (url("https://hooks.example.com/?a=b"), "clientConfig.url"),
            (service(json!({"name": "a.example.com/"})), "clientConfig.service.name"),
            (service(json!({"port": 0})), "clientConfig.service.port"),
            (service(json!({"path": "widgets"})), "clientConfig.service.path"),
            (service(json!({"path": "//"})), "clientConfig.service.path"),
            (rules(json!({"operations": ["Prune"]})), "rules[0].operations[0]"),
            (rules(json!({"operations": ["*", "Retain"]})), "rules[0].operations"),
            (rules(json!({"apiGroups": []})), "rules[0].apiGroups"),
            (rules(json!({"kinds": [""]})), "rules[0].kinds[0]"),
        ] {
            let object = configuration(&edit);
            let refusal = judge(&object, None).unwrap_err();
            assert!(refusal.starts_with(&format!("webhooks[0].{field}: ")), "{edit}: {refusal}");
            assert!(!refusal.contains("hunter2"));
            assert!(judge(&object, Some(&configuration(&json!({})))).is_err(), "{edit}");
            assert_eq!(judge(&object, Some(&object)), Ok(0), "{edit} may still be labelled");
        }
    }

    #[test]
    fn names_are_unique() {
        let mut object = configuration(&json!({}));
        object["webhooks"] = json!([object["webhooks"][0], object["webhooks"][0]]);
        assert!(judge(&object, None).unwrap_err().starts_with("webhooks[1].name: Duplicate"));
    }
}
