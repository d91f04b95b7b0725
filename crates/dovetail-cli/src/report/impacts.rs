//! The workloads that moves touch, and which of them would have a gap in service.

use std::io::{self, Write};

use dovetail_planner::disruption::Impact;
use serde::{Serialize, Serializer};

use super::MAX_MOVES;
use crate::terminal::{BOLD, count, paragraph, thousands};

/// How many workloads of each move a summary names.
const MAX_WORKLOADS: usize = 8;

/// Serializes a move's impacts. The keys are a promise to scripts.
pub fn serialize<S: Serializer>(impacts: &[Impact], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Entry<'a> {
        kind: &'a str,
        namespace: &'a str,
        name: &'a str,
        pods: usize,
        gap: bool,
    }
    serializer.collect_seq(impacts.iter().map(|Impact { workload, pods, has_gap, .. }| Entry {
        kind: workload.kind(),
        namespace: workload.namespace(),
        name: workload.name(),
        pods: *pods,
        gap: *has_gap,
    }))
}

/// Lists each move's workloads, and then every one that would have a gap, however many they are.
pub fn write<'a>(out: &mut dyn Write, moves: impl Iterator<Item = &'a [Impact]>) -> io::Result<()> {
    let touching: Vec<_> = (1..).zip(moves).filter(|(_, all)| !all.is_empty()).collect();
    if touching.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{BOLD}Workloads touched{BOLD:#}")?;
    for (number, all) in touching.iter().take(MAX_MOVES) {
        let name = |it: &Impact| format!("{} ({})", it.workload, count(it.pods, "pod"));
        let mut names: Vec<_> = all.iter().take(MAX_WORKLOADS).map(name).collect();
        if let Some(rest @ 1..) = all.len().checked_sub(MAX_WORKLOADS) {
            names.push(format!("and {} more", thousands(rest)));
        }
        paragraph(out, "  ", &format!("Move {number}: {}", names.join(", ")))?;
    }
    if let Some(rest @ 1..) = touching.len().checked_sub(MAX_MOVES) {
        writeln!(out, "  and those of {}.", count(rest, "more move"))?;
    }

    let mut gaps = (touching.iter())
        .flat_map(|(number, all)| all.iter().filter(|it| it.has_gap).map(move |it| (number, it)))
        .peekable();
    if gaps.peek().is_none() {
        return writeln!(out, "  None would have a gap in service.");
    }
    writeln!(out, "\n{BOLD}Would have a gap in service{BOLD:#}")?;
    gaps.try_for_each(|(number, it)| {
        paragraph(out, "  ", &format!("{}, in move {number}", it.workload))
    })
}
