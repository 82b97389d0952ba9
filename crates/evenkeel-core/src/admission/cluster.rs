//! The rules of Cluster.

use std::collections::HashSet;

use evenkeel_api::{Cluster, ResourceModel, Taint, TaintEffect};

use super::{FieldPath, Objections, syntax};
use crate::cluster::Link;

pub(super) fn check(cluster: &Cluster, findings: &mut Objections) {
    let name = cluster.metadata.name.as_deref().unwrap_or_default();
    findings.spelling(FieldPath::new("metadata.name"), name, syntax::cluster_name);

    let spec = &cluster.spec;
    let at = FieldPath::new("spec");
    if let Some(detail) = endpoint_fault(&spec.api_endpoint) {
        findings.forbidden(at.field("apiEndpoint"), detail);
    }
    if origin(&spec.api_endpoint).is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("http")) {
        let note = "without TLS, the cluster's token and every Secret for it can be intercepted";
        findings.warn(at.field("apiEndpoint"), note);
    }
    if let Some(detail) = proxy_fault(&spec.proxy_url) {
        findings.forbidden(at.field("proxyURL"), detail);
    }
    if spec.insecure_skip_tls_verification {
        let note = "the cluster's certificate is not checked, so its token can be intercepted";
        findings.warn(at.field("insecureSkipTLSVerification"), note);
    }
    let secrets =
        [("secretRef", &spec.secret_ref), ("impersonatorSecretRef", &spec.impersonator_secret_ref)];
    for (field, secret) in secrets {
        let Some(secret) = secret else { continue };
        for (part, text) in [("namespace", &secret.namespace), ("name", &secret.name)] {
            if text.is_empty() {
                findings.required(at.field(field).field(part), "may not be empty");
            }
        }
    }

    findings.spelling(at.field("provider"), &spec.provider, syntax::label_value);
    findings.spelling(at.field("region"), &spec.region, syntax::label_value);
    // The defaults move a `zone` into `zones` if that is empty. So if `zone` is still set, both
    // were given.
    if !spec.zone.is_empty() {
        findings.invalid(at.field("zone"), &spec.zone, "Zone and Zones cannot co-exist");
    }
    for (at, zone) in at.field("zones").items(&spec.zones) {
        findings.spelling(at, zone, syntax::label_value);
    }
    check_taints(&spec.taints, at.field("taints"), findings);
    check_models(&spec.resource_models, at.field("resourceModels"), findings);
}

/// Karmada's agent begins by giving its Cluster credentials, and exits if it cannot. So one that is
/// started again after ours has replaced it never works beside ours.
pub(super) fn check_agent_stays_alone(cluster: &Cluster, old: &Cluster, findings: &mut Objections) {
    let (spec, was) = (&cluster.spec, &old.spec);
    let added = [
        ("secretRef", spec.secret_ref.is_some() && was.secret_ref.is_none()),
        (
            "impersonatorSecretRef",
            spec.impersonator_secret_ref.is_some() && was.impersonator_secret_ref.is_none(),
        ),
    ];
    if let Some((field, _)) = added.into_iter().find(|(_, is_added)| *is_added)
        && [cluster, old].map(Link::of) == [Link::Agent; 2]
    {
        let detail = "Evenkeel's agent serves this member, and the hub holds no credential for it; \
                      to use Karmada's agent, run `evenkeel unjoin` first";
        findings.forbidden(FieldPath::new("spec").field(field), detail);
    }
}

/// A URL's scheme and what stands between it and the path.
fn origin(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let has_host = !authority.is_empty() && !authority.starts_with(':');
    (has_host && !url.contains(char::is_whitespace)).then_some((scheme, authority))
}

pub(super) fn endpoint_fault(url: &str) -> Option<&'static str> {
    match origin(url) {
        _ if url.is_empty() => None,
        None => Some("must be a URL with a host, such as https://east.example.com:6443"),
        Some((_, authority)) if authority.contains('@') => {
            Some("user information is not permitted in the URL")
        }
        Some(_) if url.contains('#') => Some("fragments are not permitted in the URL"),
        Some(_) if url.contains('?') => Some("query parameters are not permitted in the URL"),
        Some(_) => None,
    }
}

fn proxy_fault(url: &str) -> Option<&'static str> {
    let scheme = origin(url).map(|(scheme, _)| scheme.to_ascii_lowercase());
    let usable = url.is_empty() || matches!(scheme.as_deref(), Some("http" | "https" | "socks5"));
    (!usable).then_some("must be a URL whose scheme is http, https, or socks5")
}

fn check_taints(taints: &[Taint], at: FieldPath, findings: &mut Objections) {
    let mut seen = HashSet::new();
    for (at, taint) in at.items(taints) {
        check_taint(&taint.key, &taint.value, taint.effect, &at, findings);
        if !seen.insert((&taint.key, taint.effect)) {
            findings.invalid(at, taint, "taints must be unique by key and effect pair");
        }
    }
}

pub(super) fn check_taint(
    key: &str,
    value: &str,
    effect: TaintEffect,
    at: &FieldPath,
    findings: &mut Objections,
) {
    findings.spelling(at.field("key"), key, syntax::label_key);
    findings.spelling(at.field("value"), value, syntax::label_value);
    if effect == TaintEffect::PreferNoSchedule {
        let supported = ["NoSchedule", "NoExecute"];
        findings.unsupported(at.field("effect"), effect.as_str(), &supported);
    }
}

/// Checks that the grades follow each other without gaps. The defaults have already sorted them,
/// and set the lowest bound to 0 and the highest to no limit.
fn check_models(models: &[ResourceModel], at: FieldPath, findings: &mut Objections) {
    let mut previous: Option<&ResourceModel> = None;
    for (at, model) in at.items(models) {
        for (at, range) in at.field("ranges").items(&model.ranges) {
            if range.max <= range.min {
                findings.invalid(at.field("max"), range.max, "must be greater than min");
            }
        }
        let Some(below) = previous.replace(model) else { continue };
        if below.grade == model.grade {
            findings.invalid(at.field("grade"), model.grade, "grades must be distinct");
        }
        if resource_names(below) != resource_names(model) {
            let detail = "every grade must list the same resources in the same order";
            findings.invalid(at.field("ranges"), resource_names(model), detail);
            continue;
        }
        for ((at, range), lower) in at.field("ranges").items(&model.ranges).zip(&below.ranges) {
            if range.min != lower.max {
                let detail = format!("must equal the max of the grade below, {}", lower.max);
                findings.invalid(at.field("min"), range.min, &detail);
            }
        }
    }
}

fn resource_names(model: &ResourceModel) -> Vec<&str> {
    model.ranges.iter().map(|range| range.name.as_str()).collect()
}
