//! What a claim was bought for, as recorded on the claim itself.

use std::fmt;

use dovetail_api::NodeClaim;
use serde::{Deserialize, Serialize};

use super::annotation;
use super::shape::Shape;

const VERSION: u32 = 1;

/// The pods that a claim's node is meant for.
///
/// While a claim carries a nomination, each decision first gives its room to waiting pods of these
/// shapes. Without that, a later decision would fill the same nodes in another way, find pods
/// left over, and buy more. It displays as the annotation's value:
///
/// ```json
/// {"version":1,"pods":[{"shape":"5d1f0c9e7a3b2c41","count":3,"turn":{"group":0,"first":2,"last":8}}]}
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nomination {
    version: u32,
    pods: Vec<NominationEntry>,
}

/// Some pods of one shape. A shape can have several entries, from separate decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NominationEntry {
    /// Which pods.
    pub shape: Shape,
    /// How many, those already bound to the node included.
    pub count: u32,
    /// Their place in the plan's order, if they constrain other pods or are constrained by them.
    #[serde(rename = "turn", default, skip_serializing_if = "Option::is_none")]
    pub order: Option<BindOrder>,
}

/// Where some pods stand in the order in which a plan's pods can be bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BindOrder {
    /// Shared by the pods of one decision that depend on each other, and by no others in flight.
    pub group: u32,
    /// The position of the first of these pods.
    pub first: u32,
    /// The position of the last.
    pub last: u32,
}

impl Nomination {
    /// The annotation that holds a claim's nomination. Removing it releases the room.
    pub const ANNOTATION: &'static str = "dovetail/booking";

    pub(crate) fn new(pods: Vec<NominationEntry>) -> Self {
        Self { version: VERSION, pods }
    }

    /// A claim's nomination. One that is damaged or of another version counts as none.
    pub fn of(claim: &NodeClaim) -> Option<Self> {
        let text = annotation(&claim.metadata, Self::ANNOTATION)?;
        serde_json::from_str(text).ok().filter(|nomination: &Self| nomination.version == VERSION)
    }

    /// The entries, in the plan's order.
    pub fn entries(&self) -> &[NominationEntry] {
        &self.pods
    }
}

impl fmt::Display for Nomination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
