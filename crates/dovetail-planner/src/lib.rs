#![doc = include_str!("../README.md")]

pub mod annotations;
pub mod buffers;
pub mod cluster;
pub mod config;
pub mod disruption;
mod fit;
#[cfg(test)]
mod fixtures;
pub mod nodeclaim;
pub mod nodepool;
pub mod pricing;
pub mod provisioning;
pub mod steering;
