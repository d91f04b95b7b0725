//! The large fields that no plan reads, and in which there is no mistake to find since a cluster has
//! written or checked them. Decoding ignores them, so a parser need not build them.

use super::tree::{Field, Node};

/// What is bulk in a value. For a list, it is that of each item.
#[derive(Clone, Copy)]
pub struct Bulk {
    skipped: &'static [&'static str],
    within: &'static [(&'static str, Bulk)],
}

/// Half of a dump can be this one field. Only the API server reads it, so it goes from any object.
const METADATA: Bulk = Bulk::fields(&["managedFields"]);
const CONTAINER: Bulk = Bulk::fields(&[
    "args",
    "command",
    "env",
    "envFrom",
    "livenessProbe",
    "readinessProbe",
    "securityContext",
    "startupProbe",
    "volumeMounts",
]);
const POD_SPEC: Bulk = Bulk::within(&[
    ("containers", CONTAINER),
    ("initContainers", CONTAINER),
    ("volumes", Bulk::within(&[("projected", Bulk::fields(&["sources"]))])),
]);
const CONTAINER_STATUS: Bulk = Bulk::fields(&[
    "containerID",
    "image",
    "imageID",
    "lastState",
    "state",
    "user",
    "volumeMounts",
]);
const POD_STATUS: Bulk = Bulk {
    skipped: &["hostIP", "hostIPs", "podIP", "podIPs"],
    within: &[
        ("conditions", Bulk::fields(&["lastProbeTime", "lastTransitionTime", "message"])),
        ("containerStatuses", CONTAINER_STATUS),
        ("ephemeralContainerStatuses", CONTAINER_STATUS),
        ("initContainerStatuses", CONTAINER_STATUS),
    ],
};
const POD: Bulk = Bulk::within(&[("status", POD_STATUS)]);
const ADMITTED_POD: Bulk = Bulk::within(&[("spec", POD_SPEC), ("status", POD_STATUS)]);
const NODE: Bulk = Bulk::within(&[("status", Bulk::fields(&["images"]))]);

impl Bulk {
    pub const NONE: Self = Self::fields(&[]);

    /// That of an object. With less known of it, less is bulk.
    pub fn of(api_version: &str, kind: &str, metadata: Option<&Node<'_>>) -> Self {
        match (api_version, kind) {
            ("v1", "Pod") if is_admitted(metadata) => ADMITTED_POD,
            ("v1", "Pod") => POD,
            ("v1", "Node") => NODE,
            _ => Self::NONE,
        }
    }

    /// That of an object, from the fields that it starts with.
    pub fn of_start(fields: &[Field<'_>]) -> Self {
        let field = |key| fields.iter().take(3).find(|it| it.key == key).map(|it| &it.node);
        let text = |key| field(key).and_then(Node::text).unwrap_or_default();
        Self::of(text("apiVersion"), text("kind"), field("metadata"))
    }

    /// Whether all of a field is bulk.
    pub fn skips(self, key: &str) -> bool {
        self.skipped.contains(&key)
    }

    /// What is bulk in any other field.
    pub fn below(self, key: &str) -> Self {
        let listed = self.within.iter().find(|(field, _)| *field == key);
        listed.map_or(if key == "metadata" { METADATA } else { Self::NONE }, |&(_, bulk)| bulk)
    }

    const fn fields(skipped: &'static [&'static str]) -> Self {
        Self { skipped, within: &[] }
    }

    const fn within(within: &'static [(&'static str, Self)]) -> Self {
        Self { skipped: &[], within }
    }
}

/// Whether an API server has taken the object that has this metadata.
pub fn is_admitted(metadata: Option<&Node<'_>>) -> bool {
    metadata.and_then(|metadata| metadata.get("uid")).is_some_and(|uid| !uid.is_null())
}
