//! Every provider as one type. The controller is generic over its provider, and each compiled copy
//! of it adds to the memory of the one that runs.

use std::collections::BTreeMap;

use dovetail_api::{LabelRules, NodeClaim};
#[cfg(feature = "aws")]
use dovetail_aws::provider::Ec2Provider;
use dovetail_cloud::{
    Catalog, ClassKind, ClassState, CloudError, Drift, Instance, LaunchError, Notice, Provider,
    RepairPolicy,
};
use dovetail_sim::SimProvider;
use dovetail_solver::InstanceType;
use futures::{Stream, StreamExt};

use super::price_list::PriceList;

pub enum AnyProvider {
    #[cfg(feature = "aws")]
    Ec2(Ec2Provider),
    Sim(SimProvider),
    PriceList(PriceList),
}

macro_rules! forward {
    ($any:expr, $inner:ident => $call:expr) => {
        match $any {
            #[cfg(feature = "aws")]
            AnyProvider::Ec2($inner) => $call,
            AnyProvider::Sim($inner) => $call,
            AnyProvider::PriceList($inner) => $call,
        }
    };
}

// A method left to its default would hide the provider's own.
#[deny(clippy::missing_trait_methods)]
impl Provider for AnyProvider {
    fn class_kind(&self) -> ClassKind {
        forward!(self, inner => inner.class_kind())
    }

    fn label_rules(&self) -> LabelRules {
        forward!(self, inner => inner.label_rules())
    }

    async fn class_state(&self, class: &str) -> ClassState {
        forward!(self, inner => inner.class_state(class).await)
    }

    async fn catalog(&self, class: &str) -> Result<Catalog, CloudError> {
        forward!(self, inner => inner.catalog(class).await)
    }

    async fn launch(&self, claim: &NodeClaim) -> Result<Instance, LaunchError> {
        forward!(self, inner => inner.launch(claim).await)
    }

    async fn launch_among(
        &self,
        claim: &NodeClaim,
        instance_types: &[InstanceType],
    ) -> Result<Instance, LaunchError> {
        forward!(self, inner => inner.launch_among(claim, instance_types).await)
    }

    async fn get(&self, provider_id: &str) -> Result<Option<Instance>, CloudError> {
        forward!(self, inner => inner.get(provider_id).await)
    }

    async fn list(&self) -> Result<Vec<Instance>, CloudError> {
        forward!(self, inner => inner.list().await)
    }

    async fn terminate(&self, provider_id: &str) -> Result<(), CloudError> {
        forward!(self, inner => inner.terminate(provider_id).await)
    }

    async fn registered(&self, claim: &NodeClaim) -> Result<BTreeMap<String, String>, CloudError> {
        forward!(self, inner => inner.registered(claim).await)
    }

    async fn drift(&self, claim: &NodeClaim, class: &str) -> Result<Option<Drift>, CloudError> {
        forward!(self, inner => inner.drift(claim, class).await)
    }

    fn class_revision(&self, class: &str) -> u64 {
        forward!(self, inner => inner.class_revision(class))
    }

    fn class_generation(&self, class: &str) -> Option<i64> {
        forward!(self, inner => inner.class_generation(class))
    }

    fn repair_policies(&self) -> Vec<RepairPolicy> {
        forward!(self, inner => inner.repair_policies())
    }

    fn notices(&self) -> impl Stream<Item = Notice> + Send {
        forward!(self, inner => inner.notices().boxed())
    }

    async fn run(&self) {
        forward!(self, inner => Provider::run(inner).await)
    }
}
