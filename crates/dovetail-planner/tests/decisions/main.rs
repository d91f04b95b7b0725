//! Decisions on small clusters, through the public interface. Every plan passes the verifier.

#![cfg(test)]

mod buffers;
mod catalog;
mod churn;
mod claims;
mod daemons;
mod disruption;
mod execution;
mod executor_rig;
mod fleet;
mod learning;
mod nodes;
mod nominations;
mod owners;
mod pods;
mod pools;
mod pricing;
mod replicas;
mod rollback;
mod rules;
mod safety;
mod volumes;
mod world;
