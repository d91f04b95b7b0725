//! Doing jobs side by side, and using what they make in order.

use std::convert::Infallible;
use std::sync::{LazyLock, Mutex, mpsc};
use std::{mem, thread};

/// Using the results takes about a third of the work, so more threads would only wait.
const MAX_THREADS: usize = 4;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));

/// As `jobs.map(make).try_for_each(consume)`, on a few threads. Each consumes what it has made, so
/// nothing has to travel between processors.
pub fn try_for_each<J: Send, T, E: Send>(
    mut jobs: impl Iterator<Item = J> + Send,
    make: impl Fn(J) -> T + Sync,
    mut consume: impl FnMut(&mut T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let first = Vec::from_iter(jobs.by_ref().take(*THREADS));
    let (threads, mut outcome) = (first.len(), Ok(()));
    // The consumer is handed from each job to the next. A failure or a panic breaks the chain.
    let (start, first_turn) = mpsc::channel();
    drop(start.send((&mut consume, &mut outcome)));
    let queue = Mutex::new((first.into_iter().chain(jobs.fuse()), first_turn));
    let do_job = || -> Option<()> {
        let (hand_on, next_turn) = mpsc::channel();
        let (job, turn) = {
            let (jobs, turn) = &mut *queue.lock().ok()?;
            (jobs.next()?, mem::replace(turn, next_turn))
        };
        let mut made = make(job);
        let (consume, outcome) = turn.recv().ok()?;
        *outcome = consume(&mut made);
        outcome.is_ok().then(|| drop(hand_on.send((consume, outcome))))
    };
    let work = || while do_job().is_some() {};
    thread::scope(|scope| {
        // A thread that cannot be started leaves its jobs to the others.
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
    drop((queue, start));
    outcome
}

/// The same, for a consumer that cannot fail.
pub fn for_each<J: Send, T>(
    jobs: impl Iterator<Item = J> + Send,
    make: impl Fn(J) -> T + Sync,
    mut consume: impl FnMut(&mut T) + Send,
) {
    let Ok(()) = try_for_each::<_, _, Infallible>(jobs, make, |made| {
        consume(made);
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_and_a_failure_ends_an_endless_supply() {
        for count in [0, 1, 2, 1000] {
            let mut seen = Vec::new();
            for_each(0..count, |job| job + 1, |made| seen.push(*made));
            assert_eq!(seen, Vec::from_iter(1..=count));
        }
        let consume = |&mut made: &mut u32| if made < 100 { Ok(()) } else { Err(made) };
        assert_eq!(try_for_each(0.., |job| job, consume), Err(100));
    }

    #[test]
    #[should_panic(expected = "panicked")]
    fn a_panic_leaves_no_thread_waiting() {
        for_each(0.., |job| assert!(job != 100, "a job panicked"), |()| {});
    }
}
