//! Dovetail from end to end, on a real control plane.
//!
//! A test here asserts only what holds however slow the machine is. What depends on timing, such
//! as a count of evictions, is checked on the simulation's virtual clock.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking, as tests do")]

mod aws;
mod controller;
