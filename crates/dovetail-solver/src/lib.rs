#![doc = include_str!("../README.md")]

mod amounts;
mod balance;
mod bound;
mod budget;
mod commitments;
mod consolidate;
mod construct;
mod diagnose;
mod disjoint_sets;
mod launch;
mod model;
mod pack;
mod parts;
mod plan;
mod problem;
mod reason;
pub mod repack;
mod search;
mod solution;
mod solve;
mod summaries;
#[cfg(test)]
mod tests;
pub mod verify;

pub use commitments::{Commitments, Coverage, Utilization};
pub use dovetail_requirements::{
    Effect, Labels, Operator, Requirement, Requirements, Taint, Toleration,
};
pub use dovetail_resources::{Quantity, Resources};
pub use plan::{Choice, Placement, Plan, PlannedNode, Target, Unplaced};
pub use problem::{
    AffinityTerm, Band, GroupId, HOSTNAME, HostPort, InstanceType, Node, NodeId, Offering, Pod,
    Pool, PoolId, Problem, ProblemError, Spread, Volume,
};
pub use reason::{Obstacle, Reason};
pub use rust_decimal::Decimal;
pub use solve::{Effort, MinValuesPolicy, PreferencePolicy, Solver, SpotPolicy};
