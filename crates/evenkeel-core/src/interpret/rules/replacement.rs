//! A script or a webhook that answers one operation in place of the kind's own rule.

use evenkeel_api::Customization;
use serde_json::Value;

use super::{Call, Caller, Engine, Fault, Hook, MESSAGE_BYTES, Operation, Origin, ScriptError};
use crate::object::{meta, secrecy};

#[derive(Clone, Copy)]
pub(super) struct Replacement<'a> {
    pub(super) operation: Operation,
    pub(super) by: By<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum By<'a> {
    Script { source: &'a str, owner: &'a Customization, engine: &'static dyn Engine },
    Webhook { hook: &'a Hook, caller: &'a dyn Caller },
}

impl<'a> Replacement<'a> {
    /// A webhook's answer is given the form that a script's has, so `read` checks both alike.
    pub(super) fn ask<T>(
        self,
        arguments: &[&Value],
        read: impl FnOnce([Value; 2]) -> Result<T, String>,
    ) -> Result<T, ScriptError> {
        let Self { operation, by } = self;
        let answer = match by {
            By::Script { source, engine, .. } => {
                engine.run(operation, source, arguments).map_err(Fault::Failed)
            }
            By::Webhook { hook, caller } => {
                let answer = caller.answer(hook, Call::new(hook, operation, arguments));
                answer.and_then(|it| it.values(operation, arguments).map_err(Fault::Failed))
            }
        };
        answer.and_then(|it| read(it).map_err(Fault::Failed)).map_err(|fault| {
            let shown = |cause: String| secrecy::redact(&cause, arguments, MESSAGE_BYTES);
            let cause = match fault {
                Fault::Pending => Fault::Pending,
                Fault::Unanswered(cause) => Fault::Unanswered(shown(cause)),
                Fault::Failed(cause) => Fault::Failed(shown(cause)),
            };
            ScriptError { operation, origin: self.origin(), cause }
        })
    }

    pub(super) fn source(self) -> &'a str {
        match self.by {
            By::Script { source, .. } => source,
            By::Webhook { hook, .. } => &hook.version,
        }
    }

    pub(super) fn name(self) -> &'a str {
        match self.by {
            By::Script { owner, .. } => meta::name(&owner.metadata),
            By::Webhook { hook, .. } => &hook.name,
        }
    }

    pub(super) fn origin(self) -> Origin {
        match self.by {
            By::Script { .. } => Origin::Customization(self.name().into()),
            By::Webhook { .. } => Origin::Webhook(self.name().into()),
        }
    }
}
