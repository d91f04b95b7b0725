//! Why there is no result. What is wrong with single objects is in the diagnostics.

use std::io;

use dovetail_cloud::CatalogError;

use crate::diagnostic::count;

/// Why objects that were read cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The [`Diagnostics`](crate::Diagnostics) hold this many errors.
    #[error("the input has {}", count(*.0, "error"))]
    InvalidInput(usize),
    /// The provider has no catalog for its own default class.
    #[error("the built-in catalog is unusable")]
    BuiltinCatalog(#[source] dovetail_api::Fault),
}

/// Why a cluster's objects of one kind could not be listed.
#[derive(Debug, thiserror::Error)]
#[error("cannot list {plural}")]
#[non_exhaustive]
pub struct ListError {
    /// The kind as it is in a URL, such as `pods`.
    pub plural: &'static str,
    /// What went wrong.
    pub source: Box<kube::Error>,
}

/// Why a file gives no catalog.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogFileError {
    /// It is missing, too large or not text.
    #[error("cannot be read")]
    Unreadable(#[from] io::Error),
    /// Its text is not a catalog.
    #[error(transparent)]
    Invalid(#[from] CatalogError),
}
