//! A sign of life during long work, for someone at a terminal.

use std::fmt::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

const TICK: Duration = Duration::from_secs(1);

/// Does the work. If it lasts, a count of seconds shows on standard error until it ends.
pub fn during<T>(activity: &'static str, work: impl FnOnce() -> T) -> T {
    let line = move |state: &ProgressState, out: &mut dyn Write| {
        if state.elapsed() >= TICK {
            let _ = write!(out, "{activity}... {} s", state.elapsed().as_secs());
        }
    };
    let style = ProgressStyle::with_template("{line}").expect("the template is a constant");
    let bar = ProgressBar::new_spinner().with_style(style.with_key("line", line));
    bar.enable_steady_tick(TICK);
    let result = work();
    bar.finish_and_clear();
    result
}

/// Does work that says how far it is towards `end`. That shows on standard error until it ends.
pub fn up_to<T>(activity: &'static str, end: u64, work: impl FnOnce(&dyn Fn(u64)) -> T) -> T {
    let style = ProgressStyle::with_template("{msg}... {percent}%, {eta} left");
    let bar = ProgressBar::new(end).with_style(style.expect("the template is a constant"));
    bar.set_message(activity);
    let result = work(&|reached| bar.set_position(reached));
    bar.finish_and_clear();
    result
}
