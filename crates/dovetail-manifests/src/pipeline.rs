//! Making some items while others are used.

use std::convert::Infallible;
use std::sync::Mutex;
use std::thread;

/// Enough to make taking turns cheap, and few enough that they stay in a processor's cache.
const BATCH_ITEMS: usize = 64;

/// As [`Iterator::try_for_each`], on two threads. Each makes a batch while the other uses its own,
/// so no item has to travel between processors.
pub fn try_for_each<T: Send, E: Send>(
    mut items: impl Iterator<Item = T> + Send,
    mut consume: impl FnMut(&mut T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let mut first = Vec::from_iter(items.by_ref().take(BATCH_ITEMS));
    if first.len() < BATCH_ITEMS {
        return first.iter_mut().try_for_each(consume);
    }
    let mut outcome = Ok(());
    let items = Mutex::new(first.into_iter().chain(items.fuse()));
    let consumer = Mutex::new((&mut consume, &mut outcome));
    // A lock is poisoned only by a panic, which the scope passes on.
    let take_turn = || -> Option<()> {
        let mut items = items.lock().ok()?;
        let mut batch = Vec::from_iter(items.by_ref().take(BATCH_ITEMS));
        // Taking one lock before letting go of the other keeps the batches in order.
        let (consume, outcome) = &mut *consumer.lock().ok()?;
        drop(items);
        if outcome.is_ok() {
            **outcome = batch.iter_mut().try_for_each(consume);
        }
        (outcome.is_ok() && !batch.is_empty()).then_some(())
    };
    let work = || while take_turn().is_some() {};
    thread::scope(|scope| {
        // A thread that cannot be started leaves its turns to this one.
        drop(thread::Builder::new().spawn_scoped(scope, work));
        work();
    });
    outcome
}

/// The same, for a consumer that cannot fail.
pub fn for_each<T: Send>(
    items: impl Iterator<Item = T> + Send,
    mut consume: impl FnMut(&mut T) + Send,
) {
    let Ok(()) = try_for_each::<_, Infallible>(items, |item| {
        consume(item);
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_in_order_and_a_failure_ends_an_endless_supply() {
        for count in [0, 1, BATCH_ITEMS, 1000] {
            let mut seen = Vec::new();
            for_each(0..count, |item| seen.push(*item));
            assert_eq!(seen, Vec::from_iter(0..count));
        }
        assert_eq!(
            try_for_each(0.., |&mut item| if item < 100 { Ok(()) } else { Err(item) }),
            Err(100)
        );
    }
}
