//! The things that a class selects.

use aws_sdk_ec2::types as ec2;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Aws, count, filters, text, timestamp};
use crate::node_class::{
    CapacityReservation, InstanceMatchCriteria, PlacementGroupSelector, ReservationState,
    ReservationType, SecurityGroup, Subnet,
};
use crate::provider::rules::failure::{Failure, optional};
use crate::provider::rules::images::Image;
use crate::provider::rules::offers::PlacementGroup;
use crate::provider::rules::selectors::Filter;

impl Aws {
    /// Subnets, each with its number of free addresses.
    pub async fn subnets(&self, query: &[Filter]) -> Result<Vec<(Subnet, u32)>, Failure> {
        let request = self.ec2.describe_subnets().set_filters(filters(query)).max_results(1000);
        let send = |token| request.clone().set_next_token(token).send();
        let read = |it: ec2::Subnet| {
            let subnet = Subnet {
                id: it.subnet_id?,
                zone: it.availability_zone?,
                zone_id: it.availability_zone_id,
            };
            Some((subnet, count(it.available_ip_address_count)))
        };
        self.pages("DescribeSubnets", send, |page| (page.subnets, page.next_token), read).await
    }

    pub async fn security_groups(&self, query: &[Filter]) -> Result<Vec<SecurityGroup>, Failure> {
        let request =
            self.ec2.describe_security_groups().set_filters(filters(query)).max_results(1000);
        let send = |token| request.clone().set_next_token(token).send();
        let read =
            |it: ec2::SecurityGroup| Some(SecurityGroup { id: it.group_id?, name: it.group_name });
        self.pages("DescribeSecurityGroups", send, |it| (it.security_groups, it.next_token), read)
            .await
    }

    /// Available images, deprecated ones too. With no `owners`, anyone's.
    pub async fn images(&self, owners: &[String], query: &[Filter]) -> Result<Vec<Image>, Failure> {
        let query = [query, &[Filter::new("state", ["available"])]].concat();
        let request = self.ec2.describe_images().set_filters(filters(&query)).max_results(1000);
        let request = request
            .include_deprecated(true)
            .set_owners((!owners.is_empty()).then(|| owners.to_vec()));
        let send = |token| request.clone().set_next_token(token).send();
        let read = |it: ec2::Image| {
            Some(Image {
                id: it.image_id?,
                name: it.name,
                architecture: text(it.architecture?),
                created_at: it.creation_date.and_then(|date| date.parse().ok()),
                deprecated_at: it.deprecation_time.and_then(|date| date.parse().ok()),
            })
        };
        self.pages("DescribeImages", send, |page| (page.images, page.next_token), read).await
    }

    /// Reservations, each with its number of free slots.
    pub async fn reservations(
        &self,
        id: Option<&str>,
        query: &[Filter],
    ) -> Result<Vec<(CapacityReservation, u32)>, Failure> {
        let request = self.ec2.describe_capacity_reservations().set_filters(filters(query));
        let request = match id {
            Some(id) => request.capacity_reservation_ids(id),
            None => request.max_results(1000),
        };
        let send = |token| request.clone().set_next_token(token).send();
        let found = self.pages(
            "DescribeCapacityReservations",
            send,
            |page| (page.capacity_reservations, page.next_token),
            reservation,
        );
        Ok(optional(found.await)?.unwrap_or_default())
    }

    pub async fn placement_group(
        &self,
        selector: &PlacementGroupSelector,
    ) -> Result<Option<PlacementGroup>, Failure> {
        let request = self.ec2.describe_placement_groups();
        let request = match (&selector.id, &selector.name) {
            (Some(id), _) => request.group_ids(id),
            (None, Some(name)) => request.group_names(name),
            (None, None) => return Ok(None),
        };
        let reply =
            optional(self.call("DescribePlacementGroups", || request.clone().send()).await)?;
        let groups = reply.and_then(|reply| reply.placement_groups).into_iter().flatten();
        Ok(groups.filter(|it| it.state == Some(ec2::PlacementGroupState::Available)).find_map(
            |it| {
                let is_partitioned = it.strategy == Some(ec2::PlacementStrategy::Partition);
                let partitions = it.partition_count.filter(|_| is_partitioned).unwrap_or(0);
                Some(PlacementGroup { id: it.group_id?, strategy: text(it.strategy?), partitions })
            },
        ))
    }
}

fn reservation(found: ec2::CapacityReservation) -> Option<(CapacityReservation, u32)> {
    let reservation = CapacityReservation {
        id: found.capacity_reservation_id?,
        availability_zone: found.availability_zone?,
        instance_type: found.instance_type?,
        owner_id: found.owner_id?,
        instance_match_criteria: match found.instance_match_criteria? {
            ec2::InstanceMatchCriteria::Open => InstanceMatchCriteria::Open,
            _ => InstanceMatchCriteria::Targeted,
        },
        reservation_type: match found.reservation_type {
            Some(ec2::CapacityReservationType::CapacityBlock) => ReservationType::CapacityBlock,
            _ => ReservationType::Default,
        },
        interruptible: found.interruptible,
        state: ReservationState::Active,
        end_time: found.end_date.and_then(timestamp).map(Time),
    };
    Some((reservation, count(found.available_instance_count)))
}
