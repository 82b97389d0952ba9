//! A drain that a pinned workload blocks.

use std::time::{Duration, Instant};

use super::{count_bindings, count_config_maps, create_config_maps, new_namespace, send_all};
use crate::commands::{assert_says, words};
use crate::harness::{Fleet, WEB, deployment, each, eventually, eventually_eq};

const MAPS: usize = 3;
/// Any poll that is quick enough to let the ConfigMaps follow promptly would show within this.
const STILL_FOR: Duration = Duration::from_secs(4);

pub(super) fn a_blocked_drain_is_idle(fleet: &Fleet) {
    let (hub, member) = (new_namespace(fleet, "drained"), fleet.member(1).within("drained"));
    create_config_maps(&hub, MAPS);
    hub.create(deployment("web", 1));
    hub.apply(send_all("ConfigMap", &[1, 2]));
    hub.apply(send_all("Deployment", &[1]));
    eventually("the copies", || count_config_maps(&member) == MAPS && member.has(WEB));

    let drain = fleet.evenkeel(&words("drain member1 --timeout 90s"));
    assert_says(&drain.failure(), &["1 workload cannot leave member1 yet"]);
    eventually_eq("the ConfigMaps that are to leave", MAPS, || {
        count_bindings(&hub, |it| each(&it["spec"]["clusters"], "name") == ["member2"])
    });
    let adds = || fleet.metric(r#"workqueue_adds_total{name="binding"}"#).unwrap();
    let (mut last, mut since) = (adds(), Instant::now());
    eventually("the bindings' queue to stand still", || {
        let now = adds();
        if now != last {
            (last, since) = (now, Instant::now());
        }
        since.elapsed() > STILL_FOR
    });
    assert_eq!(count_config_maps(&member), MAPS);

    // With no poll, only the workload's departure can wake them.
    hub.delete(WEB);
    eventually_eq("the ConfigMaps that linger", 0, || count_config_maps(&member));
    (0..MAPS).for_each(|number| hub.delete(&format!("configmap/map{number}")));
    eventually_eq("the bindings", 0, || count_bindings(&hub, |_| true));
    fleet.evenkeel(&words("uncordon member1")).success();
}
