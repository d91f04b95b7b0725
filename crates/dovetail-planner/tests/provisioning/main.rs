//! Decisions on small clusters, through the public interface. Every plan passes the verifier.

#![cfg(test)]

mod bookings;
mod buffers;
mod catalog;
mod claims;
mod daemons;
mod disruption;
mod execution;
mod executor_rig;
mod fleet;
mod learning;
mod market;
mod nodes;
mod owners;
mod pods;
mod pools;
mod replicas;
mod rollback;
mod rules;
mod safety;
mod volumes;
mod world;
