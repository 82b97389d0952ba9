//! A customization whose script never ends.

use evenkeel_lab::CONTROL_PLANE;
use serde_json::json;

use super::{Bystander, CROWD, count_bindings, create_config_maps, new_namespace, send_all};
use crate::harness::{Fleet, condition, eventually_eq};
use crate::shared::process::peak_mebibytes;

/// What each long call allocates, so that the process's peak memory counts those that overlap.
const BALLAST_MIB: usize = 10;

pub(super) fn a_looping_script_has_one_long_call_at_a_time(fleet: &Fleet, bystander: &Bystander) {
    let hub = new_namespace(fleet, "looping");
    create_config_maps(&hub, CROWD);
    // A short call ends in the first loop. Each part of the ballast has 256 KiB.
    let script = format!(
        "function GetReplicas(it)
           for _ = 1, 200000 do end
           local ballast, part = {{}}, 'x'
           for _ = 1, 18 do part = part .. part end
           for at = 1, 4 * {BALLAST_MIB} do ballast[at] = part .. at end
           while true do end
         end"
    );
    hub.apply(json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
        "metadata": {"name": "looping"},
        "spec": {
            "target": {"apiVersion": "v1", "kind": "ConfigMap"},
            "customizations": {"replicaResource": {"luaScript": script}},
        },
    }));
    let peak = || peak_mebibytes(control_plane_pid(fleet)).unwrap();
    let before = peak();

    hub.apply(send_all("ConfigMap", &[1]));
    bystander.edit();
    eventually_eq("the bindings whose script has been stopped", CROWD, || {
        count_bindings(&hub, |it| condition(it, "Interpreted").to_string().contains("ran for more"))
    });
    // The allocator may keep what a few calls have freed, and the passes need some memory too.
    let calls = (peak() - before) / BALLAST_MIB as f64;
    assert!(calls < 8.0, "memory has grown as if {calls:.1} long calls had run at once");
    hub.delete("resourceinterpretercustomization/looping");
}

fn control_plane_pid(fleet: &Fleet) -> u32 {
    let mut processes = fleet.lab.status().unwrap().into_iter();
    processes.find(|process| process.name == CONTROL_PLANE).unwrap().pid.unwrap()
}
