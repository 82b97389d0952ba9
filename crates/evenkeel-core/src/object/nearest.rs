//! The name that someone probably meant.

/// A name that is more edits than this away from every known one is not taken for a typing mistake.
const MOST_EDITS: usize = 3;

/// Words to put after a name that matches none of the `known` ones. Empty if none is near.
pub(crate) fn hint<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let nearest = known.map(|other| (strsim::damerau_levenshtein(name, other), other)).min();
    let near = nearest.filter(|(edits, _)| *edits <= MOST_EDITS);
    near.map(|(_, other)| format!(" (did you mean {other:?}?)")).unwrap_or_default()
}
