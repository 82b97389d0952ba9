//! What an object keeps when its kind gains rules.
//!
//! Without rules, every cluster of a Divided placement got a whole copy. Those copies serve, and an
//! upgrade is no order to take any away.

use evenkeel_api::keys::annotation;
use evenkeel_api::{Binding, Placement, SpreadConstraint, TargetCluster, Work};
use serde::{Deserialize, Serialize};

use crate::binding::shape::{is_divided, total};
use crate::binding::traits::Traits;
use crate::interpret::kinds::{self, Source};
use crate::interpret::rules::Operation;
use crate::interpret::template::Template;
use crate::object::{manifest, meta};
use crate::schedule::Strategy;
use crate::work::holding::{Holding, staying};

/// The replicas that a workload keeps, in place of the smaller count of its template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Carryover {
    asked: i32,
    running: i32,
}

impl Carryover {
    fn of(binding: &Binding) -> Option<Self> {
        serde_json::from_str(meta::annotation(&binding.metadata, annotation::CARRYOVER)?).ok()
    }
}

/// Whether the kind's count is divided by rules that its user did not write.
fn is_counted_unasked(template: &Template) -> bool {
    let rules = template.rules();
    rules.is_scaled()
        || rules.built_in().is_scalable()
            && rules.built_in().source() != Source::BuiltIn
            && rules.source(Operation::InterpretReplica).is_none()
}

/// Counts the replicas of copies that were sent whole, if the kind's own rules cannot, and returns
/// the template's. `holdings` are those of `works`, in the same order.
pub fn measure(template: &Template, works: &[Work], holdings: &mut [Holding]) -> Option<i32> {
    let rules = template.rules();
    let is_unmeasured = |held: &Holding| !held.is_sized && held.rendered.is_none();
    if !(holdings.iter().any(is_unmeasured) && rules.counts_otherwise() && rules.resizes()) {
        return None;
    }
    // With no replicas it may be no workload, and each copy then counts as one whole.
    let asked = rules.replicas(&template.object).ok().filter(|it| *it > 0)?;
    for (work, held) in works.iter().zip(holdings).filter(|(_, held)| is_unmeasured(held)) {
        let manifest = work.spec.workload.manifests.first();
        held.take_size(manifest.and_then(|it| rules.replicas(it).ok()).unwrap_or(asked));
    }
    Some(asked)
}

/// Gives a placement that was made without counts the sizes that its copies have. `measured` is what
/// [`measure`] has returned.
pub fn begin(
    binding: &mut Binding,
    template: &Template,
    holdings: &[Holding],
    measured: Option<i32>,
) {
    let spec = &mut binding.spec;
    let is_uncounted = spec.replicas == 0
        && total(&spec.clusters) == 0
        && spec.clusters.iter().any(|to| staying(holdings, &to.name).is_some())
        && holdings.iter().all(|held| !held.is_sized);
    let is_bundled = is_counted_unasked(template) && !template.rules().is_scaled();
    let asked = measured.or_else(|| is_bundled.then(|| template.replicas()));
    let Some(asked) = asked.filter(|_| is_uncounted) else { return };
    // A template without a count has left it to the members' autoscalers.
    let is_left_open = is_bundled && manifest::replicas(&template.object).is_none();
    let size = |held: &Holding| {
        let pods = || held.status.as_ref()?["replicas"].as_i64()?.try_into().ok();
        let found = held.counts().map(|counts| counts.desired).or_else(pods);
        held.sent.max(found.filter(|_| is_left_open).unwrap_or(0))
    };
    let is_whole = spec.placement.is_some() && !is_divided(spec);
    for TargetCluster { name, replicas, .. } in &mut spec.clusters {
        *replicas = staying(holdings, name).filter(|_| !is_whole).map_or(asked, size);
    }
    let running = total(&spec.clusters).try_into().unwrap_or(i32::MAX);
    // Whoever writes a script for a kind that had no rules means its count to be divided.
    if is_counted_unasked(template) {
        let carryover = Carryover { asked, running };
        meta::set_json_annotation(&mut binding.metadata, annotation::CARRYOVER, &carryover);
    }
}

/// Keeps the binding at the replicas that were running, until the template's count is lowered or
/// reaches them, or autoscalers own the counts. The binding must just have been given the
/// template's count, by whatever rules.
pub fn uphold(binding: &mut Binding, holdings: &[Holding]) {
    let Some(Carryover { asked, running }) = Carryover::of(binding) else { return };
    let is_autoscaled = !holdings.is_empty() && holdings.iter().all(|held| held.retained);
    if is_divided(&binding.spec)
        && (asked.max(1)..running).contains(&binding.spec.replicas)
        && !is_autoscaled
    {
        binding.spec.replicas = running;
    } else {
        meta::set_annotation(&mut binding.metadata, annotation::CARRYOVER, None);
    }
}

/// Whether a custom kind is in several clusters under Divided, and so is not to be drawn into one.
pub fn is_spread(binding: &Binding) -> bool {
    let Binding { spec, .. } = binding;
    let source = kinds::named(&spec.resource.api_version, &spec.resource.kind).source();
    source != Source::BuiltIn
        && spec.clusters.len() > 1
        && (is_divided(spec) || spec.placement.is_none())
        && !Traits::of(binding).indivisible
}

/// Whether it stays spread although its placement has been edited. It does not if the edit has made
/// it Divided, or has set a limit below the number of its clusters.
pub(crate) fn outlasts_edit(binding: &Binding) -> bool {
    let Binding { metadata, spec, .. } = binding;
    let applied = meta::annotation(metadata, annotation::APPLIED_PLACEMENT);
    let applied = applied.and_then(|text| serde_json::from_str::<Placement>(text).ok());
    let allows_fewer = |new: &SpreadConstraint| {
        let was_as_strict = |old: &SpreadConstraint| {
            (&old.spread_by_field, &old.spread_by_label)
                == (&new.spread_by_field, &new.spread_by_label)
                && (1..=new.max_groups).contains(&old.max_groups)
        };
        usize::try_from(new.max_groups).is_ok_and(|most| (1..spec.clusters.len()).contains(&most))
            && !applied.iter().flat_map(|it| &it.spread_constraints).any(was_as_strict)
    };
    is_spread(binding)
        && applied.as_ref().is_none_or(|it| Strategy::of(it) != Strategy::Duplicated)
        && !spec.placement.iter().flat_map(|it| &it.spread_constraints).any(allows_fewer)
}

/// Says what is kept, and how to end that.
pub fn notice(binding: &Binding, template: &Template) -> Option<String> {
    let rules = template.rules();
    if let Some(Carryover { asked, running }) = Carryover::of(binding) {
        let (asked, key) =
            (rules.replicas(&template.object).unwrap_or(asked), annotation::CARRYOVER);
        let usual = if rules.counts_otherwise() { "its count" } else { "spec.replicas" };
        let field = rules.scaled_field().unwrap_or(usual);
        return Some(format!(
            "it keeps the {running} replicas that it ran before its kind could be divided; set \
             {field} to {running}, or remove the binding's annotation {key} to run {asked}"
        ));
    }
    let is_whole = rules.built_in().is_indivisible(&template.object)
        && rules.source(Operation::ReviseReplica).is_none();
    (is_whole && is_divided(&binding.spec) && is_spread(binding)).then(|| {
        "it cannot be divided, and stays in the several clusters that it already had; have its \
         policy choose one"
            .into()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::binding::shape::Shares;
    use crate::moves::{self, Circumstances};
    use crate::testing::{self, holdings, sent};

    fn template(api_version: &str, kind: &str, replicas: Option<i32>) -> Template {
        let mut object = testing::deployment(0).object;
        manifest::set_kind(&mut object, api_version, kind);
        object["spec"] = json!({"replicas": replicas});
        Template::new(object).unwrap()
    }

    fn rollout(replicas: Option<i32>) -> Template {
        template("argoproj.io/v1alpha1", "Rollout", replicas)
    }

    /// Whole copies in `a` and `b`, as they were sent without rules, with this bare status.
    fn as_before(template: &Template, status: &Value) -> (Binding, Vec<Holding>) {
        let mut binding = testing::binding(&[("a", 0), ("b", 0)]);
        binding.spec.resource = template.reference();
        let mut works = ["a", "b"].map(|cluster| sent(cluster, 0));
        works.iter_mut().for_each(|it| it.spec.workload.manifests = vec![template.pruned()]);
        let mut copies = holdings(&works);
        copies.iter_mut().for_each(|held| held.status = Some(status.clone()));
        (binding, copies)
    }

    fn pass(binding: &mut Binding, template: &Template, copies: &[Holding]) -> i32 {
        begin(binding, template, copies, None);
        binding.spec.replicas = template.rules().replicas(&template.object).unwrap();
        uphold(binding, copies);
        binding.spec.replicas
    }

    #[test]
    fn a_workload_that_gains_rules_keeps_every_replica() {
        for (asked, pods, size) in [(Some(5), 7, 5), (None, 20, 20)] {
            let template = rollout(asked);
            let (mut binding, copies) = as_before(&template, &json!({"replicas": pods}));
            for _ in 0..2 {
                assert_eq!(pass(&mut binding, &template, &copies), 2 * size);
            }
            assert!(!crate::binding::shape::is_short(&binding.spec));
            let route = moves::route(&binding, &copies, &Circumstances::default());
            assert_eq!(Vec::from_iter(route.sizes.values().map(|it| it.replicas)), [size; 2]);
            assert!(notice(&binding, &template).unwrap().contains(&format!("the {} r", 2 * size)));
        }
    }

    #[test]
    fn it_ends_when_the_count_is_lowered_or_reaches_the_total() {
        for (asked, wanted, goes_on) in
            [(6, 10, true), (10, 10, false), (4, 4, false), (0, 0, false)]
        {
            let (mut binding, copies) = as_before(&rollout(Some(5)), &json!({}));
            pass(&mut binding, &rollout(Some(5)), &copies);
            assert_eq!(pass(&mut binding, &rollout(Some(asked)), &copies), wanted);
            assert_eq!(Carryover::of(&binding).is_some(), goes_on, "{asked}");
        }
    }

    #[test]
    fn whole_copies_get_their_count_as_a_share_and_nothing_is_kept() {
        let template = rollout(Some(5));
        let (mut binding, copies) = as_before(&template, &json!({}));
        binding.spec.placement = Some(Default::default());
        assert_eq!(pass(&mut binding, &template, &copies), 5);
        assert_eq!(Shares(&binding.spec.clusters).to_string(), "a=5 b=5");
        assert_eq!(notice(&binding, &template), None);
    }

    #[test]
    fn a_workload_that_was_stopped_with_its_rules_carries_nothing_over() {
        let (mut binding, mut copies) = as_before(&rollout(Some(5)), &json!({}));
        copies.iter_mut().for_each(|held| held.is_sized = true);
        assert_eq!(pass(&mut binding, &rollout(Some(5)), &copies), 5);
    }

    #[test]
    fn only_what_was_spread_before_it_was_indivisible_stays_so() {
        let template = template("ray.io/v1", "RayService", None);
        let (mut binding, _) = as_before(&template, &json!({}));
        assert!(is_spread(&binding) && notice(&binding, &template).is_some());
        Traits { indivisible: true, ..Traits::default() }.store(&mut binding);
        assert!(!is_spread(&binding));
    }

    #[test]
    fn it_outlasts_a_webhook_that_takes_over_the_counting() {
        let template = rollout(Some(5));
        let (mut binding, copies) = as_before(&template, &json!({}));
        pass(&mut binding, &template, &copies);
        let scripted = testing::counted_by_webhook(&template, Ok(5));
        assert_eq!(pass(&mut binding, &scripted, &copies), 10);
        assert!(notice(&binding, &scripted).unwrap().contains("set its count to 10"));
    }
}
