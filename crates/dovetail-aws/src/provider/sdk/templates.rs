//! Launch templates.

use aws_sdk_ec2::types as ec2;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Aws, filters, tag_resources, write_tags};
use crate::node_class::{BlockDevice, BlockDeviceMapping};
use crate::provider::rules::failure::{Failure, optional};
use crate::provider::rules::selectors::Filter;
use crate::provider::rules::shortlist::Market;
use crate::provider::rules::template::{Interface, Template};

impl Aws {
    /// Creates a template, unless one of its name exists.
    pub async fn create_template(&self, template: &Template) -> Result<(), Failure> {
        let request = self
            .ec2
            .create_launch_template()
            .launch_template_name(template.name())
            .launch_template_data(data(template, &self.region))
            .set_tag_specifications(tag_resources(&["launch-template"], &template.tags));
        match self.call("CreateLaunchTemplate", || request.clone().send()).await {
            Err(failure) if !failure.is_duplicate() => Err(failure),
            _ => Ok(()),
        }
    }

    pub async fn template_names(&self, query: &[Filter]) -> Result<Vec<String>, Failure> {
        let request =
            self.ec2.describe_launch_templates().set_filters(filters(query)).max_results(200);
        let send = |token| request.clone().set_next_token(token).send();
        let read = |it: ec2::LaunchTemplate| it.launch_template_name;
        self.pages("DescribeLaunchTemplates", send, |it| (it.launch_templates, it.next_token), read)
            .await
    }

    pub async fn delete_template(&self, name: &str) -> Result<(), Failure> {
        let send = || self.ec2.delete_launch_template().launch_template_name(name).send();
        optional(self.call("DeleteLaunchTemplate", send).await).map(drop)
    }
}

fn data(template: &Template, region: &str) -> ec2::RequestLaunchTemplateData {
    let profile = ec2::LaunchTemplateIamInstanceProfileSpecificationRequest::builder();
    let monitoring = ec2::LaunchTemplatesMonitoringRequest::builder();
    let enclaves = ec2::LaunchTemplateEnclaveOptionsRequest::builder();
    let cpu = template.nested_virtualization.map(|switch| {
        ec2::LaunchTemplateCpuOptionsRequest::builder()
            .nested_virtualization(switch.as_str().into())
            .build()
    });
    let placement = ec2::LaunchTemplatePlacementRequest::builder()
        .tenancy(template.variation.tenancy.into())
        .set_group_id(template.placement_group.clone())
        .set_partition_number(template.variation.partition);
    let market_type = match template.market {
        Market::CapacityBlock => Some(ec2::MarketType::CapacityBlock),
        Market::InterruptibleReservation => Some(ec2::MarketType::InterruptibleCapacityReservation),
        _ => None,
    };
    let market = market_type.map(|market_type| {
        ec2::LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(market_type).build()
    });
    let spot_request = (template.market == Market::Spot).then_some("spot-instances-request");
    let tagged = spot_request.into_iter().chain(["network-interface"]).map(|resource_type| {
        ec2::LaunchTemplateTagSpecificationRequest::builder()
            .resource_type(resource_type.into())
            .set_tags(write_tags(&template.tags))
            .build()
    });
    let disks = template.disks.iter().map(disk).collect::<Vec<_>>();

    ec2::RequestLaunchTemplateData::builder()
        .image_id(&template.variation.image)
        .iam_instance_profile(profile.name(&template.instance_profile).build())
        .user_data(BASE64_STANDARD.encode(&template.user_data))
        .set_block_device_mappings((!disks.is_empty()).then_some(disks))
        .set_network_interfaces(Some(
            template.interfaces.iter().map(|it| interface(it, template)).collect(),
        ))
        .metadata_options(metadata(template, region))
        .monitoring(monitoring.enabled(template.detailed_monitoring).build())
        .enclave_options(enclaves.enabled(template.enclaves).build())
        .set_cpu_options(cpu)
        .placement(placement.build())
        .capacity_reservation_specification(reservation(template))
        .set_instance_market_options(market)
        .set_tag_specifications(Some(tagged.collect()))
        .build()
}

/// With no reservation, an instance must not fall into an open one that its class did not select.
fn reservation(template: &Template) -> ec2::LaunchTemplateCapacityReservationSpecificationRequest {
    let request = ec2::LaunchTemplateCapacityReservationSpecificationRequest::builder();
    let request = match &template.variation.reservation_id {
        Some(id) => request
            .capacity_reservation_preference(
                ec2::CapacityReservationPreference::CapacityReservationsOnly,
            )
            .capacity_reservation_target(
                ec2::CapacityReservationTarget::builder().capacity_reservation_id(id).build(),
            ),
        None if template.open_reservations => {
            request.capacity_reservation_preference(ec2::CapacityReservationPreference::Open)
        }
        None => request.capacity_reservation_preference(ec2::CapacityReservationPreference::None),
    };
    request.build()
}

fn metadata(
    template: &Template,
    region: &str,
) -> ec2::LaunchTemplateInstanceMetadataOptionsRequest {
    let options = &template.metadata;
    // The isolated partitions refuse the field outright.
    let ipv6 = (!region.contains("-iso")).then(|| options.http_protocol_ipv6.as_str().into());
    ec2::LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_endpoint(options.http_endpoint.as_str().into())
        .set_http_protocol_ipv6(ipv6)
        .http_put_response_hop_limit(narrow(options.http_put_response_hop_limit))
        .http_tokens(options.http_tokens.as_str().into())
        .instance_metadata_tags(ec2::LaunchTemplateInstanceMetadataTagsState::Disabled)
        .build()
}

fn disk(mapping: &BlockDeviceMapping) -> ec2::LaunchTemplateBlockDeviceMappingRequest {
    let volume = |ebs: &BlockDevice| {
        ec2::LaunchTemplateEbsBlockDeviceRequest::builder()
            .set_delete_on_termination(ebs.delete_on_termination)
            .set_encrypted(ebs.encrypted)
            .set_iops(ebs.iops.map(narrow))
            .set_kms_key_id(ebs.kms_key_id.clone())
            .set_snapshot_id(ebs.snapshot_id.clone())
            .set_throughput(ebs.throughput.map(narrow))
            .set_volume_initialization_rate(ebs.volume_initialization_rate)
            .set_volume_size(ebs.volume_size.as_ref().map(|size| narrow(size.whole_gib())))
            .set_volume_type(ebs.volume_type.map(|kind| kind.as_str().into()))
            .build()
    };
    ec2::LaunchTemplateBlockDeviceMappingRequest::builder()
        .set_device_name(mapping.device_name.clone())
        .set_ebs(mapping.ebs.as_ref().map(volume))
        .build()
}

fn interface(
    interface: &Interface,
    template: &Template,
) -> ec2::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
    let request = ec2::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
        .network_card_index(interface.card)
        .device_index(interface.device)
        .interface_type(interface.kind)
        .set_groups(Some(template.security_groups.clone()));
    if interface.kind == "efa-only" {
        return request.build();
    }
    let tracking = template.connection_tracking.as_ref().map(|tracking| {
        ec2::ConnectionTrackingSpecificationRequest::builder()
            .set_tcp_established_timeout(tracking.tcp_established_timeout)
            .set_udp_stream_timeout(tracking.udp_stream_timeout)
            .set_udp_timeout(tracking.udp_timeout)
            .build()
    });
    let request = if template.ipv6 {
        request
            .primary_ipv6(true)
            .ipv6_address_count(1)
            .set_ipv6_prefix_count(template.prefix_count)
    } else {
        request.set_ipv4_prefix_count(template.prefix_count)
    };
    request
        .set_associate_public_ip_address(template.public_address)
        .set_connection_tracking_specification(tracking)
        .build()
}

/// A number too large to send becomes one that EC2 refuses, rather than wrapping to one it takes.
fn narrow(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
