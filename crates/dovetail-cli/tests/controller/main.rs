//! The controller from end to end, on a real control plane with simulated machines.
//!
//! It runs under the chart's ServiceAccount, and every test fails on any 403.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking, as tests do")]

mod availability;
mod chart;
mod command;
mod drift;
mod failures;
mod features;
mod fleet;
mod manifests;
mod moves;
mod overseer;
mod provisioning;
mod replica;
mod resilience;
mod rig;
mod steering;
mod surge;
mod termination;
mod witness;
