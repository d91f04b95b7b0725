//! Finding, tagging and terminating instances.

use aws_sdk_ec2::types as ec2;

use super::{Aws, filters, text, timestamp, write_tags};
use crate::provider::rules::failure::{Failure, optional};
use crate::provider::rules::interruption::Health;
use crate::provider::rules::machine::{Machine, Purchase};
use crate::provider::rules::selectors::Filter;
use crate::provider::rules::tags::Tags;

impl Aws {
    pub async fn machines(&self, query: &[Filter]) -> Result<Vec<Machine>, Failure> {
        let request = self.ec2.describe_instances().set_filters(filters(query)).max_results(1000);
        let send = |token| request.clone().set_next_token(token).send();
        self.pages("DescribeInstances", send, |it| (it.reservations, it.next_token), machines).await
    }

    /// While any zone is disrupted, EC2 answers only for instances that are named like this.
    pub async fn named_machine(&self, id: &str) -> Result<Vec<Machine>, Failure> {
        let send = || self.ec2.describe_instances().instance_ids(id).send();
        let reply = optional(self.call("DescribeInstances", send).await)?;
        let groups = reply.and_then(|reply| reply.reservations).into_iter().flatten();
        Ok(groups.flat_map(machines).collect())
    }

    pub async fn terminate(&self, id: &str) -> Result<(), Failure> {
        let send = || self.ec2.terminate_instances().instance_ids(id).send();
        self.call("TerminateInstances", send).await.map(drop)
    }

    pub async fn tag(&self, id: &str, tags: &Tags) -> Result<(), Failure> {
        let send = || self.ec2.create_tags().resources(id).set_tags(write_tags(tags)).send();
        self.call("CreateTags", send).await.map(drop)
    }

    /// The health of the region's running instances that pass `query`.
    pub async fn health(&self, query: &[Filter]) -> Result<Vec<Health>, Failure> {
        let request =
            self.ec2.describe_instance_status().set_filters(filters(query)).max_results(1000);
        let send = |token| request.clone().set_next_token(token).send();
        self.pages(
            "DescribeInstanceStatus",
            send,
            |it| (it.instance_statuses, it.next_token),
            health,
        )
        .await
    }
}

fn machines(group: ec2::Reservation) -> impl Iterator<Item = Machine> {
    group.instances.into_iter().flatten().filter_map(machine)
}

fn machine(instance: ec2::Instance) -> Option<Machine> {
    let placement = instance.placement?;
    let tags = instance.tags.into_iter().flatten();
    let profile = instance.iam_instance_profile.and_then(|profile| profile.arn);
    let groups = instance.security_groups.into_iter().flatten();
    // An instance that merely fell into an open reservation was bought on demand.
    let preference = instance.capacity_reservation_specification;
    let is_reserved = preference.and_then(|it| it.capacity_reservation_preference)
        == Some(ec2::CapacityReservationPreference::CapacityReservationsOnly);
    Some(Machine {
        id: instance.instance_id?,
        state: text(instance.state?.name?),
        launched_at: timestamp(instance.launch_time?)?,
        tags: tags.filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default()))).collect(),
        instance_profile: profile.and_then(|arn| arn.rsplit('/').next().map(str::to_owned)),
        image_id: instance.image_id,
        subnet: instance.subnet_id,
        security_groups: groups.filter_map(|group| group.group_id).collect(),
        purchase: Purchase {
            instance_type: text(instance.instance_type?),
            zone: placement.availability_zone?,
            is_spot: instance.instance_lifecycle == Some(ec2::InstanceLifecycleType::Spot),
            is_dedicated: placement.tenancy == Some(ec2::Tenancy::Dedicated),
            reservation_id: instance.capacity_reservation_id.filter(|_| is_reserved),
            partition: placement.partition_number,
        },
    })
}

fn health(status: ec2::InstanceStatus) -> Option<Health> {
    let checks = [status.instance_status, status.system_status].into_iter().flatten();
    let failing = checks
        .flat_map(|summary| summary.details.unwrap_or_default())
        .filter(|check| check.status == Some(ec2::StatusType::Failed));
    let events = status.events.into_iter().flatten();
    Some(Health {
        instance_id: status.instance_id?,
        impaired_since: failing.filter_map(|check| timestamp(check.impaired_since?)).min(),
        events: events
            .filter_map(|event| Some((text(event.code?), event.description.unwrap_or_default())))
            .collect(),
    })
}
