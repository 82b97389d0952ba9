//! What holds for every input, on seeded random ones.

use proptest::collection::vec;
use proptest::prelude::{Just, ProptestConfig, Strategy as Arbitrary, any};
use proptest::test_runner::RngSeed;
use proptest::{prop_assert, prop_assert_eq, prop_compose, prop_oneof, proptest};

use super::apportion::{TieBreak, apportion};
use super::regions::{self, Region, Wanted};
use super::*;

const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

#[derive(Clone, Debug)]
struct GeneratedCluster {
    free: i64,
    held: i32,
    reserved: i64,
    weight: i64,
    region: u8,
    troubled: bool,
}

#[derive(Clone, Debug)]
struct Case {
    members: Vec<GeneratedCluster>,
    clusters: Vec<Cluster>,
    spec: BindingSpec,
    mode: Mode,
    reserved: BTreeMap<String, Reserved>,
}

impl Case {
    fn run(&self, rules: Dialect) -> Result<Decision, Failure> {
        run(Request { mode: self.mode, ..steady(&self.spec) }, &self.clusters, rules)
    }

    fn safeguarded(&self) -> Dialect<'_> {
        with_reserved(&self.reserved)
    }

    fn strategy(&self) -> Strategy {
        Strategy::of(self.spec.placement.as_ref().unwrap())
    }

    fn heeds_capacity(&self) -> bool {
        matches!(self.strategy(), Strategy::DynamicWeight | Strategy::Aggregated)
    }
}

fn share(clusters: &[TargetCluster], name: &str) -> i32 {
    clusters.iter().find(|target| target.name == name).map_or(0, |target| target.replicas)
}

prop_compose! {
    fn member()(
        free in 0..20_i64,
        held in prop_oneof![Just(0), 1..8],
        reserved in prop_oneof![Just(0), 1..10_i64],
        weight in 1..5_i64,
        region in 0..3_u8,
        troubled in proptest::bool::weighted(0.2),
    ) -> GeneratedCluster {
        GeneratedCluster { free, held, reserved, weight, region, troubled }
    }
}

fn constraints() -> impl Arbitrary<Value = Value> {
    let overflow = json!({"placement": {"clusterAffinities": [{
        "affinityName": "own",
        "clusterNames": ["a", "b"],
        "overflowAffinities": [{"affinityName": "rest"}],
    }]}});
    prop_oneof![
        3 => Just(json!({})),
        1 => (1..5_i64).prop_map(|most| spread(&[("cluster", 1, most)])),
        1 => (1..4_i64).prop_map(|least| spread(&[("region", 2, 3), ("cluster", least, 5)])),
        1 => Just(groups(&[("few", &["a", "b"]), ("all", &[])])),
        1 => Just(overflow),
    ]
}

prop_compose! {
    fn case(constraints: impl Arbitrary<Value = Value>)(
        members in vec(member(), 1..=NAMES.len()),
        replicas in 1..40,
        strategy in 0..4_usize,
        constraints in constraints,
        mode in prop_oneof![Just(Mode::Steady), Just(Mode::Fresh)],
        uid in any::<u8>(),
    ) -> Case {
        let named = || NAMES.into_iter().zip(&members);
        let listed: Vec<_> = named().map(|(name, member)| (name, member.weight)).collect();
        // Admission allows overflow only with the first two.
        let overflows = constraints.to_string().contains("overflow");
        let strategies = [dynamic(), aggregated(), weights(&listed), duplicated()];
        let strategy = strategies[if overflows { strategy % 2 } else { strategy }].clone();
        let mut spec = binding(replicas, strategy, "").with(constraints);
        spec.resource.uid = uid.to_string();
        spec.clusters = (named().filter(|(_, member)| member.held > 0))
            .map(|(name, member)| TargetCluster::new(name, member.held))
            .collect();
        let clusters = named().map(|(name, member)| {
            let mut cluster = cluster(name, member.free);
            cluster.spec.region = member.region.to_string();
            if member.troubled { cluster.with(tainted("NoSchedule")) } else { cluster }
        });
        let reserved = named()
            .map(|(name, member)| (name.into(), from_value::<Resources>(json!({"pods": member.reserved})).unwrap().into()));
        Case { clusters: clusters.collect(), reserved: reserved.collect(), members, spec, mode }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_division_adds_up_and_lists_no_empty_share(case in case(constraints())) {
        for decision in [case.run(Dialect::Karmada), case.run(case.safeguarded())].iter().flatten() {
            let shares = || decision.clusters.iter().map(|target| target.replicas);
            prop_assert!(decision.clusters.is_sorted());
            prop_assert!(shares().all(|share| share > 0 && share <= case.spec.replicas));
            if case.strategy() != Strategy::Duplicated {
                prop_assert_eq!(shares().sum::<i32>(), case.spec.replicas);
            }
        }
    }

    #[test]
    fn no_cluster_grows_beyond_its_room(case in case(constraints())) {
        let (karmada, safeguarded) = (case.run(Dialect::Karmada), case.run(case.safeguarded()));
        for (name, member) in NAMES.into_iter().zip(&case.members) {
            let growth = |result: &Result<Decision, Failure>| {
                result.as_ref().map_or(0, |decision| i64::from(share(&decision.clusters, name) - member.held))
            };
            if case.heeds_capacity() {
                prop_assert!(growth(&karmada) <= member.free);
                prop_assert!(growth(&safeguarded) <= (member.free - member.reserved).max(0));
            }
            prop_assert!(!member.troubled || growth(&safeguarded) <= 0);
        }
    }

    #[test]
    fn replicas_that_fit_are_placed(case in case(Just(json!({})))) {
        let room = |member: &GeneratedCluster| {
            let free = match (member.troubled, case.heeds_capacity()) {
                (true, _) => 0,
                (false, true) => (member.free - member.reserved).max(0),
                (false, false) => i64::from(i32::MAX),
            };
            free + i64::from(member.held)
        };
        let needed = if case.strategy() == Strategy::Duplicated { 1 } else { case.spec.replicas };
        let fits = case.members.iter().map(room).sum::<i64>() >= needed.into();
        prop_assert_eq!(case.run(case.safeguarded()).is_ok(), fits);
    }

    #[test]
    fn the_order_of_the_clusters_does_not_matter(
        (case, clusters) in case(constraints())
            .prop_flat_map(|case| (Just(case.clone()), Just(case.clusters).prop_shuffle())),
    ) {
        let shuffled = Case { clusters, ..case.clone() };
        prop_assert_eq!(case.run(Dialect::Karmada), shuffled.run(Dialect::Karmada));
        prop_assert_eq!(case.run(case.safeguarded()), shuffled.run(case.safeguarded()));
    }

    #[test]
    fn the_safeguards_change_nothing_in_a_healthy_idle_fleet(mut case in case(constraints())) {
        case.clusters.iter_mut().for_each(|cluster| cluster.spec.taints.clear());
        prop_assert_eq!(case.run(safeguarded()), case.run(Dialect::Karmada));
    }

    #[test]
    fn scheduling_again_moves_nothing(mut case in case(Just(json!({})))) {
        let Ok(first) = case.run(safeguarded()) else { return Ok(()) };
        for (cluster, member) in case.clusters.iter_mut().zip(&case.members) {
            let pods = member.free + i64::from(member.held - share(&first.clusters, name_of(cluster)));
            *cluster = cluster.with(json!({"status": {"resourceSummary": {"allocatable": {"pods": pods}}}}));
        }
        case.spec.clusters = first.clusters.clone();
        let again = case.run(safeguarded()).unwrap().clusters;
        prop_assert_eq!(again, first.clusters);
    }

    #[test]
    fn no_share_falls_as_the_total_rises(mut case in case(Just(json!({})))) {
        case.mode = Mode::Steady;
        case.spec.clusters.clear();
        for replicas in 1..=30 {
            case.spec.replicas = replicas;
            let Ok(decision) = case.run(case.safeguarded()) else { break };
            for before in &case.spec.clusters {
                prop_assert!(share(&decision.clusters, &before.name) >= before.replicas);
            }
            case.spec.clusters = decision.clusters;
        }
    }

    #[test]
    fn apportioning_equals_handing_out_one_replica_at_a_time(
        weights in vec(prop_oneof![0..6_i64, 0..1000_i64, 0..i64::MAX], 1..=NAMES.len()),
        amount in 0..300_i64,
        larger_wins: bool,
    ) {
        let mut expected = vec![0_i64; weights.len()];
        for _ in 0..amount {
            let claim = |index: usize| {
                let order = if larger_wins { index as i64 } else { -(index as i64) };
                (weights[index] as f64 / (2 * expected[index] + 1) as f64, -expected[index], order)
            };
            let winner = (0..weights.len())
                .filter(|index| weights[*index] > 0)
                .max_by(|one, other| claim(*one).partial_cmp(&claim(*other)).unwrap());
            winner.into_iter().for_each(|winner| expected[winner] += 1);
        }
        let tie_break = if larger_wins { TieBreak::LargerName } else { TieBreak::SmallerName };
        let parties: Vec<_> = NAMES.into_iter().zip(weights).collect();
        prop_assert_eq!(apportion(amount, &parties, tie_break), expected);
    }

    #[test]
    fn choosing_regions_equals_trying_every_set(
        regions in vec((1..5_usize, 0..4_i64), 1..=NAMES.len()),
        (min_regions, max_regions, min_clusters) in (1..5_usize, 1..8_usize, 0..14_usize),
    ) {
        let regions: Vec<_> = (NAMES.into_iter().zip(regions))
            .map(|(name, (clusters, merit))| Region { name, clusters, merit })
            .collect();
        let wanted = Wanted { min_regions, max_regions, min_clusters };
        prop_assert_eq!(regions::choose(regions.clone(), wanted).ok(), try_every_set(regions, wanted));
    }
}

fn try_every_set(mut line_up: Vec<Region>, wanted: Wanted) -> Option<Vec<Region>> {
    line_up.sort_by_key(|region| (region.clusters, Reverse(region.merit), region.name));
    let clusters = |set: &[usize]| set.iter().map(|at| line_up[*at].clusters).sum::<usize>();
    let suffices = |set: &[usize]| {
        (wanted.min_regions..=wanted.max_regions).contains(&set.len())
            && clusters(set) >= wanted.min_clusters
    };
    let contends = |set: &[usize]| {
        let mut set = set.to_vec();
        set.sort_unstable();
        suffices(&set) && (1..set.len()).all(|length| !suffices(&set[..length]))
    };
    let mut best = (1..1_u32 << line_up.len())
        .map(|bits| (0..line_up.len()).filter(|at| bits >> at & 1 == 1).collect::<Vec<_>>())
        .filter(|set| contends(set))
        .max_by_key(|set| {
            let merit: i64 = set.iter().map(|at| line_up[*at].merit).sum();
            (merit, clusters(set), Reverse(set.clone()))
        })?;
    best.sort_by_key(|at| (Reverse(line_up[*at].merit), line_up[*at].name));
    let kept = (1..=best.len()).map(|length| &best[..length]).find(|part| contends(part))?;
    Some(kept.iter().map(|at| line_up[*at]).collect())
}

#[test]
fn remainders_do_not_all_go_to_one_cluster() {
    let clusters = fleet(&[("a", 100), ("b", 100)]);
    let on_a = (0..100).filter(|index| {
        let uid = json!({"resource": {"uid": format!("0a1b2c3d-{index}")}});
        placed(steady(&binding(1, json!({}), "").with(uid)), &clusters, safeguarded()) == "a=1"
    });
    assert!((40..=60).contains(&on_a.count()));
}

#[test]
fn weights_of_6_6_2_scale_up_without_taking_a_replica_back() {
    let clusters = fleet(&[("a", 50), ("b", 50), ("c", 50)]);
    let mut spec = binding(0, weights(&[("a", 6), ("b", 6), ("c", 2)]), "");
    for replicas in 1..=30 {
        spec.replicas = replicas;
        let after = run(steady(&spec), &clusters, safeguarded()).unwrap().clusters;
        assert!(spec.clusters.iter().all(|old| share(&after, &old.name) >= old.replicas));
        spec.clusters = after;
    }
    assert_eq!(placed(steady(&spec), &clusters, safeguarded()), "a=13 b=13 c=4");
}

#[test]
fn the_largest_numbers_do_not_overflow() {
    let clusters = fleet(&[("a", i64::MAX), ("b", i64::MAX)]);
    for strategy in [dynamic(), weights(&[("a", i64::MAX), ("b", i64::MAX)])] {
        let spec = binding(i32::MAX, strategy, "a=2147483647 b=2147483647");
        for request in [steady(&spec), fresh(&spec)] {
            assert_eq!(placed(request, &clusters, safeguarded()), "a=1073741824 b=1073741823");
        }
    }
}
