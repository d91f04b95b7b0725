//! A revised simplex method for small programs that grow column by column.
//!
//! General solvers cannot add a column to a solved program or count their work, and both are the
//! point here. Nothing depends on its answers being optimal: they only guide, and bounds made from
//! them are checked.

use crate::budget::WorkBudget;

const TOLERANCE: f64 = 1e-9;

struct Column {
    cost: f64,
    entries: Vec<(usize, f64)>,
}

/// Minimise the cost of columns, in non-negative amounts, subject to one bound for each row.
pub(crate) struct LinearProgram {
    rows: usize,
    /// Those that the program starts with, then those added.
    columns: Vec<Column>,
    first_added: usize,
    basis: Vec<usize>,
    amounts: Vec<f64>,
    /// The inverse of the basis, column by column.
    inverse: Vec<f64>,
    duals: Vec<f64>,
}

impl LinearProgram {
    /// Each row's demand must be covered, if need be at its `fallback` cost a unit.
    pub fn covering(demands: Vec<f64>, fallback: Vec<f64>) -> Self {
        let mut program = Self::with_unit_basis(demands, fallback);
        (0..program.rows).for_each(|row| program.add(0.0, vec![(row, -1.0)]));
        program.first_added = program.columns.len();
        program
    }

    /// Each row must sum to at most one.
    pub fn packing(rows: usize) -> Self {
        Self::with_unit_basis(vec![1.0; rows], vec![0.0; rows])
    }

    fn with_unit_basis(amounts: Vec<f64>, costs: Vec<f64>) -> Self {
        let rows = amounts.len();
        let columns =
            (0..rows).map(|row| Column { cost: costs[row], entries: vec![(row, 1.0)] }).collect();
        let mut inverse = vec![0.0; rows * rows];
        inverse.iter_mut().step_by(rows + 1).for_each(|diagonal| *diagonal = 1.0);
        Self {
            rows,
            columns,
            first_added: rows,
            basis: (0..rows).collect(),
            amounts,
            inverse,
            duals: costs,
        }
    }

    /// Replaces the costs of the added columns.
    pub fn set_costs(&mut self, costs: impl Iterator<Item = f64>) {
        self.columns[self.first_added..]
            .iter_mut()
            .zip(costs)
            .for_each(|(column, cost)| column.cost = cost);
        for (row, dual) in self.duals.iter_mut().enumerate() {
            let inverse = self.inverse[row * self.rows..].iter().zip(&self.basis);
            *dual = inverse.map(|(entry, &column)| entry * self.columns[column].cost).sum();
        }
    }

    pub fn add(&mut self, cost: f64, entries: Vec<(usize, f64)>) {
        self.columns.push(Column { cost, entries });
    }

    /// What one more unit of each row's demand would cost.
    pub fn duals(&self) -> &[f64] {
        &self.duals
    }

    /// The added columns in use, numbered in order of addition, with their amounts.
    pub fn solution(&self) -> impl Iterator<Item = (usize, f64)> {
        let added = |(&column, &amount): (&usize, &f64)| {
            Some((column.checked_sub(self.first_added)?, amount))
        };
        self.basis.iter().zip(&self.amounts).filter_map(added)
    }

    /// Pivots until no column pays, or for a number of pivots that only cycling would reach.
    pub fn optimize(&mut self, budget: &mut WorkBudget) {
        for _ in 0..20 * self.rows + 20 {
            budget.spend(self.columns.len());
            let Some((entering, saving)) = self.most_promising() else { return };
            budget.spend(self.rows * self.rows / 16);
            if !self.pivot(entering, saving) {
                return;
            }
        }
    }

    /// The column that saves most for its cost, and what one unit of it saves.
    fn most_promising(&self) -> Option<(usize, f64)> {
        let scale = self.duals.iter().fold(f64::MIN_POSITIVE, |most, dual| most.max(dual.abs()));
        let mut best = None;
        let mut best_rate = TOLERANCE;
        for (index, column) in self.columns.iter().enumerate() {
            let dual_value: f64 =
                column.entries.iter().map(|&(row, entry)| self.duals[row] * entry).sum();
            let saving = dual_value - column.cost;
            let unit = if column.cost > 0.0 { column.cost } else { scale };
            if saving > best_rate * unit {
                (best, best_rate) = (Some((index, saving)), saving / unit);
            }
        }
        best
    }

    fn pivot(&mut self, entering: usize, saving: f64) -> bool {
        let rows = self.rows;
        let mut direction = vec![0.0; rows];
        for &(row, entry) in &self.columns[entering].entries {
            let inverse = &self.inverse[row * rows..][..rows];
            direction.iter_mut().zip(inverse).for_each(|(sum, value)| *sum += value * entry);
        }
        // Among near ties, the largest pivot keeps rounding errors small.
        let ratio = |row: usize| (self.amounts[row] + TOLERANCE) / direction[row];
        let blocking = (0..rows).filter(|&row| direction[row] > TOLERANCE);
        let Some(leaving) = blocking.min_by(|&a, &b| ratio(a).total_cmp(&ratio(b))) else {
            return false;
        };

        let pivot = direction[leaving];
        let eliminate = |vector: &mut [f64]| {
            let factor = vector[leaving] / pivot;
            if factor != 0.0 {
                vector.iter_mut().zip(&direction).for_each(|(value, step)| *value -= factor * step);
                vector[leaving] = factor;
            }
            factor
        };
        eliminate(&mut self.amounts);
        self.amounts.iter_mut().for_each(|amount| *amount = amount.max(0.0));
        for (column, dual) in self.inverse.chunks_exact_mut(rows).zip(&mut self.duals) {
            *dual -= saving * eliminate(column);
        }
        self.basis[leaving] = entering;
        true
    }
}
