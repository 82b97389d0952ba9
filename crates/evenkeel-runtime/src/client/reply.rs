//! What comes back for a request, and how much of it is the API server's own word.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::response::Parts;
use http::{Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use crate::Error;
use crate::client::error::root_cause;

/// How long a reply is waited for.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// Before its first byte, and between two.
    pub(crate) silence: Duration,
    pub(crate) whole: Duration,
}

impl Patience {
    pub(crate) const USUAL: Self = Self::of(Duration::from_secs(32));

    pub(crate) const fn of(time: Duration) -> Self {
        Self { silence: time, whole: time }
    }
}

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    /// How long a server that has too many requests wants to be left alone.
    pub(crate) retry_after: Option<Duration>,
    pub(crate) body: Bytes,
}

impl Reply {
    /// The error is the reason why none came.
    pub(crate) async fn to(
        request: Request<Body>,
        connection: &kube::Client,
        Patience { silence, whole }: Patience,
    ) -> Result<Self, String> {
        let cause = |error: kube::Error| root_cause(&error);
        let receiving = async {
            let response = within(silence, connection.send(request)).await?.map_err(cause)?;
            let ((head, mut frames), mut body) = (response.into_parts(), BytesMut::new());
            while let Some(frame) = within(silence, frames.frame()).await? {
                body.extend_from_slice(&frame.map_err(cause)?.into_data().unwrap_or_default());
            }
            let retry_after = retry_after(&head, &body);
            Ok(Self { status: head.status, retry_after, body: body.freeze() })
        };
        within(whole, receiving).await?
    }

    pub(crate) fn is_object(&self) -> bool {
        self.body.trim_ascii_start().starts_with(b"{")
    }

    /// The body, if it says that it is of this kind. Most types would take `{}` for an empty one.
    pub(crate) fn of_kind<T: DeserializeOwned>(&self, kind: &str) -> Option<T> {
        #[derive(Deserialize)]
        struct Typed {
            kind: String,
        }
        serde_json::from_slice(&self.body).ok().filter(|typed: &Typed| typed.kind == kind)?;
        serde_json::from_slice(&self.body).ok()
    }

    /// A failure that can be taken at its word, which takes a `Status`. An API server also sends
    /// 429 and 5xx without one; whoever sent those, they mean only that we are to try again.
    pub(crate) fn refusal(&self, path: &str) -> Option<Error> {
        #[derive(Default, Deserialize)]
        struct Status {
            reason: Option<String>,
            message: Option<String>,
            details: Option<Subject>,
        }
        #[derive(Deserialize)]
        struct Subject {
            kind: Option<String>,
            name: Option<String>,
        }
        let is_passing =
            self.status == StatusCode::TOO_MANY_REQUESTS || self.status.is_server_error();
        let Status { reason, message, details } =
            self.of_kind("Status").or_else(|| is_passing.then(Status::default))?;
        // A proxy that is an API server itself says so of the cluster that it has lost.
        let is_other = |word: &Option<String>| {
            word.as_ref().is_some_and(|word| path.split('/').all(|segment| segment != word))
        };
        if self.status == StatusCode::NOT_FOUND
            && details.is_some_and(|it| is_other(&it.kind) && is_other(&it.name))
        {
            return None;
        }
        // A webhook chooses its own code. Its denial is no absence, conflict or overload.
        let code = match self.status.as_u16() {
            404 | 409 | 429 if message.as_deref().is_some_and(is_webhook_denial) => 403,
            code => code,
        };
        Some(Error::Refused {
            code,
            reason: reason.unwrap_or_default(),
            message: message.unwrap_or_else(|| format!("the server answered {}", self.status)),
        })
    }
}

pub(crate) async fn within<T>(
    time: Duration,
    answer: impl Future<Output = T>,
) -> Result<T, String> {
    timeout(time, answer).await.map_err(|_| format!("no answer in {time:?}"))
}

fn retry_after(head: &Parts, body: &[u8]) -> Option<Duration> {
    let seconds = || head.headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok();
    let is_overloaded = head.status == StatusCode::TOO_MANY_REQUESTS && !is_from_webhook(body);
    is_overloaded.then(|| Duration::from_secs(seconds().unwrap_or(1)))
}

fn is_from_webhook(body: &[u8]) -> bool {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = status.get("message").and_then(Value::as_str);
    message.is_some_and(is_webhook_denial)
}

fn is_webhook_denial(message: &str) -> bool {
    message.starts_with("admission webhook ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const DENIAL: &[u8] =
        br#"{"kind": "Status", "message": "admission webhook \"quota\" denied the request"}"#;

    #[test]
    fn a_webhooks_denial_is_no_absence_conflict_or_overload() {
        for status in [404, 409, 429].map(|code| StatusCode::from_u16(code).unwrap()) {
            let refusal = Reply { status, retry_after: None, body: DENIAL.into() }.refusal("/");
            assert!(matches!(refusal, Some(Error::Refused { code: 403, .. })), "{refusal:?}");
        }
    }

    #[test]
    fn only_the_servers_own_429_pauses_every_write() {
        let response = http::Response::builder().status(429).header(header::RETRY_AFTER, 3);
        let (head, ()) = response.body(()).unwrap().into_parts();
        assert_eq!(retry_after(&head, b"Too many requests"), Some(Duration::from_secs(3)));
        assert_eq!(retry_after(&head, DENIAL), None);
    }
}
