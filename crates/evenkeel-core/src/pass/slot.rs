//! Finding a template's Work for one cluster, or starting a new one, unless its name is taken.

use std::borrow::Cow;

use evenkeel_api::{Binding, Lookup, ObjectKey, Work, names};

use super::Write;
use crate::facts::Facts;
use crate::interpret::template::Template;
use crate::render;
use crate::work::{owner, removal};

pub(super) enum Slot<'a> {
    Free(Box<WorkDraft<'a>>),
    /// The Work is being deleted, and can be made again once it has gone.
    Clearing,
    /// Says what has the Work's name.
    Taken(String),
}

pub(super) struct WorkDraft<'a> {
    stored: Option<Cow<'a, Work>>,
    /// To render into.
    pub(super) work: Work,
}

impl<'a> Slot<'a> {
    /// `binding` is the one that wants the Work, and is `None` for a namespace's. A Work that is
    /// among the `known` is not decoded again.
    pub(super) fn find(
        facts: &dyn Facts,
        template: &Template,
        cluster: &str,
        binding: Option<&ObjectKey>,
        known: &'a [Work],
        new_id: &dyn Fn() -> String,
    ) -> Self {
        let name = owner::work_name(template.identity());
        let key = ObjectKey::new(&names::execution_namespace(cluster), &name);
        let unreadable = || Self::Taken(format!("the Work {name} cannot be read"));
        let summary = match facts.work_summary(&key) {
            Lookup::Found(summary) => summary,
            Lookup::Unknown => return unreadable(),
            Lookup::Absent => {
                let work = render::blank(template, cluster, &new_id());
                return Self::Free(Box::new(WorkDraft { stored: None, work }));
            }
        };
        if let Some(other) = summary.binding.as_ref().filter(|other| Some(*other) != binding) {
            return Self::Taken(format!("the Work {name} belongs to the binding {other}"));
        }
        let known = known.iter().find(|work| summary.describes(work)).map(Cow::Borrowed);
        match known.or_else(|| facts.work(&key).found().map(Cow::Owned)) {
            None => unreadable(),
            Some(work) if removal::is_leaving(&work.metadata) => Self::Clearing,
            Some(work) => {
                Self::Free(Box::new(WorkDraft { work: Work::clone(&work), stored: Some(work) }))
            }
        }
    }
}

impl WorkDraft<'_> {
    /// Whether an override policy that went into the stored Work is missing from this one.
    pub(super) fn drops_an_override(&self) -> bool {
        let Some(stored) = self.stored.as_ref().filter(|it| it.metadata != self.work.metadata)
        else {
            return false;
        };
        let kept = render::overridden_by(&self.work);
        render::overridden_by(stored).iter().any(|policy| !kept.contains(policy))
    }

    /// The write that keeps the stored manifest, and only updates the Work's flags for suspension
    /// and preservation.
    pub(super) fn keep_stored(&self, binding: &Binding) -> Option<Write> {
        let mut work = self.stored.as_deref()?.clone();
        render::copy_policy_flags(&mut work, binding);
        WorkDraft { stored: self.stored.as_deref().map(Cow::Borrowed), work }.into_write()
    }

    pub(super) fn into_write(self) -> Option<Write> {
        (self.stored.as_deref() != Some(&self.work)).then(|| Write::Work {
            old: self.stored.map(|it| it.into_owned().into()),
            new: self.work.into(),
        })
    }
}
