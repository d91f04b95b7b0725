//! Tests of the verifier, and tests of the solver that need the verifier's parts.

mod exhaustive;
mod extremes;
mod moves;
mod owners;
mod planted;
mod properties;
mod random;
mod search;
mod seeds;
