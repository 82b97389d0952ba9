//! Pages in Prometheus's text format.

/// Each series whose name begins with `prefix`, as the rest of its name and its value.
pub(crate) fn series<'a>(page: &'a str, prefix: &str) -> impl Iterator<Item = (&'a str, f64)> {
    page.lines().filter_map(move |line| {
        let (rest, value) = line.strip_prefix(prefix)?.rsplit_once(' ')?;
        Some((rest, value.parse().ok()?))
    })
}

/// Adds up the series of one metric whose labels are `wanted`.
pub(crate) fn sum(page: &str, metric: &str, wanted: impl Fn(&str) -> bool) -> f64 {
    let all = series(page, metric).filter(|(labels, _)| labels.starts_with('{') && wanted(labels));
    all.map(|(_, value)| value).sum()
}
