#![doc = include_str!("../README.md")]

mod catalog;
mod choice;
pub mod conformance;
mod drift;
mod error;
mod instance;
mod notice;
mod provider;
mod repair;

pub use catalog::{Catalog, CatalogError};
pub use choice::{Choice, PREFERRED_ZONE, choices, preferred_zone};
pub use drift::Drift;
pub use error::{CloudError, LaunchError};
pub use instance::Instance;
pub use notice::{Notice, NoticeKind, Response};
pub use provider::{ClassKind, ClassState, Provider};
pub use repair::RepairPolicy;
