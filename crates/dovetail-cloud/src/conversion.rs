//! The result of rewriting objects of older API versions.

use dovetail_api::Fault;
use serde_json::Value;

/// The outcome of [`OfflineProvider::convert`](crate::OfflineProvider::convert).
#[derive(Clone, Debug, Default)]
pub struct Conversion {
    /// The v1 objects, in the order of their sources. One source may give several.
    pub objects: Vec<Converted>,
    /// Where the result does not mean quite what its source did.
    pub warnings: Vec<Remark>,
    /// Why a source gave no object.
    pub errors: Vec<Remark>,
}

/// An object in v1.
#[derive(Clone, Debug, PartialEq)]
pub struct Converted {
    /// The position in the input of the object that it came from.
    pub source: usize,
    /// The object.
    pub object: Value,
}

/// Something to say about a field of an input object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// The object's position in the input.
    pub source: usize,
    /// The field, as it is in the input, and what there is to say.
    pub fault: Fault,
}
