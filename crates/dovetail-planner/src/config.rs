//! The values by which decisions are tuned.

mod timings;

pub(crate) use self::timings::{TIMINGS, after};
