//! What the page knows of the fleet. Nothing here makes a screen wait for a server.

mod copies;
pub(crate) mod inquiries;
pub(crate) mod members;
pub(crate) mod mirror;
pub(crate) mod pulse;
pub(crate) mod recent;
pub(crate) mod trace;
pub(crate) mod workload;

use std::sync::Arc;

use evenkeel_ops::reading::HubReader;

use self::copies::Copies;
use self::inquiries::Inquiries;
use self::mirror::Mirror;
use self::pulse::Pulse;
use self::trace::Traces;

pub(crate) struct Live {
    pub(crate) hub: HubReader,
    pub(crate) mirror: Arc<Mirror>,
    pub(crate) pulse: Pulse,
    pub(crate) traces: Arc<Traces>,
    copies: Copies,
    inquiries: Inquiries,
}

impl Live {
    /// `namespace` is what a caller sees who may not see them all.
    pub(crate) async fn start(hub: HubReader, namespace: &str) -> anyhow::Result<Arc<Self>> {
        let traces = Arc::<Traces>::default();
        let mirror = Arc::new(Mirror::start(&hub, namespace, traces.clone()).await?);
        let pulse = Pulse::start(hub.client.clone(), mirror.clone(), traces.clone());
        Ok(Arc::new(Self {
            hub,
            mirror,
            pulse,
            traces,
            copies: Copies::default(),
            inquiries: Inquiries::default(),
        }))
    }
}
