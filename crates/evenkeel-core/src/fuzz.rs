//! Every parser of ours, on text made of its own tokens and of anything else. None may panic.
//!
//! `PROPTEST_CASES` makes a run longer, and `PROPTEST_RNG_SEED` makes it another.

use evenkeel_api::{Budget, Quantity};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::admission::{self, AdmissionSettings};
use crate::claim::exclusions::{ApiPattern, NamespacePattern};
use crate::claim::gates::Gates;
use crate::object::select;
use crate::place::eviction;
use crate::render::overrides;
use crate::testing::{deployment, typed};

const NUMBERS: &str = "0|1|9|-|\\+|\\.|[0-9]{1,40}|2147483647|2147483648|9223372036854775807";

fn text_of(tokens: &str) -> impl Strategy<Value = String> + use<> {
    let token = proptest::string::string_regex(&format!("{tokens}|{NUMBERS}")).unwrap();
    prop::collection::vec(prop_oneof![12 => token, 1 => "(?s)."], 0..10)
        .prop_map(|all| all.concat())
}

fn config() -> ProptestConfig {
    let given = ProptestConfig::default();
    let is_seeded = given.rng_seed != RngSeed::Random;
    ProptestConfig { rng_seed: if is_seeded { given.rng_seed } else { RngSeed::Fixed(1) }, ..given }
}

/// Through admission and onto a Deployment, which a failure must leave as it was.
fn try_override(mut manifest: Value, overriders: Value) {
    let policy = json!({"metadata": {"name": "it"}, "spec": {"overrideRules": [{"overriders": overriders}]}});
    let _any_verdict = admission::validate(
        evenkeel_api::Kind::ClusterOverridePolicy,
        &policy,
        None,
        AdmissionSettings::default(),
    );
    let before = manifest.clone();
    if overrides::apply(&mut manifest, &Default::default(), &[&typed(policy)]).is_err() {
        assert_eq!(manifest, before);
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_quantity_that_is_read_is_printed_so_that_it_reads_the_same(text in text_of("[eEnumkKMGTP]|i|[KMGTPE]i")) {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity.to_string().parse::<Quantity>().ok(), Some(quantity));
            quantity.millis();
        }
    }

    #[test]
    fn a_budget_never_resolves_below_zero(text in text_of("%| "), total in 0..=i64::from(i32::MAX) * 1000) {
        if let Ok(budget) = text.parse::<Budget>() {
            prop_assert!((0..=budget.resolve_up(total)).contains(&budget.resolve_down(total)));
        }
    }

    #[test]
    fn image_names(
        [image, value] in [(); 2].map(|()| text_of("[/:@_\\[\\]]|nginx|localhost|a\\.io|sha256:[0-9a-f]{64}")),
        component in "Registry|Repository|Tag",
        operator in "add|replace|remove",
    ) {
        let mut manifest = deployment(1).object;
        manifest["spec"]["template"]["spec"]["containers"] = json!([{"name": "a", "image": image}]);
        try_override(manifest, json!({"imageOverrider": [{"component": component, "operator": operator, "value": value}]}));
    }

    #[test]
    fn pointers_and_embedded_documents(
        path in text_of("/|/|~|~0|~1|/spec|/a|/list|/0|/-1"),
        document in text_of("[\\[\\]{}:,\"\\\\ \n&*|>!?]|a|\"a\"|list|- |: |---|null|\\{\"list\":\\[1\\]\\}"),
        operator in "add|replace|remove",
        format in "json|yaml",
    ) {
        let mut manifest = deployment(1).object;
        manifest["spec"] = json!({"a": document, "list": [{"a": 1}]});
        let (plain, embedded) = (
            json!({"path": path, "operator": operator, "value": 1}),
            json!({"subPath": path, "operator": operator, "value": 1}),
        );
        try_override(manifest.clone(), json!({"plaintext": [plain]}));
        try_override(manifest, json!({"fieldOverrider": [{"fieldPath": "/spec/a", format: [embedded]}]}));
    }

    #[test]
    fn a_json_path_that_passes_its_check_is_never_found_unsupported(path in text_of("[{}\\[\\]()$@?*\\\\\"' ]|\\{\\.|\\.a|\\[\\?\\(@\\.a==|\\)\\]|==")) {
        use eviction::json_path::{Problem, check, render};
        let rendered = render(&path, &json!({"a": [{"a": "1"}, 2]}));
        prop_assert!(check(&path).is_err() || rendered != Err(Problem::Unsupported));
    }

    #[test]
    fn a_selector_and_its_opposite_never_both_match([key, value] in [(); 2].map(|()| text_of("[/_A]|app|a{63}|example\\.com/"))) {
        let labels = [(key.clone(), value.clone())].into();
        let matches = |operator: &str| {
            let test = json!({"key": key, "operator": operator, "values": [value]});
            select::labels_match(&typed(json!({"matchExpressions": [test]})), &labels)
        };
        prop_assert!(!(matches("In") && matches("NotIn")));
    }

    #[test]
    fn flags(text in text_of("[=,;/*()\\[\\]{}|^$\\\\ ]|Failover|AllBeta|true|apps|v1|Deployment")) {
        let _any_verdicts = (text.parse::<Gates>(), text.parse::<ApiPattern>(), text.parse::<NamespacePattern>());
    }
}
