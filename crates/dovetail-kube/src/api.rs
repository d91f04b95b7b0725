//! Calls to the API server: bounded, timed, and followed into the caches.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::core::Request;
use kube::{Client, Resource, ResourceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use crate::decoding::Decoded;
use crate::error::ApiError;

const CALLS_IN_FLIGHT: usize = 32;
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A watch that has not delivered a write by then is relisting, or the server is in trouble.
const CACHE_TIMEOUT: Duration = Duration::from_secs(10);

/// A kind of object that is known at compile time.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

/// Whole metadata would bring `managedFields`, which decoded is larger than all else together.
#[derive(Deserialize)]
struct Versioned {
    metadata: Version,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
}

/// A client, and how far the caches of its user are. Clones share both.
#[derive(Clone)]
pub struct Api {
    client: Client,
    permits: Arc<Semaphore>,
    /// For each kind that has been listed, the resource version that its cache has reached.
    cached: watch::Sender<BTreeMap<String, u64>>,
}

impl Api {
    /// With no kind cached yet.
    pub fn new(client: Client) -> Self {
        let permits = Arc::new(Semaphore::new(CALLS_IN_FLIGHT));
        Self { client, permits, cached: watch::Sender::default() }
    }

    /// The objects of a kind in all namespaces, for [`call`](Self::call).
    pub fn all<K: Kind>(&self) -> kube::Api<K> {
        kube::Api::all(self.client.clone())
    }

    /// Those of one namespace.
    pub fn within<K>(&self, namespace: &str) -> kube::Api<K>
    where
        K: Kind<Scope = k8s_openapi::NamespaceResourceScope>,
    {
        kube::Api::namespaced(self.client.clone(), namespace)
    }

    /// The pods of one namespace.
    pub fn pods(&self, namespace: &str) -> kube::Api<Pod> {
        self.within(namespace)
    }

    /// Makes a call once fewer than 32 are in flight, and waits a minute for its answer.
    pub async fn call<T>(
        &self,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        let _permit = self.permits.acquire().await;
        Ok(timeout(CALL_TIMEOUT, call).await.map_err(|_| ApiError::Timeout)??)
    }

    /// Reads from the server, for decisions that a stale cache must not make.
    pub async fn list<K: Kind>(&self, params: &ListParams) -> Result<Vec<Decoded<K>>, ApiError> {
        Ok(self.call(self.all().list(params)).await?.items)
    }

    /// The readable objects of a kind that pass a test. Only a page of the others is held at once.
    pub async fn find<K: Kind>(&self, passes: fn(&K) -> bool) -> Result<Vec<K>, ApiError> {
        let (mut found, mut params) = (Vec::new(), ListParams::default().limit(500));
        loop {
            let page = self.call(self.all::<Decoded<K>>().list(&params)).await?;
            found.extend(page.items.into_iter().filter_map(|it| it.0.ok()).filter(passes));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    /// Every object of a kind as the server has it now, decoded only as far as `T` needs.
    pub async fn list_as<K: Kind, T: DeserializeOwned>(&self) -> Result<Vec<T>, ApiError> {
        self.items(Request::new(K::url_path(&(), None)).list(&ListParams::default())).await
    }

    /// The highest resource version among some objects, as the server has them now.
    pub async fn newest<K: Kind>(&self, params: &ListParams) -> Result<u64, ApiError> {
        let request = Request::new(K::url_path(&(), None)).list_metadata(params);
        let items = self.items::<Versioned>(request).await?;
        let versions = items.iter().filter_map(|it| it.metadata.resource_version.parse().ok());
        Ok(versions.max().unwrap_or(0))
    }

    async fn items<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Vec<T>, ApiError> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        Ok(self.call(self.client.request::<List<T>>(request)).await?.items.unwrap_or_default())
    }

    /// Deletes this very object, and never a later one of the same name. It is cluster-scoped.
    pub async fn delete<K: Kind>(&self, object: &K) -> Result<(), ApiError> {
        let (api, name) = (self.all::<K>(), object.name_any());
        match self.call(api.delete(&name, &only(object.uid()))).await {
            Ok(outcome) => {
                if let Some(lingering) = outcome.left() {
                    self.await_cache::<K>(version(&lingering)).await;
                }
                Ok(())
            }
            Err(error) if error.is_stale() => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Says that the cache of a kind has reached this resource version.
    pub fn record_cached<K: Kind>(&self, version: u64) {
        self.cached.send_modify(|cached| cached.extend([(K::kind(&()).into(), version)]));
    }

    /// Waits until the cache shows a write, so that nothing is decided twice. Says if it does.
    pub async fn await_cache<K: Kind>(&self, version: u64) -> bool {
        let (kind, mut cached) = (K::kind(&()), self.cached.subscribe());
        let reached = cached.wait_for(|cached| cached.get(&*kind).is_some_and(|at| *at >= version));
        timeout(CACHE_TIMEOUT, reached).await.is_ok()
    }
}

/// Resource versions of one kind are increasing integers.
pub fn version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Confines a deletion to the object with this UID.
pub fn only(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid, resource_version: None })
}
