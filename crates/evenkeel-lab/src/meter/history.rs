//! Every change to a workload's pods, in the order in which etcd stored them.

use std::collections::{BTreeMap, HashMap};

/// A resource version. All of a lab's clusters share one etcd, so these compare across members.
pub(super) type Revision = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Ready,
    Unready,
    Gone,
}

#[derive(Clone, Debug)]
pub(super) struct Change {
    pub(super) revision: Revision,
    pub(super) member: usize,
    pub(super) uid: String,
    /// The pod's `app` label.
    pub(super) app: String,
    pub(super) state: State,
}

/// One member's pods at one revision, each by its latest change.
pub(super) struct Snapshot {
    pub(super) revision: Revision,
    pub(super) member: usize,
    pub(super) pods: Vec<Change>,
}

pub(super) struct History {
    members: usize,
    /// The first revision at which every member is known.
    start: Revision,
    changes: BTreeMap<Revision, Change>,
}

/// The ready pods in each member, from the meter's start to the moment it was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading(Vec<Vec<usize>>);

impl History {
    pub(super) fn new(snapshots: &[Snapshot]) -> Self {
        let pods = snapshots.iter().flat_map(|snapshot| &snapshot.pods);
        Self {
            members: snapshots.len(),
            start: snapshots.iter().map(|snapshot| snapshot.revision).max().unwrap_or_default(),
            changes: pods.map(|change| (change.revision, change.clone())).collect(),
        }
    }

    pub(super) fn record(&mut self, change: Change) {
        self.changes.insert(change.revision, change);
    }

    /// Whether the changes recorded so far lead to exactly these versions of these pods.
    pub(super) fn explains(&self, snapshot: &Snapshot) -> bool {
        let earlier = self.changes.range(..=snapshot.revision).map(|(_, change)| change);
        let mut latest: HashMap<_, _> = earlier
            .filter(|change| change.member == snapshot.member)
            .map(|change| (&change.uid, change))
            .collect();
        latest.retain(|_, change| change.state != State::Gone);
        let known = |pod: &Change| latest.get(&pod.uid).is_some_and(|c| c.revision == pod.revision);
        latest.len() == snapshot.pods.len() && snapshot.pods.iter().all(known)
    }

    /// Replays the changes up to `end`, all of which must have been recorded.
    pub(super) fn replay(&self, end: Revision) -> Reading {
        self.reading(self.changes.range(..=end).map(|(_, change)| change))
    }

    pub(super) fn replay_by_app(&self, end: Revision) -> BTreeMap<String, Reading> {
        let mut by_app = BTreeMap::<_, Vec<_>>::new();
        for (_, change) in self.changes.range(..=end) {
            by_app.entry(&change.app).or_default().push(change);
        }
        by_app.into_iter().map(|(app, changes)| (app.clone(), self.reading(changes))).collect()
    }

    fn reading<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> Reading {
        let mut ready = HashMap::new();
        let mut timeline = vec![vec![0; self.members]];
        for change in changes {
            match change.state {
                State::Ready => ready.insert(&change.uid, change.member),
                State::Unready | State::Gone => ready.remove(&change.uid),
            };
            if change.revision <= self.start {
                timeline.clear();
            }
            let count = |member| ready.values().filter(|&&holder| holder == member).count();
            timeline.push((0..self.members).map(count).collect());
        }
        timeline.dedup();
        Reading(timeline)
    }
}

impl Reading {
    /// The counts at the start and after each change. A later reading only adds to them.
    pub fn timeline(&self) -> &[Vec<usize>] {
        &self.0
    }

    pub fn latest(&self) -> &[usize] {
        self.0.last().map_or(&[], Vec::as_slice)
    }

    /// The lowest total over all members, however briefly it lasted.
    pub fn minimum(&self) -> usize {
        self.0.iter().map(|counts| counts.iter().sum()).min().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::State::{Gone, Ready, Unready};
    use super::*;

    fn change(revision: Revision, member: usize, state: State) -> Change {
        Change { revision, member, uid: format!("pod-in-{member}"), app: "web".into(), state }
    }

    /// One ready pod in the first member and none in the second, listed at revisions 10 and 12.
    fn after(delivered: &[Change]) -> History {
        let mut history = History::new(&[
            Snapshot { revision: 10, member: 0, pods: vec![change(5, 0, Ready)] },
            Snapshot { revision: 12, member: 1, pods: Vec::new() },
        ]);
        delivered.iter().for_each(|change| history.record(change.clone()));
        history
    }

    #[test]
    fn late_delivery_fakes_no_dip() {
        let reading = after(&[change(21, 0, Gone), change(20, 1, Ready)]).replay(30);
        assert_eq!(reading.timeline(), [[1, 0], [1, 1], [0, 1]]);
        assert_eq!(reading.minimum(), 1);
    }

    #[test]
    fn late_delivery_hides_no_dip() {
        let reading = after(&[change(21, 1, Ready), change(20, 0, Unready)]).replay(30);
        assert_eq!(reading.timeline(), [[1, 0], [0, 0], [0, 1]]);
        assert_eq!(reading.minimum(), 0);
    }

    #[test]
    fn one_apps_surge_hides_no_other_apps_dip() {
        let other = Change { app: "other".into(), ..change(20, 1, Ready) };
        let history = after(&[other, change(21, 0, Gone)]);
        assert_eq!(history.replay(30).minimum(), 1);
        assert_eq!(history.replay_by_app(30)["web"].timeline(), [[1, 0], [0, 0]]);
    }

    #[test]
    fn only_revisions_at_which_every_member_is_known_count() {
        let history = after(&[change(11, 0, Unready), change(12, 0, Ready), change(31, 0, Gone)]);
        assert_eq!(history.replay(30).timeline(), [[1, 0]]);
    }

    #[test]
    fn a_snapshot_is_unexplained_until_its_changes_arrive() {
        let flapped = Snapshot { revision: 30, member: 0, pods: vec![change(21, 0, Ready)] };
        assert!(!after(&[]).explains(&flapped));
        assert!(after(&[change(21, 0, Ready), change(31, 0, Gone)]).explains(&flapped));

        let emptied = Snapshot { revision: 30, member: 0, pods: Vec::new() };
        assert!(!after(&[]).explains(&emptied));
        assert!(after(&[change(20, 0, Gone)]).explains(&emptied));
    }
}
