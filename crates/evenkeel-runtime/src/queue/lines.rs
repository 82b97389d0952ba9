//! Which item of a queue runs next. A lane is a level of urgency, and each tenant has its own line
//! in each lane. Within a lane, the tenants take turns.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

/// Items that are likely to fail or hang together, such as those of one kind in one namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tenant(u64);

impl Tenant {
    pub fn of(identity: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(identity))
    }
}

/// In the order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Lane {
    /// For items whose last run failed, and that have not changed since.
    Retry,
    Common,
    Express,
}

/// How many of one tenant's items may be retried at once.
pub(super) const MOST_RETRIES: usize = 8;

pub(super) struct Lines<K> {
    /// How many of one tenant's items may run at once from each other lane.
    most_per_tenant: usize,
    lines: HashMap<(Lane, Tenant), Line<K>>,
    /// For each lane, the tenants whose lines are open, in the order of their turns.
    turns: HashMap<Lane, VecDeque<Tenant>>,
}

struct Line<K> {
    waiting: VecDeque<K>,
    running: usize,
}

impl<K> Line<K> {
    fn is_open(&self, lane: Lane, most_per_tenant: usize) -> bool {
        let most = if lane == Lane::Retry { MOST_RETRIES } else { most_per_tenant };
        !self.waiting.is_empty() && self.running < most
    }
}

impl<K> Lines<K> {
    pub(super) fn new(most_per_tenant: usize) -> Self {
        Self { most_per_tenant, lines: HashMap::new(), turns: HashMap::new() }
    }

    pub(super) fn join(&mut self, lane: Lane, tenant: Tenant, key: K) {
        self.edit(lane, tenant, |line| line.waiting.push_back(key));
    }

    /// The key whose turn it is, which counts as running until [`Self::leave`]. A key that has
    /// since moved to another lane is left behind in its old line: `is_waiting` has it skipped.
    pub(super) fn serve(
        &mut self,
        lane: Lane,
        is_waiting: impl Fn(&K, Tenant) -> bool,
    ) -> Option<K> {
        while let Some(tenant) = self.turns.get_mut(&lane).and_then(VecDeque::pop_front) {
            let Some(line) = self.lines.get_mut(&(lane, tenant)) else { continue };
            let key =
                std::iter::from_fn(|| line.waiting.pop_front()).find(|key| is_waiting(key, tenant));
            line.running += usize::from(key.is_some());
            if line.is_open(lane, self.most_per_tenant) {
                self.turns.entry(lane).or_default().push_back(tenant);
            } else if line.running == 0 {
                self.lines.remove(&(lane, tenant));
            }
            if key.is_some() {
                return key;
            }
        }
        None
    }

    pub(super) fn has_open_line(&self, lane: Lane) -> bool {
        self.turns.get(&lane).is_some_and(|tenants| !tenants.is_empty())
    }

    pub(super) fn leave(&mut self, lane: Lane, tenant: Tenant) {
        self.edit(lane, tenant, |line| line.running = line.running.saturating_sub(1));
    }

    fn edit(&mut self, lane: Lane, tenant: Tenant, edit: impl FnOnce(&mut Line<K>)) {
        let empty = || Line { waiting: VecDeque::new(), running: 0 };
        let line = self.lines.entry((lane, tenant)).or_insert_with(empty);
        let was_open = line.is_open(lane, self.most_per_tenant);
        edit(line);
        if line.is_open(lane, self.most_per_tenant) && !was_open {
            self.turns.entry(lane).or_default().push_back(tenant);
        } else if line.running == 0 && line.waiting.is_empty() {
            self.lines.remove(&(lane, tenant));
        }
    }
}
