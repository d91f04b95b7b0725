//! The counters of one node while it is filled.

use super::Item;

const UNTOUCHED: (i64, i64) = (0, i64::MAX);

pub(super) struct BinCounters {
    /// For each counter: its count, and the lowest ceiling on it.
    counters: Vec<(i64, i64)>,
    touched: Vec<usize>,
}

impl BinCounters {
    pub fn new(counter_count: usize) -> Self {
        Self { counters: vec![UNTOUCHED; counter_count], touched: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.touched.drain(..).for_each(|counter| self.counters[counter] = UNTOUCHED);
    }

    /// How many copies of an item, up to `most`, the counters allow.
    pub fn admits(&self, item: &Item, most: u32) -> u32 {
        let added =
            |counter: usize| item.adds.iter().find(|add| add.0 == counter).map_or(0, |add| add.1);
        let by_others =
            item.adds.iter().map(|&(counter, each)| (counter, each, self.counters[counter].1));
        let by_itself =
            item.ceilings.iter().map(|&(counter, ceiling)| (counter, added(counter), ceiling));
        let mut copies = i64::from(most);
        for (counter, each, ceiling) in by_others.chain(by_itself) {
            let slack = ceiling - self.counters[counter].0;
            if slack < each {
                return 0;
            } else if each.saturating_mul(copies) > slack {
                copies = slack / each;
            }
        }
        copies as u32
    }

    pub fn add(&mut self, item: &Item, copies: u32) {
        for &(counter, each) in &item.adds {
            self.counters[counter].0 += each * i64::from(copies);
            self.touched.push(counter);
        }
        for &(counter, ceiling) in &item.ceilings {
            self.counters[counter].1 = self.counters[counter].1.min(ceiling);
            self.touched.push(counter);
        }
    }

    /// Whether all these items can share one bin.
    pub fn admits_all(&mut self, items: &[Item], item_counts: &[(usize, u32)]) -> bool {
        self.clear();
        item_counts.iter().all(|&(item, count)| {
            let is_admitted = self.admits(&items[item], count) == count;
            self.add(&items[item], count);
            is_admitted
        })
    }
}
