//! Instance types to choose from.

use dovetail_api::labels::{ARCH, CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use dovetail_solver::{Decimal, InstanceType, Offering, Quantity, Resources};

/// A type in zones `a`, `b` and `c`, with 4 GiB for each core and 70m of CPU reserved.
pub fn instance_type(name: &str, cores: i64, cents: i64) -> InstanceType {
    let capacity = Resources::new()
        .with("cpu", Quantity::from_units(cores))
        .with("memory", Quantity::from_units(cores << 32))
        .with("pods", Quantity::from_units(110));
    let allocatable = capacity.clone().with("cpu", Quantity::from_millis(cores * 1000 - 70));
    InstanceType::new(name, allocatable)
        .with_capacity(capacity)
        .with_labels([(INSTANCE_TYPE, name), (ARCH, "amd64")])
        .with_offerings(["a", "b", "c"].map(|zone| offering(zone, "on-demand", cents)))
}

pub fn offering(zone: &str, capacity_type: &str, cents: i64) -> Offering {
    Offering::new(Decimal::new(cents, 2))
        .with_labels([(ZONE, zone), (CAPACITY_TYPE, capacity_type)])
}

/// Each is a little cheaper than two of the one before.
pub fn standard() -> Vec<InstanceType> {
    vec![
        instance_type("small", 2, 10),
        instance_type("medium", 4, 19),
        instance_type("large", 8, 37),
    ]
}
