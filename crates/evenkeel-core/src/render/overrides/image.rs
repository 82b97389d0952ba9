//! Changes one part of an image reference: `[registry/]repository[:tag][@digest]`.

use std::sync::LazyLock;

use evenkeel_api::{ImageComponent, ImageOverrider, Operator};
use regex_lite::Regex;

use super::Problem;

/// Registries stop at 255 bytes for the name.
pub(super) const LONGEST_IMAGE: usize = 1024;

// The grammar of the OCI distribution specification.
const HOST: &str = r"(?:[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?|\[[a-fA-F0-9:]+\])(?::[0-9]+)?";
const SEGMENT: &str = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
const TAG: &str = r"\w[\w.-]{0,127}";
const DIGEST: &str = r"[A-Za-z][A-Za-z0-9]*(?:[-_+.][A-Za-z][A-Za-z0-9]*)*:[0-9a-fA-F]{32,}";

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    whole(&format!("((?:{HOST}/)?{SEGMENT}(?:/{SEGMENT})*)(?::({TAG}))?(?:@({DIGEST}))?"))
});
static VERSION: LazyLock<Regex> = LazyLock::new(|| whole(&format!("{TAG}|{DIGEST}")));

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).expect("a valid pattern")
}

pub(super) fn change(image: &str, overrider: &ImageOverrider) -> Result<String, Problem> {
    if image.len().max(overrider.value.len()) > LONGEST_IMAGE {
        return Err(Problem::LongImage);
    }
    let parts = REFERENCE.captures(image).ok_or(Problem::NotImage)?;
    let part = |index| parts.get(index).map(|part| part.as_str());
    let name = part(1).unwrap_or_default();
    let (mut registry, mut repository) = (name.split_once('/'))
        .filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost")
        .unwrap_or(("", name));
    let mut version = part(2).or(part(3)).unwrap_or_default();
    // A digest beside the tag still pins the image in another registry, but not under another tag.
    let pin = part(2).and(part(3)).filter(|_| overrider.component != ImageComponent::Tag);

    let target = match overrider.component {
        ImageComponent::Registry => &mut registry,
        ImageComponent::Repository => &mut repository,
        ImageComponent::Tag => &mut version,
    };
    let changed = match overrider.operator {
        Operator::Add => format!("{target}{}", overrider.value),
        Operator::Replace => overrider.value.clone(),
        Operator::Remove => String::new(),
    };
    let sets_version =
        overrider.component == ImageComponent::Tag && overrider.operator != Operator::Remove;
    if sets_version && !VERSION.is_match(&changed) {
        return Err(Problem::NotVersion);
    }
    *target = &changed;

    let slash = if registry.is_empty() { "" } else { "/" };
    let mark = match version {
        "" => "",
        digest if digest.contains(':') => "@",
        _ => ":",
    };
    let pin = pin.map(|digest| format!("@{digest}")).unwrap_or_default();
    let image = format!("{registry}{slash}{repository}{mark}{version}{pin}");
    if image.len() > LONGEST_IMAGE { Err(Problem::LongImage) } else { Ok(image) }
}
