//! What the catalog has no prices for, which is no fault of a pool.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_api::NodeRequirement;
use dovetail_api::labels::{CAPACITY_TYPE, REGION, ZONE};
use dovetail_cloud::Catalog;
use dovetail_planner::provisioning::Refusal;
use dovetail_solver::{Obstacle, Reason, Requirement};

use super::Snapshot;
use crate::Caveat;

const SPOT: &str = "spot";

pub(super) const LIVE_CATALOG: &str = "run `dovetail catalog --live --region REGION -o json > \
     catalog.json`, and add `--catalog catalog.json`";

impl Snapshot {
    /// Why a pod gets no node, in words that tell a gap in the catalog from a pool's own rules.
    pub fn describe(&self, refusal: &Refusal) -> String {
        let Refusal::NoFit { reason: Reason::Pools(pools), .. } = refusal else {
            return refusal.to_string();
        };
        let gaps = pools.iter().filter_map(|(pool, obstacle)| self.gap(pool, obstacle));
        let gaps = Vec::from_iter(gaps.collect::<BTreeSet<_>>()).join(" or ");
        if gaps.is_empty() {
            return refusal.to_string();
        }
        let region = self.catalog.region();
        let text = format!("the catalog of {region} has no {gaps}; to get them, {LIVE_CATALOG}");
        let mut others = pools.clone();
        others.retain(|(pool, obstacle)| self.gap(pool, obstacle).is_none());
        if others.is_empty() { text } else { format!("{text}; {}", Reason::Pools(others)) }
    }

    /// Names those of these pools that would buy spot, if the catalog had its prices.
    pub fn spot_caveat<'a>(&self, pools: impl IntoIterator<Item = &'a str>) -> Option<Caveat> {
        let pools = pools.into_iter().collect::<BTreeSet<_>>().into_iter();
        // The pools of one class share their types.
        let mut verdicts = BTreeMap::new();
        let mixed = pools.filter(|pool| {
            let Some(catalog) = self.listed.get(*pool) else { return false };
            let verdict = verdicts.entry(catalog.instance_types().as_ptr());
            self.allows(pool, CAPACITY_TYPE, SPOT)
                && *verdict.or_insert_with(|| !has(catalog, CAPACITY_TYPE, SPOT))
        });
        let message =
            "the catalog has no spot prices, so pools that allow spot are priced on demand";
        let caveat = Caveat::assumed(message).with_hint(LIVE_CATALOG);
        Some(caveat.about(mixed.map(|pool| format!("NodePool {pool}"))))
            .filter(|caveat| !caveat.objects.is_empty())
    }

    /// The prices whose absence is this obstacle, if that is what it is.
    fn gap(&self, pool: &str, obstacle: &Obstacle) -> Option<String> {
        let (Obstacle::NoOfferings { requirement: Some(requirement), .. }
        | Obstacle::Requirement { requirement, .. }) = obstacle
        else {
            return None;
        };
        let key = requirement.key();
        if key == CAPACITY_TYPE {
            let is_lacking = requirement.allows(Some(SPOT)) && self.lacks(pool, key, SPOT);
            return is_lacking.then(|| "spot prices".to_owned());
        }
        let is_place = [ZONE, REGION].contains(&key) || key.ends_with("/zone-id");
        let places: Vec<_> = requirement.listed_values().filter(|_| is_place)?.collect();
        let is_elsewhere = |place: &&str| {
            !place.starts_with(self.catalog.region()) && self.lacks(pool, key, place)
        };
        (!places.is_empty() && places.iter().all(is_elsewhere))
            .then(|| format!("prices for {}", places.join(", ")))
    }

    /// Whether a pool allows this value of a label, and its catalog has nothing with it.
    fn lacks(&self, pool: &str, key: &str, value: &str) -> bool {
        self.allows(pool, key, value)
            && self.listed.get(pool).is_some_and(|it| !has(it, key, value))
    }

    fn allows(&self, pool: &str, key: &str, value: &str) -> bool {
        let pool = self.pools().iter().find(|it| it.metadata.name.as_deref() == Some(pool));
        let spec = pool.and_then(|it| it.spec.as_ref());
        let rules =
            spec.and_then(|it| NodeRequirement::combine(&it.template.spec.requirements).ok());
        let allows = |rule: &Requirement| rule.allows(Some(value));
        rules.is_some_and(|rules| rules.get(key).is_none_or(allows))
    }
}

fn has(catalog: &Catalog, key: &str, value: &str) -> bool {
    values(catalog, key).any(|it| it == value)
}

/// The values that a label has on a catalog's types and offerings, with repeats.
pub(super) fn values<'a>(catalog: &'a Catalog, key: &'a str) -> impl Iterator<Item = &'a str> {
    catalog.instance_types().iter().flat_map(move |listed| {
        let offered = listed.offerings().iter().map(|offering| offering.labels());
        offered.chain([listed.labels()]).filter_map(move |it| it.get(key)).map(String::as_str)
    })
}
