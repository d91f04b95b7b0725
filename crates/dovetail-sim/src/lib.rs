#![doc = include_str!("../README.md")]

mod builder;
mod faults;
mod inventory;
pub mod kubelet;
mod provider;
pub mod world;

pub use builder::SimBuilder;
pub use faults::Quirk;
pub use provider::SimProvider;
