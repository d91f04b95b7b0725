//! Decisions on small clusters, through the public interface. Every plan passes the verifier.

#![cfg(test)]

mod agents;
mod bills;
mod buffers;
mod caps;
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
mod order;
mod owners;
mod pods;
mod pools;
mod preferences;
mod pricing;
mod replicas;
mod rollback;
mod rules;
mod safety;
mod spreads;
mod successors;
mod unhealthy;
mod volumes;
mod world;
