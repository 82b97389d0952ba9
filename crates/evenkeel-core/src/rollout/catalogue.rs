//! The revisions that a workload's clusters have or are to get, ready to be rendered.

use std::collections::BTreeMap;

use evenkeel_api::keys::annotation;
use evenkeel_api::{Cluster, Work};

use super::{Number, ReleaseRecord, Revision};
use crate::interpret::template::Template;
use crate::object::{manifest, meta};
use crate::render::{Payload, Renderer};

const STAMP: [&str; 4] = ["template", "metadata", "annotations", annotation::CONFIG_REVISION];

#[derive(Default)]
pub(crate) struct Catalogue(BTreeMap<Number, Edition>);

struct Edition {
    revision: Revision,
    template: Template,
    config_revision: Option<Number>,
}

impl Catalogue {
    /// `workload` lends its scripts. `None` if a revision that is in use cannot be opened.
    pub(crate) fn of(
        workload: &Template,
        record: &ReleaseRecord,
        mut open: impl FnMut(Number) -> Option<Revision>,
    ) -> Option<Self> {
        let edition = |number| {
            let revision = open(number)?;
            let template =
                Template::with_rules(workload.rules().clone(), revision.template.clone()).ok()?;
            Some((
                number,
                Edition {
                    revision,
                    template,
                    config_revision: record.entry(number)?.config_revision,
                },
            ))
        };
        record.in_use().into_iter().map(edition).collect::<Option<_>>().map(Self)
    }

    pub(crate) fn revision(&self, number: Number) -> Option<&Revision> {
        self.0.get(&number).map(|edition| &edition.revision)
    }

    pub(crate) fn revisions(&self) -> impl Iterator<Item = &Revision> {
        self.0.values().map(|edition| &edition.revision)
    }

    /// The workload's spec for a copy of that size. An error says why there is none.
    pub(crate) fn payload(
        &self,
        number: Number,
        cluster: &Cluster,
        replicas: i32,
    ) -> Result<Payload, String> {
        let Edition { revision, template, config_revision } =
            self.0.get(&number).ok_or_else(|| format!("revision {number} is not kept"))?;
        if let Some(found) = revision.found.get(meta::name(&cluster.metadata)) {
            return Ok(found.clone());
        }
        let rendered = revision.renderer(template).payload(cluster, replicas);
        let mut payload = rendered.map_err(|error| error.to_string())?;
        Self::stamp(&mut payload, *config_revision);
        Ok(payload.sibling(revision.found.values()).cloned().unwrap_or(payload))
    }

    /// Whether a copy would run anything else, or read any other content, under the one than under
    /// the other. An object that only one of them has is sent as soon as it exists.
    pub(crate) fn differ(
        &self,
        [one, other]: [Number; 2],
        cluster: &Cluster,
        replicas: i32,
    ) -> bool {
        if one == other {
            return false;
        }
        let spec = |number| self.payload(number, cluster, replicas).map(|it| it.fields);
        let Some((first, second)) = self.revision(one).zip(self.revision(other)) else {
            return true;
        };
        let content = |revision: &Revision, name| {
            revision.content(name, cluster).map(|it| it.map(|it| it.fields))
        };
        let mut shared =
            first.configuration.keys().filter(|name| second.configuration.contains_key(*name));
        spec(one) != spec(other) || shared.any(|name| content(first, name) != content(second, name))
    }

    /// Kubernetes replaces pods only when their template changes.
    pub(crate) fn stamp(payload: &mut Payload, config_revision: Option<Number>) {
        if let Some(number) = config_revision {
            manifest::set(&mut payload.fields, &STAMP, number.to_string().into());
        }
    }

    /// For a workload that no longer has a policy: `latest` with the stamp of what was `sent`, if that
    /// is all that would replace its pods.
    pub(crate) fn keep_stamp(sent: &Payload, latest: &Payload) -> Option<Payload> {
        let mut stamped = latest.clone();
        Self::stamp(&mut stamped, Some(Self::stamp_of(sent)?));
        Some(stamped).filter(|it| !sent.restarts_for(it))
    }

    pub(crate) fn is_stamped(work: &Work) -> bool {
        work.spec.workload.manifests.iter().any(|it| manifest::at(&it["spec"], &STAMP).is_string())
    }

    pub(crate) fn stamp_of(payload: &Payload) -> Option<Number> {
        manifest::at(&payload.fields, &STAMP).as_str()?.parse().ok()
    }
}

impl Revision {
    /// The content of one of its ConfigMaps or Secrets for a cluster, if it has that object.
    pub(crate) fn content(
        &self,
        binding: &str,
        cluster: &Cluster,
    ) -> Option<Result<Payload, String>> {
        let object = self.object(binding)?;
        Some(self.renderer(&object).payload(cluster, 1).map_err(|error| error.to_string()))
    }

    pub(crate) fn configuration(&self) -> impl Iterator<Item = &str> {
        self.configuration.keys().map(String::as_str)
    }

    fn renderer<'a>(&'a self, object: &'a Template) -> Renderer<'a> {
        Renderer::new(object, &Vec::from_iter(&self.overrides))
    }
}
