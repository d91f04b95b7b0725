//! Whether taking a cluster over from Karpenter would replace any node.

mod findings;

use std::collections::BTreeMap;

use dovetail_api::{NodeClaim, NodePool};
use dovetail_cloud::{Catalog, Provider};
use dovetail_planner::nodeclaim;
use futures::future::join_all;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

pub use self::findings::Findings;
use self::findings::about;
use crate::Ec2NodeClass;
use crate::node_class::StoredClass;
use crate::provider::Ec2Provider;

/// A cluster's pools, classes and claims, each judged as the controller would judge it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TakeoverCheck {
    /// Where Dovetail and Karpenter differ.
    pub findings: Findings,
    /// The pools that use an EC2NodeClass, by name, as Dovetail would store them.
    pub pools: BTreeMap<String, NodePool>,
    /// How many claims use an EC2NodeClass.
    pub claims: usize,
    /// What each pool could launch, at the account's prices.
    pub catalogs: BTreeMap<String, Catalog>,
    classes: BTreeMap<String, Ec2NodeClass>,
}

/// Why the cluster's objects of one kind could not be listed.
#[derive(Debug, thiserror::Error)]
#[error("cannot list {plural}")]
pub struct ListError {
    plural: String,
    source: Box<kube::Error>,
}

impl TakeoverCheck {
    /// Reads the cluster and AWS. It writes nothing if the provider's settings are read-only.
    ///
    /// `allows_static` is whether the `StaticCapacity` gate is on.
    pub async fn run(
        client: &Client,
        provider: &Ec2Provider,
        allows_static: bool,
    ) -> Result<Self, ListError> {
        let mut check = Self::default();
        for stored in list::<StoredClass>(client).await? {
            match &stored.class {
                Ok(class) => {
                    let preview = provider.preview(class).await;
                    check.findings.check_class(class, &preview);
                    check.classes.insert(class.name_any(), preview);
                }
                Err(problem) => check.findings.blockers.push(about(&stored, problem)),
            }
        }

        for stored in check.readable::<NodePool>(client).await? {
            let class = stored.spec.as_ref().map(|spec| &spec.template.spec.node_class_ref);
            if let Some(class) = class.filter(|class| provider.class_kind().matches(class)) {
                let class = check.classes.get(&class.name);
                let catalog = class.and_then(|class| provider.catalog_of(class).ok());
                check.catalogs.extend(catalog.map(|catalog| (stored.name_any(), catalog)));
                let pool = check.findings.check_pool(&stored, allows_static);
                check.pools.insert(stored.name_any(), pool);
            }
        }

        let mut claims = check.readable::<NodeClaim>(client).await?;
        claims.retain(|claim| provider.class_kind().matches(&claim.spec.node_class_ref));
        check.check_claims(&claims, provider).await;
        Ok(check)
    }

    async fn check_claims(&mut self, claims: &[NodeClaim], provider: &Ec2Provider) {
        self.claims = claims.len();
        for claim in claims.iter().filter(|claim| claim.metadata.deletion_timestamp.is_none()) {
            if claim.provider_id().is_none() {
                let text = "is being launched, and would be launched again; wait for it";
                self.findings.blockers.push(about(claim, text));
            }
        }
        let verdicts =
            claims.iter().filter(|claim| nodeclaim::can_drift(claim)).filter_map(|claim| {
                let pool = self.pools.get(claim.pool_name()?)?;
                let class =
                    self.classes.get(&pool.spec.as_ref()?.template.spec.node_class_ref.name)?;
                Some(async move {
                    match nodeclaim::pool_drift(claim, pool) {
                        Some(drift) => (claim, Ok(Some(drift))),
                        None => (claim, provider.drift_from(claim, class).await),
                    }
                })
            });
        for (claim, verdict) in join_all(verdicts).await {
            self.findings.check_claim(claim, verdict);
        }
    }

    async fn readable<K>(&mut self, client: &Client) -> Result<Vec<K>, ListError>
    where
        K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned,
    {
        let mut objects = Vec::new();
        for stored in list::<DeserializeGuard<K>>(client).await? {
            match &stored.0 {
                Ok(object) => objects.push(object.clone()),
                Err(invalid) => self.findings.blockers.push(about(&stored, &invalid.error)),
            }
        }
        Ok(objects)
    }
}

async fn list<K>(client: &Client) -> Result<Vec<K>, ListError>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned,
{
    let all = Api::<K>::all(client.clone()).list(&ListParams::default()).await;
    let failed = |error| ListError { plural: K::plural(&()).into(), source: Box::new(error) };
    Ok(all.map_err(failed)?.items)
}
