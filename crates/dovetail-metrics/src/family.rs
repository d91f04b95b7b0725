//! Counters, gauges and histograms.

use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts};

use crate::Registry;

/// From a quick API call to a slow drain.
const SECONDS: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0,
    600.0, 1800.0, 3600.0, 21600.0,
];

#[derive(Debug)]
struct Family<const N: usize> {
    name: &'static str,
    help: &'static str,
    labels: [&'static str; N],
}

impl<const N: usize> Family<N> {
    fn options(&self) -> Opts {
        Opts::new(self.name, self.help)
    }
}

/// A count that only rises, with `N` labels.
#[derive(Debug)]
pub struct Counter<const N: usize>(Family<N>);

impl<const N: usize> Counter<N> {
    /// Declares a counter. By convention its name ends in `_total`.
    pub const fn new(name: &'static str, help: &'static str, labels: [&'static str; N]) -> Self {
        Self(Family { name, help, labels })
    }

    /// Adds one to the series with these label values.
    pub fn inc(&self, labels: [&str; N]) {
        self.add(labels, 1);
    }

    /// Adds to a series. Adding zero makes it appear, so that its first rise shows in a rate.
    pub fn add(&self, labels: [&str; N], count: u64) {
        Registry::global().add(self, labels, count);
    }
}

/// A value that rises and falls, with `N` labels.
#[derive(Debug)]
pub struct Gauge<const N: usize>(Family<N>);

impl<const N: usize> Gauge<N> {
    /// Declares a gauge.
    pub const fn new(name: &'static str, help: &'static str, labels: [&'static str; N]) -> Self {
        Self(Family { name, help, labels })
    }

    /// Sets the series with these label values.
    pub fn set(&self, labels: [&str; N], value: f64) {
        Registry::global().set(self, labels, value);
    }
}

/// Observations counted in buckets, with `N` labels.
#[derive(Debug)]
pub struct Histogram<const N: usize> {
    family: Family<N>,
    buckets: &'static [f64],
}

impl<const N: usize> Histogram<N> {
    /// Declares a histogram of seconds, with buckets from 5 ms to 6 hours.
    pub const fn new(name: &'static str, help: &'static str, labels: [&'static str; N]) -> Self {
        Self::with_buckets(name, help, labels, SECONDS)
    }

    /// Declares a histogram whose buckets have these upper bounds, in rising order.
    pub const fn with_buckets(
        name: &'static str,
        help: &'static str,
        labels: [&'static str; N],
        buckets: &'static [f64],
    ) -> Self {
        Self { family: Family { name, help, labels }, buckets }
    }

    /// Counts one observation in the series with these label values.
    pub fn observe(&self, labels: [&str; N], value: f64) {
        Registry::global().observe(self, labels, value);
    }
}

impl Registry {
    /// As [`Counter::inc`], in this registry.
    pub fn inc<const N: usize>(&self, counter: &Counter<N>, labels: [&str; N]) {
        self.add(counter, labels, 1);
    }

    /// As [`Counter::add`], in this registry.
    pub fn add<const N: usize>(&self, counter: &Counter<N>, labels: [&str; N], count: u64) {
        let Counter(family) = counter;
        let make = || IntCounterVec::new(family.options(), &family.labels);
        if let Some(series) = self.collector(family.name, make) {
            series.with_label_values(&labels).inc_by(count);
        }
    }

    /// As [`Gauge::set`], in this registry.
    pub fn set<const N: usize>(&self, gauge: &Gauge<N>, labels: [&str; N], value: f64) {
        let Gauge(family) = gauge;
        let make = || GaugeVec::new(family.options(), &family.labels);
        if let Some(series) = self.collector(family.name, make) {
            series.with_label_values(&labels).set(value);
        }
    }

    /// As [`Histogram::observe`], in this registry.
    pub fn observe<const N: usize>(&self, histogram: &Histogram<N>, labels: [&str; N], value: f64) {
        let Histogram { family, buckets } = histogram;
        let options = || HistogramOpts::from(family.options()).buckets(buckets.to_vec());
        let make = || HistogramVec::new(options(), &family.labels);
        if let Some(series) = self.collector(family.name, make) {
            series.with_label_values(&labels).observe(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render;

    #[test]
    fn a_gauge_shows_its_last_value() {
        static NODES: Gauge<1> = Gauge::new("nodes", "Nodes.", ["pool"]);
        NODES.set(["a"], 1.0);
        NODES.set(["a"], 2.5);
        assert!(render().contains("# TYPE nodes gauge\nnodes{pool=\"a\"} 2.5\n"));
    }

    #[test]
    fn a_histogram_has_its_own_buckets() {
        static SIZES: Histogram<0> = Histogram::with_buckets("sizes", "Sizes.", [], &[1.0, 10.0]);
        SIZES.observe([], 3.0);
        assert!(render().contains("sizes_bucket{le=\"1\"} 0\nsizes_bucket{le=\"10\"} 1\n"));
    }
}
