//! The workloads that moves touch, and which of them would have a gap in service.

use std::io::{self, Write};

use dovetail_planner::disruption::{Impact, Move};
use serde::Serialize;

use crate::terminal::{STRONG, count, paragraph, thousands};

/// How many moves, and how many workloads of each, a terminal is given.
const MOST_MOVES: usize = 20;
const MOST_WORKLOADS: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadReport<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub pods: usize,
    pub gap: bool,
}

impl<'a> WorkloadReport<'a> {
    pub fn all(one: &'a Move) -> Vec<Self> {
        let report = |Impact { workload, pods, has_gap, .. }: &'a Impact| Self {
            kind: workload.kind(),
            namespace: workload.namespace(),
            name: workload.name(),
            pods: *pods,
            gap: *has_gap,
        };
        one.impacts.iter().map(report).collect()
    }

    /// Such as `Deployment shop/web`.
    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// Lists each move's workloads, and then every one that would have a gap, however many they are.
pub fn write(out: &mut dyn Write, moves: &[&[WorkloadReport<'_>]]) -> io::Result<()> {
    let touching: Vec<_> = (1..).zip(moves).filter(|(_, all)| !all.is_empty()).collect();
    if touching.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{STRONG}Workloads touched{STRONG:#}")?;
    for (number, all) in touching.iter().take(MOST_MOVES) {
        let name = |it: &WorkloadReport<'_>| format!("{} ({})", it.title(), count(it.pods, "pod"));
        let mut names: Vec<_> = all.iter().take(MOST_WORKLOADS).map(name).collect();
        if let Some(rest @ 1..) = all.len().checked_sub(MOST_WORKLOADS) {
            names.push(format!("and {} more", thousands(rest)));
        }
        paragraph(out, "  ", &format!("Move {number}: {}", names.join(", ")))?;
    }
    if let Some(rest @ 1..) = touching.len().checked_sub(MOST_MOVES) {
        writeln!(out, "  and those of {}.", count(rest, "more move"))?;
    }

    let mut gaps = (touching.iter())
        .flat_map(|(number, all)| all.iter().filter(|it| it.gap).map(move |it| (number, it)))
        .peekable();
    if gaps.peek().is_none() {
        return writeln!(out, "  None would have a gap in service.");
    }
    writeln!(out, "\n{STRONG}Would have a gap in service{STRONG:#}")?;
    gaps.try_for_each(|(number, it)| {
        paragraph(out, "  ", &format!("{}, in move {number}", it.title()))
    })
}
