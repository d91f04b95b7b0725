//! Reading a cluster's pools, classes and claims, and judging each as the controller would.

use std::collections::BTreeMap;

use anyhow::Context;
use dovetail_api::{NodeClaim, NodePool};
use dovetail_aws::Ec2NodeClass;
use dovetail_aws::node_class::StoredClass;
use dovetail_aws::provider::Ec2Provider;
use dovetail_cloud::{Catalog, Provider};
use dovetail_controller::Gate;
use dovetail_planner::nodeclaim;
use futures::future::join_all;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::findings::{Findings, about};
use crate::features::Features;

#[derive(Default)]
pub struct Survey {
    pub findings: Findings,
    /// By name, as Dovetail would store them.
    pub pools: BTreeMap<String, NodePool>,
    pub classes: BTreeMap<String, Ec2NodeClass>,
    pub claims: usize,
    /// What each pool could launch, at the account's prices.
    pub catalogs: BTreeMap<String, Catalog>,
}

impl Survey {
    pub async fn take(
        client: &Client,
        provider: &Ec2Provider,
        features: &Features,
    ) -> anyhow::Result<Self> {
        let mut survey = Self::default();
        for stored in list::<StoredClass>(client).await? {
            match &stored.class {
                Ok(class) => {
                    let preview = provider.preview(class).await;
                    survey.findings.check_class(class, &preview);
                    survey.classes.insert(class.name_any(), preview);
                }
                Err(problem) => survey.findings.blockers.push(about(&stored, problem)),
            }
        }

        for stored in survey.readable::<NodePool>(client).await? {
            let class = stored.spec.as_ref().map(|spec| &spec.template.spec.node_class_ref);
            if let Some(class) = class.filter(|class| provider.class_kind().matches(class)) {
                let class = survey.classes.get(&class.name);
                let catalog = class.and_then(|class| provider.catalog_of(class).ok());
                survey.catalogs.extend(catalog.map(|catalog| (stored.name_any(), catalog)));
                let pool = survey.findings.check_pool(&stored, features.has(Gate::StaticCapacity));
                survey.pools.insert(stored.name_any(), pool);
            }
        }

        let mut claims = survey.readable::<NodeClaim>(client).await?;
        claims.retain(|claim| provider.class_kind().matches(&claim.spec.node_class_ref));
        survey.check_claims(&claims, provider).await;
        Ok(survey)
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

    async fn readable<K>(&mut self, client: &Client) -> anyhow::Result<Vec<K>>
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

async fn list<K>(client: &Client) -> anyhow::Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned,
{
    let all = Api::<K>::all(client.clone()).list(&ListParams::default()).await;
    Ok(all.with_context(|| format!("cannot list {}", K::plural(&())))?.items)
}
