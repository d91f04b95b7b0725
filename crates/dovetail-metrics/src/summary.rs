//! Summaries, which the `prometheus` crate lacks and dashboards made for Karpenter read.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use crate::{Page, Registry};

const QUANTILES: [(&str, f64); 5] =
    [("0", 0.0), ("0.5", 0.5), ("0.9", 0.9), ("0.99", 0.99), ("1", 1.0)];
const WINDOW: Duration = Duration::from_mins(10);
const MOST_KEPT: usize = 4096;

type Labels = Vec<(&'static str, String)>;
/// By name and help text.
pub(crate) type Families = BTreeMap<(&'static str, &'static str), BTreeMap<Labels, Series>>;

/// Quantiles of the last ten minutes' observations, up to 4,096 of them, with `N` labels.
#[derive(Debug)]
pub struct Summary<const N: usize> {
    name: &'static str,
    help: &'static str,
    labels: [&'static str; N],
}

#[derive(Default)]
pub(crate) struct Series {
    recent: VecDeque<(Instant, f64)>,
    sum: f64,
    count: f64,
}

impl<const N: usize> Summary<N> {
    /// Declares a summary.
    pub const fn new(name: &'static str, help: &'static str, labels: [&'static str; N]) -> Self {
        Self { name, help, labels }
    }
}

impl Registry {
    /// Records one observation in the summary's series with these label values.
    pub fn summarize<const N: usize>(&self, summary: &Summary<N>, labels: [&str; N], value: f64) {
        let labels = summary.labels.into_iter().zip(labels.map(str::to_owned)).collect();
        let mut families = self.summaries();
        let series =
            families.entry((summary.name, summary.help)).or_default().entry(labels).or_default();
        if series.recent.len() == MOST_KEPT {
            series.recent.pop_front();
        }
        series.recent.push_back((Instant::now(), value));
        series.sum += value;
        series.count += 1.0;
    }
}

pub(crate) fn write_all(families: &mut Families, page: &mut Page) {
    for ((name, help), family) in families {
        let mut samples = page.family(name, "summary", help);
        for (labels, series) in family {
            let labels = || labels.iter().map(|(name, value)| (*name, value.as_str()));
            series.recent.retain(|(time, _)| time.elapsed() < WINDOW);
            let mut values: Vec<f64> = series.recent.iter().map(|(_, value)| *value).collect();
            values.sort_by(f64::total_cmp);
            for (text, share) in QUANTILES {
                let rank = (share * values.len() as f64).ceil() as usize;
                let value = values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN);
                samples.add(labels().chain([("quantile", text)]), value);
            }
            samples.add_part("_sum", labels(), series.sum);
            samples.add_part("_count", labels(), series.count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_by_nearest_rank() {
        static WAITS: Summary<0> = Summary::new("waits", "Waits.", []);
        let registry = Registry::new();
        (1..=10).rev().for_each(|value| registry.summarize(&WAITS, [], value.into()));
        let expected = "waits{quantile=\"0\"} 1\nwaits{quantile=\"0.5\"} 5\n\
                        waits{quantile=\"0.9\"} 9\nwaits{quantile=\"0.99\"} 10\n\
                        waits{quantile=\"1\"} 10\nwaits_sum 55\nwaits_count 10\n";
        assert!(String::from(registry.page()).contains(expected));
    }
}
