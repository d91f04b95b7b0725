//! Manifests of Karpenter's older API versions, rewritten as v1.

use std::path::Path;

use dovetail_cloud::OfflineProvider;
use serde_json::Value as Json;

use crate::input::files::{self, Purpose};
use crate::karpenter::{KarpenterObjects, Strictness};
use crate::parse::{Scalars, to_json};
use crate::{Diagnostics, Error};

/// The objects in these paths, in their order, with those of older API versions rewritten as v1.
///
/// Paths are read as by [`Manifests::from_paths`](crate::Manifests::from_paths), but nothing is
/// rendered. There is a warning wherever the meaning changes.
pub fn convert(
    provider: impl OfflineProvider,
    paths: &[impl AsRef<Path>],
    diagnostics: &mut Diagnostics,
) -> Result<Vec<Json>, Error> {
    let mut karpenter = KarpenterObjects::new(provider);
    // Other kinds pass through. Each is kept with the number of Karpenter's objects before it.
    let mut output = Vec::new();
    files::visit(paths, Purpose::Rewriting, diagnostics, &mut |object, diagnostics| {
        if !karpenter.add(object, diagnostics) {
            match object.check_size().and_then(|()| to_json(object.node, Scalars::AsQuoted)) {
                Ok(json) => output.push((karpenter.len(), json)),
                Err(problem) => diagnostics.error(&object.origin(), object.node.locate(problem)),
            }
        }
    });
    karpenter.admit(Strictness::Lenient, diagnostics, |it| output.push((it.source, it.object)));
    diagnostics.check()?;
    output.sort_by_key(|(position, _)| *position);
    Ok(output.into_iter().map(|(_, json)| json).collect())
}
