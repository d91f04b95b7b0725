//! The controller, with simulated machines.
//!
//! It runs under the chart's ServiceAccount, and every test fails on any 403.

mod availability;
mod chart;
mod command;
mod drift;
mod failures;
mod features;
mod moves;
mod provisioning;
mod resilience;
mod rig;
mod steering;
mod surge;
mod termination;
