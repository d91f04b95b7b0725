//! One number for the size of a pod.

use dovetail_resources::{CPU, MEMORY, Resources};

/// Across general-purpose types, a processor costs about as much as this much memory.
const BYTES_PER_CORE: f64 = 12.0 * (1_u64 << 30) as f64;
const CORES_PER_GPU: f64 = 16.0;

/// How many processors would cost about as much as these requests. It is for comparing pods and
/// nodes, and never a price.
pub fn weight(requests: &Resources) -> f64 {
    let each = requests.iter().map(|(name, amount)| {
        let cores = match name {
            CPU => 1.0,
            MEMORY => 1.0 / BYTES_PER_CORE,
            _ if name.ends_with("/gpu") => CORES_PER_GPU,
            _ => 0.0,
        };
        cores * amount.millis() as f64 / 1000.0
    });
    each.sum()
}
