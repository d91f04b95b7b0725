//! Driving the move executor: polling it, taking its actions, and writing its marks.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join;
use futures::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{actions, marks};
use crate::context::Context;

/// A burst of changes is left to gather, so that it costs one poll.
const GATHERING: Duration = Duration::from_millis(100);
/// With no move under way, marks that others have left are looked for at most this often.
const IDLE_PAUSE: Duration = Duration::from_secs(2);

pub(crate) async fn run(context: Arc<Context>) {
    let polled = Notify::new();
    join(drive(&context, &polled), keep_marks(&context, &polled)).await;
}

/// Actions run side by side, so that a slow one holds up no other move.
async fn drive(context: &Context, polled: &Notify) {
    let mut running = FuturesUnordered::new();
    let mut retiring = 0;
    loop {
        let poll = {
            let planner = &mut context.cache().planner;
            let poll = planner.moves.poll(&planner.cluster, context.now());
            // The pods of a node that has left a move are provisioning's to plan for again.
            if std::mem::replace(&mut retiring, planner.moves.retiring().count()) > retiring {
                context.wakers.replan.notify_one();
            }
            poll
        };
        if poll.deadline.is_some() || !poll.actions.is_empty() {
            polled.notify_one();
            context.wakers.steering.notify_one();
        }
        running.extend(poll.actions.into_iter().map(|action| actions::take(context, action)));
        let mut pause = std::pin::pin!(async {
            sleep(GATHERING).await;
            let left =
                poll.deadline.map_or(Duration::from_hours(1), |time| context.clock.until(time));
            let _ = timeout(left, context.wakers.moves.notified()).await;
        });
        loop {
            tokio::select! {
                biased;
                Some(outcome) = running.next() => if let Some(outcome) = outcome {
                    context.cache().planner.moves.record(outcome, context.now());
                    context.wakers.moves.notify_one();
                },
                () = &mut pause => break,
            }
        }
    }
}

async fn keep_marks(context: &Context, polled: &Notify) {
    loop {
        marks::correct(context).await;
        let _ = timeout(IDLE_PAUSE, polled.notified()).await;
    }
}
