//! Instance types, and the zones that sell them.

use aws_sdk_ec2::types as ec2;

use super::{Aws, count, filters, text};
use crate::provider::rules::failure::Failure;
use crate::provider::rules::offers::Listing;
use crate::provider::rules::selectors::Filter;
use crate::sizing::{Device, InstanceFacts};

impl Aws {
    pub async fn instance_types(&self) -> Result<Vec<Listing>, Failure> {
        let query = [
            Filter::new("supported-virtualization-type", ["hvm"]),
            Filter::new("processor-info.supported-architecture", ["x86_64", "arm64"]),
        ];
        let request =
            self.ec2.describe_instance_types().set_filters(filters(&query)).max_results(100);
        let send = |token| request.clone().set_next_token(token).send();
        self.pages("DescribeInstanceTypes", send, |it| (it.instance_types, it.next_token), listing)
            .await
    }

    /// Pairs of a type and a zone that sells it.
    pub async fn zone_offerings(&self) -> Result<Vec<(String, String)>, Failure> {
        let request = self.ec2.describe_instance_type_offerings().max_results(1000);
        let request = request.location_type(ec2::LocationType::AvailabilityZone);
        let send = |token| request.clone().set_next_token(token).send();
        let read = |it: ec2::InstanceTypeOffering| Some((text(it.instance_type?), it.location?));
        self.pages(
            "DescribeInstanceTypeOfferings",
            send,
            |it| (it.instance_type_offerings, it.next_token),
            read,
        )
        .await
    }
}

fn listing(info: ec2::InstanceTypeInfo) -> Option<Listing> {
    let strategies = info.placement_group_info().map(|it| it.supported_strategies());
    Some(Listing {
        facts: facts(&info)?,
        sold_as_spot: info.supported_usage_classes().contains(&ec2::UsageClassType::Spot),
        sold_on_demand: info.supported_usage_classes().contains(&ec2::UsageClassType::OnDemand),
        placement_strategies: strategies.into_iter().flatten().map(text).collect(),
    })
}

fn facts(info: &ec2::InstanceTypeInfo) -> Option<InstanceFacts> {
    let (cpu, network, ebs) = (info.processor_info()?, info.network_info()?, info.ebs_info()?);
    let store = info.instance_storage_info();
    let mut cards: Vec<_> = network.network_cards().iter().collect();
    cards.sort_by_key(|card| card.network_card_index);
    let optimized = ebs.ebs_optimized_info();
    let optimized =
        optimized.filter(|_| ebs.ebs_optimized_support == Some(ec2::EbsOptimizedSupport::Default));
    let gpus = info.gpu_info().into_iter().flat_map(|it| it.gpus());
    let neuron = info.neuron_info().into_iter().flat_map(|it| it.neuron_devices());
    let inference = info.inference_accelerator_info().into_iter().flat_map(|it| it.accelerators());
    Some(InstanceFacts {
        name: text(info.instance_type()?),
        architectures: cpu.supported_architectures().iter().map(text).collect(),
        vcpus: info.v_cpu_info()?.default_v_cpus?.try_into().ok()?,
        memory_mib: info.memory_info()?.size_in_mib?.try_into().ok()?,
        cpu_manufacturer: cpu.manufacturer.clone().unwrap_or_default(),
        cpu_ghz: cpu.sustained_clock_speed_in_ghz.unwrap_or_default(),
        cpu_features: cpu.supported_features().iter().map(text).collect(),
        hypervisor: info.hypervisor().map(text).unwrap_or_default(),
        instance_store_gb: store.and_then(|it| it.total_size_in_gb?.try_into().ok()),
        instance_store_nvme: store.and_then(|it| it.nvme_support()).is_some_and(is_supported),
        ebs_mbps: optimized.and_then(|it| it.maximum_bandwidth_in_mbps?.try_into().ok()),
        ebs_attachments: ebs.maximum_ebs_attachments.and_then(|most| most.try_into().ok()),
        ebs_attachments_shared: ebs.attachment_limit_type == Some(ec2::AttachmentLimitType::Shared),
        network_performance: network.network_performance.clone().unwrap_or_default(),
        network_baseline_gbps: cards
            .iter()
            .filter_map(|card| card.baseline_bandwidth_in_gbps)
            .sum(),
        card_interfaces: cards.iter().map(|card| count(card.maximum_network_interfaces)).collect(),
        default_card: count(network.default_network_card_index) as usize,
        ipv4_per_interface: count(network.ipv4_addresses_per_interface),
        ena: network.ena_support().is_some_and(is_supported),
        efa_interfaces: count(network.efa_info().and_then(|it| it.maximum_efa_interfaces)),
        encryption_in_transit: network.encryption_in_transit_supported.unwrap_or_default(),
        gpus: gpus
            .map(|it| Device {
                memory_mib: count(it.memory_info().and_then(|memory| memory.size_in_mib)),
                ..device(it.name(), it.manufacturer(), it.count)
            })
            .collect(),
        neuron_devices: neuron
            .map(|it| Device {
                cores: count(it.core_info().and_then(|cores| cores.count)),
                ..device(it.name(), None, it.count)
            })
            .collect(),
        inference_accelerators: inference
            .map(|it| device(it.name(), it.manufacturer(), it.count))
            .collect(),
    })
}

fn is_supported(support: impl AsRef<str>) -> bool {
    support.as_ref() != "unsupported"
}

fn device(name: Option<&str>, manufacturer: Option<&str>, number: Option<i32>) -> Device {
    Device {
        name: name.unwrap_or_default().into(),
        manufacturer: manufacturer.unwrap_or_default().into(),
        count: count(number),
        ..Device::default()
    }
}
