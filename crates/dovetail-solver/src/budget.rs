//! Work that is counted rather than timed, so that plans repeat on any machine.

use std::sync::atomic::{AtomicBool, Ordering};

/// An allowance of steps. One step is about one check of whether a pod fits.
#[derive(Debug)]
pub(crate) struct WorkBudget<'a> {
    allowed: u64,
    spent: u64,
    cancel: Option<&'a AtomicBool>,
}

impl<'a> WorkBudget<'a> {
    pub fn new(steps: u64, cancel: Option<&'a AtomicBool>) -> Self {
        Self { allowed: steps, spent: 0, cancel }
    }

    /// A separate allowance of some fraction of this one.
    pub fn fraction(&self, fraction: f64) -> Self {
        Self::new((self.allowed as f64 * fraction) as u64, self.cancel)
    }

    /// A separate allowance that is cancelled with this one.
    pub fn another(&self, steps: u64) -> Self {
        Self::new(steps, self.cancel)
    }

    pub fn spend(&mut self, steps: usize) {
        self.spent += steps as u64;
    }

    pub fn spent(&self) -> u64 {
        self.spent
    }

    pub fn left(&self) -> u64 {
        if self.is_cancelled() { 0 } else { self.allowed.saturating_sub(self.spent) }
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    pub fn is_spent(&self) -> bool {
        self.left() == 0
    }
}
