//! ConfigMaps that a revision covers.

use super::super::play;
use super::*;
use crate::report::overview::WorkloadState;
use crate::report::vitals::Vitals;

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("shop", name).binding("ConfigMap")
}

fn put(world: &mut Fleet, name: &str, value: &str) {
    let mut object = world.hub.templates.get(&key(name)).map(|it| it.object.clone()).unwrap_or_else(|| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": name, "uid": name}})
    });
    object["data"] = json!({"mode": value});
    world.hub.put_template(object);
}

fn mount(world: &mut Fleet, name: &str) {
    edit_web(
        world,
        json!({"spec": {"template": {"spec": {"volumes": [{"configMap": {"name": name}}]}}}}),
    );
}

fn contents<'a>(world: &'a Fleet, name: &str) -> [&'a str; 3] {
    MEMBERS.map(|it| {
        work(world, &key(name), it)
            .map_or("-", |it| it.spec.workload.manifests[0]["data"]["mode"].as_str().unwrap())
    })
}

/// Which members' pods have been told to restart for their configuration.
fn restarted(world: &Fleet) -> [bool; 3] {
    let is_stamped =
        |it: &Work| it.spec.workload.manifests[0].to_string().contains(annotation::CONFIG_REVISION);
    MEMBERS.map(|name| work(world, &web(), name).is_some_and(is_stamped))
}

fn configured(mut policy: Value) -> Fleet {
    let mut world = running(&MEMBERS, 6, one_at_a_time());
    put(&mut world, "settings", "old");
    mount(&mut world, "settings");
    world.settle();
    policy["restartOnConfigChange"] = json!(true);
    follow_policy(&mut world, policy);
    world.settle();
    assert_eq!(restarted(&world), [false; 3]);
    world
}

#[test]
fn an_edit_enters_each_cluster_just_before_its_pods_restart() {
    let mut world = configured(with_approval());
    put(&mut world, "settings", "new");
    world.run_until(|world| {
        for (content, is_restarted) in contents(world, "settings").into_iter().zip(restarted(world))
        {
            assert!(content == "new" || !is_restarted, "a pod has started with the old content");
        }
        phase(world) == Some(Phase::AwaitingApproval)
    });
    assert_eq!(
        (contents(&world, "settings"), restarted(&world)),
        (["new", "old", "old"], [true, false, false])
    );
    assert_eq!(kubectl(&world), "waits");
    let waiting = Vitals::of(&world.hub.bindings[&key("settings")]);
    assert_eq!((waiting.state, waiting.trouble), (WorkloadState::NotReady, None));

    steer(&mut world, Steering::Approve(None));
    world.settle();
    assert_eq!((contents(&world, "settings"), restarted(&world)), (["new"; 3], [true; 3]));
    assert_eq!(record(&world).latest().unwrap().change, "ConfigMap settings");
}

#[test]
fn a_rollback_restores_the_content_after_any_crash() {
    let begin = || {
        let mut world = configured(json!({"onFailure": "Rollback"}));
        put(&mut world, "settings", "new");
        ship(&mut world, "bad");
        world
    };
    play(begin, |world| {
        assert_eq!((contents(world, "settings"), images(world)), (["old"; 3], ["v1"; 3]));
        assert_eq!(world.hub.templates[&key("settings")].object["data"]["mode"], "new");
    });
}

#[test]
fn what_the_release_itself_has_pruned_stays_until_no_cluster_needs_it() {
    let mut world = configured(with_approval());
    put(&mut world, "successor", "new");
    mount(&mut world, "successor");
    world.hub.templates.remove(&key("settings"));
    world.settle();
    assert_eq!(
        (contents(&world, "settings"), phase(&world)),
        (["old"; 3], Some(Phase::AwaitingApproval))
    );
    steer(&mut world, Steering::Approve(None));
    world.settle();
    assert_eq!(
        (contents(&world, "settings"), contents(&world, "successor")),
        (["-"; 3], ["new"; 3])
    );

    steer(&mut world, Steering::Undo(None));
    world.settle();
    assert_eq!(contents(&world, "settings"), ["old"; 3]);
}

#[test]
fn what_is_deleted_while_the_template_names_it_goes_at_once() {
    let mut world = configured(with_approval());
    world.hub.templates.remove(&key("settings"));
    world.settle();
    assert_eq!((contents(&world, "settings"), restarted(&world)), (["-"; 3], [false; 3]));
}

#[test]
fn what_is_deleted_and_created_again_is_an_edit() {
    let mut world = configured(with_approval());
    world.hub.templates.remove(&key("settings"));
    world.settle();
    put(&mut world, "settings", "new");
    world.settle();
    assert_eq!(
        (contents(&world, "settings"), restarted(&world)),
        (["new", "old", "old"], [true, false, false])
    );
}

#[test]
fn a_config_map_that_is_pruned_before_the_edit_comes_back_and_a_secret_does_not() {
    let mut world = configured(json!({}));
    let secret = ObjectKey::new("shop", "keys").binding("Secret");
    let metadata = json!({"namespace": "shop", "name": "keys", "uid": "keys"});
    world.hub.put_template(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));
    let volumes = json!([{"configMap": {"name": "settings"}}, {"secret": {"secretName": "keys"}}]);
    edit_web(&mut world, json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    world.run_until(|world| {
        record(world).history.len() == 2 && phase(world) == Some(Phase::Complete)
    });
    follow_policy(&mut world, with_approval());
    world.settle();
    assert!(work(&world, &secret, "west").is_some());

    world.hub.templates.retain(|name, _| *name == web());
    world.settle();
    mount(&mut world, "successor");
    world.settle();
    assert_eq!((contents(&world, "settings"), work(&world, &secret, "west")), (["old"; 3], None));
}

#[test]
fn half_of_an_edit_reaches_no_cluster() {
    let mut world = configured(with_approval());
    world.bounds = 6..=6;
    for content in ["half", "old"] {
        put(&mut world, "settings", content);
        world.tick();
        world.tick();
        assert_eq!(contents(&world, "settings"), ["old"; 3]);
    }
}

#[test]
fn a_workload_that_no_policy_selects_holds_no_edit_back() {
    let mut world = configured(with_approval());
    let selectors = &mut world.hub.policy.as_mut().unwrap().spec.resource_selectors;
    selectors.retain(|it| it.kind != "Deployment");
    world.settle();
    assert_eq!(record(&world).history.len(), 1);
    put(&mut world, "settings", "new");
    world.settle();
    assert_eq!((contents(&world, "settings"), restarted(&world)), (["new"; 3], [false; 3]));
}

#[test]
fn a_rotation_does_not_ship_again_what_a_person_has_undone() {
    let mut world = configured(json!({}));
    ship(&mut world, "v2");
    world.settle();
    steer(&mut world, Steering::Undo(None));
    for content in ["rotated", "rotated again"] {
        world.settle();
        put(&mut world, "settings", content);
        world.settle();
        assert_eq!((images(&world), phase(&world)), (["v1"; 3], Some(Phase::RolledBack)));
    }
    let restart = json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}});
    edit_web(&mut world, json!({"spec": {"template": {"metadata": restart}}}));
    world.settle();
    assert_eq!((images(&world), phase(&world)), (["v1"; 3], Some(Phase::RolledBack)));
    assert_eq!(record(&world).latest().unwrap().change, "image v2, ConfigMap settings");
    ship(&mut world, "v3");
    world.settle();
    is_complete_with("v3")(&world);

    // Nor does losing the policy restart anything.
    world.bounds = 6..=6;
    edit_web(&mut world, json!({"metadata": {"annotations": {annotation::ROLLOUT: null}}}));
    world.settle();
    assert_eq!((restarted(&world), world.hub.revisions.len()), ([true; 3], 0));
}
