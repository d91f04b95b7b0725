//! The catalog that `--catalog` names.

use std::path::Path;

use anyhow::Context;
use dovetail_aws::OfflineEc2;
use dovetail_cloud::{Catalog, OfflineProvider};

/// The file, or else the built-in catalog for a default class.
pub fn load(path: Option<&Path>) -> anyhow::Result<Catalog> {
    match path {
        Some(path) => {
            dovetail_manifests::read_catalog(path).with_context(|| path.display().to_string())
        }
        None => Ok(OfflineEc2.default_catalog()?),
    }
}
