//! The shape of the source that ARCHITECTURE.md promises, and the manual's list of events.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use evenkeel_core::event::{EventReason, Importance, Recurrence};
use regex_lite::Regex;

fn crates() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The code in a file or under a folder, without its tests and comments.
fn code(path: &Path) -> String {
    let name = path.file_stem().unwrap().to_str().unwrap();
    if name.ends_with("tests") || ["testing", "stories", "interleavings", "fuzz"].contains(&name) {
        return String::new();
    }
    if path.is_dir() {
        return entries(path).iter().map(|entry| code(entry)).collect();
    }
    let tests_and_comments =
        Regex::new(r"//.*|(?s)#\[cfg\(test\)\]\n(pub\(crate\) )?mod tests \{.*").unwrap();
    tests_and_comments.replace_all(&fs::read_to_string(path).unwrap(), "").into()
}

/// For each folder or file at the top of a crate, the others that it names.
fn imports(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let path = Regex::new(r"crate::(\{[^;]*\}|\w+)").unwrap();
    let name_of = |entry: &PathBuf| entry.file_stem().unwrap().to_str().unwrap().to_owned();
    let modules: BTreeSet<_> = entries(source).iter().map(name_of).collect();
    let of_module = |entry: &PathBuf| {
        let code = code(entry);
        let named = path
            .captures_iter(&code)
            .flat_map(|it| it.get(1).unwrap().as_str().split([',', '{', '}']));
        let named = named.map(|name| name.trim().to_owned());
        (
            name_of(entry),
            named.filter(|name| modules.contains(name) && *name != name_of(entry)).collect(),
        )
    };
    entries(source).iter().map(of_module).collect()
}

#[test]
fn no_folders_import_each_other_in_a_circle() {
    for member in entries(crates()) {
        let mut left = imports(&member.join("src"));
        while let Some(lowest) =
            left.iter().find(|(_, used)| used.iter().all(|it| !left.contains_key(it)))
        {
            left.remove(&lowest.0.clone());
        }
        assert!(left.is_empty(), "in {}, a circle among {left:#?}", member.display());
    }
}

#[test]
fn each_of_cores_folders_imports_only_from_those_listed_before_it() {
    let source = crates().join("evenkeel-core/src");
    let (imports, listing) = (imports(&source), code(&source.join("lib.rs")));
    let order: Vec<_> = listing
        .lines()
        .filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';'))
        .collect();
    assert!(imports["pass"].contains("facts"), "no imports are found");
    for (index, folder) in order.iter().enumerate() {
        let upward: Vec<_> =
            imports[*folder].iter().filter(|it| !order[..index].contains(&it.as_str())).collect();
        assert!(upward.is_empty(), "{folder} imports {upward:?}");
    }
}

#[test]
fn core_reads_no_clock_and_no_crate_has_a_hash_that_may_change() {
    let core = code(&crates().join("evenkeel-core/src"));
    for impure in ["::now()", "::now)", ".elapsed()", "async fn", "std::fs", "std::env"] {
        assert!(!core.contains(impure), "core has {impure}");
    }
    for member in entries(crates()) {
        assert!(!code(&member.join("src")).contains("DefaultHasher"), "{}", member.display());
    }
}

#[test]
fn the_manual_lists_every_event_with_its_importance() {
    let page = fs::read_to_string(crates().join("../docs/reference/events.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `(\w+)` \| ([\w, ]+) \|").unwrap();
    let listed: BTreeSet<_> =
        row.captures_iter(&page).map(|it| format!("{} {}", &it[1], &it[2])).collect();
    let known = EventReason::ALL.iter().map(|it| {
        let lasts = it.recurrence() == Recurrence::Lasts && it.importance() != Importance::Success;
        format!("{} {:?}{}", it.as_str(), it.importance(), if lasts { ", lasting" } else { "" })
    });
    assert_eq!(listed, known.collect());
}
