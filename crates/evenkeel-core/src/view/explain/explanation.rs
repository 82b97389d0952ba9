//! All that `evenkeel explain` says of one object, as a value.

use std::collections::BTreeSet;

use evenkeel_api::{
    Binding, Kind, KindName, Policy, Resources, TargetCluster, Work, WorkloadReference, names,
};
use serde::Serialize;

use super::overrides::{AppliedOverride, applied_overrides};
use super::placement::{Arithmetic, Reasoning, reasoning};
use super::policies::{PolicyRanking, candidacies};
use crate::binding::record::MoveRecord;
use crate::binding::shape::{self, Shares};
use crate::binding::suspension;
use crate::claim::Claim;
use crate::claim::exclusions::Exclusions;
use crate::interpret::rules::{self, Origin};
use crate::interpret::template::Template;
use crate::object::manifest::Identity;
use crate::object::{meta, select};
use crate::pass::namespaces;
use crate::rebalance::plan::{self, Placed, Snapshot};
use crate::report::overview::{Count, ShareRow, WorkloadRow};
use crate::report::status::Notice;
use crate::view::namespace;
use crate::work::removal;

/// What has been read from the hub.
pub struct Evidence<'a> {
    pub template: &'a Template,
    /// Those of its namespace, and the cluster-scoped ones.
    pub policies: &'a [Policy],
    pub snapshot: &'a Snapshot,
    /// The template's own.
    pub works: &'a [Work],
    /// The control plane's, if they are known.
    pub exclusions: Option<&'a Exclusions>,
    /// False if the caller may read only bindings, so that the snapshot has no clusters and no copies.
    pub sees_fleet: bool,
}

#[derive(Serialize)]
pub struct Explanation {
    /// Those that have a selector for its kind, the winner first.
    pub policies: Vec<PolicyLine>,
    /// An error says why it is not propagated.
    pub propagation: Result<Propagation, String>,
}

#[derive(Serialize)]
pub struct PolicyLine {
    pub kind: &'static str,
    pub name: String,
    /// Such as `wins`.
    pub ranking: String,
    /// It has a selector for the kind, but not for this object.
    pub is_near_miss: bool,
}

#[derive(Serialize)]
pub struct Propagation {
    pub summary: WorkloadRow,
    pub remarks: Vec<String>,
    pub clusters: Vec<ClusterLine>,
    /// Absent if Evenkeel does not place the object, or the caller may not see the clusters.
    pub fresh: Option<FreshPlacement>,
    /// With the cluster that each is applied for. Absent if the caller may not see that.
    pub overrides: Option<Vec<(String, AppliedOverride)>>,
    /// Each operation, and the rules that answer it. Empty without a binding.
    pub rules: Vec<(&'static str, Origin)>,
}

#[derive(Default, Serialize)]
pub struct ClusterLine {
    pub name: String,
    pub count: Count,
    /// Its revision, and during a release how it stands with the latest.
    pub revision: Option<String>,
    pub weight: Option<i32>,
    /// What the scheduler makes of the cluster now.
    pub fitness: Option<String>,
    /// Why its copy is not applied.
    pub refusal: Option<String>,
}

/// What a rebalance would decide now.
#[derive(Serialize)]
pub struct FreshPlacement {
    pub strategy: String,
    /// Of each replica.
    pub requests: Resources,
    /// Each `clusterAffinities` group that does not fit, and why.
    pub passed_over: Vec<String>,
    /// The one that does.
    pub group: Option<String>,
    pub arithmetic: Option<Arithmetic>,
    /// Where it would move to, if anywhere. An error says why it would fail.
    pub destination: Result<Option<Vec<TargetCluster>>, String>,
}

impl Explanation {
    pub fn of(evidence: &Evidence) -> Self {
        let Evidence { template, policies, snapshot, .. } = evidence;
        let unseen = unseen_winner(evidence);
        let candidacies = candidacies(template, &Vec::from_iter(policies.iter().chain(&unseen)));
        let Identity { api_version, kind, namespace, name } = template.identity();
        let [api_version, kind, namespace, name] =
            [api_version, kind, namespace, name].map(String::from);
        let workload = WorkloadReference { api_version, kind, namespace, name };
        let placed = snapshot.workloads.get(&plan::binding_key(&workload));
        let propagation = match placed.filter(|placed| plan::binds(&placed.binding, &workload)) {
            Some(placed) => Ok(Propagation::of(evidence, placed)),
            None if evidence.works.iter().any(|work| namespace::sent_by(work).is_some()) => {
                Ok(Propagation::of_namespace(evidence))
            }
            None => Err(why_unbound(
                evidence,
                candidacies.iter().any(|it| it.outcome == PolicyRanking::Wins),
            )),
        };
        let lines = candidacies.iter().map(|candidacy| PolicyLine {
            kind: Kind::policy(!meta::namespace(&candidacy.policy.metadata).is_empty()).name(),
            name: meta::name(&candidacy.policy.metadata).into(),
            ranking: candidacy.outcome.to_string(),
            is_near_miss: matches!(candidacy.outcome, PolicyRanking::AsksFor(_)),
        });
        Self { policies: lines.collect(), propagation }
    }
}

/// A stand-in for the cluster-wide policy that claims the template, if the caller may not read that.
fn unseen_winner(Evidence { template, policies, sees_fleet, .. }: &Evidence) -> Option<Policy> {
    let claim = Claim::on(&template.meta).filter(|it| it.namespace.is_empty() && !sees_fleet)?;
    let mut policy = Policy::default();
    policy.metadata.name = Some(claim.name.into());
    policy.spec.resource_selectors = vec![select::by_name(template.identity())];
    policies.iter().all(|seen| Claim::by(seen) != claim).then_some(policy)
}

fn why_unbound(
    Evidence { template, exclusions, sees_fleet, .. }: &Evidence,
    is_selected: bool,
) -> String {
    if let Some(held) = Notice::of_deletion(template) {
        return held.message;
    }
    let object = template.identity();
    let is_namespace = template.kind() == KindName::NAMESPACE;
    let is_left_out = || {
        exclusions.map_or_else(
            || Exclusions::default().has_namespace(object.name),
            |it| it.has_namespace(object.name),
        )
    };
    let why = match exclusions {
        _ if is_namespace && !is_selected => match namespaces::why_kept_back(&template.meta) {
            Some(why) => why,
            None if is_left_out() => {
                "It is left out; see --skipped-propagating-namespaces of `evenkeel run`."
            }
            None if *sees_fleet => {
                "A namespace goes to the members by itself, but this has gone to none. In a large fleet it goes only where something needs it. Otherwise, see that the hub has members, and that `evenkeel run` is running with its controller `namespace`."
            }
            None => {
                "A namespace goes to the members by itself, with no policy. Whether it has arrived is in Works, which you may not read."
            }
        },
        Some(it) if it.has_kind(object.api_version, object.kind) => {
            "Objects of this kind are left out; see --skipped-propagating-apis of `evenkeel run`."
        }
        Some(it) if it.has(object) => {
            "Objects in this namespace are left out; see --skipped-propagating-namespaces of `evenkeel run`."
        }
        None if Exclusions::default().has(object) => {
            "Objects in this namespace are left out, unless `evenkeel run` is told otherwise."
        }
        _ if is_selected => {
            "A policy selects it, but it has no binding. See its events, and that `evenkeel run` is running."
        }
        _ if !sees_fleet => {
            "No policy that you may see selects it. Apply a propagation policy whose resourceSelectors match it."
        }
        _ => "No policy selects it. Apply a propagation policy whose resourceSelectors match it.",
    };
    why.into()
}

impl Propagation {
    fn of(evidence: &Evidence, placed: &Placed) -> Self {
        let binding = &placed.binding;
        let summary = WorkloadRow::of(binding);
        let is_ours = Claim::on(&binding.metadata).is_some() && shape::is_ours(&binding.spec);
        let reasoning =
            (is_ours && evidence.sees_fleet).then(|| reasoning(evidence.snapshot, placed));
        let origins = rules::origins(&evidence.template.object, &binding.metadata);
        Self {
            remarks: remarks(binding, &summary),
            clusters: clusters(binding, &summary, reasoning.as_ref()),
            fresh: reasoning.map(|it| FreshPlacement::of(binding, it)),
            overrides: overrides(evidence),
            rules: origins.into_iter().map(|(operation, by)| (operation.name(), by)).collect(),
            summary,
        }
    }

    fn of_namespace(evidence: &Evidence) -> Self {
        let summary = namespace::row(evidence.template.identity().name, evidence.works);
        let line = |share: &ShareRow| ClusterLine {
            name: share.name.clone(),
            count: share.count,
            ..ClusterLine::default()
        };
        let always = "A namespace goes to the members by itself, with no policy.";
        Self {
            remarks: summary.remarks().chain([always]).map(String::from).collect(),
            clusters: summary.clusters.iter().map(line).collect(),
            fresh: None,
            rules: Vec::new(),
            overrides: overrides(evidence),
            summary,
        }
    }
}

fn overrides(evidence: &Evidence) -> Option<Vec<(String, AppliedOverride)>> {
    let overrides = evidence
        .works
        .iter()
        .filter(|work| !removal::is_leaving(&work.metadata))
        .flat_map(|work| {
            let cluster = names::cluster_of(meta::namespace(&work.metadata)).unwrap_or_default();
            applied_overrides(work).into_iter().map(move |applied| (cluster.to_owned(), applied))
        });
    evidence.sees_fleet.then(|| overrides.collect())
}

fn remarks(binding: &Binding, summary: &WorkloadRow) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Some(record) = MoveRecord::of(binding) {
        let by = record
            .by
            .map(|mover| format!(", for the rebalancer {}", mover.name))
            .unwrap_or_default();
        let (from, to) = (Shares(&record.from), Shares(&binding.spec.clusters));
        remarks.push(format!("From {from} to {to}, since {:.0}{by}.", record.since));
    }
    remarks.extend(summary.remarks().map(String::from));
    let parents = binding.spec.required_by.iter();
    remarks.extend(
        parents.map(|parent| format!("It follows the binding {}, which needs it.", parent.name)),
    );
    if suspension::holds_scheduling(&binding.spec) {
        remarks.push("Its binding has suspension.scheduling set.".into());
    } else if !shape::is_ours(&binding.spec) {
        remarks.push(format!("It is placed by {}.", binding.spec.scheduler_name));
    }
    remarks
}

fn clusters(
    binding: &Binding,
    summary: &WorkloadRow,
    reasoning: Option<&Reasoning>,
) -> Vec<ClusterLine> {
    let verdicts = reasoning.map_or(&[][..], |reasoning| &reasoning.verdicts);
    let names =
        verdicts.iter().map(|it| &it.cluster).chain(summary.clusters.iter().map(|it| &it.name));
    let line = |name: &String| {
        let report = binding.status.aggregated_status.iter().find(|it| it.cluster_name == *name);
        let share = summary.clusters.iter().find(|it| it.name == *name);
        ClusterLine {
            name: name.clone(),
            count: share.map(|it| it.count).unwrap_or_default(),
            revision: share.and_then(ShareRow::standing),
            weight: share.and_then(|it| it.weight),
            fitness: verdicts
                .iter()
                .find(|it| it.cluster == *name)
                .map(|it| it.standing.to_string()),
            refusal: report.map(|it| it.applied_message.clone()).filter(|why| !why.is_empty()),
        }
    };
    BTreeSet::from_iter(names).into_iter().map(line).collect()
}

impl FreshPlacement {
    fn of(
        binding: &Binding,
        Reasoning { strategy, term, skipped, arithmetic, step, .. }: Reasoning,
    ) -> Self {
        let requirements = binding.spec.replica_requirements.as_ref();
        Self {
            strategy: strategy.to_string(),
            requests: requirements.map(|it| it.resource_request.clone()).unwrap_or_default(),
            passed_over: skipped
                .iter()
                .filter(|it| it.term.is_some())
                .map(ToString::to_string)
                .collect(),
            group: term,
            arithmetic,
            destination: match &step.obstacle {
                Some(obstacle) => Err(obstacle.to_string()),
                None => Ok(step.moves().then_some(step.to)),
            },
        }
    }
}
