//! A namespace that no policy selects. It goes to members without a binding, so its Works tell.

use evenkeel_api::{Work, WorkloadReference};

use crate::object::manifest::Identity;
use crate::report::overview::{Count, ShareRow, WorkloadRow, WorkloadState};
use crate::work::holding::{Delivery, Holding};
use crate::work::owner;

/// The namespace that a Work sends by itself.
pub fn sent_by(work: &Work) -> Option<&str> {
    let mut owners = work.metadata.owner_references.iter().flatten();
    let sent = work.spec.workload.manifests.first().map(Identity::of)?;
    (owner::binding_of(&work.metadata).is_none() && sent.kind == "Namespace")
        .then(|| owners.find(|it| it.kind == "Namespace").map(|it| it.name.as_str()))?
}

/// `works` are its own. A member that has a namespace of that name already has what it needs.
pub fn row<'a>(name: &str, works: impl IntoIterator<Item = &'a Work>) -> WorkloadRow {
    let (mut clusters, mut remarks) = (Vec::new(), Vec::new());
    for held in works.into_iter().map(Holding::of) {
        let cluster = &held.cluster;
        let (is_there, remark) = match &held.delivery {
            _ if held.is_unmanaged() => {
                (true, Some(format!("{cluster} has its own, which the hub leaves alone")))
            }
            Delivery::Applied => (true, None),
            Delivery::Pending => (false, Some(format!("{cluster} has not reported on it"))),
            Delivery::Refused(why) => (false, Some(format!("in {cluster}: {why}"))),
        };
        remarks.extend(remark);
        let count = Count { wanted: 1, ready: is_there.into() };
        clusters.push(ShareRow {
            name: held.cluster,
            count,
            revision: None,
            release: None,
            weight: None,
        });
    }
    let total = Count::sum(clusters.iter().map(|share| share.count));
    WorkloadRow {
        workload: WorkloadReference {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            namespace: String::new(),
            name: name.into(),
        },
        state: if total.ready == total.wanted {
            WorkloadState::Ready
        } else {
            WorkloadState::NotReady
        },
        message: remarks.join("; "),
        notices: Vec::new(),
        total,
        clusters,
    }
}
