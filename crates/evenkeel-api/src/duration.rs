//! Durations in flags and annotations, as Kubernetes components take them: `5ms`, `1.5s`, `1h30m`.

use std::time::Duration;

use jiff::SignedDuration;

const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

pub fn parse(text: &str) -> Result<Duration, String> {
    let signed = if text == "0" { Ok(SignedDuration::ZERO) } else { text.parse() };
    let duration = signed.ok().and_then(|signed| Duration::try_from(signed).ok());
    let fitting = duration.filter(|duration| *duration <= LONGEST);
    fitting.ok_or_else(|| "must be a duration of up to a year, such as 500ms, 30s or 1h30m".into())
}

pub fn parse_positive(text: &str) -> Result<Duration, String> {
    Some(parse(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "must be above 0".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubernetes_spellings_are_read() {
        for (text, millis) in
            [("0", 0), ("5ms", 5), ("1.5s", 1500), ("1000s", 1_000_000), ("1h30m", 5_400_000)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "10", "-1s", "soon", "9000h"] {
            assert!(parse(text).is_err(), "{text} was accepted");
        }
    }
}
