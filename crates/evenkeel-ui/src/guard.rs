//! Who is served. The page acts with the caller's credentials, and any program or site can reach loopback.

use std::time::{Duration, Instant};

use http::uri::Authority;
use http::{HeaderMap, header};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use uuid::Uuid;

const TICKET_LASTS: Duration = Duration::from_secs(120);

pub(crate) struct Guard {
    /// It is in the path, since a cookie would go to every other port of this machine too.
    pub(crate) token: String,
    /// Stands for the token once, and for this user alone. A browser is started with it, as every
    /// user can read its arguments.
    ticket: Mutex<Option<(String, Instant)>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Admission<'a> {
    /// With the rest of the path.
    Served(&'a str),
    /// It is to go to this path behind the token.
    Redirected(&'a str),
    Refused(&'static str),
}

impl Guard {
    pub(crate) fn new() -> Self {
        Self { token: secret(), ticket: Mutex::default() }
    }

    pub(crate) fn issue_ticket(&self) -> String {
        self.ticket.lock().insert((secret(), Instant::now())).0.clone()
    }

    pub(crate) fn admit<'a>(
        &self,
        path: &'a str,
        headers: &HeaderMap,
        is_own_user: impl FnOnce() -> bool,
    ) -> Admission<'a> {
        if let Err(why) = check_origin(headers) {
            return Admission::Refused(why);
        }
        let path = path.trim_start_matches('/');
        let (given, rest) =
            path.split_once('/').map_or((path, None), |(it, rest)| (it, Some(rest)));
        let is_given = |secret: &str| bool::from(secret.as_bytes().ct_eq(given.as_bytes()));
        let redeem = || {
            self.ticket.lock().take_if(|(it, issued)| {
                is_given(it) && issued.elapsed() < TICKET_LASTS && is_own_user()
            })
        };
        match rest {
            Some(rest) if is_given(&self.token) => Admission::Served(rest),
            _ if is_given(&self.token) || redeem().is_some() => {
                Admission::Redirected(rest.unwrap_or_default())
            }
            _ => Admission::Refused(
                "Open the address that `evenkeel ui` has printed. It changes at each start.",
            ),
        }
    }
}

fn secret() -> String {
    Uuid::new_v4().simple().to_string()
}

/// Any port will do, so that the page works through `ssh -L`.
fn check_origin(headers: &HeaderMap) -> Result<(), &'static str> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST.as_str()).unwrap_or_default();
    let is_loopback = |it: Authority| {
        !host.contains('@') && ["127.0.0.1", "localhost", "[::1]"].contains(&it.host())
    };
    if !host.to_ascii_lowercase().parse().is_ok_and(is_loopback) {
        return Err("This page is served only as 127.0.0.1 or localhost.");
    }
    let is_own_origin =
        text(header::ORIGIN.as_str()).is_none_or(|it| it.strip_prefix("http://") == Some(host));
    // A link from elsewhere may lead here. Nothing else of another site's may.
    let is_own_site = matches!(text("sec-fetch-site"), None | Some("none" | "same-origin"))
        || text("sec-fetch-dest") == Some("document");
    if is_own_origin && is_own_site { Ok(()) } else { Err("This page answers no other origin.") }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: (&str, &str) = ("host", "127.0.0.1:8000");

    fn headers(all: &[(&str, &str)]) -> HeaderMap {
        all.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn only_our_own_host_and_origin_are_served() {
        for (given, is_served) in [
            (vec![HOST], true),
            (vec![("host", "LocalHost:9")], true),
            (
                vec![HOST, ("origin", "http://127.0.0.1:8000"), ("sec-fetch-site", "same-origin")],
                true,
            ),
            (vec![HOST, ("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")], true),
            (vec![], false),
            (vec![("host", "example.com:8000")], false),
            (vec![("host", "127.0.0.1.example.com")], false),
            (vec![("host", "example.com@localhost")], false),
            (vec![HOST, ("origin", "http://127.0.0.1:8001")], false),
            (vec![HOST, ("origin", "null")], false),
            (vec![HOST, ("sec-fetch-site", "same-site"), ("sec-fetch-dest", "script")], false),
            (vec![HOST, ("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "iframe")], false),
        ] {
            assert_eq!(check_origin(&headers(&given)).is_ok(), is_served, "{given:?}");
        }
    }

    #[test]
    fn the_token_opens_the_page_and_a_ticket_does_so_once() {
        let (guard, headers) = (Guard::new(), headers(&[HOST]));
        let (token, ticket) = (&guard.token, guard.issue_ticket());
        assert!(matches!(
            guard.admit(&format!("/{ticket}/"), &headers, || false),
            Admission::Refused(_)
        ));
        for (path, expected) in [
            (format!("/{token}/moves"), Some(Admission::Served("moves"))),
            (format!("/{token}"), Some(Admission::Redirected(""))),
            ("/".into(), None),
            ("/page.css".into(), None),
            (format!("/{token}0/"), None),
            (format!("/{}/", &token[1..]), None),
            (format!("/{ticket}/moves"), Some(Admission::Redirected("moves"))),
            (format!("/{ticket}/moves"), None),
        ] {
            let admission = Some(guard.admit(&path, &headers, || true));
            assert_eq!(
                admission.filter(|it| !matches!(it, Admission::Refused(_))),
                expected,
                "{path}"
            );
        }
    }
}
