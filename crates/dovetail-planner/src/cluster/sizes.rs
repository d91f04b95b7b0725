//! How much room nodes really have, learned from those that joined.
//!
//! A reservation that the catalog does not know of makes a node too small for the pod it was
//! bought for. Unless the lesson carries over to the class's other types, each is tried in turn.

use std::collections::BTreeMap;

use dovetail_resources::{CPU, MEMORY, Quantity, Resources};
use dovetail_solver::InstanceType;
use jiff::Timestamp;

use super::Machine;

const LEARNED: [&str; 2] = [CPU, MEMORY];

/// What has been seen of each node class, by name. It outlives the nodes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sizes {
    classes: BTreeMap<String, Latest<BTreeMap<String, Latest<Observation>>>>,
}

/// What is known of the latest version of something: a class's settings, or a type's image.
#[derive(Clone, Debug, Default)]
struct Latest<T> {
    version: Option<String>,
    newest_claim: Option<Timestamp>,
    known: T,
}

#[derive(Clone, Debug, Default)]
struct Observation {
    /// The provider's estimate at launch.
    expected: Resources,
    /// The least that any node has reported.
    reported: Resources,
}

impl<T: Default> Latest<T> {
    /// What a claim of this version and age may add to. A newer version starts afresh, and an
    /// outdated one has nothing to teach.
    fn of(&mut self, version: Option<&String>, created: Option<Timestamp>) -> Option<&mut T> {
        if self.version.as_ref() != version {
            if created < self.newest_claim {
                return None;
            }
            *self = Self { version: version.cloned(), ..Self::default() };
        }
        self.newest_claim = self.newest_claim.max(created);
        Some(&mut self.known)
    }
}

impl Sizes {
    pub(super) fn observe(&mut self, machine: Machine<'_>) {
        let (Some(node), Some(claim), Some(instance_type)) =
            (machine.node, machine.claim, machine.instance_type())
        else {
            return;
        };
        let class = self.classes.entry(claim.class.name.clone()).or_default();
        let observation =
            class.of(claim.class_revision.as_ref(), claim.created).and_then(|types| {
                types
                    .entry(instance_type.to_owned())
                    .or_default()
                    .of(claim.image.as_ref(), claim.created)
            });
        let Some(observation) = observation else { return };
        for name in LEARNED {
            let reported = node.allocatable.get(name);
            let is_least =
                !observation.reported.contains(name) || reported < observation.reported.get(name);
            if is_least && !reported.is_zero() {
                observation.reported.set(name, reported);
                observation.expected.set(name, claim.allocatable.get(name));
            }
        }
    }

    /// How a class's nodes compare with its catalog, or `None` if none has fallen short.
    pub(crate) fn shortfalls(&self, class: &str, catalog: &[InstanceType]) -> Option<Shortfalls> {
        let mut gaps = Vec::new();
        for (instance_type, Latest { known, .. }) in &self.classes.get(class)?.known {
            let listed = catalog.iter().find(|listed| listed.name() == instance_type);
            let estimate = listed.map_or(&known.expected, InstanceType::allocatable);
            gaps.extend(LEARNED.into_iter().filter(|name| known.reported.contains(name)).map(
                |name| Gap {
                    instance_type: instance_type.clone(),
                    resource: name,
                    estimate: estimate.get(name),
                    reported: known.reported.get(name),
                },
            ));
        }
        gaps.iter().any(|gap| gap.reported < gap.estimate).then_some(Shortfalls { gaps })
    }
}

/// The catalog's estimates beside the truth, for the types of one class that have been seen.
#[derive(Debug)]
pub(crate) struct Shortfalls {
    gaps: Vec<Gap>,
}

#[derive(Debug)]
struct Gap {
    instance_type: String,
    resource: &'static str,
    estimate: Quantity,
    reported: Quantity,
}

impl Shortfalls {
    /// Lowers an estimate to what a node of this type can be expected to report. It is never
    /// raised, because the provider would refuse a claim for more than its own estimate.
    pub(crate) fn correct(&self, instance_type: &str, estimate: &Resources) -> Resources {
        let mut corrected = estimate.clone();
        for name in LEARNED.into_iter().filter(|name| estimate.contains(name)) {
            corrected.set(name, self.expect(instance_type, name, estimate.get(name)));
        }
        corrected
    }

    /// A type that has not been seen lacks as much as the seen one nearest in size. It keeps at
    /// least half, so that a large type's gap does not rule out the small ones for good.
    fn expect(&self, instance_type: &str, resource: &str, estimate: Quantity) -> Quantity {
        let gaps = self.gaps.iter().filter(|gap| gap.resource == resource);
        if let Some(own) = gaps.clone().find(|gap| gap.instance_type == instance_type) {
            return estimate.min(own.reported);
        }
        let distance = |gap: &Gap| {
            let (own, other) = (estimate.millis().max(1), gap.estimate.millis().max(1));
            own.max(other) * 100 / own.min(other)
        };
        let nearest = gaps.min_by_key(|gap| (distance(gap), gap.reported - gap.estimate));
        let shortfall = nearest.map_or(Quantity::ZERO, |gap| gap.estimate - gap.reported);
        let half = Quantity::from_millis(i64::try_from(estimate.millis() / 2).unwrap_or(i64::MAX));
        estimate - shortfall.min(half).max(Quantity::ZERO)
    }
}
