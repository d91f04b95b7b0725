//! What each NodePool needs: its conditions and hash and, if it is static, its number of nodes.

mod replicas;
mod status;

pub(crate) use self::replicas::ReplicaCount;
pub use self::replicas::Resize;
pub use self::status::{LaunchHistory, assess_pool, migrate_hash, stamp_hash};
