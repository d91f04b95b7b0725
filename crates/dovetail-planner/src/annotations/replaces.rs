//! The link from a replacement to the claims that its move retires.

use dovetail_api::NodeClaim;

use super::{annotate, annotation};

/// On a replacement: the names of the claims that its move retires, with commas between.
const REPLACES: &str = "dovetail/replaces";

pub(crate) fn replaced_by(claim: &NodeClaim) -> Vec<String> {
    let names = annotation(&claim.metadata, REPLACES).into_iter().flat_map(|list| list.split(','));
    names.map(str::to_owned).collect()
}

pub(crate) fn set_replaces(replacement: &mut NodeClaim, claims: &[&str]) {
    annotate(&mut replacement.metadata, REPLACES, claims.join(","));
}

/// Records that a replacement no longer stands for the named claim.
pub fn remove_replaces(replacement: &mut NodeClaim, claim: &str) {
    let mut rest = replaced_by(replacement);
    rest.retain(|name| name != claim);
    if !rest.is_empty() {
        annotate(&mut replacement.metadata, REPLACES, rest.join(","));
    } else if let Some(annotations) = &mut replacement.metadata.annotations {
        annotations.remove(REPLACES);
    }
}
