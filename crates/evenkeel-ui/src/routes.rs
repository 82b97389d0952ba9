//! From a request to a screen, an asset or an action.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{ConnectInfo, DefaultBodyLimit, State};
use axum::response::{Html, IntoResponse, Redirect, Response};
use evenkeel_ops::reading::in_time;
use http::{HeaderMap, Method, StatusCode, Uri, header};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::Notify;

use crate::action::Action;
use crate::action::proposal::Proposal;
use crate::address::{Address, Screen};
use crate::guard::{Admission, Guard};
use crate::live::pulse::Freshness;
use crate::page::{Outcome, Page};
use crate::peer::is_own_user;
use crate::screens::plan::{self, Standing};
use crate::screens::{self, View};

const MOST_BODY_BYTES: usize = 1024;
/// The script sends it with each request: the server's time when the page was loaded.
const OPENED: &str = "evenkeel-opened";
/// The script sends it while nobody can see the page, and its title is not that of a stale one.
const HIDDEN: &str = "evenkeel-hidden";
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    // With none at all, a browser would send its forms from the origin "null".
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
];
const ASSETS: [(&str, &str, &str); 3] = [
    ("page.css", "text/css; charset=utf-8", include_str!("../assets/page.css")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("../assets/page.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

pub(crate) struct Site {
    pub(crate) page: Page,
    pub(crate) guard: Guard,
    pub(crate) listening: SocketAddr,
    pub(crate) visited: Notify,
}

#[derive(Deserialize)]
struct Confirmation {
    seal: String,
}

pub(crate) fn router(site: Arc<Site>) -> Router {
    Router::new().fallback(answer).layer(DefaultBodyLimit::max(MOST_BODY_BYTES)).with_state(site)
}

async fn answer(
    State(site): State<Arc<Site>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let query = uri.query().unwrap_or_default();
    let response =
        match site.guard.admit(uri.path(), &headers, || is_own_user(peer, site.listening)) {
            Admission::Refused(why) => (StatusCode::FORBIDDEN, why).into_response(),
            Admission::Redirected(path) => {
                let separator = if query.is_empty() { "" } else { "?" };
                Redirect::to(&format!("/{}/{path}{separator}{query}", site.guard.token))
                    .into_response()
            }
            Admission::Served(path) => {
                site.visited.notify_one();
                serve(&site.page, &method, (path, query), &headers, &body).await.into_response()
            }
        };
    (HEADERS, response).into_response()
}

async fn serve(
    page: &Page,
    method: &Method,
    (path, query): (&str, &str),
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Response, (StatusCode, String)> {
    let unreadable =
        |error| (StatusCode::BAD_REQUEST, format!("This request cannot be read: {error}."));
    let screen = Screen::at(path);
    let is_confirmation = method == Method::POST && screen == Some(Screen::Plan);
    if !method.is_safe() && !is_confirmation {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "Only a plan can be confirmed.".into()));
    }
    if let Some((_, media, content)) = ASSETS.iter().find(|(name, ..)| *name == path) {
        return Ok(([(header::CONTENT_TYPE, *media)], *content).into_response());
    }
    let screen = screen.ok_or((StatusCode::NOT_FOUND, "There is no such screen.".into()))?;
    let address = Address { screen, ..serde_urlencoded::from_str(query).map_err(unreadable)? };
    // The first screen's title counts the problems. No other is worth a request to a server, unless
    // its title must say that it is stale.
    let is_current = page.live.pulse.freshness() == Freshness::Current;
    if headers.contains_key(HIDDEN) && screen != Screen::Fleet && is_current {
        page.live.traces.keep(&address.binding());
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let now = Timestamp::now();
    let opened = headers.get(OPENED).and_then(|it| it.to_str().ok()?.parse().ok());
    let view = View::new(page, address, opened.map_or(now, |it: Timestamp| it.min(now)), now);
    if screen != Screen::Plan {
        return Ok(Html(screens::render(&view).into_string()).into_response());
    }
    let confirmation = is_confirmation.then(|| serde_urlencoded::from_bytes(body)).transpose();
    Ok(plan(&view, confirmation.map_err(unreadable)?).await)
}

/// Shows an action's plan, or carries out the one that was confirmed.
async fn plan(view: &View<'_>, confirmation: Option<Confirmation>) -> Response {
    let (page, address) = (view.page, &view.address);
    let workload = page.live.mirror.workload(&address.binding());
    let Some(action) = Action::at(address, workload.as_ref().map(|it| &it.row.workload)) else {
        return (StatusCode::NOT_FOUND, Html(screens::render(view).into_string())).into_response();
    };
    let words = |error: anyhow::Error| format!("{error:#}");
    let (status, standing) = match confirmation {
        None => match in_time(Proposal::of(&action, &page.live, None)).await.flatten() {
            Ok(proposal) => {
                let obstacle = page.permit(&action).await.err().map(words);
                (StatusCode::OK, Standing::Proposed { proposal, obstacle })
            }
            Err(error) => (StatusCode::CONFLICT, Standing::Impossible(words(error))),
        },
        Some(Confirmation { seal }) => match page.act(&action, &seal).await {
            Ok(Outcome::Done(next)) => return Redirect::to(&next.to_string()).into_response(),
            Ok(Outcome::Changed(proposal)) => (StatusCode::CONFLICT, Standing::Changed(proposal)),
            Err(error) => (StatusCode::CONFLICT, Standing::Failed(words(error))),
        },
    };
    (status, Html(plan::render(view, &action, &standing).into_string())).into_response()
}
