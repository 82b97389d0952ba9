//! How keys, values, names and pointers are spelled. Each rule fails with what it expects.

pub type Verdict = Result<(), &'static str>;

pub(crate) fn label_key(text: &str) -> Verdict {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_subdomain(prefix) => name,
        Some(_) => return Err("prefix part must be a lowercase RFC 1123 subdomain"),
        None => text,
    };
    require(
        is_label_word(name),
        "name part must consist of 1 to 63 alphanumeric characters, '-', '_' or '.', \
         and must start and end with an alphanumeric character",
    )
}

pub(crate) fn annotation_key(text: &str) -> Verdict {
    label_key(&text.to_ascii_lowercase())
}

pub(crate) fn label_value(text: &str) -> Verdict {
    require(
        text.is_empty() || is_label_word(text),
        "a valid label must be an empty string or consist of at most 63 alphanumeric characters, \
         '-', '_' or '.', and must start and end with an alphanumeric character",
    )
}

/// Short enough for the name of its execution namespace to be valid.
pub fn cluster_name(text: &str) -> Verdict {
    require(
        text.len() <= 48 && is_dns_word(text),
        "must consist of 1 to 48 lower case alphanumeric characters or '-', \
         and must start and end with an alphanumeric character",
    )
}

pub(crate) fn dns_label(text: &str) -> Verdict {
    require(
        text.len() <= 63 && is_dns_word(text),
        "must consist of 1 to 63 lower case alphanumeric characters or '-', \
         and must start and end with an alphanumeric character",
    )
}

pub(crate) fn domain_name(text: &str) -> Verdict {
    let text = text.strip_suffix('.').unwrap_or(text);
    require(
        text.len() <= 253 && text.contains('.') && text.split('.').all(|it| dns_label(it).is_ok()),
        "should be a lowercase domain with at least two segments separated by dots",
    )
}

pub(crate) fn version_name(text: &str) -> Verdict {
    require(
        text.starts_with(|c: char| c.is_ascii_lowercase()) && dns_label(text).is_ok(),
        "must be a lowercase RFC 1035 label, such as v1alpha1",
    )
}

pub(crate) fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

pub(crate) fn container_resource(text: &str) -> Verdict {
    label_key(text)?;
    let is_standard =
        ["cpu", "memory", "ephemeral-storage"].contains(&text) || text.starts_with("hugepages-");
    require(is_standard || text.contains('/'), "must be a standard resource for containers")
}

pub(crate) fn json_pointer(text: &str) -> Verdict {
    require(
        text.is_empty() || text.starts_with('/'),
        r#"JSON pointer must be empty or start with a "/""#,
    )
}

fn require(holds: bool, expected: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(expected) }
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && is_word(text, "-_.")
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, "-") && !text.contains(|c: char| c.is_ascii_uppercase())
}

/// Letters and digits, with `joiners` allowed between them.
fn is_word(text: &str, joiners: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || joiners.contains(c))
}
