//! What the end-to-end tests and the `scenarios` program share. See `docs/testing.md`.

pub mod binary;
pub mod fleet;
pub mod harm;
pub mod manifests;
pub mod repacking;
pub mod replica;
