//! Making items on one thread while another uses them.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::{iter, thread};

/// Enough to make handing them over cheap, and few enough that they stay in the processor's cache.
const BATCH_ITEMS: usize = 8;
const BATCHES_AHEAD: usize = 8;

/// As [`Iterator::try_for_each`], but the iterator runs a little ahead, on a thread of its own.
pub fn try_for_each<T: Send + Sync, E>(
    items: impl Iterator<Item = T> + Send,
    mut consume: impl FnMut(&T) -> Result<(), E>,
) -> Result<(), E> {
    let mut items = items.fuse();
    let mut batches = iter::repeat_with(|| Arc::from_iter(items.by_ref().take(BATCH_ITEMS)))
        .take_while(|batch: &Arc<[T]>| !batch.is_empty());
    let first = batches.next().unwrap_or_default();
    if first.len() < BATCH_ITEMS {
        return first.iter().try_for_each(consume);
    }
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(BATCHES_AHEAD);
        // Memory is freed most cheaply by the thread that took it, so that holds on the longest.
        let mut sent = VecDeque::new();
        let send = move |batch: Arc<[T]>| {
            sent.truncate(BATCHES_AHEAD + 1);
            sent.push_front(Arc::clone(&batch));
            sender.send(batch)
        };
        drop(thread::Builder::new().spawn_scoped(scope, || batches.try_for_each(send)));
        iter::once(first).chain(receiver).try_for_each(|it| it.iter().try_for_each(&mut consume))
    })?;
    // Some are left only if the thread could not be started.
    items.try_for_each(|item| consume(&item))
}

/// The same, for a consumer that cannot fail.
pub fn for_each<T: Send + Sync>(
    items: impl Iterator<Item = T> + Send,
    mut consume: impl FnMut(&T),
) {
    let Ok(()) = try_for_each::<_, std::convert::Infallible>(items, |item| {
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
            try_for_each(0.., |&item| if item < 100 { Ok(()) } else { Err(item) }),
            Err(100)
        );
    }
}
