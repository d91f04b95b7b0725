//! One label's value at many places, with the values numbered.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

#[derive(Default)]
pub(crate) struct LabelColumn {
    /// In the order in which they first occur.
    pub values: IndexSet<String, FxBuildHasher>,
    /// For each place, an index into `values`.
    pub at: Vec<Option<u32>>,
}

impl LabelColumn {
    /// Adds the places of another column, each this many times in a row.
    pub fn append(&mut self, other: &Self, times: usize) {
        let numbers = Vec::from_iter(other.values.iter().map(|value| self.number(value)));
        let renumbered = other.at.iter().map(|value| value.map(|it| numbers[it as usize]));
        match times {
            1 => self.at.extend(renumbered),
            _ => self.at.extend(renumbered.flat_map(|value| std::iter::repeat_n(value, times))),
        }
    }

    fn number(&mut self, value: &str) -> u32 {
        let known = self.values.get_index_of(value);
        known.unwrap_or_else(|| self.values.insert_full(value.to_owned()).0) as u32
    }
}

impl<'a> Extend<Option<&'a str>> for LabelColumn {
    fn extend<I: IntoIterator<Item = Option<&'a str>>>(&mut self, values: I) {
        for value in values {
            let number = value.map(|value| self.number(value));
            self.at.push(number);
        }
    }
}
