#![doc = include_str!("../README.md")]

pub mod annotations;
mod backoff;
pub mod buffers;
pub mod cluster;
pub mod config;
pub mod disruption;
mod fit;
#[cfg(test)]
mod fixtures;
pub mod nodeclaim;
pub mod nodepool;
mod planner;
pub mod pricing;
pub mod provisioning;
pub mod steering;

pub use backoff::Backoff;
pub use planner::{Planner, Policy};
