//! Resolving a class's selectors into its status.

use std::cmp::Reverse;

use futures::future::try_join_all;
use jiff::Timestamp;
use kube::ResourceExt;

use crate::conditions::{
    AMIS_READY, CAPACITY_RESERVATIONS_READY, INSTANCE_PROFILE_READY, PLACEMENT_GROUP_READY,
    SECURITY_GROUPS_READY, SUBNETS_READY,
};
use crate::node_class::{CapacityReservation, SecurityGroup, Subnet};
use crate::provider::rules::status::{Problem, record};
use crate::provider::rules::{reservations, selectors};
use crate::provider::{Shared, locked};
use crate::tenancy::asks_for_dedicated;
use crate::{CLASS_HASH_VERSION, Ec2NodeClass, Ec2NodeClassSpec, annotations};

/// Stores what was found. A "no" empties the field, and no answer leaves it as it was.
fn store<T: Default>(field: &mut T, found: Result<T, Problem>) -> Result<(), Problem> {
    if let Err(Problem::No(..)) = found {
        *field = T::default();
    }
    found.map(|found| *field = found)
}

/// Fails if the terms in `field` found nothing.
pub fn some<T>(found: Vec<T>, reason: &'static str, field: &str) -> Result<Vec<T>, Problem> {
    if found.is_empty() {
        Err(Problem::No(reason, format!("spec.{field} matches nothing")))
    } else {
        Ok(found)
    }
}

/// What resolving a class does about its instance profile.
#[derive(Clone, Copy)]
pub enum Profile {
    /// Creates it if need be.
    Ensure,
    /// Leaves it, and its condition, as they are.
    Keep,
}

impl Shared {
    pub(in crate::provider) async fn preview(&self, class: &Ec2NodeClass) -> Ec2NodeClass {
        let mut resolved = self.resolve(class, Profile::Keep).await;
        resolved.annotations_mut().extend([
            (annotations::CLASS_HASH.into(), self.cluster().hash_of(class)),
            (annotations::CLASS_HASH_VERSION.into(), CLASS_HASH_VERSION.into()),
        ]);
        resolved
    }

    /// The class with its status and every condition but validation brought up to date.
    pub(super) async fn resolve(&self, class: &Ec2NodeClass, profile: Profile) -> Ec2NodeClass {
        let spec = &class.spec.clone().unwrap_or_default();
        let name = class.name_any();
        let mut resolved = class.clone();
        let status = resolved.status_mut();
        let profile = async {
            match profile {
                Profile::Ensure => {
                    Some(self.find_profile(class, spec, status.instance_profile.as_deref()).await)
                }
                Profile::Keep => None,
            }
        };
        let (subnets, groups, amis, reservations, profile, placement, ()) = tokio::join!(
            self.find_subnets(spec),
            self.find_security_groups(spec),
            self.find_images(spec, &status.amis),
            self.find_reservations(spec),
            profile,
            self.find_placement_group(&name, spec),
            self.find_tenancy(&name),
        );
        let outcomes = [
            (SUBNETS_READY, store(&mut status.subnets, subnets)),
            (SECURITY_GROUPS_READY, store(&mut status.security_groups, groups)),
            (AMIS_READY, store(&mut status.amis, amis)),
            (CAPACITY_RESERVATIONS_READY, store(&mut status.capacity_reservations, reservations)),
            (PLACEMENT_GROUP_READY, placement),
        ];
        let profile = profile.map(|found| {
            (INSTANCE_PROFILE_READY, store(&mut status.instance_profile, found.map(Some)))
        });
        for (condition, outcome) in outcomes.into_iter().chain(profile) {
            if let Err(Problem::Unanswered(error)) = &outcome {
                tracing::warn!(class = name, condition, %error, "could not resolve part of a class");
            }
            record(&mut resolved, condition, outcome, Timestamp::now());
        }
        resolved
    }

    async fn find_subnets(&self, spec: &Ec2NodeClassSpec) -> Result<Vec<Subnet>, Problem> {
        let queries: Vec<_> =
            spec.subnet_selector_terms.iter().filter_map(selectors::subnets).collect();
        let mut found =
            try_join_all(queries.iter().map(|query| self.aws.subnets(query))).await?.concat();
        found.sort_by(|a, b| a.0.id.cmp(&b.0.id));
        found.dedup_by(|a, b| a.0.id == b.0.id);
        found.sort_by_key(|(_, free)| Reverse(*free));
        for (subnet, free) in &found {
            locked(&self.region).ledger.observe(&subnet.id, *free);
        }
        some(
            found.into_iter().map(|(subnet, _)| subnet).collect(),
            "SubnetsNotFound",
            "subnetSelectorTerms",
        )
    }

    async fn find_security_groups(
        &self,
        spec: &Ec2NodeClassSpec,
    ) -> Result<Vec<SecurityGroup>, Problem> {
        let terms = spec.security_group_selector_terms.iter();
        let queries: Vec<_> = terms.filter_map(selectors::security_groups).collect();
        let mut found = try_join_all(queries.iter().map(|query| self.aws.security_groups(query)))
            .await?
            .concat();
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup();
        some(found, "SecurityGroupsNotFound", "securityGroupSelectorTerms")
    }

    async fn find_reservations(
        &self,
        spec: &Ec2NodeClassSpec,
    ) -> Result<Vec<CapacityReservation>, Problem> {
        let mut found = Vec::new();
        let terms = spec.capacity_reservation_selector_terms.iter().flatten();
        for term in terms.filter(|_| self.settings.reserved_capacity) {
            let Some((id, query)) = selectors::reservations(term) else { continue };
            for (mut reservation, free) in self.aws.reservations(id, &query).await? {
                locked(&self.region).ledger.observe(&reservation.id, free);
                reservation.state = reservations::state(&reservation, Timestamp::now());
                found.push(reservation);
            }
        }
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| a.id == b.id);
        Ok(found)
    }

    async fn find_tenancy(&self, class: &str) {
        match self.pools_of(Some(class)).await {
            Ok(pools) => {
                let classes = &mut locked(&self.region).dedicated_classes;
                classes.remove(class);
                classes.extend(pools.iter().any(asks_for_dedicated).then(|| class.into()));
            }
            Err(error) => tracing::warn!(class, %error, "could not list a class's pools"),
        }
    }

    async fn find_placement_group(
        &self,
        class: &str,
        spec: &Ec2NodeClassSpec,
    ) -> Result<(), Problem> {
        let Some(selector) = &spec.placement_group_selector else {
            locked(&self.region).placement_groups.remove(class);
            return Ok(());
        };
        let group = self.aws.placement_group(selector).await?.ok_or_else(|| {
            let named = selectors::placement_group(selector);
            Problem::No(
                "PlacementGroupNotFound",
                format!("no placement group {named} is available"),
            )
        })?;
        locked(&self.region).placement_groups.insert(class.into(), group);
        Ok(())
    }
}
