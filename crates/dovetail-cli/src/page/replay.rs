//! The page of `dovetail replay`.

use std::cmp::Reverse;
use std::fmt::Write;

use maud::{Markup, html};
use rust_decimal::Decimal;

use super::frame;
use crate::money;
use crate::output::Price;
use crate::report::Replay;
use crate::report::replay::{Run, Span, span};
use crate::terminal::{printable, thousands};

const MAX_BARS: usize = 15;
const METHOD: &str = "The ideal is what a fresh plan's lower bound would cost at every moment. No autoscaler \
                      can reach it, since nodes take time to start and pods cannot move for free.";

pub fn replay(report: &Replay<'_>) -> Markup {
    let number = |amount: Decimal| f64::try_from(amount).unwrap_or_default();
    let cost: [Line; 3] = [
        ("own", "Dovetail", &|span| number(span.hourly_cost.0)),
        ("other", "The ideal", &|span| number(span.lower_bound.0)),
        ("recorded", "The cluster", &|span| {
            span.recorded_hourly_cost.map_or(0.0, |it| number(it.0))
        }),
    ];
    let (run, cost) = (&report.replayed, &cost[..2 + usize::from(report.recorded.is_some())]);
    let priced =
        |name, cost: Price| (name, number(cost.0), money::amount(report.currency, cost.0, 2));
    let body = html! {
        @for finding in report.findings() { p.finding { (finding) } }
        @for note in report.omissions() { p.finding.bad { (note) } }
        h2 { "Cost, in " (report.currency) " an hour" }
        (chart(report, cost))
        h2 { "Demand, in processors" }
        (chart(report, &[("other", "Requested", &|span| span.cores)]))
        div.halves {
            @if run.namespaces.len() > 1 {
                (bars("Cost by namespace", run.namespaces.iter().map(|it| priced(it.name.to_owned(), it.cost))))
            }
            (bars("Cost by workload", run.workloads.iter().map(|it| priced(run.name_of(it), it.cost))))
            (bars("Evictions by workload", evictions(run)))
            @if let Some(recorded) = &report.recorded { (bars("Evictions in the cluster", evictions(recorded))) }
        }
    };
    frame(&report.headline(), body, &[METHOD.to_owned(), report.catalog.provenance()])
}

/// A style, a name, and the height of each span.
type Line<'a> = (&'a str, &'a str, &'a dyn Fn(&Span) -> f64);

fn chart(report: &Replay<'_>, lines: &[Line<'_>]) -> Markup {
    let heights = lines.iter().flat_map(|line| report.series.iter().map(line.2));
    let top = round_up(heights.fold(0.0, f64::max));
    let path = |height: &dyn Fn(&Span) -> f64| {
        report.series.iter().fold(String::new(), |mut path, span| {
            let (command, y) =
                (if path.is_empty() { 'M' } else { 'L' }, 100.0 * (1.0 - height(span) / top));
            let _ = write!(path, "{command}{} {y:.1}H{}", span.start, span.end);
            path
        })
    };
    html! {
        div.chart {
            div.y { @for part in [2.0, 1.0, 0.0] { span { (thousands(top * part / 2.0)) } } }
            svg viewBox={ "0 0 " (report.seconds) " 100" } preserveAspectRatio="none" role="img" {
                @for y in [0, 50, 100] { path.grid d={ "M0 " (y) "H" (report.seconds) } {} }
                @for (style, name, height) in lines.iter().rev() { path class=(style) d=(path(height)) { title { (name) } } }
            }
            div.x { @for part in 0..=4 { span { (span(report.seconds / 4 * part)) } } }
            @if lines.len() > 1 {
                div.legend { @for (style, name, _) in lines { span class=(style) { (name) } } }
            }
        }
    }
}

/// The top of an axis: an even digit or ten, times a power of ten.
fn round_up(highest: f64) -> f64 {
    let exponent = highest.max(0.01).log10().floor() as i32;
    let digit = ((highest / 10_f64.powi(exponent) / 2.0).ceil() * 2.0).max(2.0);
    format!("{digit}e{exponent}").parse().unwrap_or(highest)
}

/// A name, and the size and the text of its bar.
type Bar = (String, f64, String);

fn evictions(run: &Run<'_>) -> impl Iterator<Item = Bar> {
    let mut evicted: Vec<_> = run.workloads.iter().filter(|it| it.evictions > 0).collect();
    evicted.sort_by_key(|workload| Reverse(workload.evictions));
    evicted.into_iter().map(|it| (run.name_of(it), it.evictions as f64, thousands(it.evictions)))
}

/// The first few bars, of which the first is the longest.
fn bars(title: &str, bars: impl Iterator<Item = Bar>) -> Markup {
    let bars: Vec<_> = bars.collect();
    let longest = bars.first().map_or(0.0, |first| first.1).max(f64::MIN_POSITIVE);
    html! {
        div {
            h2 { (title) }
            @if bars.is_empty() { p.faint { "None." } }
            table.costs {
                @for (name, size, text) in bars.iter().take(MAX_BARS) {
                    tr.own {
                        td { (printable(name)) }
                        td.scale { div style={ "width:" (format!("{:.1}", 100.0 * size / longest)) "%" } {} }
                        td.number { (text) }
                    }
                }
            }
            @if bars.len() > MAX_BARS { p.faint { "and " (thousands(bars.len() - MAX_BARS)) " more" } }
        }
    }
}
