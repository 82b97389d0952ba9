//! What a pass does about a script that fails: it changes nothing on its account, and says so.

use evenkeel_api::BindingStatus;
use evenkeel_core::interpret::rules::{self, Operation, ScriptError};
use evenkeel_runtime::Next;
use jiff::Timestamp;
use serde_json::Value;

use super::Pass;
use super::dispatch::Dispatched;
use crate::hub::RERUN_SCRIPT_AFTER;

impl Pass<'_> {
    /// Why the template's replicas are not known. Its Works must then stay as they are.
    pub(super) fn uncounted(&self) -> Option<&ScriptError> {
        self.script_error.as_ref().filter(|error| error.operation == Operation::InterpretReplica)
    }

    /// The template's next status, if it is to change.
    pub(super) fn sum(&mut self, status: &BindingStatus, now: Timestamp) -> Option<Value> {
        let template = &self.located.template;
        let duplicated = self.hub.options.duplicated_status;
        match evenkeel_core::report::status::of_template(
            template,
            &self.binding,
            status,
            duplicated,
            now,
        ) {
            Ok(summed) => summed.filter(|summed| Some(summed) != template.object.get("status")),
            Err(error) => {
                self.script_error.get_or_insert(error);
                None
            }
        }
    }

    /// Shows the first failure, on the hub or on a member's copy.
    pub(super) fn report_scripts(
        &self,
        status: &mut BindingStatus,
        dispatched: &Dispatched,
        now: Timestamp,
    ) -> Next {
        let on_hub = self.script_error.as_ref().map(ToString::to_string);
        // A copy that could not be resized is among the obstacles.
        let may_resize = self.located.template.rules().source(Operation::ReviseReplica).is_some();
        let is_rerun = on_hub.is_some() || may_resize && !dispatched.obstacles.is_empty();
        let failure = on_hub.or_else(|| {
            let mut staying = self.holdings.iter().filter(|held| !held.leaving && !held.is_spare);
            staying
                .find_map(|held| Some(format!("in {}, {}", held.cluster, held.misread.as_ref()?)))
        });
        rules::report(&mut status.conditions, failure.as_deref(), now);
        if is_rerun { Next::After(RERUN_SCRIPT_AFTER) } else { Next::OnChange }
    }
}
