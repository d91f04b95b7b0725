//! The values by which decisions are tuned.

mod gate;
mod timings;

pub use self::gate::Gate;
pub(crate) use self::timings::{TIMINGS, after};
