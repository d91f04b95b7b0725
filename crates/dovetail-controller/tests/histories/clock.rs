//! The virtual time of day.

use dovetail_controller::Clock;
use jiff::Timestamp;

/// The clock of this thread's history, which starts on a fixed date.
pub(super) fn current() -> Clock {
    thread_local!(static CLOCK: Clock = Clock::virtual_from(Timestamp::constant(1_800_000_000, 0)));
    CLOCK.with(|clock| *clock)
}

pub(super) fn now() -> Timestamp {
    current().now()
}

pub(super) fn this_second() -> i64 {
    now().as_second()
}
