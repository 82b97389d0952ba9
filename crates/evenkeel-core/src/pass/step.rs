//! What a pass needs next, as data.
//!
//! A `Step` is like a future that is driven by hand: `then` stands for `.await`, and the driver
//! calls the [`Resume`] with the replies. So core needs no runtime, and a test can stop a pass at
//! any write. A step of a move, which `stepping` finds, is another thing.

use evenkeel_api::{KindName, MetadataOnly, ObjectKey, ObjectMeta};
use serde::de::DeserializeOwned;

use super::{Answer, Context, Question, Write, Written};
use crate::facts::RequestError;

/// A pass, or a part of one that yields a `T`, as far as it has come.
#[must_use]
pub enum Step<T> {
    Done(T),
    /// The later stages are skipped. After an error, the whole pass is tried again.
    Stop(Result<(), RequestError>),
    /// These are made side by side, and each is awaited.
    Write(Vec<Write>, Resume<Vec<Result<Written, RequestError>>, T>),
    /// The reply is the object as JSON, if it exists.
    Read(HubRead, Resume<Result<Option<String>, RequestError>, T>),
    Ask(Vec<Question>, Resume<Vec<Answer>, T>),
}

/// The rest of a pass. It takes the replies, in the order of the requests.
pub type Resume<Replies, T> = Box<dyn FnOnce(&mut Context, Replies) -> Step<T> + Send>;

/// Reading an object from the hub itself, because no cache is trusted with the answer.
#[derive(Clone, Debug)]
pub struct HubRead {
    pub kind: KindName,
    pub key: ObjectKey,
}

impl<T: 'static> Step<T> {
    /// Ends the pass early, with nothing wrong.
    pub(super) fn rest() -> Self {
        Self::Stop(Ok(()))
    }

    pub(super) fn fail(error: RequestError) -> Self {
        Self::Stop(Err(error))
    }

    /// Goes on with `next` once this has yielded.
    pub(super) fn then<U: 'static>(
        self,
        cx: &mut Context,
        next: impl FnOnce(&mut Context, T) -> Step<U> + Send + 'static,
    ) -> Step<U> {
        match self {
            Self::Done(value) => next(cx, value),
            Self::Stop(outcome) => Step::Stop(outcome),
            Self::Write(writes, resume) => {
                Step::Write(writes, Box::new(|cx, it| resume(cx, it).then(cx, next)))
            }
            Self::Read(read, resume) => {
                Step::Read(read, Box::new(|cx, it| resume(cx, it).then(cx, next)))
            }
            Self::Ask(questions, resume) => {
                Step::Ask(questions, Box::new(|cx, it| resume(cx, it).then(cx, next)))
            }
        }
    }

    pub(super) fn map<U: 'static>(self, change: impl FnOnce(T) -> U + Send + 'static) -> Step<U> {
        match self {
            Self::Done(value) => Step::Done(change(value)),
            Self::Stop(outcome) => Step::Stop(outcome),
            Self::Write(writes, resume) => {
                Step::Write(writes, Box::new(|cx, it| resume(cx, it).map(change)))
            }
            Self::Read(read, resume) => {
                Step::Read(read, Box::new(|cx, it| resume(cx, it).map(change)))
            }
            Self::Ask(questions, resume) => {
                Step::Ask(questions, Box::new(|cx, it| resume(cx, it).map(change)))
            }
        }
    }

    /// Ends the pass once this has yielded.
    pub(super) fn and_rest<U: 'static>(self, cx: &mut Context) -> Step<U> {
        self.then(cx, |_, _| Step::rest())
    }
}

impl<T: 'static> From<Result<T, RequestError>> for Step<T> {
    fn from(outcome: Result<T, RequestError>) -> Self {
        outcome.map_or_else(Self::fail, Self::Done)
    }
}

/// Makes the writes, and yields what came of each.
pub(super) fn try_all(writes: Vec<Write>) -> Step<Vec<Result<Written, RequestError>>> {
    if writes.is_empty() {
        return Step::Done(Vec::new());
    }
    Step::Write(writes, Box::new(|_, replies| Step::Done(replies)))
}

/// Makes the write, if there is one, and yields what came of it.
pub(super) fn attempt(write: Option<Write>) -> Step<Result<Written, RequestError>> {
    try_all(Vec::from_iter(write)).map(|mut replies| replies.pop().unwrap_or(Ok(Written::Nothing)))
}

/// Makes the write, if there is one. Its failure is the pass's.
pub(super) fn write(cx: &mut Context, write: Option<Write>) -> Step<Written> {
    attempt(write).then(cx, |_, reply| reply.into())
}

/// Makes the writes. The first failure is the pass's.
pub(super) fn write_all(cx: &mut Context, writes: Vec<Write>) -> Step<()> {
    try_all(writes)
        .then(cx, |_, replies| replies.into_iter().try_for_each(|it| it.map(drop)).into())
}

pub(super) fn read<T: DeserializeOwned + 'static>(
    kind: KindName,
    key: ObjectKey,
) -> Step<Option<T>> {
    let read = HubRead { kind, key };
    let what = format!("{} {}", read.kind.kind, read.key);
    let decode =
        move |json: String| serde_json::from_str(&json).map_err(|_| RequestError::unreadable(what));
    Step::Read(
        read,
        Box::new(|_, reply| reply.and_then(|json| json.map(decode).transpose()).into()),
    )
}

pub(super) fn read_metadata(kind: KindName, key: ObjectKey) -> Step<Option<ObjectMeta>> {
    read(kind, key).map(|found: Option<MetadataOnly>| found.map(|it| it.metadata))
}

/// Asks the questions side by side. Each answer comes with the tag that its question had.
pub(super) fn ask<Tag: Send + 'static>(
    questions: Vec<(Tag, Question)>,
) -> Step<Vec<(Tag, Answer)>> {
    if questions.is_empty() {
        return Step::Done(Vec::new());
    }
    let (tags, questions): (Vec<_>, Vec<_>) = questions.into_iter().unzip();
    Step::Ask(questions, Box::new(|_, answers| Step::Done(tags.into_iter().zip(answers).collect())))
}
