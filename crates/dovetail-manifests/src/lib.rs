#![doc = include_str!("../README.md")]

mod builtin;
mod caveat;
mod controllers;
mod convert;
mod diagnostic;
mod error;
mod input;
mod karpenter;
mod limits;
mod manifests;
mod parse;
mod pipeline;
mod settings;
mod snapshot;

pub use caveat::{Caveat, CaveatKind, Caveats};
pub use convert::convert;
pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use error::{CatalogFileError, Error, ListError};
pub use input::read_catalog;
pub use input::text::read_path as read_text;
pub use manifests::{Manifests, Validated};
pub use settings::Settings;
pub use snapshot::{Platform, Snapshot, StaticNode};
