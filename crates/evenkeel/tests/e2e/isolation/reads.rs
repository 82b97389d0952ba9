//! A member that passes its probes and hangs on reads.

use super::{Bystander, CROWD, count_bindings, new_namespace, send_all};
use crate::harness::{Fleet, block_on, condition, deployment, eventually, eventually_eq};
use crate::shared::hanging_reads::HangingReads;

/// The member is put 16 questions at once for one tenant. It may hear of a new one before it hears that an
/// earlier one was given up.
const MOST_READS: usize = 24;

pub(super) fn a_member_that_hangs_on_reads_is_put_few_questions(
    fleet: &Fleet,
    bystander: &Bystander,
) {
    let front = block_on(HangingReads::install(&fleet.lab, "member2")).unwrap();
    eventually("a call through the front", || front.is_in_use());
    let (hub, source) = (new_namespace(fleet, "moving"), fleet.member(1).within("moving"));
    (0..CROWD).for_each(|number| _ = hub.create(deployment(&format!("app{number}"), 1)));
    hub.apply(send_all("Deployment", &[1]));
    eventually_eq("the healthy copies", CROWD, || {
        count_bindings(&hub, |it| it["status"]["aggregatedStatus"][0]["health"] == "Healthy")
    });

    // Each move reads its new copy before it gives up the old one.
    front.begin();
    hub.apply(send_all("Deployment", &[2]));
    eventually("a read to hang", || front.held().waiting > 0);
    bystander.edit();
    let target = fleet.member(2).within("moving");
    eventually_eq("the new copies that are ready", CROWD, || {
        let copies = target.list("deployments", "");
        copies.iter().filter(|it| it["status"]["availableReplicas"] == 1).count()
    });
    let earlier = front.held().ended;
    eventually("as many more reads as there are moves", || front.held().ended >= earlier + CROWD);
    let most = front.held().most_at_once;
    assert!(most <= MOST_READS, "{most} reads have hung at once");
    assert_eq!(count_bindings(&hub, |it| condition(it, "Moving")["status"] == "True"), CROWD);

    front.end();
    eventually_eq("the old copies", 0, || source.list("deployments", "").len());
}
