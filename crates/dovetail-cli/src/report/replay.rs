//! A replay as it is printed. The serialized keys are a promise to scripts.

use std::cmp::Reverse;
use std::io::{self, Write};

use dovetail_cloud::Catalog;
use dovetail_replay::{Outcome, Trace};
use rust_decimal::Decimal;
use serde::Serialize;

use super::CatalogInfo;
use crate::money;
use crate::output::Price;
use crate::table::{Column, Table};
use crate::terminal::{BOLD, DIM, ERROR, count, paragraph, thousands};

const MAX_WORKLOADS: usize = 10;
const DAY: u32 = 24 * 3600;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replay<'a> {
    pub currency: &'a str,
    pub seconds: u32,
    pub pods: usize,
    pub bill: Price,
    pub ideal_bill: Price,
    pub evictions: usize,
    pub jobs_evicted: usize,
    pub evictions_per_pod_day: f64,
    pub wait_seconds: Waits,
    pub unserved: usize,
    pub catalog: CatalogInfo<'a>,
    pub nodes: Vec<Node<'a>>,
    /// The most expensive first.
    pub workloads: Vec<Workload<'a>>,
    pub series: Vec<Span>,
}

#[derive(Serialize)]
pub struct Waits {
    pub p50: u32,
    pub p95: u32,
    pub max: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node<'a> {
    node_pool: &'a str,
    instance_type: &'a str,
    zone: &'a str,
    capacity_type: &'a str,
    price: Price,
    start: u32,
    end: u32,
}

#[derive(Serialize)]
pub struct Workload<'a> {
    pub name: &'a str,
    pub cost: Price,
    pub evictions: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub pods: usize,
    pub cores: f64,
    pub hourly_cost: Price,
    pub lower_bound: Price,
}

impl<'a> Replay<'a> {
    pub fn new(outcome: &'a Outcome, trace: &Trace, catalog: &'a Catalog) -> Self {
        let nodes = outcome.nodes.iter().map(|node| Node {
            node_pool: &node.pool,
            instance_type: &node.instance_type,
            zone: &node.zone,
            capacity_type: &node.capacity_type,
            price: Price(node.price),
            start: node.start,
            end: node.end,
        });
        let workloads = outcome.workloads.iter();
        let mut workloads: Vec<_> = workloads
            .map(|it| Workload { name: &it.name, cost: Price(it.cost), evictions: it.evictions })
            .collect();
        workloads.sort_by_key(|workload| Reverse(workload.cost.0));
        let series = outcome.samples.iter().map(|sample| Span {
            start: sample.start,
            end: sample.end,
            pods: sample.pods,
            cores: (sample.cores * 1000.0).round() / 1000.0,
            hourly_cost: Price(outcome.hourly_cost(sample.start, sample.end)),
            lower_bound: Price(sample.lower_bound),
        });
        let pod_days = outcome.pod_seconds.max(1) as f64 / f64::from(DAY);
        let waits = outcome.waits;
        Self {
            currency: catalog.currency(),
            seconds: trace.seconds(),
            pods: trace.pods(),
            bill: Price(outcome.bill),
            ideal_bill: Price(outcome.ideal_bill),
            evictions: outcome.evictions,
            jobs_evicted: outcome.jobs_evicted,
            evictions_per_pod_day: (outcome.evictions as f64 / pod_days * 1000.0).round() / 1000.0,
            wait_seconds: Waits { p50: waits.p50, p95: waits.p95, max: waits.max },
            unserved: outcome.unserved,
            catalog: CatalogInfo::of(catalog),
            nodes: nodes.collect(),
            workloads,
            series: series.collect(),
        }
    }

    pub fn headline(&self) -> String {
        let bill = money::amount(self.currency, self.bill.0, 2);
        format!("{bill} for {} over {}", count(self.pods, "pod"), span(self.seconds))
    }

    /// How the bill compares with the ideal, and what it took. One sentence to a line.
    pub fn findings(&self) -> [String; 3] {
        let (bill, ideal) = (self.bill.0, self.ideal_bill.0);
        let excess = ((bill - ideal) * Decimal::ONE_HUNDRED).checked_div(ideal);
        let side = if bill < ideal { "below" } else { "above" };
        let relation =
            excess.map_or("against".into(), |it| format!("{}% {side}", money::figure(it.abs(), 1)));
        let Waits { p50, p95, max } = self.wait_seconds;
        [
            format!(
                "That is {relation} the ideal of {}, with {} launched.",
                money::amount(self.currency, ideal, 2),
                count(self.nodes.len(), "node"),
            ),
            format!(
                "{}: {:.2} for each pod-day, and {} of Jobs.",
                count(self.evictions, "eviction"),
                self.evictions_per_pod_day,
                thousands(self.jobs_evicted),
            ),
            format!("Waits for a node: median {p50} s, 95th percentile {p95} s, longest {max} s."),
        ]
    }

    pub fn unserved_note(&self) -> Option<String> {
        let pods = count(self.unserved, "pod");
        (self.unserved > 0).then(|| format!("The bill leaves out {pods} that never got a node."))
    }

    pub fn write_summary(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{BOLD}{}{BOLD:#}", self.headline())?;
        self.findings().iter().try_for_each(|finding| paragraph(out, "", finding))?;
        if let Some(note) = self.unserved_note() {
            writeln!(out, "{ERROR}{note}{ERROR:#}")?;
        }
        let mut table = Table::new([
            Column::Name("WORKLOAD"),
            Column::Number("COST"),
            Column::Number("EVICTIONS"),
        ]);
        for workload in self.workloads.iter().take(MAX_WORKLOADS) {
            let cost = money::amount(self.currency, workload.cost.0, 2);
            table.row([workload.name.to_owned(), cost, thousands(workload.evictions)], None);
        }
        writeln!(out)?;
        table.write(out)?;
        if let Some(rest @ 1..) = self.workloads.len().checked_sub(MAX_WORKLOADS) {
            writeln!(out, "and {}; -o json lists them all.", count(rest, "more workload"))?;
        }
        write!(out, "\n{DIM}")?;
        paragraph(out, "", &self.catalog.provenance())?;
        write!(out, "{DIM:#}")
    }
}

/// Such as `90 s`, `45 min`, `19.5 h` or `7 days`.
pub fn span(seconds: u32) -> String {
    let (unit, name) = match seconds {
        ..120 => (1, "s"),
        120..7200 => (60, "min"),
        _ if seconds < 2 * DAY => (3600, "h"),
        _ => (DAY, "days"),
    };
    format!("{} {name}", (f64::from(seconds) * 10.0 / f64::from(unit)).round() / 10.0)
}
