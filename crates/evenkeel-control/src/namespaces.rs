//! Every namespace of the hub reaches every member.

use std::sync::Arc;

use evenkeel_api::Cluster;
use evenkeel_api::keys::label;
use evenkeel_core::interpret::template::Template;
use evenkeel_core::object::meta;
use evenkeel_core::render::Renderer;
use evenkeel_runtime::{Error, Next, ObjectKey, Severity};
use futures::future::join_all;

use crate::hub::{Hub, Located, Subject, Templates};
use crate::works::{self, Slot};

pub(crate) async fn reconcile(hub: Arc<Hub>, key: ObjectKey) -> Result<Next, Error> {
    let Some(Located { template, .. }) = hub.templates.get(&Templates::namespaces(), &key)? else {
        return Ok(Next::OnChange);
    };
    let opts_out = meta::label(&template.meta, label::SKIP_AUTO_PROPAGATION)
        .is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if !hub.options.controllers.namespace
        || opts_out
        || key.name == "default"
        || meta::is_terminating(&template.meta)
        || hub.options.exclusions.has_namespace(&key.name)
    {
        return Ok(Next::OnChange);
    }
    let overrides = hub.overrides.reaching("");
    let overrides: Vec<_> = overrides.iter().map(|(_, stored)| &stored.0).collect();
    let renderer = Renderer::new(&template, &overrides);
    let clusters = hub.fleet.clusters();
    let staying = clusters.iter().filter(|cluster| !meta::is_terminating(&cluster.metadata));
    let sent = join_all(staying.map(|cluster| send(&hub, &template, &renderer, cluster))).await;
    sent.into_iter().collect::<Result<(), _>>().map(|()| Next::OnChange)
}

async fn send(
    hub: &Hub,
    template: &Template,
    renderer: &Renderer<'_>,
    cluster: &Cluster,
) -> Result<(), Error> {
    // A policy that selects the namespace takes its Work over.
    let Slot::Free(mut draft) = works::slot(hub, template, cluster, None, &[])? else {
        return Ok(());
    };
    match renderer.unbound(&mut draft.work, cluster) {
        Ok(()) => draft.store(hub).await,
        Err(error) => {
            let about = Subject::template(template);
            hub.tell(about, Severity::Warning, error.reason(), error.to_string());
            Ok(())
        }
    }
}
