//! The page of `dovetail savings`.

use maud::{Markup, html};
use rust_decimal::Decimal;

use super::plan::{bound, first_fit, shortfall};
use super::{Card, Cost, costs, frame, left_out, nodes};
use crate::money;
use crate::report::impacts::WorkloadReport;
use crate::report::savings::types;
use crate::report::{Savings, Unschedulable};
use crate::situation::Situation;
use crate::terminal::{count, printable};

pub fn savings(report: &Savings<'_>, situation: &Situation) -> Markup {
    let (now, saving) = (report.hourly_cost.0, report.hourly_saving.0);
    let afresh = situation.afresh();
    let [packed, fitted] = [true, false].map(|packs| situation.decide_on(&afresh, packs));
    let fixed = report.fixed_cost(situation);
    let evictions = format!("evicts {}", count(report.evictions, "pod"));
    let compared = [
        Cost { name: "Now", amount: now, remark: String::new() },
        Cost { name: "After the moves", amount: now - saving, remark: evictions },
        Cost {
            name: "A fresh plan",
            amount: packed.plan().cost().saturating_add(fixed),
            remark: format!("if every pod could move at once{}", shortfall(&packed)),
        },
        first_fit(&fitted, fixed),
        bound(packed.plan().lower_bound().saturating_add(fixed)),
    ];
    let body = html! {
        (costs(report.currency, &compared))
        @if !report.moves.is_empty() { (moves(report)) }
        (left_out(&Unschedulable::all(&situation.decide())))
        (nodes(report.currency, &cards(report, situation)))
    };
    frame(&report.headline(), body, &[report.catalog.provenance()])
}

fn moves(report: &Savings<'_>) -> Markup {
    let signed = |amount: Decimal| {
        let sign = if amount.is_sign_negative() { "−" } else { "" };
        format!("{sign}{}", money::amount(report.currency, amount.abs(), 4))
    };
    html! {
        h2 { (count(report.moves.len(), "move")) }
        div.moves { table {
            tr {
                th.number { "Move" } th { "Cause" } th { "Retires" } th { "Launches" }
                th.number { "Evicts" } th.number { "Saves an hour" } th { "Workloads" }
            }
            @for (number, one) in (1..).zip(&report.moves) {
                tr {
                    td.number { (number) }
                    td { (one.cause) }
                    td { (printable(&types(&one.retire))) }
                    td { (printable(&types(&one.launch))) }
                    td.number { (one.evict.len()) }
                    td.number { (one.hourly_saving.map_or("unknown".to_owned(), |it| signed(it.0))) }
                    td { (workloads(&one.workloads)) }
                }
            }
        } }
    }
}

/// Those that would have a gap in service are named, and the rest are a click away.
fn workloads(all: &[WorkloadReport<'_>]) -> Markup {
    html! {
        @for one in all.iter().filter(|one| one.gap) {
            div { strong { "Gap in service: " } (printable(&one.title())) }
        }
        @if !all.is_empty() {
            details {
                summary { (count(all.len(), "workload")) }
                @for one in all { div { (printable(&one.title())) ", " (count(one.pods, "pod")) } }
            }
        }
    }
}

/// The fleet as it is now: the nodes that go, by move, and those that stay, by reason.
fn cards<'a>(report: &Savings<'_>, situation: &'a Situation) -> Vec<Card<'a>> {
    let cluster = &situation.cluster;
    let going = (1..).zip(&report.moves).flat_map(|(number, one)| {
        one.retire.iter().filter_map(move |node| {
            let card =
                Card::of_machine(node.name?, format!("retired by move {number}"), &[], cluster)?;
            let remark = Some(format!("{} in pool {}", node.instance_type, node.node_pool));
            Some(Card { price: node.price.map(|it| it.0), remark, ..card })
        })
    });
    let staying = report.staying.iter().filter_map(|stay| {
        let card = Card::of_machine(stay.name, format!("staying: {}", stay.reason), &[], cluster)?;
        Some(Card { price: stay.price, remark: Some(stay.message.clone()), ..card })
    });
    going.chain(staying).collect()
}
