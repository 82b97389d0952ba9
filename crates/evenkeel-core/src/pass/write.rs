//! The writes that a pass can ask for. Each is guarded by the version of the object that it was
//! decided on.

use evenkeel_api::{Binding, BindingStatus, KindName, ObjectMeta, Work};
use serde_json::Value;

use crate::facts::RequestError;
use crate::interpret::template::Template;
use crate::object::{manifest, meta, secrecy};
use crate::render;
use crate::work::removal::{self, RemovalOrder};

#[derive(Debug)]
pub enum Write {
    Template {
        kind: KindName,
        stored: Box<ObjectMeta>,
        change: TemplateChange,
    },
    /// Creates the binding if there is no `old` one.
    Binding {
        old: Option<Box<Binding>>,
        new: Box<Binding>,
    },
    BindingStatus {
        old: Box<Binding>,
        new: Box<BindingStatus>,
    },
    /// Takes our finalizer off.
    ReleaseBinding(Box<ObjectMeta>),
    DeleteBinding(Box<ObjectMeta>),
    /// Creates the Work if there is no `old` one. The writer first moves its content to a Secret.
    Work {
        old: Option<Box<Work>>,
        new: Box<Work>,
    },
    /// Gives a Work its order to remove the copy, and then deletes it if `deletes`.
    RetireWork {
        old: Box<Work>,
        new: Box<Work>,
        deletes: bool,
    },
    /// Takes our finalizer off.
    ReleaseWork(Box<ObjectMeta>),
    /// Creates the Secret that holds a revision.
    Revision(Value),
    DeleteRevision(Box<ObjectMeta>),
}

#[derive(Debug)]
pub enum TemplateChange {
    Metadata(Box<ObjectMeta>),
    Spec { old: Value, new: Value },
    Status { old: Value, new: Value },
}

/// The object as a write has left it, where a later stage needs that.
pub enum Written {
    Nothing,
    Template(Box<Template>),
    Binding(Box<Binding>),
}

impl Write {
    /// Orders a Work's copy to be removed. `preserveResourcesOnDeletion` is taken from `binding` as
    /// it is now.
    pub fn retire(work: &Work, binding: Option<&Binding>, order: RemovalOrder) -> Option<Self> {
        let mut new = work.clone();
        RemovalOrder::write(Some(order), &mut new.metadata);
        if let Some(binding) = binding {
            render::copy_preserve_flag(&mut new, binding);
        }
        // A spare copy's Work stays until the removal gate lets the copy go.
        let is_final = order != RemovalOrder::Spare;
        if is_final {
            removal::outlast_agent(&mut new);
        }
        let deletes = is_final && !meta::is_terminating(&work.metadata);
        (deletes || new != *work).then(|| Self::RetireWork {
            old: work.clone().into(),
            new: new.into(),
            deletes,
        })
    }

    pub(super) fn template(template: &Template, change: TemplateChange) -> Self {
        Self::Template { kind: template.kind(), stored: template.meta.clone().into(), change }
    }

    pub(super) fn template_size(template: &Template, replicas: i32) -> Self {
        let mut resized = template.object.clone();
        manifest::set(&mut resized, &template.rules().size_path(), replicas.into());
        let [old, new] = [&template.object, &resized].map(|it| manifest::at(it, &["spec"]).clone());
        Self::template(template, TemplateChange::Spec { old, new })
    }

    pub(super) fn template_metadata(template: &Template, new: ObjectMeta) -> Option<Self> {
        (new != template.meta)
            .then(|| Self::template(template, TemplateChange::Metadata(new.into())))
    }

    pub(super) fn binding(old: Option<&Binding>, new: &Binding) -> Option<Self> {
        (old != Some(new))
            .then(|| Self::Binding { old: old.cloned().map(Box::new), new: new.clone().into() })
    }

    pub(super) fn binding_status(old: &Binding, new: &BindingStatus) -> Option<Self> {
        (old.status != *new)
            .then(|| Self::BindingStatus { old: old.clone().into(), new: new.clone().into() })
    }
}

impl Written {
    pub(super) fn template_or(self, unchanged: Template) -> Template {
        if let Self::Template(stored) = self { *stored } else { unchanged }
    }

    pub(super) fn binding_or(self, unchanged: Binding) -> Binding {
        if let Self::Binding(stored) = self { *stored } else { unchanged }
    }
}

/// The error without anything that it quotes of a template that is a Secret.
pub(super) fn redacted(error: RequestError, template: &Template) -> RequestError {
    RequestError { message: secrecy::hide([&template.object])(&error.message), ..error }
}
