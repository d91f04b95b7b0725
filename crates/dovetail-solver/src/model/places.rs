//! Everywhere a pod could go, in one numbering: first the offers, then the existing nodes.

use super::{
    PoolOfferings,
    offerings::{PoolOffering, label},
    open_labels,
};
use crate::{Choice, HOSTNAME, InstanceType, Labels, Offering, Problem, Requirement, Taint};

/// A new node's hostname is not known yet. This one equals no valid label value.
const UNKNOWN_HOSTNAME: &str = "(new node)";

/// A node that a pool could launch, with every label settled.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'p> {
    pub choice: Choice,
    pub instance_type: &'p InstanceType,
    pub offering: &'p Offering,
    /// An index into [`Places::variants`]. No two pools share one.
    pub variant: usize,
    pub price: f64,
    /// The last of the pool's offers of the same type.
    pub last_of_type: usize,
}

impl Offer<'_> {
    pub fn pool(&self) -> usize {
        self.choice.pool as usize
    }
}

pub(crate) struct Places<'p> {
    pub problem: &'p Problem,
    /// In launch order: ordinary before last resort, then cheapest first.
    pub offers: Vec<Offer<'p>>,
    /// Values for the labels that a pool leaves open.
    pub variants: Vec<Labels>,
    /// For each pool, what to blame if it has no offer.
    pub narrowest: Vec<Option<&'p Requirement>>,
}

impl<'p> Places<'p> {
    /// The listing must be that of the problem's pools, whatever their limits and usage.
    pub fn of(problem: &'p Problem, offerings: &PoolOfferings<'p>) -> Self {
        let (mut variants, mut variants_of_pool) = (Vec::new(), Vec::new());
        for open in &offerings.open {
            let first = variants.len();
            variants.extend(open_labels::variants(open, problem));
            variants_of_pool.push(first..variants.len());
        }
        let mut offers = Vec::with_capacity(offerings.offers.len());
        for &PoolOffering { choice, instance_type, offering, price } in &offerings.offers {
            let offer = |variant| Offer {
                choice,
                instance_type,
                offering,
                variant,
                price,
                last_of_type: 0,
            };
            offers.extend(variants_of_pool[choice.pool as usize].clone().map(offer));
        }
        let mut last: Vec<_> =
            problem.pools.iter().map(|pool| vec![None; pool.instance_types.len()]).collect();
        for (index, offer) in offers.iter_mut().enumerate().rev() {
            let of_type = &mut last[offer.pool()][offer.choice.instance_type as usize];
            offer.last_of_type = *of_type.get_or_insert(index);
        }
        Self { problem, offers, variants, narrowest: offerings.narrowest.clone() }
    }

    pub fn len(&self) -> usize {
        self.offers.len() + self.problem.nodes.len()
    }

    pub fn of_node(&self, node: usize) -> usize {
        self.offers.len() + node
    }

    pub fn label(&self, place: usize, key: &str) -> Option<&str> {
        match self.offers.get(place) {
            Some(_) if key == HOSTNAME => Some(UNKNOWN_HOSTNAME),
            Some(offer) => {
                self.variants[offer.variant].get(key).map(String::as_str).or_else(|| {
                    label(
                        &self.problem.pools[offer.pool()],
                        offer.instance_type,
                        offer.offering,
                        key,
                    )
                })
            }
            None => {
                let node = &self.problem.nodes[place - self.offers.len()];
                let name = (key == HOSTNAME).then_some(&node.name);
                node.labels.get(key).or(name).map(String::as_str)
            }
        }
    }

    pub fn zone(&self, place: usize) -> Option<&str> {
        self.label(place, self.problem.zone_key.as_deref()?)
    }

    pub fn taints(&self, place: usize) -> &'p [Taint] {
        match self.offers.get(place) {
            Some(offer) => &self.problem.pools[offer.pool()].taints,
            None => &self.problem.nodes[place - self.offers.len()].taints,
        }
    }
}
