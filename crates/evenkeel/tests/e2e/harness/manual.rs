//! The examples in the manual, so that tests apply what users read.

/// The YAML block of a page under `docs/` with this number, counted from 0.
pub(crate) fn example(page: &str, number: usize) -> String {
    let path = format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let block = text.split("```yaml\n").nth(number + 1).unwrap();
    block.split_once("```").unwrap().0.into()
}
