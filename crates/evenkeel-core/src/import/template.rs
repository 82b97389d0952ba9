//! From an object's copies to one template, and to what each cluster has otherwise.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use evenkeel_api::keys::label;
use evenkeel_api::{ObjectMeta, PlaintextOverrider};

use serde_json::{Value, json};

use super::deviation::{keep_shared, overriders};
use super::{Copies, origin};
use crate::claim::marker::Scaler;
use crate::interpret::kinds;
use crate::interpret::template::Template;
use crate::object::manifest::{self, Identity, Section};
use crate::work::difference::Found;
use crate::work::drift;
use crate::work::update::RESTARTED_AT;

const SIZE: [&str; 2] = ["spec", "replicas"];
/// A claim that had these from the start would never be bound.
const BINDING_NOTES: [&str; 2] = ["pv.kubernetes.io/", "volume.kubernetes.io/"];

pub(super) struct Shape {
    pub(super) template: Value,
    /// Clusters that differ from the template in the same way, with that.
    pub(super) deviations: Vec<(Vec<String>, Vec<PlaintextOverrider>)>,
    pub(super) sizes: BTreeMap<String, Option<i32>>,
}

impl Shape {
    pub(super) fn of(copies: &Copies, autoscalers: &[(String, Value)]) -> Result<Self, String> {
        let mut versions =
            BTreeMap::from_iter(copies.iter().map(|(cluster, found)| (cluster, as_written(found))));
        let is_autoscaled = |cluster: &str, object: &Value| {
            let scales = |(there, it): &(String, Value)| {
                there == cluster && drift::scales(Scaler::Horizontal, it, Identity::of(object))
            };
            autoscalers.iter().any(scales)
        };
        // The hub leaves a size to an autoscaler only in these kinds, and only once there is one.
        let is_left_to_it =
            |it: &Value| kinds::of(it).is_scalable() && manifest::replicas(it) > Some(0);
        if let Some((cluster, _)) =
            versions.iter().find(|(cluster, it)| is_autoscaled(cluster, it) && !is_left_to_it(it))
        {
            return Err(format!(
                "the hub would hold it at today's size, against its autoscaler in {cluster}"
            ));
        }
        let size = |(cluster, object): (&&String, &Value)| {
            (
                (*cluster).clone(),
                manifest::replicas(object).filter(|_| !is_autoscaled(cluster, object)),
            )
        };
        let sizes = versions.iter().map(size).collect();
        let largest = versions.values().filter_map(manifest::replicas).max();
        for (_, object) in
            versions.iter_mut().filter(|(cluster, object)| is_autoscaled(cluster, object))
        {
            Section::Labels.set(object, label::RETAIN_REPLICAS, "true");
            manifest::set(object, &SIZE, largest.into());
        }

        // The commonest version, and one that runs: a template of no replicas stops every copy.
        let rank = |(index, version): &(usize, &Value)| {
            let shared_by = versions.values().filter(|other| other == version).count();
            (manifest::replicas(version) != Some(0), shared_by, Reverse(*index))
        };
        let mut template = versions
            .values()
            .enumerate()
            .max_by_key(rank)
            .map(|(_, it)| it.clone())
            .unwrap_or_default();
        keep_shared("", &mut template, &Vec::from_iter(versions.values()));
        let mut deviations = Vec::<(Vec<String>, _)>::new();
        for (cluster, version) in versions.iter().filter(|(_, version)| **version != template) {
            let steps = overriders(&template, version);
            match deviations.iter_mut().find(|(_, others)| *others == steps) {
                Some((clusters, _)) => clusters.push((*cluster).clone()),
                None => deviations.push((vec![(*cluster).clone()], steps)),
            }
        }
        Ok(Self { template, deviations, sizes })
    }
}

/// Without what the member's server allocated, and its controllers noted.
fn as_written(found: &Found) -> Value {
    let mut object = found.object.clone();
    kinds::prune(&mut object);
    manifest::drop_nulls(&mut object);
    if let Ok(read) = Template::new(found.object.clone()) {
        let read = read.written_by(Some(&found.managed_fields.to_string()));
        kinds::of(&found.object).withhold(&mut object, &read, &mut ObjectMeta::default());
    }
    if Identity::of(&object).kind == "PersistentVolumeClaim" {
        manifest::remove(&mut object, &["spec", "volumeName"]);
    }
    for (key, _) in Section::Annotations.entries(&found.object) {
        if manifest::is_snapshot(key)
            || BINDING_NOTES.iter().any(|it| key.starts_with(it))
            || origin::is_a_note(found, key)
        {
            Section::Annotations.remove(&mut object, key);
        }
    }
    // It stays the member's, and so no override hides a later restart on the hub.
    if origin::was_restarted_by_hand(found) {
        manifest::remove(&mut object, &RESTARTED_AT);
    }
    for annotations in [&["metadata", "annotations"], &RESTARTED_AT[..4]] {
        if *manifest::at(&object, annotations) == json!({}) {
            manifest::remove(&mut object, annotations);
        }
    }
    object
}
