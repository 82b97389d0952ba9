use serde_json::json;

use super::*;
use crate::testing::{binding, targets, typed};

fn config(namespace: &str, name: &str) -> Dependency {
    typed(json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": name}))
}

fn parent(name: &str, shares: &[(&str, i32)], resolution: ConflictResolution) -> Parent {
    let mut parent = binding(shares);
    parent.metadata.name = Some(name.into());
    parent.spec.conflict_resolution = resolution;
    declare(&mut parent, vec![config("", "settings")]).unwrap();
    Parent::of(&parent).unwrap()
}

#[test]
fn needs_are_sorted_unique_and_within_the_namespace() {
    let mut parent = binding(&[]);
    let needs = vec![
        config("shop", "b"),
        config("kube-system", "theirs"),
        config("", "a"),
        config("", "b"),
    ];
    declare(&mut parent, needs).unwrap();
    assert_eq!(Parent::of(&parent).unwrap().needs, [config("shop", "a"), config("shop", "b")]);

    let before = parent.clone();
    let many = (0..=MOST_DEPENDENCIES).map(|number| config("", &number.to_string()));
    assert_eq!((declare(&mut parent, many.collect()), &parent), (Err(TooMany), &before));
    declare(&mut parent, Vec::new()).unwrap();
    assert_eq!(Parent::of(&parent), None);
}

#[test]
fn a_shared_dependency_follows_each_parent_until_its_last_copy_has_gone() {
    let moving =
        parent("web", &[("b", 4)], ConflictResolution::Abort).also_on(["a", "b"].into_iter());
    let other = parent("api", &[("c", 1)], ConflictResolution::Overwrite);
    let mut attached = Binding::default();

    let dispute = attach(&mut attached, &[other, moving.clone()], |_| true);
    assert!(dispute.unwrap().contains("Overwrite vs Abort"));
    assert_eq!(attached.spec.conflict_resolution, ConflictResolution::Overwrite);
    assert_eq!(attached.spec.required_by[1].clusters, targets(&[("a", 0), ("b", 4)]));

    assert_eq!(attach(&mut attached, &[moving], |_| true), None);
    assert_eq!(attached.spec.conflict_resolution, ConflictResolution::Abort);
    assert_eq!((attached.spec.required_by.len(), attached.metadata.labels.unwrap().len()), (1, 1));
}
