//! Reading a collection, page by page.

use http::{Request, header};
use kube::client::Body;
use kube::core::ListMeta;
use serde::Deserialize;

use crate::client::remote::escaped;
use crate::client::reply::Patience;
use crate::{Error, RawObject, Remote, WatchEvent, WatchFilter};

/// A page is held whole, so this sets the peak of memory at a start.
const PAGE_SIZE: u32 = 100;

/// How much of each object is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Detail {
    Whole,
    Metadata,
}

impl Detail {
    /// The `Accept` header. Metadata comes as objects of the given kind.
    fn media(self, kind: &str) -> String {
        match self {
            Self::Whole => "application/json".into(),
            Self::Metadata => format!("application/json;as={kind};g=meta.k8s.io;v=v1"),
        }
    }
}

/// Some objects of one kind.
pub(crate) struct Selection<'a> {
    pub(crate) remote: &'a Remote,
    pub(crate) filter: &'a WatchFilter,
    pub(crate) detail: Detail,
}

#[derive(Deserialize)]
struct Page {
    kind: String,
    metadata: ListMeta,
    items: Option<Vec<RawObject>>,
}

impl Selection<'_> {
    /// Gives `observe` a `Listing` and then each object, and returns the version that they are as
    /// of. It may begin a second time.
    pub(crate) async fn list(
        &self,
        connection: Option<&kube::Client>,
        patience: Patience,
        mut observe: impl FnMut(WatchEvent),
    ) -> Result<String, Error> {
        observe(WatchEvent::Listing);
        let mut page = self.page(&format!("limit={PAGE_SIZE}"), connection, patience).await?;
        loop {
            page.items.into_iter().flatten().map(WatchEvent::Listed).for_each(&mut observe);
            let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) else {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            };
            let next = format!("limit={PAGE_SIZE}&continue={}", escaped(&token));
            page = match self.page(&next, connection, patience).await {
                // etcd has compacted away the revision that is being listed, and a second paged
                // listing could fail likewise. The token that the server offers instead would miss
                // changes. So list everything in one reply, which cannot expire.
                Err(Error::Refused { code: 410, .. }) => {
                    observe(WatchEvent::Listing);
                    self.page("limit=0", connection, patience).await?
                }
                page => page?,
            };
        }
    }

    pub(crate) fn watch_request(&self, query: &str) -> Result<Request<Vec<u8>>, Error> {
        self.request(&format!("watch=true&{query}"), "PartialObjectMetadata")
    }

    async fn page(
        &self,
        query: &str,
        connection: Option<&kube::Client>,
        patience: Patience,
    ) -> Result<Page, Error> {
        let request = self.request(query, "PartialObjectMetadataList")?.map(Body::from);
        let client = self.remote.client();
        let reply = client.exchange(connection, request, patience).await;
        let reply = client.confirm(self.remote.kind(), reply).await?;
        let page = reply.is_object().then(|| serde_json::from_slice(&reply.body)).transpose()?;
        // A `Status` would otherwise pass for a list of nothing.
        page.filter(|page: &Page| page.kind != "Status")
            .ok_or_else(|| client.intercepted(reply.status))
    }

    fn request(&self, query: &str, metadata_kind: &str) -> Result<Request<Vec<u8>>, Error> {
        let WatchFilter { namespace, labels, fields } = self.filter;
        let collection = self.remote.collection_path(namespace.as_deref().unwrap_or_default())?;
        let selectors = [("labelSelector", labels), ("fieldSelector", fields)].into_iter();
        let selectors: String = selectors
            .filter_map(|(name, text)| Some(format!("&{name}={}", escaped(text.as_ref()?))))
            .collect();
        let request = Request::get(format!("{collection}?{query}{selectors}"));
        let request = request.header(header::ACCEPT, self.detail.media(metadata_kind));
        request.body(Vec::new()).map_err(Error::setup)
    }
}
