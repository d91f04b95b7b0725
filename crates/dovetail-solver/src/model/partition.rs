//! Splitting offers into subsets that are alike. Subsets are in order, and in order of their first.

use super::{PlaceSets, SetId};

/// The subsets of some offers, within which no divider tells any two apart.
pub(crate) fn partition(
    sets: &PlaceSets,
    offers: SetId,
    dividers: impl Iterator<Item = SetId>,
) -> Vec<Vec<usize>> {
    partition_keyed(sets, offers, &[], dividers)
}

/// The same, where the offers of a subset must also have one key, if there are any keys.
pub(super) fn partition_keyed(
    sets: &PlaceSets,
    offers: SetId,
    keys: &[u32],
    dividers: impl Iterator<Item = SetId>,
) -> Vec<Vec<usize>> {
    let (mut signature, mut renamed) = (keys.to_vec(), Vec::new());
    let mut next = keys.iter().copied().max().unwrap_or(0) + 1;
    for divider in dividers.filter(|&divider| divider != offers) {
        signature.resize(sets[offers].len(), 0);
        // Those inside the divider move from each old signature to a new one.
        let first_new = next;
        renamed.resize(next as usize, 0);
        for offer in sets[divider].ones() {
            let new = &mut renamed[signature[offer] as usize];
            if *new < first_new {
                (*new, next) = (next, next + 1);
            }
            signature[offer] = *new;
        }
    }
    if signature.is_empty() {
        return Vec::from_iter((offers != SetId::NOWHERE).then(|| sets[offers].ones().collect()));
    }
    split([sets[offers].ones()], |offer| signature[offer] as usize)
}

/// Splits subsets further by a key, which indexes a table and so should be small.
pub(crate) fn split(
    subsets: impl IntoIterator<Item = impl IntoIterator<Item = usize>>,
    key: impl Fn(usize) -> usize,
) -> Vec<Vec<usize>> {
    let (mut parts, mut latest) = (Vec::<Vec<usize>>::new(), Vec::new());
    for subset in subsets {
        let first_part = parts.len();
        for offer in subset {
            let key = key(offer);
            if key >= latest.len() {
                latest.resize(key + 1, None);
            }
            match latest[key].filter(|&part: &usize| part >= first_part) {
                Some(part) => parts[part].push(offer),
                None => {
                    latest[key] = Some(parts.len());
                    parts.push(vec![offer]);
                }
            }
        }
    }
    parts.sort_unstable_by_key(|part| part[0]);
    parts
}
