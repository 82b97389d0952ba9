//! Sorting nodes into classes by their taints and labels.
//!
//! The result has a bounded size. Whatever it leaves out can only make more nodes seem to suit a
//! pod, never fewer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use evenkeel_api::{ANY_LABEL, NodeClass, NodeClasses};

use super::nodes::Node;

pub(super) const MOST_CLASSES: usize = 24;
const MOST_LABELS: usize = 256;
const MOST_BYTES_OF_ONE_LABEL: usize = 4 << 10;
const MOST_BYTES_OF_LABELS: usize = 24 << 10;

pub(super) struct Layout {
    /// With labels, taints and counts, but no amounts.
    pub(super) classes: NodeClasses,
    /// For each node, the position of its class.
    pub(super) class_of: Vec<usize>,
}

/// One label, with each node's value.
struct Column<'a> {
    key: &'a str,
    values: Vec<Option<&'a str>>,
}

impl Layout {
    pub(super) fn of(nodes: &[&Node]) -> Self {
        let taints = common_taints(nodes);
        let (columns, are_all_labels) = columns(nodes);
        let mut class_of = numbered(taints.iter().copied());
        for Column { values, .. } in &columns {
            let finer = numbered(class_of.iter().zip(values));
            if finer.iter().all(|class| *class < MOST_CLASSES) {
                class_of = finer;
            }
        }

        let mut classes = NodeClasses::default();
        for (class, like) in class_of.iter().zip(taints) {
            if *class == classes.classes.len() {
                let taints = like.and_then(|it| nodes.get(it)).map(|it| it.taints.clone());
                classes
                    .classes
                    .push(NodeClass { taints: taints.unwrap_or_default(), ..NodeClass::default() });
            }
            classes.classes.get_mut(*class).into_iter().for_each(|class| class.nodes += 1);
        }
        let mut layout = Self { classes, class_of };
        let mut bytes_left = MOST_BYTES_OF_LABELS;
        columns.iter().for_each(|column| layout.describe(column, &mut bytes_left));
        layout.classes.unlisted_labels.extend((!are_all_labels).then(|| ANY_LABEL.into()));
        layout
    }

    fn describe(&mut self, Column { key, values }: &Column, bytes_left: &mut usize) {
        let NodeClasses { labels, unlisted_labels, classes, .. } = &mut self.classes;
        let everywhere = values.first().copied().flatten();
        let everywhere = everywhere.filter(|first| values.iter().all(|it| *it == Some(first)));
        let mut by_class = BTreeMap::<usize, BTreeSet<Option<&str>>>::new();
        for (class, value) in self.class_of.iter().zip(values) {
            by_class.entry(everywhere.map_or(*class, |_| 0)).or_default().insert(*value);
        }
        by_class.retain(|_, values| values.iter().any(Option::is_some));
        let listed = by_class.values().flatten().flatten().map(|value| value.len() + 3);
        let bytes = by_class.len() * key.len() + listed.sum::<usize>();
        if bytes > MOST_BYTES_OF_ONE_LABEL.min(*bytes_left) {
            return unlisted_labels.push((*key).into());
        }
        *bytes_left -= bytes;
        if let Some(value) = everywhere {
            labels.insert(key, value);
            return;
        }
        for (class, values) in by_class {
            let Some(class) = classes.get_mut(class) else { continue };
            if let [Some(only)] = Vec::from_iter(&values).as_slice() {
                class.labels.insert(key, only);
            } else {
                let values = values.into_iter().flatten().map(Into::into);
                class.mixed_labels.insert((*key).into(), values.collect());
            }
        }
    }
}

/// For each node, the position of the first that has the same taints. `None` if it has none, or if
/// its set of them is among the rarest of more than there can be classes.
fn common_taints(nodes: &[&Node]) -> Vec<Option<usize>> {
    let mut sets = HashMap::<Vec<_>, (usize, usize)>::new();
    let mut firsts = Vec::new();
    for (position, Node { taints, .. }) in nodes.iter().enumerate() {
        let set = taints.iter().map(|it| (&it.key, &it.value, it.effect)).collect();
        let (count, first) = sets.entry(set).or_insert((0, position));
        *count += 1;
        firsts.push((!taints.is_empty()).then_some(*first));
    }
    sets.remove(&Vec::new());
    let mut kept: Vec<_> = sets.into_values().collect();
    kept.sort_by_key(|&(count, first)| (Reverse(count), first));
    kept.truncate(MOST_CLASSES - 1);
    let is_kept = |first: &usize| kept.iter().any(|(_, kept)| kept == first);
    firsts.into_iter().map(|first| first.filter(is_kept)).collect()
}

/// The labels, the most widespread and then those with the fewest values first, and whether they
/// are all.
fn columns<'a>(nodes: &[&'a Node]) -> (Vec<Column<'a>>, bool) {
    let mut by_key = BTreeMap::<&str, Vec<(usize, &str)>>::new();
    for (position, node) in nodes.iter().enumerate() {
        for (key, value) in node.labels.iter().map(AsRef::as_ref) {
            by_key.entry(key).or_default().push((position, value));
        }
    }
    let mut by_key = Vec::from_iter(by_key);
    let are_all = by_key.len() <= MOST_LABELS;
    by_key.sort_by_key(|(_, bearers)| Reverse(bearers.len()));
    let column = |(key, bearers): (&'a str, Vec<(usize, &'a str)>)| {
        let mut bearers = bearers.into_iter().peekable();
        let value = |position| Some(bearers.next_if(|(bearer, _)| *bearer == position)?.1);
        Column { key, values: (0..nodes.len()).map(value).collect() }
    };
    let mut columns: Vec<_> = by_key.into_iter().take(MOST_LABELS).map(column).collect();
    columns.sort_by_cached_key(|Column { values, .. }| {
        (Reverse(values.iter().flatten().count()), numbered(values).into_iter().max())
    });
    (columns, are_all)
}

/// Numbers the distinct items from 0, in the order in which they first occur.
fn numbered<T: Hash + Eq>(items: impl IntoIterator<Item = T>) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let number = |item| {
        let next = numbers.len();
        *numbers.entry(item).or_insert(next)
    };
    items.into_iter().map(number).collect()
}
