//! A cloud that sells three sizes of machine, at the same prices in three zones.

use std::sync::LazyLock;

use dovetail_api::labels;
use dovetail_cloud::{Catalog, ClassKind};
use dovetail_sim::world::Cloud;
use dovetail_solver::{Decimal, InstanceType, Resources};
use serde_json::{Value, json};

use super::app::App;
use super::scenario::POOL;

pub(super) const CLASS: ClassKind = ClassKind::new("example.com", "Class");
/// Each has 4 GiB for each processor, and all of it is allocatable.
pub(super) const SIZES: [i64; 3] = [2, 4, 8];
pub(super) const PODS_PER_NODE: usize = 20;
pub(super) const ZONES: [&str; 3] = ["a", "b", "c"];

/// A larger machine is slightly cheaper than two of half its size.
pub(super) fn cents_an_hour(cpus: i64) -> i64 {
    cpus * 5 + 1
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let types = SIZES.map(|cpus| {
        let (name, memory) = (format!("x{cpus}"), format!("{}Gi", cpus * 4));
        let size =
            [("cpu", cpus.to_string()), ("memory", memory), ("pods", PODS_PER_NODE.to_string())];
        let price = Decimal::new(cents_an_hour(cpus), 2);
        InstanceType::new(&name, Resources::parse(size).unwrap())
            .with_labels([(labels::INSTANCE_TYPE, &name)])
            .with_offerings(ZONES.map(|zone| Catalog::offering(zone, "on-demand", price)))
    });
    Catalog::new("test", "USD", types.to_vec())
});

pub(super) fn cloud() -> Cloud {
    Cloud::new(CLASS, [(POOL.to_owned(), CATALOG.clone())].into()).with_join_seconds(0..12)
}

/// Whether pods fit on a machine with this many processors.
pub(super) fn fit(pods: &[App], cpus: i64) -> bool {
    pods.len() <= PODS_PER_NODE
        && pods.iter().map(|app| app.millicores).sum::<i64>() <= cpus * 1000
        && pods.iter().map(|app| app.mebibytes).sum::<i64>() <= cpus * 4096
}

pub(super) fn unmanaged_node(index: usize, cpus: i64) -> Value {
    let (name, memory) = (format!("unmanaged-{index}"), format!("{}Gi", cpus * 4));
    let size =
        json!({"cpu": cpus.to_string(), "memory": memory, "pods": PODS_PER_NODE.to_string()});
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {labels::HOSTNAME: name, labels::ZONE: ZONES[index]}},
        "spec": {},
        "status": {"capacity": size, "allocatable": size, "conditions": conditions},
    })
}
