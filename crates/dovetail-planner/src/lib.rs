#![doc = include_str!("../README.md")]

pub mod buffers;
pub mod cluster;
pub mod disruption;
pub mod lifecycle;
pub mod market;
pub mod provisioning;
pub mod replicas;
pub mod steering;
mod timings;
