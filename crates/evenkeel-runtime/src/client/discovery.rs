//! What a server serves.
//!
//! For what it does not serve, an API server answers with a 404 that has no `Status`, just as a
//! proxy without a route does. So that is believed only if the server's index agrees.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroupList, APIResource, APIResourceList, APIVersions,
};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::client::remote::version_path;
use crate::client::reply::Patience;
use crate::{Client, Error, ServedKind};

/// A server's pages disagree for a moment when a CRD comes or goes.
const SETTLING: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

impl Client {
    /// Succeeds if what answers within `timeout` is an API server, and it takes our credentials.
    pub async fn greet(&self, timeout: Duration) -> Result<(), Error> {
        self.page::<APIVersions>("/api", Patience::of(timeout)).await.map(drop)
    }

    /// Every `apiVersion` that is served.
    pub async fn api_versions(&self) -> Result<Vec<String>, Error> {
        let (core, named) = tokio::try_join!(
            self.page::<APIVersions>("/api", Patience::USUAL),
            self.page::<APIGroupList>("/apis", Patience::USUAL),
        )?;
        let versions = named.groups.into_iter().flat_map(|group| group.versions);
        Ok(core.versions.into_iter().chain(versions.map(|it| it.group_version)).collect())
    }

    /// The resources of a group and version, without subresources. `None` if it is not served.
    pub async fn resources(&self, api_version: &str) -> Result<Option<Vec<APIResource>>, Error> {
        let (path, mut pauses) = (version_path(api_version)?, SETTLING.into_iter());
        loop {
            match self.page::<APIResourceList>(&path, Patience::USUAL).await {
                Ok(mut served) => {
                    served.resources.retain(|resource| !resource.name.contains('/'));
                    return Ok(Some(served.resources));
                }
                Err(error) if error.is_not_found() => return Ok(None),
                Err(error) if error.is_bare_not_found() => {
                    if !self.api_versions().await?.iter().any(|served| served == api_version) {
                        return Ok(None);
                    }
                    sleep(pauses.next().ok_or(error)?).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Asks the server how it serves a kind. `None` means that it does not, or cannot watch it.
    pub async fn discover(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<ServedKind>, Error> {
        let found = self.resources(api_version).await?.into_iter().flatten().find(|resource| {
            resource.kind == kind && resource.verbs.iter().any(|verb| verb == "watch")
        });
        Ok(found.map(|found| ServedKind::new(api_version, kind, &found.name, found.namespaced)))
    }

    /// Turns a bare 404 about `kind` into "not found", if the server does not serve that kind.
    pub(crate) async fn confirm<T>(
        &self,
        kind: &ServedKind,
        outcome: Result<T, Error>,
    ) -> Result<T, Error> {
        if !outcome.as_ref().is_err_and(Error::is_bare_not_found) {
            return outcome;
        }
        let (api_version, plural) = (&kind.resource.api_version, &kind.resource.plural);
        let mut pauses = SETTLING.into_iter();
        while self.resources(api_version).await?.iter().flatten().any(|it| it.name == *plural) {
            let Some(pause) = pauses.next() else { return outcome };
            sleep(pause).await;
        }
        let message = format!("the server does not serve {plural} in {api_version}");
        Err(Error::Refused { code: 404, reason: "NotFound".into(), message })
    }

    async fn page<T>(&self, path: &str, patience: Patience) -> Result<T, Error>
    where
        T: k8s_openapi::Resource + DeserializeOwned,
    {
        let reply = self.get(path, patience).await?;
        reply.of_kind(T::KIND).ok_or_else(|| self.intercepted(reply.status))
    }
}
