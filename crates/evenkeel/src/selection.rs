//! Which workloads a command line means.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail, ensure};
use evenkeel_api::{Binding, WorkloadReference};
use evenkeel_core::binding::shape::workload_of;
use evenkeel_core::claim::exclusions::Exclusions;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::manifest::group;
use evenkeel_core::view::text::title;
use evenkeel_ops::reading::kinds::Kinds;
use evenkeel_ops::reading::{HubReader, in_time};
use evenkeel_runtime::ServedKind;
use kube::api::{Api, DynamicObject, ListParams};

use crate::access::HubAccess;
use crate::fleet::Subject;
use crate::terminal::leader;

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub(crate) struct Filters {
    /// Only objects with these labels, such as app=web,tier!=db
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub(crate) selector: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAMESPACE")]
    pub(crate) namespace: Option<String>,
    /// Every namespace, and cluster-scoped objects too
    #[arg(short = 'A', long)]
    pub(crate) all_namespaces: bool,
}

impl Filters {
    /// Empty for all of them.
    pub(crate) fn namespace(&self, hub: &HubReader) -> String {
        match self.namespace.clone().filter(|name| !name.is_empty()) {
            _ if self.all_namespaces => String::new(),
            given => given.unwrap_or_else(|| hub.client.config().default_namespace.clone()),
        }
    }
}

/// A kind, and maybe one object of it, as typed.
pub(crate) type Target<'a> = (&'a str, Option<&'a str>);

pub(crate) struct Selection {
    /// Empty for all of them.
    pub(crate) namespace: String,
    /// Empty unless the command line names objects.
    pub(crate) named: BTreeSet<WorkloadReference>,
    /// Empty for every kind.
    kinds: Vec<ServedKind>,
    pub(crate) selector: Option<String>,
    served: Kinds,
}

/// Reads `KIND/NAME…`, `KIND NAME…` or `KIND,KIND`.
pub(crate) fn targets(words: &[String]) -> anyhow::Result<Vec<Target<'_>>> {
    let Some((first, names)) = words.split_first() else { return Ok(Vec::new()) };
    if words.iter().any(|word| word.contains('/')) {
        return words.iter().map(|word| kind_and_name(word)).collect();
    }
    let kinds = first.split(',');
    Ok(match names {
        [] => kinds.map(|kind| (kind, None)).collect(),
        _ => kinds.flat_map(|kind| names.iter().map(move |name| (kind, Some(&**name)))).collect(),
    })
}

fn means_all((kind, name): &Target) -> bool {
    kind.eq_ignore_ascii_case("all") && name.is_none()
}

fn kind_and_name(word: &str) -> anyhow::Result<Target<'_>> {
    match word.split('/').collect::<Vec<_>>()[..] {
        [kind, name] if !kind.is_empty() && !name.is_empty() => Ok((kind, Some(name))),
        _ => bail!("{word:?} is not KIND/NAME; write deploy/web deploy/api, or deploy web api"),
    }
}

impl Selection {
    pub(crate) fn is_narrowed(&self) -> bool {
        !self.kinds.is_empty() || self.selector.is_some()
    }

    pub(crate) async fn new(
        hub: &HubReader,
        targets: &[Target<'_>],
        filters: Filters,
    ) -> anyhow::Result<Self> {
        let namespace = filters.namespace(hub);
        let Filters { selector, all_namespaces, .. } = filters;
        let served = Kinds::discover(&hub.client).await?;
        let (mut kinds, mut named) = (Vec::new(), BTreeSet::new());
        for &(text, name) in targets.iter().filter(|_| !targets.iter().any(means_all)) {
            let kind = served.resolve(text)?;
            let (api_version, kind_name) = (&kind.resource.api_version, &kind.resource.kind);
            ensure!(
                !Exclusions::default().has_kind(api_version, kind_name),
                "a {kind_name} is never propagated; use `kubectl get {}`",
                kind.resource.plural
            );
            if let Some(name) = name {
                ensure!(selector.is_none(), "give either names or --selector, not both");
                ensure!(
                    !(all_namespaces && kind.namespaced),
                    "a name needs one namespace: use -n in place of -A"
                );
                named.insert(WorkloadReference {
                    api_version: api_version.clone(),
                    kind: kind_name.clone(),
                    namespace: if kind.namespaced { namespace.clone() } else { String::new() },
                    name: name.into(),
                });
            }
            kinds.push(kind);
        }
        Ok(Self { namespace, named, kinds, selector, served })
    }

    /// The one object that the command line names, if it names any.
    pub(crate) fn subject(&self) -> anyhow::Result<Option<Subject>> {
        let Some(workload) = self.named.first() else { return Ok(None) };
        ensure!(self.named.len() == 1, "name one object, such as deploy/web");
        let kind = self
            .served
            .exactly(&workload.api_version, &workload.kind)
            .context("the hub lacks its kind")?;
        Ok(Some(Subject { workload: workload.clone(), kind: kind.clone() }))
    }

    /// Whether it takes in namespaces themselves, which `-A` alone does not.
    pub(crate) fn has_namespaces(&self) -> bool {
        self.kinds.iter().any(|kind| kind.resource.kind == "Namespace")
    }

    pub(crate) fn reaches_cluster_scope(&self) -> bool {
        self.namespace.is_empty() || self.kinds.iter().any(|kind| !kind.namespaced)
    }

    /// Such as "in namespace shop".
    pub(crate) fn whereabouts(&self) -> String {
        match self.namespace.as_str() {
            "" => "in any namespace".into(),
            namespace => format!("in namespace {namespace}; -A looks in all of them"),
        }
    }

    /// Those of the bindings whose objects are meant.
    pub(crate) async fn filter<'b>(
        &self,
        hub: &HubReader,
        bindings: impl Iterator<Item = &'b Binding>,
    ) -> anyhow::Result<Vec<&'b Binding>> {
        let mut bindings: Vec<_> = bindings.filter(|binding| self.covers(binding)).collect();
        if let Some(selector) = &self.selector {
            let labelled = self.labelled(hub, &bindings, selector).await?;
            bindings.retain(|binding| labelled.contains(&workload_of(binding)));
        }
        Ok(bindings)
    }

    /// A named object, which must exist.
    pub(crate) async fn template(
        &self,
        hub: &HubReader,
        workload: &WorkloadReference,
    ) -> anyhow::Result<Template> {
        let hint = if workload.namespace.is_empty() { "" } else { "; -n chooses the namespace" };
        let found = hub.template(&self.served, workload).await?;
        found.ok_or_else(|| anyhow!("the hub has no {}{hint}", title(workload)))
    }

    fn covers(&self, binding: &Binding) -> bool {
        let bound = &binding.spec.resource;
        let is_kind = |kind: &ServedKind| {
            kind.resource.kind == bound.kind && kind.resource.group == group(&bound.api_version)
        };
        if !self.named.is_empty() {
            return self
                .named
                .iter()
                .any(|named| evenkeel_core::rebalance::plan::binds(binding, named));
        }
        let is_here = match bound.namespace.as_str() {
            "" => self.reaches_cluster_scope(),
            namespace => ["", namespace].contains(&self.namespace.as_str()),
        };
        is_here && (self.kinds.is_empty() || self.kinds.iter().any(is_kind))
    }

    /// Labels are on the objects, not on their bindings. The server reads the selector.
    async fn labelled(
        &self,
        hub: &HubReader,
        bindings: &[&Binding],
        selector: &str,
    ) -> anyhow::Result<BTreeSet<WorkloadReference>> {
        let bound = bindings.iter().map(|binding| &binding.spec.resource);
        let kinds: BTreeSet<_> = bound.map(|it| (&it.api_version, &it.kind)).collect();
        let mut labelled = BTreeSet::new();
        for served in
            kinds.into_iter().filter_map(|(version, kind)| self.served.exactly(version, kind))
        {
            let (client, resource) = (hub.client.kube(), &served.resource);
            let api: Api<DynamicObject> = if served.namespaced && !self.namespace.is_empty() {
                Api::namespaced_with(client, &self.namespace, resource)
            } else {
                Api::all_with(client, resource)
            };
            let listed =
                match in_time(api.list_metadata(&ListParams::default().labels(selector))).await? {
                    Err(kube::Error::Api(status)) => Err(anyhow!(status.message)),
                    listed => listed.map_err(Into::into),
                };
            let listed = listed.with_context(|| format!("cannot select {}", resource.plural))?;
            labelled.extend(listed.into_iter().map(|object| WorkloadReference {
                api_version: resource.api_version.clone(),
                kind: resource.kind.clone(),
                namespace: object.metadata.namespace.unwrap_or_default(),
                name: object.metadata.name.unwrap_or_default(),
            }));
        }
        Ok(labelled)
    }
}

#[derive(clap::Args)]
pub(crate) struct OneObject {
    /// Such as deploy/web, or deploy web
    #[arg(value_name = "KIND/NAME", required = true)]
    object: Vec<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    #[command(flatten)]
    hub: HubAccess,
}

impl OneObject {
    /// Takes a name alone for a pod's, as `kubectl logs` does.
    pub(crate) fn or_pod(mut self) -> Self {
        if matches!(&self.object[..], [name] if !name.contains('/')) {
            self.object.insert(0, "pod".into());
        }
        self
    }

    /// `noun` is what the command's messages call it.
    pub(crate) async fn select(
        self,
        noun: &str,
    ) -> anyhow::Result<(HubReader, Selection, WorkloadReference)> {
        let targets = targets(&self.object)?;
        ensure!(matches!(targets[..], [(_, Some(_))]), "name one {noun}, such as deploy/web");
        let hub = self.hub.reader().await?;
        leader::warn_if_none(&hub.client).await;
        let filters = Filters { selector: None, namespace: self.namespace, all_namespaces: false };
        let selection = Selection::new(&hub, &targets, filters).await?;
        let named = selection.named.first().with_context(|| format!("no {noun} is named"))?.clone();
        Ok((hub, selection, named))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_named_as_for_kubectl() {
        let both = vec![("deploy", Some("web")), ("deploy", Some("api"))];
        for (line, expected) in [
            ("", Some(vec![])),
            ("deploy", Some(vec![("deploy", None)])),
            ("deploy,sts", Some(vec![("deploy", None), ("sts", None)])),
            ("deploy web api", Some(both.clone())),
            ("deploy/web deploy/api", Some(both)),
            ("deploy/web api", None),
            ("deploy deploy/web", None),
            ("deploy/", None),
            ("/web", None),
            ("apps/v1/web", None),
        ] {
            let words: Vec<_> = line.split_whitespace().map(String::from).collect();
            assert_eq!(targets(&words).ok(), expected, "{line}");
        }
    }
}
