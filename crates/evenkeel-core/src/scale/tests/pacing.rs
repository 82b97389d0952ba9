//! How the count follows the load over time.

use super::*;

fn policy(kind: &str, value: i32, seconds: i32) -> Value {
    json!({"type": kind, "value": value, "periodSeconds": seconds})
}

fn behaving(behavior: Value, replicas: i32) -> Scene {
    Scene::new(autoscaler(json!({"behavior": behavior})), replicas)
}

/// The periods that pass before the count changes.
fn wait(scene: &mut Scene, needed: i32) -> usize {
    let before = scene.replicas;
    (0..1000).position(|_| scene.serve(needed) != before).unwrap()
}

#[test]
fn by_default_a_rise_is_fast_and_a_fall_waits_five_minutes() {
    let mut scene = behaving(Value::Null, 1);
    assert_eq!([(); 5].map(|()| scene.serve(50)), [5, 10, 20, 40, 50]);
    assert_eq!(scene.serve(5), 50);
    scene.assert_says("AbleToScale", &["True ScaleDownStabilized"]);
    assert_eq!((wait(&mut scene, 5), scene.replicas), (18, 5));
}

#[test]
fn policies_limit_the_change_in_their_periods() {
    let both = json!([policy("Pods", 4, 30), policy("Percent", 10, 30)]);
    let rules =
        |select| json!({"stabilizationWindowSeconds": 0, "policies": both, "selectPolicy": select});
    for (select, needed, counts, reason) in [
        ("Max", 10, [72, 72, 64, 64], "ScaleDownLimit"),
        ("Min", 10, [76, 76, 72, 72], "ScaleDownLimit"),
        ("Disabled", 10, [80; 4], "ScaleDownLimit"),
        ("Max", 400, [88, 88, 97, 97], "ScaleUpLimit"),
        ("Min", 400, [84, 84, 88, 88], "ScaleUpLimit"),
    ] {
        let mut scene = behaving(json!({"scaleUp": rules(select), "scaleDown": rules(select)}), 80);
        assert_eq!([(); 4].map(|()| scene.serve(needed)), counts, "{select}");
        scene.assert_says("ScalingLimited", &["True", reason]);
    }
}

#[test]
fn a_window_and_a_tolerance_can_be_set_for_each_direction() {
    let mut scene = behaving(json!({"scaleUp": {"stabilizationWindowSeconds": 60}}), 4);
    assert_eq!([8, 8, 4, 8, 6, 8, 8].map(|needed| scene.serve(needed)), [4, 4, 4, 4, 4, 4, 6]);
    assert_eq!(behaving(json!({"scaleUp": {"tolerance": "0.01"}}), 50).serve(52), 52);
    assert_eq!(behaving(json!({}), 50).serve(52), 50);
}

#[test]
fn a_restart_only_ever_delays_a_change() {
    let slow = json!({"stabilizationWindowSeconds": 45, "policies": [policy("Pods", 2, 120)]});
    for (needed, restart_after) in
        [2, 60].into_iter().flat_map(|it| (0..20).map(move |at| (it, at)))
    {
        for loses_status in [false, true] {
            let [mut steady, mut restarted] =
                [(); 2].map(|()| behaving(json!({"scaleUp": slow, "scaleDown": slow}), 20));
            for period in 0..30 {
                let status = restarted.status().clone();
                let [far, near] =
                    [&mut steady, &mut restarted].map(|it| (it.serve(needed) - 20).abs());
                assert!(near <= far, "for {needed}, in period {period} after {restart_after}");
                if period == restart_after {
                    restarted.history = ScaleHistory::default();
                    if loses_status {
                        restarted.autoscaler.status = status;
                    }
                }
            }
            assert_ne!(restarted.replicas, 20);
        }
    }
}

#[test]
fn a_fall_needs_a_whole_window_of_complete_data() {
    let mut blind = behaving(Value::Null, 10);
    for _ in 0..40 {
        blind.review(divided(&[10]), &[silent()]);
    }
    assert_eq!(wait(&mut blind, 2), 19);

    let mut cut_off = behaving(Value::Null, 10);
    cut_off.serve(2);
    cut_off.second += 3600;
    assert_eq!(wait(&mut cut_off, 2), 20);
}

#[test]
fn a_count_that_a_tool_resets_is_restored_in_one_step_and_one_raised_by_hand_gets_a_window() {
    let mut scene = behaving(Value::Null, 40);
    scene.serve(40);
    scene.replicas = 2;
    assert_eq!(scene.serve(40), 40);
    assert_eq!(scene.events, [EventReason::ReplicasOverwritten, EventReason::SuccessfulRescale]);
    scene.replicas = 80;
    assert_eq!(wait(&mut scene, 40), 20);
}

#[test]
fn a_steady_load_changes_no_status() {
    let mut scene = behaving(Value::Null, 4);
    scene.serve(4);
    let status = scene.status().clone();
    assert_eq!([(); 30].map(|()| scene.serve(4)), [4; 30]);
    assert_eq!((scene.status(), scene.events.len()), (&status, 0));
}
