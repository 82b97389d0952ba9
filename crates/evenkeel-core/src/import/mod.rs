//! Taking what runs in members under the hub, so that nothing changes there.
//!
//! What belongs here turns members' objects into templates, policies and overrides. Each is then
//! rendered and merged by the very code that will do so later, and left out if that would change a copy.

mod check;
mod deviation;
mod origin;
mod template;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use evenkeel_api::{
    Cluster, ClusterAffinity, ConflictResolution, OverridePolicy, OverrideRule, PlaintextOverrider,
    Policy, WorkloadReference, names,
};
use serde_json::{Value, json};

use self::template::Shape;
use crate::claim;
use crate::interpret::rules::Rules;
use crate::interpret::template::Template;

use crate::object::manifest::{self, Identity};
use crate::object::{meta, secrecy, select};

use crate::work::difference::Found;

/// An object's copies, by cluster.
pub type Copies = BTreeMap<String, Found>;

/// What has been read from the hub and the members.
pub struct Survey {
    pub namespace: String,
    /// Of the policy, and the start of its overrides' names.
    pub name: String,
    /// Those that were read.
    pub clusters: Vec<Cluster>,
    pub objects: BTreeMap<WorkloadReference, Copies>,
    /// The namespace's, with their clusters.
    pub autoscalers: Vec<(String, Value)>,
    /// The objects that the hub cannot take, each with the reason.
    pub refused: BTreeMap<WorkloadReference, String>,
    /// Those that reach the namespace, the cluster-scoped kinds too.
    pub policies: Vec<Policy>,
    pub overrides: Vec<OverridePolicy>,
}

#[derive(Default, PartialEq)]
pub struct Import {
    pub entries: Vec<Entry>,
    /// One for each set of clusters that has some of the objects.
    pub policies: Vec<Policy>,
    /// With the reason why each stays its members' own.
    pub skipped: Vec<(WorkloadReference, String)>,
    /// What Kubernetes, or an object's owner, has made and will go on making.
    pub derived: Vec<(WorkloadReference, String)>,
    /// The programs that have written the objects so far.
    pub writers: BTreeSet<String>,
}

#[derive(PartialEq)]
pub struct Entry {
    pub workload: WorkloadReference,
    pub template: Value,
    /// Its size in each cluster that has it, if it has one and no autoscaler sets that.
    pub sizes: BTreeMap<String, Option<i32>>,
    pub overrides: Option<OverridePolicy>,
}

impl Import {
    pub fn plan(survey: &Survey, rules: &dyn Fn(&Value) -> Rules) -> Self {
        let mut import = Self::default();
        for (workload, copies) in &survey.objects {
            if let Some(maker) = copies.values().find_map(origin::maker) {
                import.derived.push((workload.clone(), maker));
                continue;
            }
            match Entry::of(survey, workload, copies, rules) {
                Ok(entry) => {
                    import
                        .writers
                        .extend(copies.values().flat_map(origin::authors).map(String::from));
                    import.entries.push(entry);
                }
                Err(why) => import.skipped.push((workload.clone(), why)),
            }
        }
        import.policies = policies(survey, &import.entries);
        import
    }

    /// A policy of the hub's that would take one of the objects if that came before its own policy.
    pub fn rival<'a>(&'a self, survey: &'a Survey) -> Option<(&'a Policy, &'a WorkloadReference)> {
        self.entries.iter().find_map(|entry| {
            let template = Template::new(entry.template.clone()).ok()?;
            let rival = survey.policies.iter().find(|it| claim::fit(it, &template).is_some())?;
            Some((rival, &entry.workload))
        })
    }

    /// Takes an entry out of a policy. Left in, any later object of its name would overwrite the copies.
    pub fn withdraw(entry: &Entry, policy: &mut Policy) {
        let WorkloadReference { api_version, kind, name, .. } = &entry.workload;
        let overrides = entry.overrides.as_ref().map(|it| meta::name(&it.metadata));
        policy
            .spec
            .resource_selectors
            .retain(|it| [&it.api_version, &it.kind, &it.name] != [api_version, kind, name]);
        policy.spec.dependent_overrides.retain(|it| Some(it.as_str()) != overrides);
    }

    /// The entry's template with the marks of its policy, as the hub has stored that. No other policy
    /// can then claim it first.
    pub fn claimed(entry: &Entry, stored: &[Policy]) -> Value {
        let Ok(mut template) = Template::new(entry.template.clone()) else {
            return entry.template.clone();
        };
        let policy = stored.iter().find(|policy| claim::fit(policy, &template).is_some());
        claim::mark(&mut template.meta, policy);
        manifest::set(&mut template.object, &["metadata"], json!(template.meta));
        template.object
    }
}

impl Entry {
    fn of(
        survey: &Survey,
        workload: &WorkloadReference,
        copies: &Copies,
        rules: &dyn Fn(&Value) -> Rules,
    ) -> Result<Self, String> {
        if let Some(why) = copies
            .values()
            .find_map(origin::obstacle)
            .or(survey.refused.get(workload).map(String::as_str))
        {
            return Err(why.into());
        }
        if let Some(why) = origin::discord(copies) {
            return Err(why);
        }
        let shape = Shape::of(copies, &survey.autoscalers)?;
        let touches_content = |rule: &(_, Vec<PlaintextOverrider>)| {
            rule.1.iter().any(|it| it.path.starts_with("/data"))
        };
        if secrecy::is_secret(&shape.template) && shape.deviations.iter().any(touches_content) {
            return Err("its content differs between the members, and an override would show that to anyone who may read policies".into());
        }
        let rule = |(clusters, plaintext)| {
            let mut rule =
                OverrideRule { target_cluster: Some(named(clusters)), ..OverrideRule::default() };
            rule.overriders.plaintext = plaintext;
            rule
        };
        let overrides = (!shape.deviations.is_empty()).then(|| {
            let mut policy = OverridePolicy::default();
            let name =
                names::binding(&workload.kind, &format!("{}-{}", survey.name, workload.name));
            (policy.metadata.name, policy.metadata.namespace) =
                (Some(name), Some(survey.namespace.clone()));
            policy.spec.resource_selectors = vec![select::by_name(Identity::of(&shape.template))];
            policy.spec.override_rules = shape.deviations.into_iter().map(rule).collect();
            policy
        });
        let entry = Self {
            workload: workload.clone(),
            template: shape.template,
            sizes: shape.sizes,
            overrides,
        };
        let template = Template::with_rules(rules(&entry.template), entry.template.clone());
        entry.check(survey, template.map_err(|_| "it is unreadable")?).map(|()| entry)
    }
}

fn named(cluster_names: Vec<String>) -> ClusterAffinity {
    ClusterAffinity { cluster_names, ..ClusterAffinity::default() }
}

/// Each cluster keeps a whole copy, and no cluster gains one.
fn policies(survey: &Survey, entries: &[Entry]) -> Vec<Policy> {
    let mut by_clusters = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        by_clusters.entry(Vec::from_iter(entry.sizes.keys().cloned())).or_default().push(entry);
    }
    let mut groups = Vec::from_iter(by_clusters);
    groups.sort_by_key(|(clusters, _)| Reverse(clusters.len()));
    let names = (1..).map(|number| {
        if number == 1 { survey.name.clone() } else { format!("{}-{number}", survey.name) }
    });
    // The cluster-scoped kind ranks below any of these.
    let namespaced = survey.policies.iter().filter(|it| it.metadata.namespace.is_some());
    let free = names.filter(|name| namespaced.clone().all(|it| meta::name(&it.metadata) != name));

    let policy = |((clusters, entries), name): ((_, Vec<&Entry>), _)| {
        let templates =
            Vec::from_iter(entries.iter().filter_map(|it| Template::new(it.template.clone()).ok()));
        let rivals = namespaced
            .clone()
            .filter(|it| templates.iter().any(|template| claim::fit(it, template).is_some()));
        let mut policy = Policy::default();
        (policy.metadata.name, policy.metadata.namespace) =
            (Some(name), Some(survey.namespace.clone()));
        let spec = &mut policy.spec;
        spec.resource_selectors =
            templates.iter().map(|it| select::by_name(it.identity())).collect();
        spec.priority = rivals.map(|it| it.spec.priority.saturating_add(1)).max().unwrap_or(0);
        spec.placement.cluster_affinity = Some(named(clusters));
        // Without its overrides, a template would change the copies.
        spec.dependent_overrides =
            entries.iter().filter_map(|it| it.overrides.as_ref()?.metadata.name.clone()).collect();
        spec.conflict_resolution = ConflictResolution::Overwrite;
        // The hub did not make them, so deleting its templates gives them back.
        spec.preserve_resources_on_deletion = Some(true);
        policy
    };
    groups.into_iter().zip(free).map(policy).collect()
}
