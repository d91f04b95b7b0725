//! An example of each behaviour of the solver, through its public interface. Every plan is also
//! verified. Tests on random problems live beside the verifier, whose filters they search with.

mod choices;
mod fixtures;
mod owners;
mod packing;
mod pools;
mod preferences;
mod reasons;
mod repacking;
mod topology;
